package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/config"
)

const (
	modelPrefix = "_cp_"
	// maxShards is the most that a rule can ask for, so orders_2024 was never a hash or range shard.
	maxShards     = 1024
	secondsPerDay = 24 * 60 * 60
)

// findParts lists the tables on every node that are named after the rule.
func (a *tableAudit) findParts(ctx context.Context) ([]*part, error) {
	var parts []*part
	for _, n := range a.nodes {
		names, err := n.column(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND table_type <> 'VIEW'",
			n.fold(a.rule.Database))
		if err != nil {
			return nil, fmt.Errorf("node %s: %w", n.name, err)
		}
		for _, name := range names {
			if number, ok := numberOf(a.rule, n, name); ok && (number == whole || !a.hasRule(n, name)) {
				parts = append(parts, &part{node: n, database: n.fold(a.rule.Database), name: name, number: number})
			}
		}
	}
	slices.SortStableFunc(parts, func(p, q *part) int { return cmp.Compare(p.number, q.number) })
	return parts, nil
}

func (a *tableAudit) hasRule(n *node, name string) bool {
	return slices.ContainsFunc(a.cfg.Tables, func(rule config.Table) bool {
		return n.fold(rule.FullName()) == n.fold(a.rule.Database+"."+name)
	})
}

// numberOf reads a table's name as one of a rule's.
func numberOf(rule config.Table, n *node, name string) (number int, ok bool) {
	name, logical := n.fold(name), n.fold(rule.Name)
	if name == logical || rule.By == config.ByCopy {
		return whole, name == logical
	}
	if name == modelPrefix+logical {
		return emptyModel, true
	}
	digits, ok := strings.CutPrefix(name, logical+"_")
	parsed, err := strconv.ParseUint(digits, 10, 31)
	if !ok || err != nil || len(digits) != rule.Digits() {
		return 0, false
	}
	if rule.Dated() {
		_, err := time.Parse(rule.DateLayout(), digits)
		return int(parsed), err == nil
	}
	return int(parsed), parsed < maxShards
}

// home returns the node that should hold a part other than a copy, or "" if none should.
func (a *tableAudit) home(number int) string {
	switch {
	case number == emptyModel && (a.rule.Dated() || !slices.Contains(a.rule.Nodes, a.cfg.DefaultNode)):
		return a.cfg.DefaultNode
	case number < 0:
		return ""
	case a.rule.Dated():
		return datedHome(a.rule, number)
	}
	for i, held := range a.rule.Shards {
		if number -= held; number < 0 {
			return a.rule.Nodes[i]
		}
	}
	return ""
}

func datedHome(rule config.Table, number int) string {
	if rule.Periods != nil {
		for i, run := range rule.Periods {
			if run.First <= number && number <= run.Last {
				return rule.Nodes[i]
			}
		}
		return ""
	}
	start, _ := time.Parse(rule.DateLayout(), fmt.Sprintf("%0*d", rule.Digits(), number)) // numberOf has read it
	turn := start.Year()
	switch rule.By {
	case config.ByMonth:
		turn = start.Year()*12 + int(start.Month()) - 1
	case config.ByDay:
		turn = int(start.Unix() / secondsPerDay)
	}
	nodes := len(rule.Nodes)
	return rule.Nodes[(turn%nodes+nodes)%nodes]
}

// required names the parts that must exist, as node.table. A dated shard is made on demand.
func (a *tableAudit) required() []string {
	var names []string
	if a.rule.By == config.ByCopy {
		for _, name := range a.rule.Nodes {
			names = append(names, name+"."+a.rule.Name)
		}
		return names
	}
	if home := a.home(emptyModel); home != "" {
		names = append(names, home+"."+modelPrefix+a.rule.Name)
	}
	for number := range a.rule.ShardCount() {
		names = append(names, a.home(number)+"."+a.rule.PhysicalName(number))
	}
	return names
}

// checkLayout returns the parts that are where the proxy looks for them.
func (a *tableAudit) checkLayout(found []*part) (placed []*part) {
	if len(found) == 0 {
		a.add("is on no node: it was never created, or the nodes' accounts lack SELECT on %s", a.rule.Database)
		return nil
	}
	present := map[string]bool{}
	for _, p := range found {
		switch home := a.home(p.number); {
		case a.rule.By == config.ByCopy || home == p.node.name:
			placed = append(placed, p)
			present[strings.ToLower(p.String())] = true
		case home == "":
			a.add("%v has no place in the rule, so the proxy does not read it", p)
		case !a.nodes.sameServer(p.node, home):
			a.add("%v is on the wrong node: it belongs on %s", p, home)
		}
	}
	for _, name := range a.required() {
		// The proxy makes the model when it first meets shards that were made without it.
		unmade := len(placed) > 0 && strings.HasSuffix(name, "."+modelPrefix+a.rule.Name)
		if !present[strings.ToLower(name)] && !unmade {
			a.add("%s is missing", name)
		}
	}
	a.markModel(placed)
	return placed
}

func (a *tableAudit) markModel(parts []*part) {
	number := emptyModel
	if a.rule.By == config.ByCopy {
		number = whole
	} else if a.home(emptyModel) == "" {
		number = config.Table{Shards: a.rule.Shards[:slices.Index(a.rule.Nodes, a.cfg.DefaultNode)]}.ShardCount()
	}
	for _, p := range parts {
		p.isModel = p.number == number && p.node.name == a.cfg.DefaultNode
	}
}
