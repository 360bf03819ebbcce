package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/config"
)

// anyColumn stands in for the key of a copy, which has none. A probe's column need not exist.
const anyColumn = "id"

// A shardedDatabase is the part of one database's sharded tables on one node.
type shardedDatabase struct {
	name    string
	shards  []sample
	sharded bool // some table has real shards, and is not just copied to each node
}

type sample struct {
	table
	key string
}

func (c *nodeCheck) shardedDatabases() []shardedDatabase { return c.databasesOf(c.cfg.Tables) }

func (c *nodeCheck) databasesOf(rules []config.Table) []shardedDatabase {
	var databases []shardedDatabase
	for _, rule := range rules {
		for _, name := range c.sampleTables(rule) {
			i := slices.IndexFunc(databases, func(d shardedDatabase) bool { return d.name == rule.Database })
			if i < 0 {
				i = len(databases)
				databases = append(databases, shardedDatabase{name: rule.Database})
			}
			d := &databases[i]
			d.shards = append(d.shards, sample{table{rule.Database, name}, cmp.Or(rule.Key, anyColumn)})
			d.sharded = d.sharded || rule.By != config.ByCopy
		}
	}
	return databases
}

// sampleTables names a few of a rule's tables on the node, enough to tell a grant on the database from one on some tables.
func (c *nodeCheck) sampleTables(rule config.Table) []string {
	var names []string
	position := slices.Index(rule.Nodes, c.node.Name)
	if c.node.Name == c.cfg.DefaultNode && (rule.Dated() || position < 0) {
		names = append(names, "_cp_"+rule.Name)
	}
	switch {
	case position < 0:
		return names
	case rule.By == config.ByCopy:
		return []string{rule.Name}
	case rule.Dated():
		// Only a grant on the database covers a shard that is yet to be made.
		return append(names, rule.Name+"_"+time.Now().AddDate(1, 0, 0).Format(rule.DateLayout()))
	}
	first := config.Table{Shards: rule.Shards[:position]}.ShardCount()
	return []string{rule.PhysicalName(first), rule.PhysicalName(first + rule.Shards[position] - 1)}
}
