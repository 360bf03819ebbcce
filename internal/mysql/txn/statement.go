package txn

import (
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// statementSavepoint is where a statement of several steps returns to, if it fails inside the client's transaction.
const statementSavepoint = "carpool_statement"

// UnderTableLocks reports whether the client has run LOCK TABLES.
func (tx *Transaction) UnderTableLocks() bool {
	return tx.Session.Pins.Has(plan.Pin{Reason: plan.TableLocks})
}

// Autocommits reports whether a statement would be a transaction by itself.
func (tx *Transaction) Autocommits() bool { return tx.state == Idle && tx.Session.Settings.Autocommit }

// Atomically runs the steps of one statement so that all take effect, or none.
func (tx *Transaction) Atomically(t *netloop.Task, steps func() error) error {
	switch {
	case tx.atomic:
		return steps()
	case tx.Autocommits():
		return tx.inOwnTransaction(t, steps)
	}
	tx.atomic = true
	err := steps()
	tx.atomic = false
	for i := range tx.branches {
		b := &tx.branches[i]
		if b.marked && err != nil && tx.run(t, b.node, "ROLLBACK TO "+statementSavepoint) != nil {
			tx.Conns.Conn(b.node).Abort(err) // The transaction must not commit with half a statement.
		}
		if b.marked && err != nil { // A snapshot that the statement opened may be gone, so it must be compared again.
			b.snapshot = b.snapshotAtMark
		}
		b.marked = false
	}
	return err
}

// Consistently runs the steps of one query on some nodes, so that they see the data of one moment. The first of the
// nodes becomes the transaction's first, if it has none yet.
func (tx *Transaction) Consistently(t *netloop.Task, p *plan.Plan, nodes []int, steps func() error) error {
	level := tx.Isolation()
	switch {
	case tx.UnderTableLocks(): // No other client can change the rows.
	case tx.Autocommits() && p.ReadsSnapshot && level != plan.ReadUncommitted:
		return tx.inOwnSnapshots(t, p, nodes, steps)
	case tx.Autocommits() && p.LocksRows: // The locks must last until all have been taken.
		return tx.inOwnTransaction(t, steps)
	case !p.ReadsSnapshot:
	case level == plan.ReadCommitted && !tx.LacksSnapshots(p):
		return tx.suspend(t, func() error { return tx.inOwnSnapshots(t, p, nodes, steps) })
	case level == plan.RepeatableRead:
		if err := tx.useSnapshots(t, p, nodes...); err != nil {
			return err
		}
	}
	return steps()
}

// LacksSnapshots reports whether Consistently cannot do its work for a query. In READ COMMITTED each of its steps gets
// a snapshot of its own, and a transaction that has rows cannot make way for another.
func (tx *Transaction) LacksSnapshots(p *plan.Plan) bool {
	if !p.ReadsSnapshot || tx.Isolation() != plan.ReadCommitted || tx.Autocommits() || tx.UnderTableLocks() {
		return false
	}
	return tx.holdsRows || !p.Reads || p.LocksRows
}

// inOwnSnapshots is inOwnTransaction for a query. It runs in REPEATABLE READ, which keeps a snapshot between statements.
func (tx *Transaction) inOwnSnapshots(t *netloop.Task, p *plan.Plan, nodes []int, steps func() error) error {
	if tx.Isolation() != plan.RepeatableRead {
		tx.SetNext(plan.RepeatableRead.SetSQL(), plan.Transaction{Isolation: plan.RepeatableRead})
	}
	tx.snapshotOnly = true
	return tx.inOwnTransaction(t, func() error {
		if err := tx.useSnapshots(t, p, nodes...); err != nil {
			return err
		}
		return steps()
	})
}

// suspend takes a transaction that holds no rows off its servers, so that work can have their connections. The
// transaction's next statement begins it there again.
func (tx *Transaction) suspend(t *netloop.Task, work func() error) error {
	before := tx.current
	readOnly := tx.ReadOnly()
	tx.Rollback(t)
	tx.outerStatus = before.status | wire.StatusInTransaction
	if before.own {
		tx.outerStatus = before.outerStatus
	}
	err := work()
	tx.current = current{
		characteristics: before.characteristics.forNext(), savepoints: before.savepoints,
		own: before.own, outerStatus: before.outerStatus, atomic: before.atomic,
	}
	tx.Defer(readOnly)
	return err
}

func (tx *Transaction) inOwnTransaction(t *netloop.Task, steps func() error) error {
	tx.Defer(false)
	tx.own = true
	writes := !tx.snapshotOnly
	if err := steps(); err != nil {
		tx.Rollback(t)
		tx.undone = writes
		return err
	}
	err := tx.Commit(t)
	tx.undone = writes && wire.HasCode(err, wire.CodeRolledBack)
	return err
}

// Undone reports whether the running statement had a transaction of its own, which was rolled back.
func (tx *Transaction) Undone() bool { return tx.undone }

// A Checkpoint is a transaction as it was before a statement, which may have to run again on other servers.
type Checkpoint struct {
	before    current
	noServers bool
}

// Save records the transaction before a statement.
func (tx *Transaction) Save(c *Checkpoint) {
	tx.undone = false
	c.noServers = !tx.onServer() && !tx.Session.Pins.Any()
	if c.noServers {
		c.before = tx.current
	}
}

// CanRewind reports whether the client had nothing on any server at a checkpoint, and has not been pinned since.
func (tx *Transaction) CanRewind(c *Checkpoint) bool { return c.noServers && !tx.Session.Pins.Any() }

// Rewind rolls back what the statement began, and returns to the checkpoint.
func (tx *Transaction) Rewind(t *netloop.Task, c *Checkpoint) {
	tx.Rollback(t)
	tx.current = c.before
}
