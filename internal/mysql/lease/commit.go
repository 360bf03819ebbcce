package lease

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// xaFormat marks a branch as Carpool's, and the version of its name.
const xaFormat = 0x43504C31

const (
	plainCommit   = "COMMIT AND NO CHAIN NO RELEASE"
	plainRollback = "ROLLBACK AND NO CHAIN NO RELEASE"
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
		}
		// It names the decision, the node that will hold it, and the connection that must be gone before recovery.
		name := sha256.Sum256([]byte(l.secret))
		b.xid = fmt.Sprintf("'carpool-%x','%08x-%d',%d", name[:16], crc32.ChecksumIEEE([]byte(l.Nodes[l.First()])), c.ID, xaFormat)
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
		_ = runAll(t, c, []string{plainRollback})
		return
	}
	_, _ = c.Query(t, "XA END "+b.xid) // which fails after a deadlock, or once it is prepared
	_ = runAll(t, c, []string{"XA ROLLBACK " + b.xid})
	if l.applied != nil {
		_ = runAll(t, c, []string{plainRollback})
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

func (l *Lease) commitAlone(t *netloop.Task, b branch) error {
	statements := []string{plainCommit}
	if b.xid != "" {
		statements = []string{"XA END " + b.xid, "XA COMMIT " + b.xid + " ONE PHASE"}
	}
	return runAll(t, l.held[b.node], statements)
}

// commitInTwoPhases records its decision inside the first node's transaction, whose commit is thus the commit of all.
func (l *Lease) commitInTwoPhases(t *netloop.Task, others []branch) error {
	first := l.held[l.First()]
	err := l.Ledger.Prepare(t, l.First())
	for _, b := range others {
		if err == nil {
			err = runAll(t, l.held[b.node], []string{"XA END " + b.xid, "XA PREPARE " + b.xid})
		}
	}
	if err == nil {
		err = l.Ledger.Decide(t, l.First(), first, l.secret)
	}
	if err != nil {
		l.undo(t, l.branches[0])
		for _, b := range others {
			l.undo(t, b)
		}
		return wire.Errorf(wire.CodeCommitFailed, "carpool: the transaction was rolled back, since it could not commit on every node: %v", err)
	}
	if err := runAll(t, first, []string{plainCommit}); err != nil {
		for _, b := range others {
			l.abandon(b, err)
		}
		return wire.Errorf(wire.CodeCommitFailed, "carpool: the outcome of the commit is unknown: %v", err)
	}
	for _, b := range others {
		if _, err := l.held[b.node].Query(t, "XA COMMIT "+b.xid); err != nil {
			l.abandon(b, err)
		}
	}
	return nil
}

// abandon leaves a prepared branch on its server, where it keeps its changes and its locks.
func (l *Lease) abandon(b branch, cause error) {
	l.held[b.node].Abort(cause)
	l.Log.Error("a prepared transaction is in doubt", "node", l.Nodes[b.node], "xid", b.xid, "decided_on", l.Nodes[l.First()], "error", cause)
}
