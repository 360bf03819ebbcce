package check

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// tableTopics returns the topics that have a table, and the size of packet that their largest event needs.
func tableTopics(ingest *config.Ingest) (topics []config.Topic, packet int) {
	const restOfStatement, unit = 1 << 20, 1 << 10 // a server rounds its setting down to the unit
	if ingest == nil {
		return nil, 0
	}
	for _, topic := range ingest.Topics {
		if topic.Sink == config.SinkTable {
			topics = append(topics, topic)
			packet = (2*ingest.MaxFrame + restOfStatement + unit - 1) / unit * unit // hexadecimal doubles a payload
		}
	}
	return topics, packet
}

// judgePacket warns of a max_allowed_packet too small for the largest event. A replica counts, as it may be promoted.
func (c *nodeCheck) judgePacket(s *server) {
	limit, err := strconv.Atoi(s.globals["max_allowed_packet"])
	if err == nil && limit < c.eventPacket && slices.ContainsFunc(c.topics, func(t config.Topic) bool { return len(c.tablesOf(t)) > 0 }) {
		c.add(Warning, "%s", packetAdvice(fmt.Sprintf("max_allowed_packet=%d on %s", limit, s.address), c.eventPacket))
	}
}

func packetAdvice(setting string, needed int) string {
	return fmt.Sprintf("%s: a large event would be resent for ever and never stored; set it to at least %d, or lower ingest.max_frame", setting, needed)
}

// checkTopics checks the grants for the topics that are stored through account a. user is "" for the node's account.
func (c *nodeCheck) checkTopics(ctx context.Context, a *account, user string) error {
	for _, topic := range c.topics {
		onNodeAccount := topic.User == "" || slices.ContainsFunc(c.cfg.Users, func(u config.User) bool {
			return u.Name == topic.User && c.usesNodeAccount(u)
		})
		if onNodeAccount != (user == "") || !onNodeAccount && topic.User != user {
			continue
		}
		for _, database := range c.tablesOf(topic) {
			_, absent, err := a.tryUse(ctx, database.name)
			if err != nil {
				return err
			}
			if absent && c.ruleOf(topic) < 0 { // checkDatabasesExist reports the databases of rules
				c.add(Warning, "the database of topic %s does not exist here: CREATE DATABASE %s", topic.Name, scan.QuoteName(database.name))
			}
			missing, err := a.lacks(ctx, database, readProbe, insertProbe, createProbe)
			if err != nil {
				return err
			}
			if len(missing) == 0 {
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

func (c *nodeCheck) ruleOf(topic config.Topic) int {
	return slices.IndexFunc(c.cfg.Tables, func(rule config.Table) bool { return rule.FullName() == topic.Table })
}

// tablesOf returns a topic's tables on this node.
func (c *nodeCheck) tablesOf(topic config.Topic) []shardedDatabase {
	if i := c.ruleOf(topic); i >= 0 {
		return c.databasesOf(c.cfg.Tables[i : i+1])
	}
	if c.node.Name != c.cfg.DefaultNode {
		return nil
	}
	database, name, _ := strings.Cut(topic.Table, ".")
	return []shardedDatabase{{name: database, shards: []sample{{table{database, name}, anyColumn}}}}
}
