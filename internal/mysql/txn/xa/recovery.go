package xa

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/status"
)

const (
	// This many branches are finished at once, each on one of the proxy's own connections.
	finishersPerNode = 2
	maxPurgeInterval = time.Minute
	// The same warning is logged once in this time.
	warningInterval = time.Minute
)

var errNoPrimary = errors.New("it has no primary")

// A Recovery searches for transactions in doubt, and purges decisions. It belongs to one loop.
type Recovery struct {
	*Coordinator
	Interval, Retention time.Duration

	stopped     bool
	woken       netloop.Signal
	nextWarning map[string]time.Duration // when each warning may be logged again
}

// Start searches each node at once, and then at intervals. A node that hangs delays no other.
func (r *Recovery) Start(loop *netloop.Loop) {
	r.nextWarning = map[string]time.Duration{}
	for node := range r.Nodes {
		r.repeat(loop, r.Interval, "cannot recover transactions", node, r.search)
		r.repeat(loop, min(r.Retention, maxPurgeInterval), "cannot purge decisions", node, r.purge)
	}
}

// Stop lets the work under way finish, and starts no more.
func (r *Recovery) Stop() {
	r.stopped = true
	r.woken.Broadcast()
}

func (r *Recovery) repeat(loop *netloop.Loop, interval time.Duration, warning string, node int, work func(*netloop.Task, int) error) {
	loop.Go(netloop.JobFunc(func(t *netloop.Task) {
		for !r.stopped {
			_, err := r.Nodes[node].Await(t, cluster.Maintenance)
			if err == nil {
				err = work(t, node)
			}
			if key := warning + r.Nodes[node].Name; err != nil && !r.stopped && loop.Now() >= r.nextWarning[key] {
				r.nextWarning[key] = loop.Now() + warningInterval
				r.Log.Warn(warning, "node", r.Nodes[node].Name, "error", err)
			}
			r.woken.Await(t, loop.Now()+interval, func() bool { return r.stopped })
		}
	}))
}

func (r *Recovery) search(t *netloop.Task, node int) (failure error) {
	server := r.Nodes[node].Current(cluster.Maintenance)
	if server != nil && r.Ledger.Identity(node) != 0 { // the schema may have been restored or replaced
		_ = r.Ledger.Identify(t, node)
	}
	branches, err := orphans(t, server)
	t.Each(min(len(branches), finishersPerNode), func(finisher *netloop.Task, _ int) {
		for len(branches) > 0 && !r.stopped {
			b := branches[0]
			branches = branches[1:]
			if err := r.recover(finisher, node, b); err != nil {
				failure = fmt.Errorf("%s: %w", b, err)
			}
		}
	})
	return errors.Join(err, failure)
}

// InDoubt lists the branches on a node that await recovery.
func (c *Coordinator) InDoubt(t *netloop.Task, node int) (rows []status.Transaction) {
	n := c.Nodes[node]
	branches, err := orphans(t, n.Current(cluster.Maintenance))
	if err != nil {
		return []status.Transaction{{State: "unknown: " + err.Error(), Nodes: []string{n.Name}}}
	}
	for _, b := range branches {
		rows = append(rows, status.Transaction{State: "in doubt", Nodes: []string{n.Name}, XID: b.String()})
	}
	return rows
}

// MayAwaitCommit reports whether any of some nodes may have a prepared branch whose transaction has committed.
func (c *Coordinator) MayAwaitCommit(t *netloop.Task, primaries []*backend.Server) bool {
	for _, server := range primaries {
		branches, err := prepared(t, server)
		if err != nil || slices.ContainsFunc(branches, func(b Branch) bool { return c.mayBeDecided(t, b) }) {
			return true
		}
	}
	return false
}

func (c *Coordinator) mayBeDecided(t *netloop.Task, b Branch) bool {
	deciders, err := c.deciders(t, b)
	return err != nil || slices.ContainsFunc(deciders, func(node int) bool {
		committed, err := c.Ledger.ShowsCommitted(t, node, b.ID)
		return committed || err != nil
	})
}

