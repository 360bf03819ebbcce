package mysql_test

import (
	"fmt"
	"slices"
	"strings"
)

// A rowSource is a statement without its select list: what it reads and the tables in scope.
type rowSource struct {
	with, from string
	conditions []string
	scope      []tableUse
}

func (s rowSource) selecting(list string) string {
	sql := s.with + "SELECT " + list + " FROM " + s.from
	switch len(s.conditions) {
	case 0:
		return sql
	case 1:
		return sql + " WHERE " + s.conditions[0]
	}
	return sql + " WHERE (" + strings.Join(s.conditions, ") AND (") + ")"
}

func (g *generator) read() trial {
	switch n := g.IntN(100); {
	case n < 6:
		return g.pageOfJoin()
	case n < 10:
		return g.overShardedDerived()
	case n < 42:
		return g.plainRows(g.source())
	case n < 56:
		s := g.source()
		return trial{sql: s.selecting(commaList(g.several(4, func() string { return g.aggregate(s.scope) }))) +
			g.maybe(10, " HAVING COUNT(*) > "+bindable(g.IntN(20))) + g.maybe(10, " ORDER BY "+g.column(s.scope).name)}
	case n < 78:
		return g.groups(g.source())
	case n < 85:
		return g.distinctRows(g.source())
	case n < 92:
		return g.windows(g.source())
	}
	return g.union()
}

// pageOfJoin sorts by one table alone, whose rows the rest of the statement may drop and cannot repeat.
func (g *generator) pageOfJoin() trial {
	first := g.use(g.table())
	s := rowSource{from: first.String(), scope: []tableUse{first}}
	p := g.pathFrom(first.fixtureTable)
	second := g.use(p.to)
	join := fmt.Sprintf("%s%v ON %s.%s = %s.%s", g.pick(" JOIN | LEFT JOIN "), second, first.alias, p.left, second.alias, p.right)
	items, groupBy := first.column(0).name, ""
	switch {
	case g.chance(25):
		s.conditions = []string{g.subquery(first, p)}
	case second.columns[0].name == p.right:
		s.from += join
		s.scope = append(s.scope, second)
		items += ", " + g.column(s.scope).name
	case first.columns[0].primary:
		s.from += join
		s.scope = append(s.scope, second)
		items += ", " + g.aggregate(s.scope)
		groupBy = " GROUP BY " + first.column(0).name
	}
	if g.chance(60) {
		s.conditions = append(s.conditions, g.predicate(s.scope, 1))
	}
	return trial{sql: s.selecting(items) + groupBy + g.totalOrder(s.scope[:1]) + g.limit(), ordered: true}
}

// overShardedDerived aggregates a derived table whose rows each come from one shard, or seem to.
func (g *generator) overShardedDerived() trial {
	inner := g.use(anyOf(g, []*fixtureTable{customersTable, ordersTable, eventsTable}))
	scope := []tableUse{inner}
	key, number := inner.column(inner.key).name, g.numericColumn(scope)
	if g.chance(25) {
		key = g.column(scope).name
	}
	from := fmt.Sprintf(" FROM %v%s", inner, g.where(50, inner))
	body := anyOf(g, []string{
		"SELECT " + number + " AS n" + from,
		"SELECT COUNT(*) AS n" + from + " GROUP BY " + key + g.maybe(40, " HAVING n > "+bindable(g.IntN(4))),
		"SELECT SUM(" + number + ") AS n" + from + " GROUP BY " + key + g.maybe(40, " ORDER BY n DESC LIMIT "+bindable(g.IntN(9))),
		"SELECT ROW_NUMBER() OVER (PARTITION BY " + key + " ORDER BY " + inner.column(0).name + ") AS n" + from,
	})
	outer := g.pick("SELECT COUNT(*), SUM(n), MAX(n) FROM (#) d|SELECT n, COUNT(*) FROM (#) d GROUP BY n|WITH d AS (#) SELECT AVG(n) FROM d WHERE n > 1")
	return trial{sql: strings.Replace(outer, "#", body, 1)}
}

