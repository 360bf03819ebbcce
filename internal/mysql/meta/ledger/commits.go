package ledger

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Each node keeps, for each other node, a digest of the transactions that have committed on both: the XOR of a random
// token for each. A transaction changes the digests together with its own rows, so a snapshot of a node shows the
// digests of exactly those transactions that it shows. Snapshots of two nodes whose digests for each other are equal
// therefore show no transaction by half.
//
// A digest is spread over rows, so that no commit waits for another. Each commit that is under way has a slot of its
// own. decides marks the rows on the node that makes the transaction's decision, and makes them the table's last.
const createCommits = "CREATE TABLE IF NOT EXISTS _carpool.commits (decides BOOL NOT NULL, slot BIGINT NOT NULL," +
	" node VARBINARY(255) NOT NULL, peer VARBINARY(255) NOT NULL, digest BIGINT NOT NULL, used_at DATETIME NOT NULL," +
	" PRIMARY KEY (decides, slot, node, peer)) ENGINE=InnoDB"

// AwaitDecisions waits for the transactions that have begun to make their decision on a node, and have not ended.
const AwaitDecisions = "COUNT(*) FROM _carpool.commits WHERE decides=1 LOCK IN SHARE MODE"

// sharedSlot holds the sum of the slots that are no longer in use, and corrections. No commit has it.
const sharedSlot = 0

// A Commit is a transaction across nodes, as the digests record it.
type Commit struct {
	Slot, Token uint64
	// Nodes are those that take part. The first makes the decision.
	Nodes []int
}

// TakeSlot returns a slot that no other commit of any proxy has.
func (l *Ledger) TakeSlot() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := len(l.freeSlots) - 1
	if last < 0 {
		return uint64(rand.Int64() | 1)
	}
	slot := l.freeSlots[last]
	l.freeSlots = l.freeSlots[:last]
	return slot
}

// FreeSlot lets a later commit have a slot. Its transaction must have ended on every node.
func (l *Ledger) FreeSlot(slot uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.freeSlots = append(l.freeSlots, slot)
}

// RecordCommit adds a transaction to a node's digests, inside its part that c has open there. If that is not expected
// to fail, it instead returns the statement, which the caller can send together with the next.
func (l *Ledger) RecordCommit(t *netloop.Task, node int, c *backend.Conn, commit Commit) (unsent []string, err error) {
	var rows []string
	for _, peer := range commit.Nodes {
		if peer != node {
			rows = append(rows, fmt.Sprintf("%t,%d,%s,%s", node == commit.Nodes[0], commit.Slot, l.quotedName(node), l.quotedName(peer)))
		}
	}
	sql := ignoringSnapshot(c, addToDigests(rows, commit.Token))
	if c.MayRecordCommits {
		return []string{sql}, nil
	}
	_, err = l.QueryAsClient(t, node, c, sql, digestPrivileges)
	c.MayRecordCommits = err == nil
	return nil, err
}

const digestPrivileges = "SELECT, INSERT, UPDATE ON _carpool.commits"

// ignoringSnapshot lets a statement change a slot whose last change is newer than the transaction's snapshot.
func ignoringSnapshot(c *backend.Conn, sql string) string {
	if c.Server.HasSnapshotIsolation(c.Settings) {
		return "SET STATEMENT innodb_snapshot_isolation=0 FOR " + sql
	}
	return sql
}

// addToDigests returns the statement that adds a token to some rows, each given as the values of its primary key.
func addToDigests(keys []string, token uint64) string {
	rest := fmt.Sprintf(",%d,UTC_TIMESTAMP())", token)
	return fmt.Sprintf("INSERT INTO _carpool.commits VALUES (%s%s ON DUPLICATE KEY UPDATE digest=digest^%d, used_at=UTC_TIMESTAMP()",
		strings.Join(keys, rest+",("), rest, token)
}

func (l *Ledger) quotedName(node int) string { return scan.QuoteText(l.nodes[node].Name) }

// Digests are those of some nodes for each other. Digests[i][j] is that of the ith of those nodes for the jth.
type Digests [][]uint64

// Difference is 0 if the ith and the jth node show the same transactions.
func (d Digests) Difference(i, j int) uint64 { return d[i][j] ^ d[j][i] }

// Agree reports whether every transaction is shown by all the nodes that have a part in it, or by none.
func (d Digests) Agree() bool {
	for i := range d {
		for j := range i {
			if d.Difference(i, j) != 0 {
				return false
			}
		}
	}
	return true
}

// AskForDigests sends a query through a connection to each of some nodes. In a transaction it opens a snapshot, unless
// there is one already. ReadDigests must follow.
func (l *Ledger) AskForDigests(nodes []int, conns []*backend.Conn) {
	for i, c := range conns {
		c.Send(wire.ComQuery, l.selectDigests(nodes[i], nodes))
	}
}

// ReadDigests takes the answers.
func (l *Ledger) ReadDigests(t *netloop.Task, nodes []int, conns []*backend.Conn) (digests Digests, failure error) {
	results := make([]backend.Rows, len(conns))
	failures := make([]error, len(conns))
	for i, c := range conns {
		results[i], failures[i] = c.ReadAll(t)
	}
	for i, c := range conns {
		rows, err := results[i], failures[i]
		onPrimary := c.Server == l.nodes[nodes[i]].Current(cluster.Describing)
		if onPrimary && (IsDenied(err) || IsMissing(err)) {
			rows, err = l.QueryAsClient(t, nodes[i], c, string(l.selectDigests(nodes[i], nodes)), "SELECT ON _carpool.commits")
		}
		// A primary that lacks the table, or a snapshot that is older than it, shows no commit.
		showsNone := onPrimary && (IsMissing(err) || wire.HasCode(err, wire.CodeDefinitionChanged))
		if err != nil && !showsNone {
			return nil, err
		}
		digests = append(digests, parseDigests(rows, len(nodes)))
	}
	return digests, nil
}

