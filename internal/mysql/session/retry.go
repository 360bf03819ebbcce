package session

import (
	"errors"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A statement may be what crashes its server, so it is sent again only this often after losing one.
const maxResends = 2

// retries decides whether a statement that failed runs again: on the primary after a replica, or after a failover.
// That is safe only if the client had nothing on any server, the statement had no effect, and none of its answer has
// left the proxy.
type retries struct {
	transaction txn.Checkpoint
	answer      reply.Checkpoint

	primaryOnly bool
	// hiddenWrite is set once a read has turned out to write, in a function that the plan does not know of.
	hiddenWrite bool
	failedAt    time.Time // of the first failure on a primary
	resends     int
}

func (r *retries) start(s *session) {
	s.txn.Save(&r.transaction)
	r.answer = s.out.Checkpoint()
	r.primaryOnly = false
	r.hiddenWrite = false
	r.failedAt = time.Time{}
	r.resends = 0
}

// again makes all ready for another attempt, and reports false if there must be none. p is nil if planning failed.
func (r *retries) again(t *netloop.Task, s *session, p *plan.Plan, sent gateway.Activity, err error) bool {
	usedReplica := s.conns.Router.UsePrimaries()
	if t.Interrupt != nil || !s.txn.CanRewind(&r.transaction) || errors.As(err, new(cluster.OutageError)) {
		return false
	}
	if usedReplica && !mayDifferOnPrimary(err) || !usedReplica && !r.isWorthRetrying(s, p, sent, err) {
		return false
	}
	if !s.out.Rewind(r.answer) {
		return false
	}
	r.primaryOnly = true
	if usedReplica && (wire.HasCode(err, wire.CodeReadOnlyTransaction) || backend.IsDemoted(err)) {
		r.hiddenWrite = true
		s.conns.NoteWrite(s.conns.Default())
	}
	s.txn.Rewind(t, &r.transaction)
	s.conns.ReleaseIdle(&s.txn)
	if !usedReplica && slices.ContainsFunc(s.conns.Cluster.Nodes, (*cluster.Node).Replicated) {
		t.Sleep(cluster.RetryPause)
	}
	s.txn.Save(&r.transaction)
	return true
}

// A replica may lack a table, a grant or the right to write. But a statement that was stopped would only be slow again.
func mayDifferOnPrimary(err error) bool {
	code := wire.AsError(err).Code
	return code != wire.CodeSyntax && code != wire.CodeTimeout && code != wire.CodeStatementTimeout
}

// isWorthRetrying is for a failure on a primary. A lost connection gets one more attempt, and a failover gets as many
// as fit in failover_timeout.
func (r *retries) isWorthRetrying(s *session, p *plan.Plan, activity gateway.Activity, err error) bool {
	lost := backend.IsGone(err) || s.conns.AnyLost()
	demoted := backend.IsDemoted(err)
	if !lost && !demoted && !wire.HasCode(err, wire.CodeRolledBack) {
		return false
	}
	if p != nil && activity.Sent && !r.hadNoEffect(p, demoted || s.txn.Undone()) {
		return false
	}
	isFirstFailure := r.failedAt.IsZero()
	if isFirstFailure {
		r.failedAt = time.Now()
	}
	if lost && activity.Sent {
		r.resends++
	}
	// A node shows trouble a little before the statement fails, which may follow a rollback elsewhere.
	timeout := s.generation.config.FailoverTimeout
	isTroubled := func(n *cluster.Node) bool { return n.TroubledSince(time.Now().Add(-timeout)) }
	failingOver := slices.ContainsFunc(s.conns.Cluster.Nodes, isTroubled) && time.Since(r.failedAt) < timeout
	return r.resends <= maxResends && (failingOver || isFirstFailure && lost && !wire.HasCode(err, wire.CodeUnreachable))
}

// hadNoEffect errs towards false, since a write that may have run must never be repeated.
func (r *retries) hadNoEffect(p *plan.Plan, refusedOrUndone bool) bool {
	if p.MultiResult || p.Program >= schema.MayCommit || p.LocalFile || p.Kind == plan.FanOut || p.Kind == plan.RenameShards || p.Indirect != nil && !p.Reads {
		return false
	}
	return refusedOrUndone || p.Reads && !r.hiddenWrite
}

// rewind undoes an attempt that had no effect, so that the statement can run again. It reports false if that is too late.
func (r *retries) rewind(t *netloop.Task, s *session) bool {
	if t.Interrupt != nil || !s.out.Rewind(r.answer) {
		return false
	}
	if s.txn.CanRewind(&r.transaction) {
		s.txn.Rewind(t, &r.transaction)
	}
	s.conns.Router.UsePrimaries()
	intact := s.conns.ReleaseIdle(&s.txn)
	s.txn.Save(&r.transaction)
	return intact
}
