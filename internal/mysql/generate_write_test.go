package mysql_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

func (g *generator) transactionControl() string {
	if !g.inTransaction {
		if g.inTransaction, g.savepoints = g.chance(2), 0; g.inTransaction {
			return g.pick("BEGIN|START TRANSACTION")
		}
		return ""
	}
	switch n := g.IntN(100); {
	case n < 9:
		g.inTransaction = false
		return g.pick("COMMIT|COMMIT|ROLLBACK")
	case n < 18:
		g.savepoints++
		return fmt.Sprint("SAVEPOINT s", g.savepoints)
	case n < 28 && g.savepoints > 0:
		g.savepoints = 1 + g.IntN(g.savepoints)
		return fmt.Sprint("ROLLBACK TO ", g.maybe(50, "SAVEPOINT "), "s", g.savepoints)
	case n < 31 && g.savepoints > 0:
		g.savepoints--
		return fmt.Sprint("RELEASE SAVEPOINT s", g.savepoints+1)
	}
	return ""
}

func (g *generator) write() trial {
	table := g.table()
	stored := g.storedKeys(table)
	switch n := g.IntN(100); {
	case n < 35:
		return g.update(table)
	case n < 39:
		return g.failingInsert(table, stored)
	case len(stored) > table.size:
		return g.delete(table, stored)
	case n < 50 && table != countriesTable:
		return g.insertSelect(table)
	}
	return g.insert(table, stored)
}

// storedKeys maps each row's id to its shard key, both as literals.
func (g *generator) storedKeys(table *fixtureTable) map[string]string {
	literal := func(c fixtureColumn) string {
		if c.kind == integerKind {
			return c.name
		}
		return "QUOTE(" + c.name + ")"
	}
	stored := map[string]string{}
	a := g.plain.query(fmt.Sprintf("SELECT %s, %s FROM %s", literal(table.columns[0]), literal(table.columns[table.key]), table.name))
	if a.err != nil {
		g.plain.t.Fatal(a.err)
	}
	for _, row := range a.results[0].rows {
		id, key, _ := strings.Cut(row, ",")
		stored[id] = key
	}
	return stored
}

func (g *generator) storable(c fixtureColumn) string {
	if c.nullable && g.chance(15) {
		return "NULL"
	}
	return anyOf(g, c.values)
}

// row returns a row's literals and notes its key in stored. An id that is in use keeps its shard key,
// because no shard can see a duplicate on another.
func (g *generator) row(table *fixtureTable, stored map[string]string, fresh bool) []string {
	row := make([]string, len(table.columns))
	for i, c := range table.columns {
		row[i] = g.storable(c)
	}
	for tries := 0; fresh && stored[row[0]] != "" && tries < 100; tries++ {
		row[0] = g.storable(table.columns[0])
	}
	if key, used := stored[row[0]]; used {
		row[table.key] = key
	}
	stored[row[0]] = row[table.key]
	if table.columns[table.key].kind == integerKind && g.chance(15) {
		row[table.key] = strings.ReplaceAll(g.pick("'#'|#.0|#.4|#e0|# + 0"), "#", row[table.key]) // all store the same integer
	}
	if table.json {
		row = append(row, g.pick(`NULL|'{"lang": "en", "n": 1}'|'{"lang": "fr", "n": 9}'`))
	}
	for i := range row {
		row[i] = bindable(row[i])
	}
	return row
}

func (t *fixtureTable) columnNames() (names []string) {
	for _, c := range t.columns {
		names = append(names, c.name)
	}
	if t.json {
		names = append(names, "prefs")
	}
	return names
}

// inserting writes the rows in one of the three forms that INSERT has.
func (g *generator) inserting(table *fixtureTable, rows [][]string) string {
	names, order := table.columnNames(), g.Perm(len(rows[0]))
	named := g.chance(70)
	if !named {
		slices.Sort(order)
	}
	tuple := func(values []string) string {
		var items []string
		for _, i := range order {
			items = append(items, values[i])
		}
		return "(" + commaList(items) + ")"
	}
	var items []string
	if len(rows) == 1 && g.chance(50) {
		for _, i := range order {
			items = append(items, names[i]+" = "+rows[0][i])
		}
		return table.name + " SET " + commaList(items)
	}
	for _, row := range rows {
		items = append(items, tuple(row))
	}
	if named {
		return table.name + " " + tuple(names) + " VALUES " + commaList(items)
	}
	return table.name + " VALUES " + commaList(items)
}

