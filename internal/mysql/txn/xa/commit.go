package xa

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// The statements that end a plain transaction, whatever the session's completion_type.
const (
	PlainCommit   = "COMMIT AND NO CHAIN NO RELEASE"
	PlainRollback = "ROLLBACK AND NO CHAIN NO RELEASE"
)

// shortenTimeout makes a server drop a connection that goes silent in a commit, so a frozen proxy cannot block recovery.
const shortenTimeout = "SET SESSION wait_timeout=10"

// A Coordinator commits and recovers on the nodes of one configuration. Every loop shares it.
type Coordinator struct {
	Nodes  []*cluster.Node // by node
	Ledger *ledger.Ledger
	Log    *slog.Logger
}

// A Participant is a transaction's connection to one node.
type Participant struct {
	Node int
	*backend.Conn
	Branch Branch // unset on the first node

	restoreTimeout string // the statement that undoes shortenTimeout
}

// RolledBack is the error of a commit that is sure to have had no effect.
func RolledBack(cause error) error {
	return wire.Errorf(wire.CodeRolledBack, "carpool: the transaction was rolled back, since it could not commit on every node: %v", cause)
}

// Unknown is the error of a commit that may have taken effect.
func Unknown(cause error) error {
	return wire.Errorf(wire.CodeCommitUnknown, "carpool: the outcome of the commit is unknown: %v", cause)
}

// Commit commits on every node or on none. Afterwards each connection is either closed or outside any transaction.
func (c *Coordinator) Commit(t *netloop.Task, secret string, first Participant, others []Participant) error {
	slot := c.Ledger.TakeSlot()
	if err := c.prepareAndRecord(t, secret, slot, &first, others); err != nil {
		_ = first.end(t, PlainRollback) // if this fails the connection is closed, which also rolls back
		c.endBranches(t, others, false)
		// The schema or a grant may be gone, so the next commit looks again.
		for _, p := range append(others, first) {
			c.Ledger.NoteMissing(p.Node)
			p.MayRecordCommits = false
		}
		return RolledBack(err)
	}
	failure := first.end(t, PlainCommit)
	committed := failure == nil
	if !committed {
		// The commit may have taken effect although it failed here, so the decisions table has the last word.
		var err error
		committed, err = c.Ledger.AbortUnlessCommitted(t, first.Node, others[0].Branch.ID)
		if err != nil || !committed && backend.IsGone(failure) && !anyPrepared(t, others) {
			for _, p := range others {
				p.Abort(failure)
			}
			c.Log.Warn("a transaction is left to recovery", "id", others[0].Branch.ID, "error", failure)
			return Unknown(failure)
		}
	}
	c.endBranches(t, others, committed)
	// A slot whose rows may still be locked is not used again.
	if !first.Lost() && !slices.ContainsFunc(others, func(p Participant) bool { return p.Lost() }) {
		c.Ledger.FreeSlot(slot)
	}
	if !committed {
		return RolledBack(failure)
	}
	return nil
}

// anyPrepared reports whether some branch is still prepared. Only then does a missing decision prove a rollback:
// otherwise recovery may have committed the branches and purged the decision.
func anyPrepared(t *netloop.Task, parts []Participant) bool {
	return slices.ContainsFunc(parts, func(p Participant) bool {
		branches, _ := prepared(t, p.Server) // a server that cannot be asked proves nothing
		return slices.Contains(branches, p.Branch)
	})
}

// prepareAndRecord does all that comes before the commit point: it prepares the branches and inserts the decision.
func (c *Coordinator) prepareAndRecord(t *netloop.Task, secret string, slot uint64, first *Participant, others []Participant) error {
	began := time.Now()
	record := ledger.Commit{Slot: slot, Token: others[0].Branch.token(), Nodes: []int{first.Node}}
	err := cmp.Or(c.Ledger.EnsureSchema(t, first.Node), c.Ledger.EnsureAdditions(t, first.Node), first.saveTimeout(t))
	for i := range others {
		record.Nodes = append(record.Nodes, others[i].Node)
		err = cmp.Or(err, c.Ledger.EnsureAdditions(t, others[i].Node), others[i].saveTimeout(t))
	}
	if err != nil {
		return err
	}
	first.Pipeline(shortenTimeout)
	if err := c.prepare(t, others, record); err != nil {
		return err
	}
	first.Pipeline("DO " + awaitFree(GateLock(c.Nodes[first.Node])))
	unsent, err := c.Ledger.RecordCommit(t, first.Node, first.Conn, record)
	if err != nil {
		return err
	}
	for _, sql := range unsent {
		first.Pipeline(sql)
	}
	switch err := c.Ledger.Decide(t, first.Node, first.Conn, secret); {
	case wire.HasCode(err, wire.CodeDuplicate):
		return errors.New("recovery had given it up")
	case err != nil:
		return err
	case others[0].Branch.Decider != c.Ledger.Identity(first.Node):
		return errors.New("the _carpool schema was made or replaced meanwhile")
	case max(time.Since(began), time.Since(began.Round(0))) > ledger.MaxDecisionTime: // the wall clock counts time suspended
		return errors.New("the commit took too long")
	}
	return c.Nodes[first.Node].CheckStillPrimary(first.Server, true)
}

