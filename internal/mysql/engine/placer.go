package engine

import (
	"bytes"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// A Placer finds the shard of a key's value. A string is placed by its weights in the column's collation, for which
// the weighers may ask a server.
type Placer struct {
	// Mode is how the client's statement is read.
	Mode scan.Mode
	// Client weighs strings in the client's character set, and UTF8 those that a server gave.
	Client, UTF8 shard.Weigher
}

// place is for a value in the client's statement.
func (p Placer) place(key *shard.Key, v shard.Value, use shard.Use) (int, error) {
	return key.Place(v, use, p.Mode, p.Client)
}

// placeStored is for a value that a server gave.
func (p Placer) placeStored(key *shard.Key, v shard.Value) (int, error) {
	if key.Dated() && v.Kind == shard.String && len(v.Data) > len(time.DateOnly) {
		v.Data = v.Data[:len(time.DateOnly)]
	}
	return key.Place(v, shard.Stored, scan.Mode{}, p.UTF8)
}

// literal writes a value that a server gave, if possible in a form that place can read.
func (p Placer) literal(v shard.Value) string {
	if v.Kind == shard.String && scan.IsASCII(v.Data) && !bytes.ContainsRune(v.Data, '\\') { // A backslash depends on the mode.
		return string(p.Mode.AppendQuoted(nil, v.Data))
	}
	return string(plan.AppendLiteral(nil, v))
}

// tablesOf takes a shard for each ref, which counts only if the ref has a rule.
func tablesOf(refs []*plan.Ref, shards ...shard.Shard) (tables gateway.Tables) {
	tables.Physical = shards
	for i, ref := range refs {
		if ref.Rule == nil {
			tables.Names = append(tables.Names, ref.Quoted())
			continue
		}
		tables.Names = append(tables.Names, shards[i].Quoted)
		tables.Renames = append(tables.Renames, reply.Rename{Sent: shards[i].Table, Asked: ref.Rule.Name})
		tables.Shards++
	}
	return tables
}

func quoteColumns(columns []*schema.Column) string { return qualify("", columns) }

// sketch stands in a Description for queries whose text or node is known only when they run. node may be noNode.
func sketch(node int, table, sql string) gateway.Query {
	q := gateway.OwnQuery(node, sql)
	q.Tables.Renames = reply.Renames{{Sent: table}}
	return q
}
