// Package shard says where rows live. Placement is a stored format: a change
// to any result here would lose rows that users have already written.
package shard

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

// A Layout holds the rules of every sharded table.
type Layout struct {
	// Nodes are the nodes' names. Elsewhere a node is its index here.
	Nodes []string
	// Default holds every table that has no rule.
	Default int
	Rules   []*Rule
	byName  map[string][]*Rule // by the table's name in lower case
}

// A Rule spreads one logical table over physical ones.
type Rule struct {
	Database, Name string
	Key            string
	Shards         []Shard
}

// A Shard is one physical table, in a database of the logical one's name.
type Shard struct {
	Node  int
	Table string
}

// Suffix is what the shard's name adds to the logical table's.
func (s Shard) Suffix() string { return s.Table[max(strings.LastIndexByte(s.Table, '_'), 0):] }

// NewLayout reads a valid configuration.
func NewLayout(cfg *config.MySQL) *Layout {
	l := &Layout{byName: map[string][]*Rule{}}
	for _, node := range cfg.Nodes {
		l.Nodes = append(l.Nodes, node.Name)
	}
	l.Default = slices.Index(l.Nodes, cfg.DefaultNode)
	for _, table := range cfg.Tables {
		rule := &Rule{Database: table.Database, Name: table.Name, Key: table.Key}
		for i, node := range table.Nodes {
			for range table.Shards[i] {
				rule.Shards = append(rule.Shards, Shard{Node: slices.Index(l.Nodes, node), Table: table.PhysicalName(len(rule.Shards))})
			}
		}
		folded := strings.ToLower(rule.Name)
		l.Rules, l.byName[folded] = append(l.Rules, rule), append(l.byName[folded], rule)
	}
	return l
}

// Mentions reports whether some database has a sharded table of about this name.
func (l *Layout) Mentions(name string) bool { return l.byName[strings.ToLower(name)] != nil }

// Rule returns a table's rule, or nil. foldCase is the servers' lower_case_table_names.
func (l *Layout) Rule(database, name string, foldCase bool) *Rule {
	for _, rule := range l.byName[strings.ToLower(name)] {
		if rule.Database == database && rule.Name == name || foldCase && strings.EqualFold(rule.Database, database) {
			return rule
		}
	}
	return nil
}

// NodesOf returns the nodes that must have a database, the default one first.
func (l *Layout) NodesOf(database string, foldCase bool) []int {
	nodes := []int{l.Default}
	for _, rule := range l.Rules {
		if rule.Database != database && (!foldCase || !strings.EqualFold(rule.Database, database)) {
			continue
		}
		for _, s := range rule.Shards {
			if !slices.Contains(nodes, s.Node) {
				nodes = append(nodes, s.Node)
			}
		}
	}
	return nodes
}

// String returns the logical table's full name.
func (r *Rule) String() string { return r.Database + "." + r.Name }