// prepare prepares the branches side by side.
func (c *Coordinator) prepare(t *netloop.Task, parts []Participant, record ledger.Commit) (err error) {
	statements := make([][]string, len(parts))
	for i, p := range parts {
		statements[i], err = c.Ledger.RecordCommit(t, p.Node, p.Conn, record)
		if err != nil {
			return err
		}
		statements[i] = append(statements[i], "DO GET_LOCK("+p.Branch.lock()+",0)", shortenTimeout, "XA END "+p.Branch.String(), "XA PREPARE "+p.Branch.String())
	}
	for i, p := range parts {
		p.send(statements[i]...)
	}
	for i, p := range parts {
		// A prepare can succeed just after read_only is set, and then the next primary may not have it.
		err = cmp.Or(err, p.read(t, len(statements[i])), c.checkPrimary(t, p))
	}
	return err
}

// GateLock names the lock that holds back a node's decisions for a moment. Package snapshot takes it.
func GateLock(node *cluster.Node) string {
	return fmt.Sprintf("'carpool-gate-%.8x'", sha256.Sum256([]byte(node.Name)))
}

// BackOffLock names the lock that keeps a client from going on after its commit across nodes. A client that wants table
// locks takes it, so that the transactions in its way end and no new ones follow at once.
const BackOffLock = "'carpool-back-off'"

// awaitFree returns an expression that waits while a named lock is taken, and goes on after a second in any case.
func awaitFree(lock string) string {
	return fmt.Sprintf("IF(IS_FREE_LOCK(%s),0,GET_LOCK(%[1]s,1) AND RELEASE_LOCK(%[1]s))", lock)
}

// endBranches commits or rolls back the branches. If a branch's own connection fails, another one commits it.
func (c *Coordinator) endBranches(t *netloop.Task, parts []Participant, commit bool) {
	var failed []Participant
	for i, p := range parts {
		cleanup := "DO RELEASE_LOCK(" + p.Branch.lock() + ")"
		if commit && i == len(parts)-1 {
			cleanup += "," + awaitFree(BackOffLock)
		}
		if !commit {
			_, _ = p.Query(t, "XA END "+p.Branch.String()) // this fails harmlessly if the branch is already prepared
		}
		// Ending the branch on a former primary would give that server a history of its own, and stop its replication.
		if err := c.checkPrimary(t, p); err != nil {
			p.Abort(err)
		}
		if p.end(t, verb(commit)+p.Branch.String(), cleanup) != nil || c.checkPrimary(t, p) != nil {
			failed = append(failed, p)
		}
	}
	// No client waits to see a rollback, so one that failed is left to recovery.
	if commit {
		for _, p := range failed {
			c.commitOrphan(t, p.Node, p.Branch)
		}
	}
}

// checkPrimary fails if p's server is no longer the primary. Servers do not always refuse XA statements under read_only.
func (c *Coordinator) checkPrimary(t *netloop.Task, p Participant) error {
	if node := c.Nodes[p.Node]; node.Replicated() {
		return cmp.Or(node.CheckStillPrimary(p.Server, true), p.CheckReadOnly(t))
	}
	return nil
}

func verb(commit bool) string {
	if commit {
		return "XA COMMIT "
	}
	return "XA ROLLBACK "
}

func (p *Participant) saveTimeout(t *netloop.Task) error {
	seconds, err := p.Variable(t, "wait_timeout")
	if err == nil {
		p.restoreTimeout = "SET SESSION wait_timeout=" + seconds
	}
	return err
}

// end runs a statement and then the cleanup, and returns the statement's error. If any of them fails, the connection
// is closed. It must not be reset instead: MariaDB would then answer XA COMMIT with OK and commit nothing.
func (p *Participant) end(t *netloop.Task, statement string, cleanup ...string) error {
	if p.restoreTimeout != "" {
		cleanup = append(cleanup, p.restoreTimeout)
	}
	p.send(statement)
	p.send(cleanup...)
	failure := p.read(t, 1)
	if err := cmp.Or(failure, p.read(t, len(cleanup))); err != nil {
		p.Abort(err)
	}
	return failure
}

func (p *Participant) send(statements ...string) {
	for _, sql := range statements {
		p.Send(wire.ComQuery, []byte(sql))
	}
}

// read takes n replies, and returns the first error.
func (p *Participant) read(t *netloop.Task, n int) (failure error) {
	for range n {
		_, err := p.ReadAll(t)
		failure = cmp.Or(failure, err)
	}
	return failure
}
