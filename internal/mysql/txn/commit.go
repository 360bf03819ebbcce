package txn

import (
	"cmp"
	"slices"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Rollback goes to Idle from any state. A connection that cannot roll back is closed, which has the same effect.
func (tx *Transaction) Rollback(t *netloop.Task) {
	for _, b := range tx.branches {
		tx.rollBackBranch(t, b)
	}
	tx.current = current{}
}

func (tx *Transaction) rollBackBranch(t *netloop.Task, b branch) {
	conn := tx.Conns.Conn(b.node)
	if conn.AwaitPipelined(t) != nil || conn.Busy() {
		conn.NoReuse("its state is unknown")
		return
	}
	if b.xid != "" {
		_, _ = conn.Query(t, "XA END "+b.xid) // This fails after a deadlock, and the rollback still works.
		_ = tx.run(t, b.node, "XA ROLLBACK "+b.xid)
	}
	// After XA, this clears the isolation level.
	if b.xid == "" || tx.characteristics.applied != nil {
		_ = tx.run(t, b.node, xa.PlainRollback)
	}
}

// Commit goes to Idle from any state. It commits on every node or on none.
func (tx *Transaction) Commit(t *netloop.Task) error {
	var writers, readers []branch
	for _, b := range tx.branches {
		if b.wrote {
			writers = append(writers, b)
		} else {
			readers = append(readers, b)
		}
	}
	if err := tx.checkBranches(t); err != nil && writers != nil {
		tx.Rollback(t)
		return xa.RolledBack(err)
	}

	if writers == nil && tx.snapshotOnly {
		tx.endSnapshots(t)
		return nil
	}

	var err error
	switch {
	case len(writers) > 1 && writers[1].xid != "":
		// The first node commits the decision, even if it has only read.
		readers = slices.DeleteFunc(readers, func(b branch) bool { return b.node == tx.FirstNode() })
		err = tx.commitInTwoPhases(t, writers)
	case len(writers) > 1 && tx.UnderTableLocks():
		err = tx.commitSideBySide(t, writers)
	default:
		for _, b := range writers {
			err = cmp.Or(err, tx.commitInOnePhase(t, b))
		}
	}
	// The readers end last, so that their locks outlast the commit. They commit, since a function may have written.
	for _, b := range readers {
		if err != nil {
			tx.rollBackBranch(t, b)
			continue
		}
		failure := tx.commitInOnePhase(t, b)
		if writers == nil {
			err = failure
		}
	}
	tx.current = current{}
	return err
}

// MayEndLater reports whether the transaction is on one node, and has surely written and locked nothing there. Its
// client then need not wait for its end.
func (tx *Transaction) MayEndLater() bool {
	if tx.state != OneNode || tx.impure || tx.holdsRows || tx.hasTemporary || tx.lockedPeriods != nil || tx.Isolation() == plan.Serializable {
		return false
	}
	conn := tx.Conns.Conn(tx.FirstNode())
	return !conn.Busy() && conn.Check() == nil
}

// EndLater goes to Idle at once, and leaves it to the connection to tell the server.
func (tx *Transaction) EndLater(rollback bool) {
	sql := xa.PlainCommit
	if rollback {
		sql = xa.PlainRollback
	}
	tx.Conns.Conn(tx.FirstNode()).EndLater(sql)
	tx.current = current{branches: tx.branches[:0]}
}

// endSnapshots ends a read of the proxy's own on all its nodes side by side. The read is complete whatever they answer.
func (tx *Transaction) endSnapshots(t *netloop.Task) {
	for _, b := range tx.branches {
		tx.Conns.Conn(b.node).Pipeline(xa.PlainCommit)
	}
	for _, b := range tx.branches {
		_ = tx.Conns.Conn(b.node).AwaitPipelined(t) // If this fails, the connection is closed.
	}
	tx.current = current{}
}

// checkBranches fails if a node has dropped its part of the transaction, or must not commit it.
func (tx *Transaction) checkBranches(t *netloop.Task) error {
	for _, b := range tx.branches {
		err := tx.Conns.Conn(b.node).Check()
		if err == nil && b.wrote {
			err = tx.Conns.CheckWritable(t, b.node, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *Transaction) commitInOnePhase(t *netloop.Task, b branch) error {
	statements := []string{xa.PlainCommit}
	if b.xid != "" {
		statements = []string{"XA END " + b.xid, "XA COMMIT " + b.xid + " ONE PHASE"}
	}
	err := tx.run(t, b.node, statements...)
	if b.wrote && backend.IsGone(err) {
		return xa.Unknown(err)
	}
	return err
}

// commitSideBySide is for a client with table locks, which a server does not allow together with XA. Every node is sent
// its COMMIT before any has answered, so only the failure of a node at that moment can leave a part undone.
func (tx *Transaction) commitSideBySide(t *netloop.Task, writers []branch) error {
	nodes := config.Map(writers, func(b branch) int { return b.node })
	sent := false
	err := tx.Conns.HideFromSnapshots(t, nodes, func() (failure error) {
		sent = true
		for _, node := range nodes {
			tx.Conns.Conn(node).Pipeline(xa.PlainCommit)
		}
		for _, node := range nodes {
			failure = cmp.Or(failure, tx.Conns.Conn(node).AwaitPipelined(t))
		}
		if failure != nil {
			return wire.Errorf(wire.CodeCommitUnknown, "carpool: a commit under LOCK TABLES may have taken effect on only some nodes: %v", failure)
		}
		return nil
	})
	if sent {
		return err
	}
	for _, b := range writers {
		tx.rollBackBranch(t, b)
	}
	return xa.RolledBack(err)
}

func (tx *Transaction) commitInTwoPhases(t *netloop.Task, writers []branch) error {
	var others []xa.Participant
	for _, b := range writers {
		if b.xid != "" {
			others = append(others, xa.Participant{Node: b.node, Branch: b.name})
		}
	}
	tx.Conns.NoteWrite(tx.FirstNode())
	err := tx.Conns.CommitInTwoPhases(t, tx.secret, tx.FirstNode(), others)
	if err != nil && tx.characteristics.applied != nil {
		for _, part := range others {
			tx.Conns.Conn(part.Node).NoReuse("it may still have the transaction's isolation level")
		}
	}
	return err
}
