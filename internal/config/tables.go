package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxShards     = 1024
	maxIdentifier = 64 // MySQL's limit
	shardSuffix   = len("_0000")
	maxTableName  = maxIdentifier - shardSuffix
)

// FullName returns database.table.
func (t Table) FullName() string { return t.Database + "." + t.Name }

// ShardCount returns the number of shards on all nodes together.
func (t Table) ShardCount() int {
	total := 0
	for _, count := range t.Shards {
		total += count
	}
	return total
}

// PhysicalName returns the name of the table that holds a shard.
func (t Table) PhysicalName(shard int) string { return fmt.Sprintf("%s_%04d", t.Name, shard) }

type tableName struct{ to *Table }

func (f tableName) read(in input) error {
	var parts []string
	if err := parseInto(&parts, in, splitTableName); err != nil {
		return err
	}
	f.to.Database, f.to.Name = parts[0], parts[1]
	return nil
}

func splitTableName(name string) ([]string, error) {
	parts := strings.Split(name, ".")
	if len(parts) != 2 || slices.ContainsFunc(parts, func(p string) bool { return p == "" || p != strings.TrimSpace(p) }) {
		return nil, errors.New("is not database.table")
	}
	if utf8.RuneCountInString(parts[1]) > maxTableName {
		return nil, fmt.Errorf("has a table name longer than %d characters; with _0000 added it must fit MySQL's %d", maxTableName, maxIdentifier)
	}
	for _, part := range parts {
		if _, err := identifier.parse(part); err != nil {
			return nil, fmt.Errorf("has a part that %w", err)
		}
	}
	return parts, nil
}

func (f tableName) write(p *printer) { p.value(yamlString(f.to.FullName())) }

func (tableName) describe(s setting) []setting {
	return s.accepting("`database.table`, up to %d and %d characters", maxIdentifier, maxTableName)
}

// shardCounts reads a total as a list of one, which placeShards then spreads.
type shardCounts struct{ to *[]int }

func (f shardCounts) read(in input) error {
	items := in.asList()
	*f.to = make([]int, len(items))
	for i, item := range items {
		if err := (integer{&(*f.to)[i], 1, maxShards}).read(in.with(item)); err != nil {
			return err
		}
	}
	return nil
}

func (f shardCounts) write(p *printer) { p.value(flowList(*f.to, strconv.Itoa)) }

func (shardCounts) describe(s setting) []setting { return s.accepting("1 to %d in all", maxShards) }

func finishTables(tables []Table, nodeNames []string, list *node) error {
	for i, item := range list.asList() {
		if err := chooseNodes(&tables[i], nodeNames, item.at("nodes")); err != nil {
			return err
		}
		if err := finishRule(&tables[i], len(nodeNames), item); err != nil {
			return err
		}
	}
	// Names that differ only in case are one table on some servers.
	names := namesOf(tables, func(t Table) string { return strings.ToLower(t.FullName()) })
	if err := checkUnique("mysql.tables", "table", names, list); err != nil {
		return err
	}
	return checkPhysicalNames(tables, names, list)
}

func chooseNodes(t *Table, nodeNames []string, list *node) error {
	if len(t.Nodes) == 0 {
		t.Nodes = slices.Clone(nodeNames)
		return nil
	}
	for i, item := range list.asList() {
		if err := checkNodeName("mysql.tables.nodes", t.Nodes[i], nodeNames, item); err != nil {
			return err
		}
	}
	if t.Periods != nil || t.By != ByCopy && len(t.Shards) > 1 { // a node may hold several runs
		return nil
	}
	return checkUnique("mysql.tables.nodes", "node", t.Nodes, list)
}

func placeShards(t *Table, source *node) error {
	total := t.ShardCount()
	if source.kind == listNode {
		if len(t.Shards) != len(t.Nodes) {
			return errorAt(source.line, "mysql.tables.shards: give a total, or one count for each of %s; this list has %d",
				strings.Join(t.Nodes, ", "), len(t.Shards))
		}
		if total > maxShards {
			return errorAt(source.line, "mysql.tables.shards: %d shards in all; the limit is %d", total, maxShards)
		}
		return nil
	}
	t.Nodes = t.Nodes[:min(len(t.Nodes), total)] // a node with no shard has no part in the table
	t.Shards = make([]int, len(t.Nodes))
	for shard := range total {
		t.Shards[shard%len(t.Nodes)]++
	}
	return nil
}

// checkPhysicalNames refuses a rule whose name is one of another rule's shards.
func checkPhysicalNames(tables []Table, foldedNames []string, list *node) error {
	byName := make(map[string]Table, len(tables))
	for i, t := range tables {
		byName[foldedNames[i]] = t
	}
	for i, name := range foldedNames {
		cut := max(strings.LastIndexByte(name, '_'), 0)
		owner, ok := byName[name[:cut]]
		shard, err := strconv.ParseUint(name[cut+1:], 10, 32)
		if ok && err == nil && len(name)-cut-1 == owner.Digits() && (owner.Dated() || int(shard) < owner.ShardCount()) {
			return errorAt(list.asList()[i].at("name").line, "mysql.tables.name: %s is the physical table of shard %d of %s",
				tables[i].FullName(), shard, owner.FullName())
		}
	}
	return nil
}
