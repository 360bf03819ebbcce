package ledger

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A node also keeps, for each table, a digest of the transactions that have moved a row out of one of its shards. It is
// in _carpool.commits, with a name for the table in place of the peer. So one query can read both kinds of digest.

// Moves is what some nodes have recorded of the rows that moved between the shards of some tables.
type Moves struct {
	// Digest changes whenever such a move commits.
	Digest uint64
	// Whole is set if the nodes showed no transaction by half. The moves in Digest had then ended on all of them.
	Whole bool
}

func movesPeer(rule *shard.Rule) string {
	return fmt.Sprintf("'carpool-moves-%.16x'", sha256.Sum256([]byte(keyOf(rule))))
}

// RecordMove changes a table's digest, inside the transaction that c has open on a node.
func (l *Ledger) RecordMove(t *netloop.Task, node int, c *backend.Conn, rule *shard.Rule) error {
	if err := l.EnsureAdditions(t, node); err != nil {
		return err
	}
	// The row stays locked until the transaction ends, so each connection has a slot of its own.
	key := "FALSE,CONNECTION_ID()," + l.quotedName(node) + "," + movesPeer(rule)
	sql := ignoringSnapshot(c, addToDigests([]string{key}, uint64(rand.Int64())))
	_, err := l.QueryAsClient(t, node, c, sql, digestPrivileges)
	return err
}

// ReadMoves asks the nodes' primaries, outside any client's transaction.
func (l *Ledger) ReadMoves(t *netloop.Task, rules []*shard.Rule, nodes []int) (moves Moves, failure error) {
	ofTables := "BIT_XOR(IF(peer IN (" + strings.Join(config.Map(rules, movesPeer), ",") + "),digest,0))"
	digests := make(Digests, len(nodes))
	t.Each(len(nodes), func(t *netloop.Task, i int) {
		rows, err := l.nodes[nodes[i]].Query(t, cluster.Serving, string(l.selectDigests(nodes[i], nodes, ofTables)))
		if !IsMissing(err) { // A node that lacks the table has had no move.
			failure = cmp.Or(failure, err)
		}
		digests[i] = parseDigests(rows, len(nodes))
		digest, _ := scan.ParseUint([]byte(rows.Text(0, len(nodes))))
		moves.Digest ^= digest
	})
	moves.Whole = digests.Agree()
	return moves, failure
}
