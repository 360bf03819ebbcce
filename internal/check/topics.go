package check

import (
	"context"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

// checkTopics checks the ingest door's tables that a is the account of. user is empty for the node's own.
func (c *nodeCheck) checkTopics(ctx context.Context, a *account, user string) error {
	for _, topic := range c.topics {
		onNodeAccount := topic.User == "" || slices.ContainsFunc(c.cfg.Users, func(u config.User) bool {
			return u.Name == topic.User && (u.BackendAccount == config.AccountNode || c.isNodeAccount(u))
		})
		if topic.Sink != config.SinkTable || onNodeAccount != (user == "") || !onNodeAccount && topic.User != user {
			continue
		}
		for _, database := range c.tablesOf(topic) {
			missing, err := a.lacks(ctx, database, readProbe, writeProbes[0], createProbe)
			if err != nil {
				return err
			} else if len(missing) == 0 {
				continue
			}
			level := Failure
			if missing[0] == createProbe.privilege { // the tables may be made by hand
				level = Warning
			}
			c.add(level, "%s lacks %s for topic %s: %s", a.name, strings.Join(missing, ", "), topic.Name, a.grant(database.name, missing...))
		}
	}
	return nil
}

// tablesOf returns those on this node.
func (c *nodeCheck) tablesOf(topic config.Topic) []shardedDatabase {
	if i := slices.IndexFunc(c.cfg.Tables, func(rule config.Table) bool { return rule.FullName() == topic.Table }); i >= 0 {
		return c.databasesOf(c.cfg.Tables[i : i+1])
	} else if c.node.Name != c.cfg.DefaultNode {
		return nil
	}
	database, name, _ := strings.Cut(topic.Table, ".")
	return []shardedDatabase{{name: database, shards: []sample{{table{database, name}, anyColumn}}}}
}
