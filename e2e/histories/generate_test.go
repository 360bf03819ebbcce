package histories

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

const (
	shardedTable = "sharded"
	copiedTable  = "copied"
	plainTable   = "plain"

	shardCount    = 4
	shardedKeys   = 2 * shardCount
	idsPerHistory = shardedKeys + shardCount // a multiple of shardCount, with room for the other tables' keys

	maxStatements = 5
	// One transaction in so many takes its locks in any order. If all did, a run would mostly wait for deadlocks to end.
	disorderOdds = 30
)

var tables = []string{shardedTable, copiedTable, plainTable}

// keysOf returns the rows of the nth history, in the order of their ids. No two keys have the same id.
func keysOf(nth int, clustered bool) (keys []key) {
	first := nth * idsPerHistory
	for id := first; id < first+shardedKeys; id++ {
		nodes := node1
		if id%shardCount >= shardCount/2 {
			nodes = node2
		}
		keys = append(keys, key{shardedTable, id, nodes})
	}
	keys = append(keys, key{copiedTable, first + shardedKeys, node1 | node2})
	keys = append(keys, key{plainTable, first + shardedKeys + 1, node1})
	if !clustered {
		for i := range keys {
			keys[i].nodes = node1
		}
	}
	return keys
}

// A generator makes the random transactions of one history.
type generator struct {
	random      *rand.Rand
	keys        []key
	lastID      int
	lastElement int
}

func (g *generator) oneIn(n int) bool { return g.random.IntN(n) == 0 }

// transaction returns one that is yet to be run.
func (g *generator) transaction() *transaction {
	g.lastID++
	tx := &transaction{id: g.lastID, mode: modes[g.random.IntN(len(modes))]}
	count := 1 + g.random.IntN(maxStatements)
	if g.oneIn(3) { // A single statement is quick, so more of them are needed to overlap with commits.
		tx.mode = autocommit
	}
	if tx.mode == autocommit {
		count = 1
	}
	disorderly := g.oneIn(disorderOdds)
	lockable := g.keys
	for range count {
		if g.oneIn(2) {
			tx.statements = append(tx.statements, g.plainRead())
			continue
		}
		s := g.lockingStatement(lockable)
		tx.statements = append(tx.statements, s)
		if !disorderly {
			highest := s.keys[len(s.keys)-1]
			lockable = g.keys[slices.Index(g.keys, highest):]
		}
	}
	return tx
}

// choose returns one key, or half the time up to limit of them, in the order of their ids.
func (g *generator) choose(from []key, limit int) (keys []key) {
	count := 1
	if g.oneIn(2) {
		count = min(len(from), 2+g.random.IntN(limit-1))
	}
	positions := g.random.Perm(len(from))[:count]
	slices.Sort(positions)
	for _, i := range positions {
		keys = append(keys, from[i])
	}
	return keys
}

// lockingStatement returns an append or a locking read, on one table.
func (g *generator) lockingStatement(from []key) *statement {
	keys := g.choose(from, 3)
	table := keys[0].table
	s := &statement{keys: inTable(table, keys)}
	if !g.oneIn(5) {
		g.lastElement++
		s.action = appendTo
		s.element = g.lastElement
		s.sql = fmt.Sprintf("UPDATE %s SET items = CONCAT(items, ' %d') WHERE id IN (%s)", table, s.element, idList(s.keys))
		return s
	}
	lock := " FOR UPDATE"
	if g.oneIn(4) {
		lock = " LOCK IN SHARE MODE"
	}
	s.action = lockingRead
	s.sql = selectByUnion(s.keys) + lock
	return s
}

func (g *generator) plainRead() *statement {
	s := &statement{action: plainRead, keys: g.choose(g.keys, len(g.keys))}
	if g.oneIn(3) {
		s.sql = selectByUnion(s.keys)
	} else {
		s.sql = selectByJoin(s.keys)
	}
	return s
}

func inTable(table string, keys []key) []key {
	return slices.DeleteFunc(slices.Clone(keys), func(k key) bool { return k.table != table })
}

func idList(keys []key) string {
	var ids []string
	for _, k := range keys {
		ids = append(ids, strconv.Itoa(k.id))
	}
	return strings.Join(ids, ", ")
}

// selectByUnion reads keys as rows of an id and its list.
func selectByUnion(keys []key) string {
	var selects []string
	for _, table := range tables {
		if own := inTable(table, keys); len(own) > 0 {
			selects = append(selects, fmt.Sprintf("SELECT id, items FROM %s WHERE id IN (%s)", table, idList(own)))
		}
	}
	return strings.Join(selects, " UNION ALL ")
}

// selectByJoin reads keys as rows that have an id and its list from each table.
func selectByJoin(keys []key) string {
	var columns, from, conditions []string
	for _, table := range tables {
		if own := inTable(table, keys); len(own) > 0 {
			columns = append(columns, table+".id", table+".items")
			from = append(from, table)
			conditions = append(conditions, fmt.Sprintf("%s.id IN (%s)", table, idList(own)))
		}
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(columns, ", "), strings.Join(from, " JOIN "), strings.Join(conditions, " AND "))
}
