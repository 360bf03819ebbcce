package txn

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn/snapshot"
	"github.com/carpooldb/carpool/internal/netloop"
)

// These methods make Conns a SnapshotSource.

func (c *Conns) KeepsDigests() bool { return c.Count() > 1 && c.Cluster.Layouts.InUse() }

func (c *Conns) Serves(node int) bool { return c.Cluster.Nodes[node].Current(cluster.Serving) != nil }

func (c *Conns) Shapes() *snapshot.Shapes { return &c.Cluster.Shapes }

func (c *Conns) RequestPause() Pause { return c.Cluster.Gate.Request() }

func (c *Conns) SnapshotsAgree(t *netloop.Task, nodes []int, tables []*shard.Rule) (bool, error) {
	records := c.Cluster.Ledger
	conns := make([]*backend.Conn, len(nodes))
	for i, node := range nodes {
		conns[i] = c.held[node]
		if !c.OnReplica(node) {
			_ = records.EnsureAdditions(t, node) // A primary without the table shows no commit.
		}
	}
	opening := make([]bool, len(nodes))
	for i, node := range nodes {
		opening[i] = openTables(conns[i], node, tables)
	}
	records.AskForDigests(nodes, conns)
	var busy error
	for i, conn := range conns {
		if !opening[i] {
			continue
		}
		// The statement itself will meet any other error.
		_, err := conn.ReadAll(t)
		if wire.HasCode(err, wire.CodeTimeout) || wire.HasCode(err, wire.CodeStatementTimeout) || wire.HasCode(err, wire.CodeLockWaitTimeout) {
			busy = ErrTablesBusy
		}
	}
	digests, err := records.ReadDigests(t, nodes, conns)
	err = cmp.Or(err, busy)
	return err == nil && digests.Agree(), err
}

// openTables sends a query that takes the metadata lock of one physical table for each rule, and reports whether there
// is any. A snapshot that was opened before that could show what another client has half done under LOCK TABLES.
func openTables(conn *backend.Conn, node int, rules []*shard.Rule) bool {
	const maxWait = 200 * time.Millisecond
	var tests []string
	for _, rule := range rules {
		if first, ok := rule.FirstOn(node); ok {
			tests = append(tests, "EXISTS(SELECT 1 FROM "+first.Quoted+" WHERE FALSE)")
		}
	}
	if tests != nil {
		conn.Send(wire.ComQuery, []byte(conn.SelectWithin(maxWait, strings.Join(tests, ",")+" LIMIT 0")))
	}
	return tests != nil
}

func (c *Conns) OpenAnyTable(t *netloop.Task, node int) {
	c.Cluster.Ledger.OpenDigests(t, node, c.held[node])
}

func (c *Conns) MetadataLockWait(t *netloop.Task, node int) time.Duration {
	value, _ := c.held[node].Variable(t, "lock_wait_timeout") // If this fails, so does the wait.
	seconds, _ := strconv.Atoi(value)
	return time.Duration(seconds) * time.Second
}

func (c *Conns) LeaveReplicas(tx *Transaction) (usedReplica bool) {
	if c.Router.usedReplica {
		c.ReleaseIdle(tx)
	}
	return c.Router.UsePrimaries()
}
