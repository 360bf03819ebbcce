package lease

import (
	"cmp"
	"crypto/rand"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

// joinLater brings another node into the transaction.
func (l *Lease) joinLater(t *netloop.Task, c *backend.Conn, node int) error {
	b, begin := branch{node: node}, "BEGIN"
	switch {
	case l.ReadOnly():
		begin = beginReadOnly
	case !l.loose:
		if l.secret == "" {
			l.secret = rand.Text()
			_ = l.Ledger.Prepare(t, l.First()) // without the schema it can still commit if only one node writes
			l.decider = l.Ledger.Identity(l.First())
		}
		b.name = xa.NewBranch(l.secret, l.decider, len(l.branches))
		b.xid = b.name.String()
		begin = "XA START " + b.xid
	}
	statements := append(slices.Clone(l.applied), begin)
	for _, name := range l.savepoints {
		statements = append(statements, "SAVEPOINT "+name)
	}
	if err := runAll(t, c, statements); err != nil {
		return err
	}
	l.branches = append(l.branches, b)
	return nil
}

// Rollback ends the transaction on every node. A connection that cannot is closed, which has the same effect.
func (l *Lease) Rollback(t *netloop.Task) {
	for _, b := range l.branches {
		l.undo(t, b)
	}
	l.transaction = transaction{}
}

func (l *Lease) undo(t *netloop.Task, b branch) {
	c := l.held[b.node]
	if c.AwaitBlind(t) != nil || c.Busy() {
		c.Doubt("its state is unknown")
		return
	}
	if b.xid == "" {
		_ = runAll(t, c, []string{xa.PlainRollback})
		return
	}
	_, _ = c.Query(t, "XA END "+b.xid) // which fails after a deadlock
	_ = runAll(t, c, []string{"XA ROLLBACK " + b.xid})
	if l.applied != nil {
		_ = runAll(t, c, []string{xa.PlainRollback})
	}
}

// Commit commits on every node or on none.
func (l *Lease) Commit(t *netloop.Task) (err error) {
	var writers, readers []branch
	for _, b := range l.branches {
		if b.wrote {
			writers = append(writers, b)
		} else {
			readers = append(readers, b)
		}
	}
	if err := l.checkBranches(t); err != nil && writers != nil {
		l.Rollback(t)
		return xa.RolledBack(err)
	}
	switch {
	case len(writers) > 1 && writers[1].xid != "":
		readers = slices.DeleteFunc(readers, func(b branch) bool { return b.node == l.First() })
		err = l.commitInTwoPhases(t, slices.DeleteFunc(writers, func(b branch) bool { return b.xid == "" }))
	default:
		for _, b := range writers {
			err = cmp.Or(err, l.commitAlone(t, b))
		}
	}
	// Last, so that their locks outlast the commit. A function may have written there unseen.
	for _, b := range readers {
		if err != nil {
			l.undo(t, b)
		} else if failure := l.commitAlone(t, b); writers == nil {
			err = failure
		}
	}
	l.transaction = transaction{}
	return err
}

// checkBranches fails if a node has dropped its part of the transaction, or must not commit it.
func (l *Lease) checkBranches(t *netloop.Task) error {
	for _, b := range l.branches {
		if err := l.held[b.node].Check(); err != nil {
			return err
		}
		if b.wrote {
			if err := l.mayWrite(t, b.node, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Lease) commitAlone(t *netloop.Task, b branch) error {
	statements := []string{xa.PlainCommit}
	if b.xid != "" {
		statements = []string{"XA END " + b.xid, "XA COMMIT " + b.xid + " ONE PHASE"}
	}
	err := runAll(t, l.held[b.node], statements)
	if b.wrote && backend.IsGone(err) {
		return xa.Unknown(err)
	}
	return err
}

func (l *Lease) commitInTwoPhases(t *netloop.Task, others []branch) error {
	parts := make([]xa.Part, len(others))
	for i, b := range others {
		parts[i] = xa.Part{Node: b.node, Conn: l.held[b.node], Branch: b.name}
	}
	l.Touch(l.First())
	err := l.Coordinator.Commit(t, l.secret, xa.Part{Node: l.First(), Conn: l.held[l.First()]}, parts)
	if l.applied != nil && err != nil {
		for _, p := range parts {
			p.Doubt("it may still have the transaction's isolation level")
		}
	}
	return err
}
