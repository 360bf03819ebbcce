package ledger

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/status"
)

// ShardStatus lists a node's shards, with its server's estimates of their sizes.
func (l *Ledger) ShardStatus(t *netloop.Task, node int) (all []status.Shard) {
	server := l.nodes[node].Current(cluster.Maintenance)
	for _, rule := range l.layout.Rules {
		if !slices.Contains(rule.On, node) {
			continue
		}
		shards := rule.Shards
		var sizes backend.Rows
		var err error
		if server != nil && rule.Dated() {
			shards, err = l.listOn(t, rule, node)
		}
		if server != nil && err == nil {
			sizes, err = server.Query(t, "SELECT TABLE_NAME, TABLE_ROWS, DATA_LENGTH+INDEX_LENGTH FROM information_schema.TABLES WHERE TABLE_SCHEMA="+
				scan.QuoteText(rule.Database)+" AND (TABLE_NAME="+scan.QuoteText(rule.Name)+" OR "+shard.NamesShard("TABLE_NAME", rule.Name)+")")
		}
		row := status.Shard{Table: rule.String(), Rule: rule.By, Key: rule.Key, Node: l.layout.Nodes[node], State: "missing"}
		if server == nil || err != nil {
			row.State = "unknown"
			if rule.Dated() {
				all = append(all, row)
			}
		}
		all = append(all, sized(row, shards, node, sizes)...)
		if backend.IsGone(err) {
			server = nil // do not wait for it again for each table
		}
	}
	return all
}

// sized returns a copy of blank for each shard on the node, filled in if the shard has a row in sizes.
func sized(blank status.Shard, shards []shard.Shard, node int, sizes backend.Rows) (rows []status.Shard) {
	found := map[string][][]byte{}
	for _, values := range sizes.Values {
		found[string(values[0])] = values
	}
	for _, s := range shards {
		if s.Node != node {
			continue
		}
		row := blank
		row.Physical = s.Table
		if values := found[s.Table]; values != nil {
			row.State = "ok"
			row.Rows, _ = scan.ParseUint(values[1])
			row.Bytes, _ = scan.ParseUint(values[2])
		}
		rows = append(rows, row)
	}
	return rows
}
