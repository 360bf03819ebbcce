package txn

import (
	"errors"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

const transactionFlags = wire.StatusInTransaction | wire.StatusInReadOnly

// Observe follows what a statement did to the transaction: a server can also begin or end one by itself, as for DDL
// or a deadlock. flags are those that the node reported last, which must be after the statement.
func (tx *Transaction) Observe(t *netloop.Task, node int, p *plan.Plan, flags wire.Status, failure error) {
	inTransaction := flags.Has(wire.StatusInTransaction)
	dropped := false
	if b := tx.branch(node); b != nil {
		dropped = b.active && !inTransaction
		b.active = inTransaction
		b.inEngine = b.inEngine || failure == nil && p.Writes() && !tx.atomic
	}
	switch {
	case tx.onServer() && tx.Conns.Conn(node).Lost():
		// The session finds the lost connection, and disconnects the client.
	case tx.state == CrossNode && (wire.HasCode(failure, wire.CodeDeadlock) || dropped && failure != nil):
		tx.Rollback(t)
	case tx.state == CrossNode && dropped:
		for _, b := range tx.branches {
			tx.Conns.Conn(b.node).Abort(errors.New("another node has ended its part of the transaction"))
		}
	case tx.state == CrossNode || tx.state == OneNode && node != tx.FirstNode():
		tx.status |= flags & transactionFlags
	default:
		tx.observeFirstNode(t, node, p, flags, failure)
	}
}

// observeFirstNode is Observe where no other node is involved, so that this one's flags decide the state.
func (tx *Transaction) observeFirstNode(t *netloop.Task, node int, p *plan.Plan, flags wire.Status, failure error) {
	wasOnServer := tx.onServer()
	restarted := wire.HasCode(failure, wire.CodeDeadlock) || failure == nil && (p.Kind == plan.Begin || p.Kind == plan.End)
	if wasOnServer && restarted {
		tx.savepoints = nil
		tx.branches[0].marked = false
		tx.branches[0].inEngine = false
		tx.branches[0].snapshot = noSnapshot
		tx.holdsRows = false
		tx.lockedPeriods = nil
		if p.Kind == plan.Begin && tx.characteristics.applied == nil {
			tx.characteristics.isolation = tx.Session.Settings.Isolation
		}
	}
	// Without autocommit a table's lock lasts until COMMIT, even if the server's flag is off.
	ended := failure == nil && (p.Commits || p.Kind == plan.End)
	holdsLocks := wasOnServer && !ended && (!tx.Session.Settings.Autocommit || tx.own && tx.UnderTableLocks())
	if (flags.Has(wire.StatusInTransaction) || holdsLocks) && !tx.Conns.Conn(node).Lost() {
		if !wasOnServer {
			tx.enterOneNode(node)
			tx.branches[0].wrote = p.UsesTables && !p.Reads
			tx.branches[0].active = true
			tx.holdsRows = p.UsesTables
			tx.impure = p.UsesTables
		}
		tx.status = flags & transactionFlags
		return
	}

	before := tx.characteristics
	tx.current = current{branches: tx.branches[:0]}
	if !before.sent || failure != nil {
		before.applied = nil
		tx.characteristics = before.forNext()
	}
	// Only COMMIT and ROLLBACK are sure to clear a transaction's isolation level and access mode.
	if before.sent || wasOnServer && p.Kind != plan.End {
		_ = tx.run(t, node, xa.PlainRollback) // If this fails, the connection is not reused.
	}
}
