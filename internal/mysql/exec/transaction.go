package exec

import (
	"errors"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

var errReleased = errors.New("released by its client")

// commitFirst does what DDL would do on one server.
func (r *Runner) commitFirst() error {
	if !r.Lease.InTransaction() {
		return nil
	}
	if err := r.checkSyntax(); err != nil {
		return err
	}
	return r.Lease.Commit(r.task)
}

// checkSyntax keeps a statement that no server would run from ending the transaction.
func (r *Runner) checkSyntax() error {
	c, err := r.Lease.Conn(r.task, r.Lease.First())
	if err != nil {
		return err
	}
	d, err := c.Prepare(r.task, r.args.Text, r.reading())
	if err == nil {
		c.CloseStatement(d.ID)
	} else if wire.HasCode(err, wire.CodeSyntax) {
		return err
	}
	return nil
}

// commitIfDue commits for a statement that would, where its own server cannot do that for every node.
func (r *Runner) commitIfDue(p *plan.Plan) error {
	l := &r.Lease
	if r.lockedShards && slices.Contains(p.Unpins, plan.Pin{Reason: plan.TableLocks}) {
		r.lockedShards = false
		return r.commitFirst()
	}
	if !l.Spread() && l.First() == l.Default {
		return nil
	}
	due := p.Commits || p.Kind == plan.Begin || slices.Contains(p.Pins, plan.Pin{Reason: plan.TableLocks})
	if !l.Settings.Autocommit && slices.Contains(p.Variables, "autocommit") {
		on, known := r.args.Count(p.Operand)
		if due = on == 1; !known {
			return wire.Refusef("in a transaction across nodes, set autocommit alone, to 0 or 1")
		}
	}
	if !due {
		return nil
	}
	return r.commitFirst()
}

// end commits or rolls back for the servers, where the client's own statement would not do.
func (r *Runner) end(t plan.Transaction) (err error) {
	l, completion := &r.Lease, r.Lease.Settings.Text("completion_type")
	if !t.Simple {
		if err := r.checkSyntax(); err != nil {
			return err
		}
	}
	readOnly := l.ReadOnly()
	if t.Rollback {
		l.Rollback(r.task)
	} else if err = l.Commit(r.task); err != nil {
		return err
	}
	if t.Chain || t.Simple && completion == "CHAIN" {
		l.Chain(readOnly)
	}
	if err = r.ok(); t.Release || t.Simple && completion == "RELEASE" {
		r.Out.Close(errReleased)
	}
	return err
}

// lockShards answers LOCK TABLES, which dumps need. A server's table locks cannot be had together with XA.
func (r *Runner) lockShards() error {
	if err := r.commitFirst(); err != nil {
		return err
	}
	r.lockedShards = true
	r.warn("LOCK TABLES takes no lock when it names a sharded or copied table; use a transaction")
	r.keepNotes(nil)
	r.outcome.Warnings = r.warningsNoted()
	return r.ok()
}
