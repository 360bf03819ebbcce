package xa

import (
	"cmp"
	"errors"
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

// A server drops a connection that is silent this long in a commit, so that a frozen or vanished proxy cannot block recovery.
const impatience = "SET SESSION wait_timeout=10"

var errTooSlow = errors.New("the commit took too long")

// A Coordinator commits and recovers on the nodes of one configuration. Every loop shares it.
type Coordinator struct {
	Servers []*cluster.Node // by node
	Ledger  *ledger.Ledger
	Log     *slog.Logger
}

// A Part is a transaction's connection to one node.
type Part struct {
	Node int
	*backend.Conn
	Branch Branch // except for the first

	patience string // the statement that undoes impatience
}

// RolledBack is the error of a commit that is sure to have had no effect.
func RolledBack(cause error) error {
	return wire.Errorf(wire.CodeRolledBack, "carpool: the transaction was rolled back, since it could not commit on every node: %v", cause)
}

// Unknown is the error of a commit that may have taken effect.
func Unknown(cause error) error {
	return wire.Errorf(wire.CodeCommitUnknown, "carpool: the outcome of the commit is unknown: %v", cause)
}

// Commit commits on every node or on none. It leaves each connection without a transaction, or ended.
func (c *Coordinator) Commit(t *netloop.Task, secret string, first Part, others []Part) error {
	if err := c.decide(t, secret, &first, others); err != nil {
		_ = first.end(t, PlainRollback) // a connection that fails is closed, which does the same
		c.endBranches(t, others, false)
		return RolledBack(err)
	}
	failure := first.end(t, PlainCommit)
	committed := failure == nil
	if !committed {
		var err error
		committed, err = c.Ledger.Outcome(t, first.Node, others[0].Branch.ID)
		if err != nil || !committed && backend.IsGone(failure) && !anyPrepared(t, others) {
			for _, p := range others {
				p.Abort(failure)
			}
			c.Log.Warn("a transaction is left to recovery", "id", others[0].Branch.ID, "error", failure)
			return Unknown(failure)
		}
	}
	if c.endBranches(t, others, committed); !committed {
		return RolledBack(failure)
	}
	return nil
}

// anyPrepared reports whether a branch is still there, and so its decision cannot have been purged.
func anyPrepared(t *netloop.Task, parts []Part) bool {
	return slices.ContainsFunc(parts, func(p Part) bool {
		branches, _ := prepared(t, p.Server) // one that cannot be asked proves nothing
		return slices.Contains(branches, p.Branch)
	})
}

// decide does all that comes before the commit point.
func (c *Coordinator) decide(t *netloop.Task, secret string, first *Part, others []Part) error {
	began := time.Now()
	err := c.Ledger.Prepare(t, first.Node)
	for i := range others {
		err = cmp.Or(err, others[i].learnPatience(t))
	}
	if err = cmp.Or(err, first.learnPatience(t)); err != nil {
		return err
	}
	preparing := func(b Branch) []string {
		return []string{"DO GET_LOCK(" + b.lock() + ",0)", impatience, "XA END " + b.String(), "XA PREPARE " + b.String()}
	}
	first.SendBlind(impatience)
	for _, p := range others {
		p.send(preparing(p.Branch)...)
	}
	for _, p := range others {
		// A prepare can land just after read_only is set, and so miss the next primary.
		err = cmp.Or(err, p.read(t, len(preparing(p.Branch))), c.checkPrimary(t, p))
	}
	if err != nil {
		return err
	}
	switch err := c.Ledger.Decide(t, first.Node, first.Conn, secret); {
	case wire.HasCode(err, wire.CodeDuplicate):
		return errors.New("recovery had given it up")
	case err != nil:
		return err
	case others[0].Branch.Decider != c.Ledger.Identity(first.Node):
		return errors.New("the _carpool schema was made or replaced meanwhile")
	case max(time.Since(began), time.Since(began.Round(0))) > ledger.MaxDecisionTime: // the second counts a suspended machine's time
		return errTooSlow
	}
	return c.Servers[first.Node].Deposed(first.Server, true)
}

// endBranches finishes through another connection those whose own has failed.
func (c *Coordinator) endBranches(t *netloop.Task, parts []Part, commit bool) {
	var failed []Part
	for _, p := range parts {
		if !commit {
			_, _ = p.Query(t, "XA END "+p.Branch.String()) // which fails once it is prepared
		}
		// On a former primary it would start a history of its own, and so stop replication.
		if err := c.checkPrimary(t, p); err != nil {
			p.Abort(err)
		}
		if p.end(t, verb(commit)+p.Branch.String(), "DO RELEASE_LOCK("+p.Branch.lock()+")") != nil || c.checkPrimary(t, p) != nil {
			failed = append(failed, p)
		}
	}
	// Nobody waits to see a rollback, so that is left to recovery.
	if commit {
		for _, p := range failed {
			c.insist(t, p.Node, p.Branch)
		}
	}
}

// checkPrimary is needed because servers do not hold XA's steps strictly to read_only.
func (c *Coordinator) checkPrimary(t *netloop.Task, p Part) error {
	if node := c.Servers[p.Node]; node.Replicated() {
		return cmp.Or(node.Deposed(p.Server, true), p.CheckReadOnly(t))
	}
	return nil
}

func verb(commit bool) string {
	if commit {
		return "XA COMMIT "
	}
	return "XA ROLLBACK "
}

func (p *Part) learnPatience(t *netloop.Task) error {
	seconds, err := p.Variable(t, "wait_timeout")
	if err == nil {
		p.patience = "SET SESSION wait_timeout=" + seconds
	}
	return err
}

// end runs a statement, and then those that tidy up. If any fails the connection
// is closed, and never reset: MariaDB would then pretend to commit a prepared branch.
func (p *Part) end(t *netloop.Task, statement string, tidying ...string) error {
	if p.patience != "" {
		tidying = append(tidying, p.patience)
	}
	p.send(statement)
	p.send(tidying...)
	failure := p.read(t, 1)
	if err := cmp.Or(failure, p.read(t, len(tidying))); err != nil {
		p.Abort(err)
	}
	return failure
}

func (p *Part) send(statements ...string) {
	for _, sql := range statements {
		p.Send(wire.ComQuery, []byte(sql))
	}
}

// read takes n replies, and returns the first error.
func (p *Part) read(t *netloop.Task, n int) (failure error) {
	for range n {
		_, err := p.ReadAll(t)
		failure = cmp.Or(failure, err)
	}
	return failure
}