func (g *generator) insert(table *fixtureTable, stored map[string]string) trial {
	verb, upsert := g.pick("INSERT|INSERT|INSERT|INSERT IGNORE|REPLACE"), ""
	if verb == "INSERT" && g.chance(35) {
		c := g.payloadColumn(table)
		upsert = " ON DUPLICATE KEY UPDATE " + anyOf(g, []string{c.name + " = VALUES(" + c.name + ")", g.assignment(c)})
	}
	rows := make([][]string, 1+g.IntN(2)*g.IntN(min(8, table.size/3)))
	for i := range rows {
		rows[i] = g.row(table, stored, verb == "INSERT" && upsert == "" || g.chance(40))
	}
	return trial{sql: verb + " INTO " + g.inserting(table, rows) + upsert + g.returning(table), ordered: true}
}

// failingInsert has one bad row among good ones, none of which may stay.
func (g *generator) failingInsert(table *fixtureTable, stored map[string]string) trial {
	rows, before := make([][]string, 2+g.IntN(min(4, table.size/6))), len(stored)
	for i := range rows {
		rows[i] = g.row(table, stored, true)
	}
	bad, c := 1+g.IntN(len(rows)-1), g.payloadColumn(table)
	at := slices.Index(table.columnNames(), c.name)
	switch {
	case len(stored) < before+len(rows): // the ids ran out, so one is a duplicate already
	case g.chance(40):
		rows[bad] = rows[0]
	case !c.nullable:
		rows[bad][at] = bindable("NULL")
	default:
		rows[bad][at] = bindable("'" + strings.Repeat("far too long ", 4) + "'")
	}
	return trial{sql: "INSERT INTO " + g.inserting(table, rows)}
}

// insertSelect derives each key from the source's id, so that an id always gets the same shard key.
func (g *generator) insertSelect(table *fixtureTable) trial {
	from := g.use(anyOf(g, []*fixtureTable{customersTable, ordersTable, itemsTable, eventsTable, notesTable}))
	list := map[*fixtureTable]string{
		customersTable: "(id, name, tier, referrer) SELECT # % 70, CONCAT('copy ', #), 'gold', # % 9",
		ordersTable:    "(id, customer_id, item_id, qty, placed) SELECT 1000 + #, # % 58, # % 200, # % 4, '2025-03-01'",
		itemsTable:     "(id, title, price) SELECT # % 200, CONCAT('copy ', #), # / 4",
		eventsTable:    "(id, at, customer_id, kind) SELECT 1000 + #, '2025-01-01' + INTERVAL # % 120 DAY, # % 58, 'view'",
		notesTable:     "(id, customer_id, body) SELECT 1 + # % 30, # % 58, CONCAT('copy ', #)",
	}[table]
	return trial{sql: fmt.Sprintf("%s INTO %s %s FROM %v%s%s LIMIT %s", g.pick("INSERT|INSERT IGNORE|INSERT IGNORE|REPLACE"), table.name,
		strings.ReplaceAll(list, "#", "ABS("+from.alias+".id)"), from, g.where(80, from), g.totalOrder([]tableUse{from}), bindable(1+g.IntN(6)))}
}

func (g *generator) returning(table *fixtureTable) string {
	if !g.mariaDB || g.chance(75) {
		return ""
	}
	scope := []tableUse{{fixtureTable: table}}
	return " RETURNING " + anyOf(g, []string{"*", commaList(g.several(3, func() string { return g.expression(g.column(scope)) }))})
}

// payloadColumn returns a column that is part of no key.
func (g *generator) payloadColumn(table *fixtureTable) fixtureColumn {
	return anyOf(g, table.columns[table.key+1:])
}

func (g *generator) assignment(c fixtureColumn) string {
	if (c.kind == integerKind || c.kind == fractionKind) && g.chance(50) {
		return c.name + " = " + c.name + g.pick(" + | - ") + bindable(1)
	}
	return c.name + " = " + bindable(g.storable(c))
}

// fewRows returns the clauses of an UPDATE or DELETE that leaves most of the table alone.
func (g *generator) fewRows(table *fixtureTable) string {
	target := tableUse{table, table.name}
	scope := []tableUse{target}
	condition := g.predicate(scope, 2)
	if p := g.pathFrom(table); p.to != table && g.chance(25) { // MySQL cannot read the table that it changes
		condition = g.subquery(target, p)
	}
	if g.chance(40) {
		return g.maybe(85, " WHERE "+condition) + g.totalOrder(scope) + " LIMIT " + bindable(g.IntN(min(9, table.size/2)))
	}
	c := target.column(g.IntN(table.key + 1))
	few := c.name + " IN (" + commaList(g.several(min(5, table.size/3), func() string { return g.comparand(c) })) + ")"
	if g.chance(35) {
		few = c.name + " = " + g.comparand(c)
	}
	return " WHERE " + few + g.maybe(50, " AND ("+condition+")")
}