// orphans lists the prepared branches that have no connection. server is a node's primary, or nil if it has none.
func orphans(t *netloop.Task, server *backend.Server) ([]Branch, error) {
	if server == nil {
		return nil, errNoPrimary
	}
	listed, err := prepared(t, server)
	if len(listed) == 0 {
		return nil, err
	}
	err = server.WithOwnConn(t, func(c *backend.Conn) error {
		listed = slices.DeleteFunc(listed, func(b Branch) bool { return checkOrphaned(t, c, b) != nil })
		return c.Check()
	})
	if len(listed) == 0 || err != nil {
		return nil, err
	}
	// A branch is also without its lock just after its owner has finished it, so list them again.
	still, err := prepared(t, server)
	return slices.DeleteFunc(still, func(b Branch) bool { return !slices.Contains(listed, b) }), err
}

func (r *Recovery) recover(t *netloop.Task, node int, b Branch) error {
	deciders, err := r.deciders(t, b)
	if err != nil {
		return err
	}
	commit := false
	for _, decider := range deciders {
		committed, err := r.Ledger.AbortUnlessCommitted(t, decider, b.ID)
		if err != nil {
			return err
		}
		commit = commit || committed
	}
	found, err := r.finish(t, node, b, commit)
	if found && err == nil {
		r.Log.Info("recovered a transaction", "node", r.Nodes[node].Name, "xid", b.String(), "committed", commit)
	}
	return err
}

// deciders returns the nodes that may hold a branch's decision. Nodes cloned from one another share an identity.
func (c *Coordinator) deciders(t *netloop.Task, b Branch) (nodes []int, err error) {
	for node, n := range c.Nodes {
		known := c.Ledger.Identity(node)
		if known != 0 && known != b.Decider {
			continue
		}
		err = errNoPrimary
		if n.Current(cluster.Maintenance) != nil {
			err = c.Ledger.Identify(t, node)
		}
		switch {
		case err == nil && b.Decider != 0 && c.Ledger.Identity(node) == b.Decider:
			nodes = append(nodes, node)
		case err != nil && !ledger.IsMissing(err):
			return nil, fmt.Errorf("its decision may be on %s: %w", n, err)
		}
	}
	if nodes == nil {
		return nil, errors.New("no node of this file holds its decision, so it is left to the proxies of another")
	}
	return nodes, nil
}

// purge deletes old decisions that no branch needs. A branch is prepared before its decision is made, so if
// no server lists the branch after the decision was read, the branch has been finished.
func (r *Recovery) purge(t *netloop.Task, node int) error {
	if r.Ledger.Identify(t, node) != nil || r.Ledger.Identity(node) == 0 {
		return nil // it has no decisions that this proxy could read
	}
	if err := r.Ledger.FoldIdleSlots(t, node); err != nil {
		return err
	}
	for !r.stopped {
		ids, more, err := r.Ledger.ExpiredDecisions(t, node, r.Retention)
		if len(ids) == 0 {
			return err
		}
		needed, err := r.needed(t)
		if err != nil {
			return err
		}
		ids = slices.DeleteFunc(ids, func(id string) bool { return needed[id] })
		if len(ids) == 0 {
			return nil
		}
		if err := r.Ledger.DeleteDecisions(t, node, ids); err != nil || !more {
			return err
		}
	}
	return nil
}

// needed returns the transactions that still have a prepared branch. It asks the replicas too, because promoting
// one brings back the branches whose commit it had not received.
func (r *Recovery) needed(t *netloop.Task) (map[string]bool, error) {
	ids := map[string]bool{}
	for _, node := range r.Nodes {
		for _, server := range node.Servers() {
			branches, err := prepared(t, server)
			if err != nil {
				return nil, err
			}
			for _, b := range branches {
				ids[b.ID] = true
			}
		}
	}
	return ids, r.Ledger.CheckNodes(t)
}
