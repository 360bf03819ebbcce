package gateway

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/mysql/txn/deadlock"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A client that has a lock on one node and waits on another may be waiting for a transaction that waits for it, which
// no server can see. So such a wait is stopped after a time, and the client gives up all its locks and begins again.
const (
	firstPatience = 50 * time.Millisecond
	// LOCK TABLES makes gentleTries before it has such transactions rolled back, and then waits longPatience in each try.
	// The patience of FLUSH TABLES doubles up to the same. While it waits, no other client can write.
	gentleTries  = 3
	longPatience = 2 * time.Second
	// maxSettling is the most time that other clients' transactions are given to end before a try.
	maxSettling = 500 * time.Millisecond
)

var errTryAgain = errors.New("the locks must be given up and taken again")

// LockInTurn runs a LOCK TABLES on each of some nodes, which must be in order, until it has all the locks or none.
// maxWait is negative unless the statement has a limit of its own.
func (g *Gateway) LockInTurn(t *netloop.Task, queries []Query, maxWait time.Duration) error {
	nodes := NodesOf(queries)
	if err := g.acquireAll(t, nodes); err != nil {
		return err
	}
	if maxWait < 0 {
		maxWait = g.Conns.MetadataLockWait(t, nodes[0])
	}
	deadline := t.Loop().Now() + maxWait
	for tries := 0; ; tries++ {
		err := g.withFewerWriters(t, nodes, tries, func() error { return g.tryInTurn(t, queries, tries >= gentleTries) })
		if err == nil {
			g.keepOpen(t, nodes)
			return nil
		}
		g.ReleaseTables(t, nodes)
		if !errors.Is(err, errTryAgain) {
			return err
		}
		if t.Loop().Now() >= deadline {
			return txn.ErrTablesBusy
		}
	}
}

// withFewerWriters makes a try at the locks. If earlier ones have failed, it first holds back each client that commits
// across nodes, and gives the transactions under way a moment to end.
func (g *Gateway) withFewerWriters(t *netloop.Task, nodes []int, earlierTries int, try func() error) error {
	if earlierTries > 0 {
		g.runOnEach(t, nodes, "DO GET_LOCK("+xa.BackOffLock+",0)")
		defer g.runOnEach(t, nodes, "DO RELEASE_LOCK("+xa.BackOffLock+")")
		t.Sleep(min(time.Duration(earlierTries)*firstPatience, maxSettling))
	}
	return try()
}

func (g *Gateway) tryInTurn(t *netloop.Task, queries []Query, insist bool) error {
	var patience time.Duration // On the first node the client has no lock yet.
	for i := range queries {
		if err := g.lockWithin(t, t, &queries[i], patience); err != nil {
			return err
		}
		patience = firstPatience
		if insist {
			patience = longPatience
			node := []int{queries[i].Node}
			g.runOnEach(t, node, "DO GET_LOCK("+deadlock.LockingFlag+",0)")
			defer g.runOnEach(t, node, "DO RELEASE_LOCK("+deadlock.LockingFlag+")")
		}
	}
	return nil
}

// LockServers runs FLUSH TABLES WITH READ LOCK on every node, at a moment when no commit across them is half done.
func (g *Gateway) LockServers(t *netloop.Task, queries []Query) error {
	nodes := NodesOf(queries)
	if err := g.acquireAll(t, nodes); err != nil {
		return err
	}
	// The first comparison may have to grant a privilege, which the lock would block.
	if _, err := g.showWholeCommits(t, nodes); err != nil {
		return err
	}
	deadline := t.Loop().Now() + g.Conns.MetadataLockWait(t, nodes[0])
	patience := firstPatience
	for tries := 0; ; tries++ {
		err := g.withFewerWriters(t, nodes, tries, func() error {
			return g.Txn.InPause(t, func() error { return g.lockSideBySide(t, queries, patience) })
		})
		patience = min(2*patience, longPatience)
		whole := false
		if err == nil {
			whole, err = g.showWholeCommits(t, nodes)
		}
		if whole {
			g.keepOpen(t, nodes)
			return nil
		}
		g.runOnEach(t, nodes, "UNLOCK TABLES")
		if err != nil && !errors.Is(err, errTryAgain) {
			return err
		}
		if t.Loop().Now() >= deadline {
			return txn.ErrTablesBusy
		}
	}
}

func (g *Gateway) showWholeCommits(t *netloop.Task, nodes []int) (bool, error) {
	defer g.runOnEach(t, nodes, xa.PlainRollback) // Without autocommit, the comparison begins a transaction.
	return g.Conns.SnapshotsAgree(t, nodes, nil)
}

func (g *Gateway) lockSideBySide(t *netloop.Task, queries []Query, patience time.Duration) error {
	failures := make([]error, len(queries))
	t.Each(len(queries), func(worker *netloop.Task, i int) { failures[i] = g.lockWithin(t, worker, &queries[i], patience) })
	isFinal := func(err error) bool { return err != nil && !errors.Is(err, errTryAgain) }
	if i := slices.IndexFunc(failures, isFinal); i >= 0 {
		return failures[i]
	}
	return cmp.Or(failures...)
}

func (g *Gateway) acquireAll(t *netloop.Task, nodes []int) error {
	for _, node := range nodes {
		if _, err := g.acquire(t, node); err != nil {
			return err
		}
	}
	return nil
}

