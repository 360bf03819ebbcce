package exec

import (
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// Query runs the statements of a COM_QUERY. Like every method that answers a
// command, it returns an error for its caller to send.
func (r *Runner) Query(sql []byte) error {
	if r.Lease.Settings == nil {
		if done, err := r.killUnsettled(sql); done {
			return err
		}
		if plan.IsAdmin(sql, scan.Mode{}) {
			return r.administer(sql, scan.Mode{}, false)
		}
		if err := r.Settle(r.Config.PoolWaitTimeout); err != nil {
			return err
		}
	}
	r.prepared = nil
	shaped := r.scan(wire.Request{SQL: sql})
	if r.args.Several && r.Out.Capabilities.Has(wire.CapMultiStatements) {
		return r.runSeveral(sql)
	}
	return r.run(shaped)
}

// runSeveral cuts one statement at a time, since each can change how the rest reads.
func (r *Runner) runSeveral(rest []byte) error {
	const statementsPerTurn = 64
	defer func() { r.Out.More = false }()
	for n := 1; len(rest) > 0; n++ {
		var first []byte
		first, rest = r.split(rest)
		r.Out.More = len(rest) > 0
		if err := r.run(r.scan(wire.Request{SQL: first})); err != nil {
			return err
		}
		if err := r.Out.Pace(r.task); err != nil {
			return err
		}
		if n%statementsPerTurn == 0 { // statements that need no server would never let the loop go on
			r.task.Sleep(1)
		}
	}
	return nil
}

// split reads only so much on the loop. Most statements end well within that.
func (r *Runner) split(sql []byte) (first, rest []byte) {
	mode, head := r.Lease.Settings.Mode, sql[:min(len(sql), maxReadOnLoop)]
	if first, rest = scan.Split(head, mode); len(rest) > 0 || len(head) == len(sql) {
		return first, sql[len(head)-len(rest):]
	}
	r.task.Offload(func() { first, rest = scan.Split(sql, mode) })
	return first, rest
}

// runQuietly runs a statement of the proxy's own as if the client had sent it.
func (r *Runner) runQuietly(sql string) error {
	r.prepared, r.quiet = nil, true
	defer func() { r.quiet = false }()
	return r.run(r.scan(wire.Request{SQL: []byte(sql)}))
}

// run runs the statement in the runner's args.
func (r *Runner) run(shaped bool) error {
	if limit := r.Config.StatementTimeout; limit > 0 {
		r.loop.SetTimer(&r.deadline, limit)
	}
	if r.Active = r.loop.Now(); !r.quiet {
		r.Oversight.Tables[r.loop.Index()].Begin()
	}
	r.beginAttempts()
	p, err := r.attempt(shaped)
	for err != nil && r.retry(p, err) {
		p, err = r.attempt(shaped)
	}
	r.loop.StopTimer(&r.deadline)
	if err = r.conclude(p, err); !r.Lease.InTransaction() {
		r.TransactionBegan = 0
	} else if r.TransactionBegan == 0 {
		r.TransactionBegan = r.Active
	}
	if !r.quiet {
		r.record(err)
	}
	return err
}

func (r *Runner) dispatch(p *plan.Plan) error {
	l := &r.Lease
	if err := r.commitIfDue(p); err != nil {
		return err
	}
	switch p.Kind {
	case plan.Begin:
		if l.Begin(p.Transaction) {
			return r.ok()
		}
	case plan.End:
		if l.Finish(p.Transaction) {
			return r.ok()
		}
		// A server would warn that it could not roll back a gather's tables.
		if gathered := r.madeTemporary; l.Spread() || gathered && l.InTransaction() {
			r.madeTemporary = false
			return r.end(p.Transaction)
		}
	case plan.Autocommit:
		if on, ok := r.args.Count(p.Operand); ok && on <= 1 && !l.InTransaction() && !l.Pinned() {
			l.Settings = l.Settings.WithAutocommit(on == 1)
			return r.ok()
		}
	case plan.NextTransaction:
		if len(r.args.Text) <= plan.MaxReusable && l.SetNext(string(r.args.Text), p.Transaction) {
			return r.ok()
		}
	case plan.Warnings:
		return r.showWarnings(p)
	case plan.Kill:
		if done, err := r.kill(p); done {
			return err
		}
	case plan.FanOut:
		r.tier = plan.FannedOut
		return r.fanOut(p)
	case plan.LockShards:
		return r.lockShards()
	case plan.Explain:
		return r.explain(p)
	case plan.Admin:
		return r.administer(r.args.Text, r.args.Mode, r.args.Binary)
	}
	switch {
	case p.Spread != nil:
		return r.spread(p)
	case p.Presents:
		return r.present(p)
	case p.Savepoint:
		if err := l.MaySave(p.Saves); err != nil {
			return err
		}
	}
	r.tier = plan.Unsharded
	return r.passWhole(p)
}

// ok answers a statement that needed no server.
func (r *Runner) ok() error {
	if r.Out.Status = r.Lease.Status(); !r.quiet {
		r.Out.OK(wire.OK{Status: r.Out.Status, AffectedRows: r.outcome.AffectedRows, Warnings: r.outcome.Warnings})
	}
	return nil
}

// conclude leaves the client ready for its next statement.
func (r *Runner) conclude(p *plan.Plan, err error) error {
	if r.task.Interrupt != nil && wire.HasCode(err, wire.CodeInterrupted) {
		err = r.task.Interrupt
	}
	if r.rowCount = int64(r.outcome.AffectedRows); err != nil || r.outcome.Columns > 0 {
		r.rowCount = -1
	}
	switch {
	case r.fetched:
	case err != nil:
		r.failWith(wire.AsError(err))
	case p.ClearsWarnings(r.Lease.Settings.Mode.MariaDB):
		r.clearWarnings()
	}
	return r.release(err)
}

// release gives back what the command borrowed. A client whose transaction or state was lost gets err, and is closed.
func (r *Runner) release(err error) error {
	r.Lease.EndStatement()
	intact := r.Lease.Settle()
	if r.Out.Status = r.Lease.Status(); !intact {
		if err != nil {
			r.Out.Error(wire.AsError(err))
		}
		r.Out.Close(errStateLost)
	}
	return err
}