func parseDigests(rows backend.Rows, peers int) []uint64 {
	digests := make([]uint64, peers)
	for i := range digests {
		digests[i], _ = scan.ParseUint([]byte(rows.Text(0, i)))
	}
	return digests
}

// OpenDigests opens their table through a client's connection, and reads nothing. If that fails, so will reading them.
func (l *Ledger) OpenDigests(t *netloop.Task, node int, c *backend.Conn) {
	if l.EnsureAdditions(t, node) == nil {
		_, _ = l.QueryAsClient(t, node, c, "SELECT 1 FROM _carpool.commits LIMIT 0", "SELECT ON _carpool.commits")
	}
}

// selectDigests may run under any client's settings. It selects any further items after the peers' digests.
func (l *Ledger) selectDigests(node int, peers []int, further ...string) []byte {
	items := make([]string, len(peers))
	for i, peer := range peers {
		items[i] = "CAST(BIT_XOR(IF(peer=" + l.quotedName(peer) + ",digest,0)) AS BINARY)"
		if peer == node {
			items[i] = "NULL"
		}
	}
	items = append(items, further...)
	return fmt.Appendf(nil, "SELECT %s FROM _carpool.commits WHERE node=%s LIMIT 1", strings.Join(items, ","), l.quotedName(node))
}

// CorrectDigest removes a difference between two nodes, through one of the proxy's own connections to the first.
func (l *Ledger) CorrectDigest(t *netloop.Task, c *backend.Conn, node, peer int, difference uint64) error {
	if err := c.CheckWritable(t); err != nil {
		return err
	}
	if err := l.EnsureAdditions(t, node); err != nil {
		return err
	}
	_, err := c.Query(t, addToDigests([]string{sharedKey(l.quotedName(node), l.quotedName(peer))}, difference))
	return err
}

// DisagreeDuring makes the digests of some nodes disagree while commit runs, and for a moment before and after. Each
// node first adds a token of its own, and afterwards that of each peer. If the second step fails, a pause corrects them
// later. If the first does, commit is not called.
func (l *Ledger) DisagreeDuring(t *netloop.Task, nodes []int, commit func() error) error {
	tokens := config.Map(nodes, func(int) uint64 { return uint64(rand.Int64()) })
	add := func(tokenFor func(i, j int) uint64) (failure error) {
		t.Each(len(nodes), func(t *netloop.Task, i int) {
			for j, peer := range nodes {
				if j != i {
					sql := addToDigests([]string{sharedKey(l.quotedName(nodes[i]), l.quotedName(peer))}, tokenFor(i, j))
					_, err := l.exec(t, nodes[i], sql)
					failure = cmp.Or(failure, err)
				}
			}
		})
		return failure
	}
	defer func() { _ = add(func(_, j int) uint64 { return tokens[j] }) }()
	if err := add(func(i, _ int) uint64 { return tokens[i] }); err != nil {
		return err
	}
	return commit()
}

func sharedKey(node, peer string) string {
	return fmt.Sprintf("FALSE,%d,%s,%s", sharedSlot, node, peer)
}

// FoldIdleSlots moves the rows that no commit has used for an hour into the shared slot, which changes no digest.
// Otherwise the table would grow with each start of a proxy.
func (l *Ledger) FoldIdleSlots(t *netloop.Task, node int) error {
	if err := l.EnsureAdditions(t, node); err != nil {
		return err
	}
	idle, err := l.nodes[node].Query(t, cluster.Maintenance, fmt.Sprintf("%sSELECT decides, slot, node, peer, digest FROM _carpool.commits"+
		" WHERE slot<>%d AND used_at<UTC_TIMESTAMP()-INTERVAL 1 HOUR LIMIT %d", backend.BackgroundComment, sharedSlot, purgeBatch))
	if IsMissing(err) {
		l.NoteMissing(node)
	}
	primary := l.nodes[node].Current(cluster.Maintenance)
	if err != nil || len(idle.Values) == 0 || primary == nil {
		return err
	}
	// This connection is closed afterwards, which rolls back whatever has not committed.
	return primary.WithSpareConn(t, func(c *backend.Conn) error {
		if err := c.CheckWritable(t); err != nil {
			return err
		}
		c.Pipeline(plan.ReadCommitted.SetSQL())
		c.Pipeline("BEGIN")
		for i := range idle.Values {
			if err := foldRow(t, c, idle, i); err != nil {
				return err
			}
		}
		_, err := c.Query(t, "COMMIT")
		return err
	})
}

func foldRow(t *netloop.Task, c *backend.Conn, idle backend.Rows, i int) error {
	decides, _ := scan.ParseUint(idle.Values[i][0])
	slot, _ := scan.ParseUint(idle.Values[i][1])
	node := scan.QuoteText(idle.Text(i, 2))
	peer := scan.QuoteText(idle.Text(i, 3))
	digest, _ := scan.ParseUint(idle.Values[i][4])
	_, err := c.Query(t, fmt.Sprintf("DELETE FROM _carpool.commits WHERE decides=%d AND slot=%d AND node=%s AND peer=%s AND digest=%d", decides, slot, node, peer, digest))
	if err != nil || c.End.AffectedRows == 0 { // A commit or another proxy has changed it meanwhile.
		return err
	}
	_, err = c.Query(t, addToDigests([]string{sharedKey(node, peer)}, digest))
	return err
}
