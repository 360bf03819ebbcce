package exec

import (
	"cmp"
	"errors"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/lease"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/reply"
)

// A statement may be what crashes its server, so it is sent again only this often after losing one.
const maxResends = 2

// attempts is what it takes to run a statement again.
type attempts struct {
	checkpoint lease.Checkpoint
	written    int
	seq        byte

	primaryOnly bool
	writes      bool      // in a function that the plan does not know of
	failedAt    time.Time // of the first failure on a primary
	resends     int
}

func (r *Runner) beginAttempts() {
	a := &r.attempts
	r.Lease.Checkpoint(&a.checkpoint)
	a.written, a.seq, a.primaryOnly, a.writes, a.failedAt, a.resends = r.Out.Written(), r.Out.Seq, false, false, time.Time{}, 0
}

// retry prepares another attempt, if that is safe and could turn out better. p is nil if planning failed.
func (r *Runner) retry(p *plan.Plan, err error) bool {
	l, a := &r.Lease, &r.attempts
	onReplica := l.LeaveReplicas()
	if r.task.Interrupt != nil || !l.Movable(&a.checkpoint) || errors.As(err, new(cluster.OutageError)) {
		return false
	}
	if onReplica && !mayDifferOnPrimary(err) || !onReplica && !r.worthRetrying(p, err) || !r.Out.Unwrite(a.written) {
		return false
	}
	r.Out.Seq, a.primaryOnly = a.seq, true
	if onReplica && (wire.HasCode(err, wire.CodeReadOnlyTransaction) || backend.IsDemoted(err)) {
		a.writes = true
		l.Touch(l.Default)
	}
	if l.Rewind(r.task, &a.checkpoint); !onReplica && l.Replicated() {
		r.task.Sleep(cluster.RetryPause)
	}
	l.Checkpoint(&a.checkpoint)
	return true
}

// A replica may lack a table, a grant or the right to write. A statement that was stopped would only be slow again.
func mayDifferOnPrimary(err error) bool {
	switch wire.AsError(err).Code {
	case wire.CodeSyntax, wire.CodeTimeout, wire.CodeStatementTimeout:
		return false
	}
	return true
}

func (r *Runner) worthRetrying(p *plan.Plan, err error) bool {
	l, a := &r.Lease, &r.attempts
	lost, demoted := backend.IsGone(err) || l.LostConnection(), backend.IsDemoted(err)
	if !lost && !demoted && !wire.HasCode(err, wire.CodeRolledBack) || !r.hadNoEffect(p, demoted) {
		return false
	}
	first := a.failedAt.IsZero()
	if first {
		a.failedAt = time.Now()
	}
	if lost && r.sent {
		a.resends++
	}
	// The trouble comes a little before the statement's failure, which may follow a rollback elsewhere.
	switching := l.Switching(time.Now().Add(-r.Config.FailoverTimeout)) && time.Since(a.failedAt) < r.Config.FailoverTimeout
	return a.resends <= maxResends && (switching || first && lost && !wire.HasCode(err, wire.CodeUnreachable))
}

// hadNoEffect errs towards false: a write that may have run is never repeated.
func (r *Runner) hadNoEffect(p *plan.Plan, demoted bool) bool {
	switch {
	case p == nil || !r.sent:
		return true
	case p.Calls || p.Program >= schema.Commits || p.LocalFile || p.Kind == plan.FanOut:
		return false
	}
	return p.Reads && !r.attempts.writes || demoted || r.Lease.Undone()
}

// attempt plans and runs the statement in the runner's args, once.
func (r *Runner) attempt(shaped bool) (*plan.Plan, error) {
	r.outcome, r.renames, r.expendable, r.sent, r.fetched = reply.Outcome{}, r.renames[:0], false, false, false
	r.spreading, r.trace = spreading{}, trace{}
	p, err := r.plan(shaped)
	if err = cmp.Or(r.checkRules(p), err); err != nil {
		return nil, err
	}
	if r.merging = p.Unmerged; r.task.Interrupt != nil {
		return p, r.task.Interrupt
	}
	r.expendable = p.Reads || (r.Lease.InTransaction() || !r.Lease.Settings.Autocommit) && p.UsesTables && !p.Commits && !p.Calls
	if r.expendable = r.expendable && !r.Out.More; !r.attempts.primaryOnly && !r.hints.primary && !r.wantsCursor() {
		r.Lease.AllowReplicas(p)
	}
	return p, r.dispatch(p)
}