func (g *generator) update(table *fixtureTable) trial {
	switch {
	case table.key > 0 && g.chance(2): // ids from 1000 belong to insertSelect
		key := table.columns[table.key]
		return trial{sql: fmt.Sprintf("UPDATE %s SET %s = %s WHERE id = %s", table.name, key.name, bindable(g.storable(key)), bindable(g.storable(table.columns[0])))}
	case table != countriesTable && table != notesTable && g.chance(10):
		return g.updateFromOther(table)
	case table == ordersTable && g.chance(10): // An id keeps its key for an INSERT that repeats it, and ids from 1000 are insertSelect's.
		target := tableUse{fixtureTable: table}
		value := anyOf(g, []string{bindable(g.storable(table.columns[1])), "(customer_id + 3) % 58", "customer_id + 0", "item_id % 50"})
		return trial{sql: "UPDATE orders SET id = " + g.pick("id|id + 0") + ", customer_id = " + value + " WHERE id < 1000 AND (" + g.predicate([]tableUse{target}, 1) + ") ORDER BY id LIMIT 9"}
	case table == ordersTable && g.chance(20):
		return trial{sql: "UPDATE orders SET " + g.pick("qty = 11 - qty|total = 500 - total|item_id = 199 - item_id") + g.where(90, tableUse{fixtureTable: table})}
	}
	return trial{sql: "UPDATE " + table.name + " SET " + commaList(g.several(2, func() string { return g.assignment(g.payloadColumn(table)) })) + g.fewRows(table)}
}

// joinToOne joins a table to one in which each of its rows finds at most one, and keeps a few of them.
func (g *generator) joinToOne(table *fixtureTable) (target, other tableUse, from, where string) {
	p := g.pathFrom(table)
	for p.to == table || p.right != p.to.columns[0].name {
		p = g.pathFrom(table)
	}
	target, other = g.use(table), g.use(p.to)
	from = fmt.Sprintf("%v%s%v ON %s.%s = %s.%s", target, g.pick(" JOIN | LEFT JOIN "), other, target.alias, p.left, other.alias, p.right)
	id := target.column(0)
	return target, other, from, " WHERE " + id.name + " IN (" + commaList(g.several(4, func() string { return g.comparand(id) })) + ")"
}

// updateFromOther takes a value from a second table, and may change that too.
func (g *generator) updateFromOther(table *fixtureTable) trial {
	target, other, from, where := g.joinToOne(table)
	column := map[*fixtureTable]string{customersTable: "referrer", ordersTable: "qty", itemsTable: "weight", eventsTable: "customer_id"}[table]
	set := fmt.Sprintf("%s.%s = LENGTH(%s) + %s", target.alias, column, other.column(0).name, bindable(g.IntN(9)))
	if g.chance(30) {
		c := other.column(len(other.columns) - 1)
		set += ", " + c.name + " = " + bindable(g.storable(c))
	}
	return trial{sql: "UPDATE " + from + " SET " + set + where}
}

func (g *generator) delete(table *fixtureTable, stored map[string]string) trial {
	if table != countriesTable && table != notesTable && g.chance(10) {
		target, other, from, where := g.joinToOne(table)
		return trial{sql: "DELETE " + target.alias + g.maybe(50, ", "+other.alias) + " FROM " + from + where}
	}
	returning := g.returning(table)
	if returning == "" {
		return trial{sql: "DELETE FROM " + table.name + g.fewRows(table)}
	}
	// These rows exist. When its plan shows that none can match, MariaDB sends no result set at all.
	ids := slices.Sorted(maps.Keys(stored))
	list := g.several(min(6, table.size/3), func() string { return bindable(anyOf(g, ids)) })
	order := g.maybe(50, g.totalOrder([]tableUse{{fixtureTable: table}})+g.maybe(50, " LIMIT 2"))
	return trial{sql: fmt.Sprintf("DELETE FROM %s WHERE %s IN (%s)%s%s", table.name, table.columns[0].name, commaList(list), order, returning), ordered: order != ""}
}
