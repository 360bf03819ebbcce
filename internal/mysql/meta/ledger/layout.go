package ledger

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// ErrLayoutChanged reports a configuration under which stored rows would not be found.
var ErrLayoutChanged = errors.New("the configuration does not match the stored tables")

func (l *Ledger) nodesOf(rule *shard.Rule) []int {
	if slices.Contains(rule.On, l.layout.Default) {
		return rule.On
	}
	return append(slices.Clone(rule.On), l.layout.Default)
}

// Created records a new table's layout on its nodes.
func (l *Ledger) Created(t *netloop.Task, rule *shard.Rule) error {
	for _, node := range l.nodesOf(rule) {
		_, err := l.exec(t, node, fmt.Sprintf("REPLACE INTO _carpool.layouts VALUES (%s,%s,%s,%s)", keyOf(rule),
			scan.QuoteText(l.layout.NodeNames[node]), scan.QuoteText(rule.Signature()), scan.QuoteText(strings.Join(rule.Nodes, "\n"))))
		if err != nil {
			return err
		}
	}
	return nil
}

// Verify compares the rules with the layouts recorded on a node. Once that has succeeded, it does nothing.
// A record that differs is an error only while the node still has tables that were created under it.
func (l *Ledger) Verify(t *netloop.Task, node int) error {
	if l.states[node].verified.Load() {
		return nil
	}
	rows, err := l.nodes[node].Query(t, cluster.Describing, "SELECT db, tbl, node, layout, nodes FROM _carpool.layouts")
	// An account that cannot see the schema has recorded nothing. Any other failure leaves the node unverified.
	if err != nil && !IsMissing(err) && !isDenied(err) {
		return err
	}
	for i := range rows.Values {
		database, table := rows.Text(i, 0), rows.Text(i, 1)
		difference := l.difference(node, l.layout.Rule(database, table, false), rows.Text(i, 2), rows.Text(i, 3), rows.Text(i, 4))
		if difference == "" || l.layout.RulesOf(database, false) == nil {
			continue
		}
		stored, err := l.nodes[node].Query(t, cluster.Describing, fmt.Sprintf("SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA=%s AND (%s OR %s) LIMIT 1",
			scan.QuoteText(database), shard.NamesShard("TABLE_NAME", table), isCopyOf(table, rows.Text(i, 3))))
		if err != nil {
			return err
		}
		if len(stored.Values) > 0 {
			return fmt.Errorf("%w: %s.%s on %s %s. Restore the rule, or move the rows and delete its row in _carpool.layouts",
				ErrLayoutChanged, database, table, l.nodes[node], difference)
		}
	}
	for _, rule := range l.layout.Rules {
		if rule.Dated() && slices.Contains(rule.On, node) {
			if _, err := l.listOn(t, rule, node); err != nil {
				return err
			}
		}
	}
	l.states[node].verified.Store(true)
	return nil
}

func isCopyOf(table, layout string) string {
	return fmt.Sprintf("%t AND TABLE_NAME=%s", strings.HasPrefix(layout, "by copy"), scan.QuoteText(table))
}

// difference says how a rule, which may be nil, differs from a row of _carpool.layouts. It returns "" if they agree.
func (l *Ledger) difference(node int, rule *shard.Rule, recordedNode, layout, nodes string) string {
	sameServer := func(name string) bool {
		i := slices.Index(l.layout.NodeNames, name)
		return i >= 0 && l.nodes[i].Config().Primary == l.nodes[node].Config().Primary
	}
	switch {
	case rule == nil:
		return fmt.Sprintf("was created %s, and has no rule", layout)
	case rule.Signature() != layout:
		return fmt.Sprintf("was created %s, and its rule is %s", layout, rule.Signature())
	case !sameServer(recordedNode):
		return fmt.Sprintf("was created when that server was node %s", recordedNode)
	}
	for name := range strings.SplitSeq(nodes, "\n") {
		if !slices.Contains(rule.Nodes, name) {
			return fmt.Sprintf("was created with node %s, which its rule lacks", name)
		}
	}
	return ""
}