// lockWithin runs a statement that takes locks, and stops it after patience unless that is 0. client is the client's
// task, which may be t.
func (g *Gateway) lockWithin(client, t *netloop.Task, q *Query, patience time.Duration) error {
	conn := g.Conns.Held(q.Node)
	defer g.endQuery(t, conn)
	if err := g.beginQuery(client, conn, q); err != nil {
		return err
	}
	expired := false
	timer := netloop.Timer{Fire: func() {
		expired = true
		conn.Cancel()
	}}
	if patience > 0 {
		t.Loop().SetTimer(&timer, patience)
		defer t.Loop().StopTimer(&timer)
	}
	request, renames := new(Rendering).Render(q)
	err := conn.Start(t, &request, g.reading)
	if err == nil {
		_, err = conn.ReadAll(t)
	}
	if expired && client.Interrupt == nil && wire.HasCode(err, wire.CodeInterrupted) {
		return errTryAgain
	}
	return renames.Error(err)
}

// keepOpen stops the servers from closing connections that hold locks, while the client is busy on another node.
func (g *Gateway) keepOpen(t *netloop.Task, nodes []int) {
	const longest = "31536000"
	for _, node := range nodes {
		_, _ = g.Conns.Held(node).Variable(t, "wait_timeout") // The connection remembers its own, for restoreTimeouts.
	}
	g.runOnEach(t, nodes, "SET SESSION wait_timeout="+longest)
}

func (g *Gateway) restoreTimeouts(t *netloop.Task, nodes []int) {
	for _, node := range nodes {
		conn := g.Conns.Held(node)
		if seconds, err := conn.Variable(t, "wait_timeout"); err == nil {
			conn.Pipeline("SET SESSION wait_timeout=" + seconds)
		}
	}
}

// ReleaseTables ends LOCK TABLES on some nodes, and keeps a global read lock. The client must have no transaction.
func (g *Gateway) ReleaseTables(t *netloop.Task, nodes []int) {
	if !g.Session.Locks.Global {
		g.restoreTimeouts(t, nodes)
	}
	g.runOnEach(t, nodes, "BEGIN", xa.PlainRollback)
}

// ReleaseAllLocks runs UNLOCK TABLES on some nodes.
func (g *Gateway) ReleaseAllLocks(t *netloop.Task, nodes []int) {
	g.restoreTimeouts(t, nodes)
	g.runOnEach(t, nodes, "UNLOCK TABLES")
}

// runOnEach runs statements on held connections, side by side. If one fails its connection is closed, with its locks.
func (g *Gateway) runOnEach(t *netloop.Task, nodes []int, statements ...string) {
	for _, node := range nodes {
		for _, sql := range statements {
			g.Conns.Held(node).Pipeline(sql)
		}
	}
	for _, node := range nodes {
		_ = g.Conns.Held(node).AwaitPipelined(t)
	}
}

// LockPeriods locks the shards that a dated table does not have yet, until the transaction ends. A client that is
// going to create one needs the lock exclusively.
func (g *Gateway) LockPeriods(t *netloop.Task, rule *shard.Rule, exclusive bool) error {
	node := rule.On[0]
	conn, err := g.acquire(t, node)
	if err == nil {
		err = g.Conns.Cluster.Ledger.PreparePeriodLock(t, rule, conn)
	}
	if err != nil {
		return err
	}
	queries := []Query{OwnQuery(node, ledger.PeriodLockSQL(rule)+plan.ShareLock)}
	if exclusive {
		// The model is what a LOCK TABLES holds for those shards.
		insertNothing := "INSERT IGNORE INTO " + rule.Model.Quoted + " (" + scan.QuoteName(rule.Key) + ") SELECT NULL FROM DUAL WHERE FALSE"
		queries = []Query{OwnQuery(node, ledger.PeriodLockSQL(rule)+" FOR UPDATE"), OwnQuery(rule.Model.Node, insertNothing)}
	}
	_, err = g.Run(t, lockingRead, queries, reply.Discard)
	return err
}

var lockingRead = &plan.Plan{Traits: plan.Traits{Reads: true, UsesTables: true, LocksRows: true}}

// RecordMove is the ledger's method of that name. It does nothing if the transaction cannot have taken a row from the
// node, or under LOCK TABLES, where no other client can be looking for the row.
func (g *Gateway) RecordMove(t *netloop.Task, node int, rule *shard.Rule) error {
	if !g.Txn.WroteOn(node) || g.Txn.UnderTableLocks() {
		return nil
	}
	return g.Conns.Cluster.Ledger.RecordMove(t, node, g.Conns.Held(node), rule)
}

// ReadLatest is the ledger's method of that name. Under LOCK TABLES it uses the client's connection, since no other
// can read those tables, or has changes to them.
func (g *Gateway) ReadLatest(t *netloop.Task, node int, sql string) ([][][]byte, error) {
	if !slices.Contains(g.Session.Locks.Nodes, node) || g.Session.Locks.Tables == nil {
		return g.Conns.Cluster.Ledger.ReadLatest(t, node, sql)
	}
	rows, err := g.Conns.Held(node).Query(t, sql)
	return rows.Values, err
}