func (g *generator) source() (s rowSource) {
	first := g.use(g.table())
	s.from, s.scope = first.String(), []tableUse{first}
	switch n := g.IntN(100); {
	case n < 25:
		s.scope[0].alias, s.from = "", g.maybe(15, "shop.")+first.name
	case n < 45:
	case n < 57:
		s.conditions = []string{g.subquery(first, g.pathFrom(first.fixtureTable)) + g.maybe(15, " OR "+g.predicate(s.scope, 0))}
	case n < 87:
		g.join(&s)
	default:
		s = g.derived(first)
	}
	if g.chance(65) {
		s.conditions = append(s.conditions, g.predicate(s.scope, 2))
	}
	return s
}

func (g *generator) join(s *rowSource) {
	for {
		left := anyOf(g, s.scope)
		p, third := g.pathFrom(left.fixtureTable), len(s.scope) == 2
		// A third table must not multiply the orders that are already there.
		if third && (p.multiplies || p.to == ordersTable && slices.ContainsFunc(s.scope, func(u tableUse) bool { return u.fixtureTable == ordersTable })) {
			return
		}
		right := g.use(p.to)
		s.scope = append(s.scope, right)
		on, joined := fmt.Sprintf("%s.%s = %s.%s", left.alias, p.left, right.alias, p.right), right.String()
		if g.chance(10) {
			inner := g.use(p.to)
			joined = fmt.Sprintf("(SELECT * FROM %v%s) %s", inner, g.where(80, inner), right.alias)
		}
		kind := g.pick(" JOIN | JOIN | INNER JOIN | LEFT JOIN | LEFT JOIN | RIGHT JOIN ")
		switch {
		case g.chance(15):
			s.from += ", " + joined
			s.conditions = append(s.conditions, on)
			return // a comma binds loosely, so a later ON could not name the first table
		case !third && p.left == p.right && p.left != "name" && g.chance(50):
			s.from += kind + joined + " USING (" + p.left + ")"
		default:
			s.from += kind + joined + " ON " + on + g.maybe(30, " AND ("+g.predicate(s.scope, 1)+")")
		}
		if third || p.multiplies || g.chance(70) {
			return
		}
	}
}

// derived reads inner through a derived table or a CTE.
func (g *generator) derived(inner tableUse) (s rowSource) {
	shape, scope := *inner.fixtureTable, []tableUse{inner}
	body := fmt.Sprintf("SELECT * FROM %v%s", inner, g.where(70, inner))
	switch g.IntN(3) {
	case 0:
		body += g.totalOrder(scope) + g.limit()
	case 1:
		group := g.exactColumn(scope)
		for group.kind == otherKind { // an ENUM or a TIME compares differently once it is copied
			group = g.exactColumn(scope)
		}
		body = fmt.Sprintf("SELECT %s AS k, COUNT(*) AS n FROM %v%s GROUP BY %[1]s", group.name, inner, g.where(50, inner))
		group.name = "k"
		shape = fixtureTable{columns: []fixtureColumn{group, {name: "n", values: integerLiterals(0, 8)}}}
	}
	shape.name = "w"
	outer := g.use(&shape)
	if s.scope = []tableUse{outer}; g.chance(50) {
		s.from = "(" + body + ") " + outer.alias
		return s
	}
	s.with, s.from = "WITH w AS ("+body+") ", outer.String()
	switch again := g.use(&shape); g.IntN(4) {
	case 0:
		s.from += fmt.Sprintf(" %s %v ON %s = %s", g.pick("JOIN|LEFT JOIN"), again, again.column(0).name, outer.column(0).name)
		s.scope = append(s.scope, again)
	case 1:
		i := g.IntN(2)
		s.conditions = []string{fmt.Sprintf("%s %s (SELECT MAX(%s) FROM %v)", outer.column(i).name, g.pick("=|<"), again.column(i).name, again)}
	}
	return s
}

// labelled gives each expression an alias and returns the select list and the aliases.
func labelled(expressions []string) (list string, aliases []string) {
	items := make([]string, len(expressions))
	for i, expression := range expressions {
		aliases = append(aliases, fmt.Sprint("v", i+1))
		items[i] = expression + " AS " + aliases[i]
	}
	return commaList(items), aliases
}

// sorted may add the order, and then a limit.
func (g *generator) sorted(sql, order string) trial {
	if g.chance(40) {
		return trial{sql: sql}
	}
	return trial{sql: sql + order + g.maybe(60, g.limit()), ordered: true}
}

func (g *generator) plainRows(s rowSource) trial {
	first := s.scope[0]
	if g.chance(15) {
		return g.sorted(s.selecting(g.maybe(50, strings.TrimPrefix(first.alias+".", "."))+"*"), g.totalOrder(s.scope))
	}
	items := g.several(4, func() string { return g.expression(g.column(s.scope)) })
	if first.json && g.chance(15) {
		items = append(items, "JSON_UNQUOTE(JSON_EXTRACT("+strings.TrimPrefix(first.alias+".prefs", ".")+", '$.lang'))")
	}
	if len(s.scope) == 1 && first.alias != "" && first.name != "w" && g.chance(20) {
		p := g.pathFrom(first.fixtureTable)
		inner := g.use(p.to)
		items = append(items, fmt.Sprintf("(SELECT %s FROM %v WHERE %s.%s = %s.%s)",
			anyOf(g, []string{"COUNT(*)", "MAX(" + inner.column(0).name + ")"}), inner, inner.alias, p.right, first.alias, p.left))
	}
	if g.chance(50) {
		return g.sorted(s.selecting(commaList(items)), g.totalOrder(s.scope, fmt.Sprint(1+g.IntN(len(items)))))
	}
	list, aliases := labelled(items)
	return g.sorted(s.selecting(list), g.totalOrder(s.scope, aliases...))
}

func (g *generator) aggregate(scope []tableUse) string {
	number := g.numericColumn(scope)
	switch n := g.IntN(100); {
	case n < 18:
		return g.pick("COUNT(*)|count(*)|COUNT( * )|COUNT(1)")
	case n < 32:
		return "COUNT(" + g.maybe(60, "DISTINCT ") + g.expression(g.column(scope)) + ")"
	case n < 35:
		return "COUNT(DISTINCT " + g.column(scope).name + ", " + g.column(scope).name + ")"
	case n < 58:
		return g.pick("MIN(|MAX(") + g.expression(g.exactColumn(scope)) + ")"
	case n < 84:
		return g.pick("SUM(|SUM(|AVG(") + g.maybe(15, "DISTINCT ") + number + ")"
	case n < 94:
		return strings.ReplaceAll(g.pick("SUM(#) / COUNT(*)|MAX(#) - MIN(#)|COALESCE(SUM(#), 0) + 1|SUM(# > 3)|ROUND(AVG(#), 1)|BIT_OR(# > 9)|BIT_XOR(SIGN(#) + 1)"), "#", number)
	}
	value, separator := g.exactColumn(scope).name, g.maybe(50, " SEPARATOR ';'")
	if len(scope) > 1 || g.chance(40) { // in a grouped join, MariaDB can get an order by other columns wrong
		return "GROUP_CONCAT(" + g.maybe(50, "DISTINCT ") + value + " ORDER BY " + value + g.direction() + separator + ")"
	}
	return "GROUP_CONCAT(" + value + g.totalOrder(scope) + separator + ")"
}

func (g *generator) groups(s rowSource) trial {
	var keys, items []string
	rollup := g.chance(10)
	for range 1 + g.IntN(2) {
		c := g.column(s.scope)
		key := g.expression(c)
		if rollup {
			key = c.name
		}
		if slices.Contains(keys, key) {
			continue
		}
		if keys = append(keys, key); !c.loose && g.chance(90) {
			if items = append(items, key); g.chance(25) {
				keys[len(keys)-1] = anyOf(g, []string{fmt.Sprint(len(items)), fmt.Sprint("v", len(items))})
			}
		}
	}
	items = append(items, g.several(3, func() string {
		total := g.aggregate(s.scope)
		// Depending on its plan, MariaDB's totals ignore DISTINCT, or have NULL for a GROUP_CONCAT.
		for rollup && g.mariaDB && (strings.Contains(total, "DISTINCT") || strings.HasPrefix(total, "GROUP_CONCAT")) {
			total = g.aggregate(s.scope)
		}
		return total
	})...)
	list, aliases := labelled(items)
	sql := s.selecting(list) + " GROUP BY " + commaList(keys)
	if rollup {
		sql += " WITH ROLLUP"
	}
	if g.chance(30) {
		sql += " HAVING " + anyOf(g, []string{"COUNT(*)", "SUM(" + g.numericColumn(s.scope) + ")"}) + g.pick(" > | <= | <> ") + bindable(g.IntN(8))
	}
	if rollup { // MariaDB cannot sort it
		return trial{sql: sql}
	}
	return g.sorted(sql, g.orderByAll(aliases))
}

func (g *generator) distinctRows(s rowSource) trial {
	if g.chance(15) && s.with == "" {
		return trial{sql: "SELECT COUNT(*) FROM (" + s.selecting("DISTINCT "+g.column(s.scope).name) + ") d"}
	}
	list, aliases := labelled(g.several(3, func() string { return g.expression(g.exactColumn(s.scope)) }))
	sql := s.selecting("DISTINCT " + list)
	// MariaDB ignores OFFSET if the list turns out to be constant, as it can be for a nest of joins that finds no row.
	if g.mariaDB && strings.Contains(sql, "RIGHT JOIN") {
		return trial{sql: sql + g.orderByAll(aliases), ordered: true}
	}
	return g.sorted(sql, g.orderByAll(aliases))
}

func (g *generator) windows(s rowSource) trial {
	window := func() string {
		partition := g.maybe(60, "PARTITION BY "+g.column(s.scope).name)
		function, over := "ROW_NUMBER()|NTILE(3)|LAG(#)|LEAD(#, 2)|FIRST_VALUE(#)|SUM(#)", g.totalOrder(s.scope)
		switch g.IntN(5) {
		case 0:
			function, over = "RANK()|DENSE_RANK()", " ORDER BY "+g.column(s.scope).name+g.direction()
		case 1:
			function, over = "COUNT(*)|SUM(#)", ""
		case 2:
			function, over = "COUNT(#)|SUM(#)|MAX(#)", over+" ROWS BETWEEN 2 PRECEDING AND CURRENT ROW"
		}
		return strings.ReplaceAll(g.pick(function), "#", g.numericColumn(s.scope)) + " OVER (" + strings.TrimSpace(partition+over) + ")"
	}
	list, aliases := labelled(append([]string{s.scope[0].column(0).name}, g.several(2, window)...))
	return g.sorted(s.selecting(list), g.totalOrder(s.scope, aliases...))
}

func (g *generator) union() trial {
	kinds := []valueKind{integerKind, anyOf(g, []valueKind{integerKind, textKind, dateKind})}[:1+g.IntN(2)]
	var aliases []string
	branch := func() string {
		u := g.use(anyOf(g, []*fixtureTable{customersTable, ordersTable, eventsTable, notesTable}))
		items := make([]string, len(kinds))
		for i, kind := range kinds {
			items[i] = "NULL"
			for _, j := range g.Perm(len(u.columns)) {
				if c := u.column(j); c.kind == kind && !c.loose {
					items[i] = c.name
				}
			}
		}
		var list string
		list, aliases = labelled(items)
		sql := fmt.Sprintf("SELECT %s FROM %v%s", list, u, g.where(80, u))
		if g.chance(25) {
			return "(" + sql + g.totalOrder([]tableUse{u}) + g.limit() + ")"
		}
		return sql
	}
	sql := branch()
	for range 1 + g.IntN(2) {
		sql += g.pick(" UNION | UNION ALL ") + branch()
	}
	if g.chance(15) {
		return trial{sql: "SELECT COUNT(*), SUM(v1) FROM (" + sql + ") u"}
	}
	return g.sorted(sql, g.orderByAll(aliases))
}
