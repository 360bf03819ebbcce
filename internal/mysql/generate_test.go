package mysql_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// A generator makes statements on fixture.sql whose answer does not depend on the plan that a server
// picks, so that any difference from the plain server is the proxy's fault.
type generator struct {
	*rand.Rand
	plain   *client // tells which rows exist
	mariaDB bool

	inTransaction bool
	savepoints    int

	rounded bool // the statement compares a column with a value that it cannot hold
	counted bool // the latest statement had SQL_CALC_FOUND_ROWS
	aliases int
	// Strict mode turns a write's conversion warning into an error, but only if the plan reaches a row.
	writing bool
}

func (g *generator) next() trial {
	g.aliases, g.writing = 0, false
	if g.counted {
		g.counted = false
		return trial{sql: "SELECT FOUND_ROWS()", anyWidth: true}
	}
	if sql := g.transactionControl(); sql != "" {
		return trial{sql: sql}
	}
	compose := g.read
	if g.writing = g.chance(25) || g.inTransaction && g.chance(30); g.writing {
		compose = g.write
	}
	g.rounded = false
	q := compose()
	// MariaDB can round such a value when it takes a MIN or a MAX from an index.
	for g.rounded && (strings.Contains(q.sql, "MIN(") || strings.Contains(q.sql, "MAX(")) {
		g.rounded = false
		q = compose()
	}
	if rest, ok := strings.CutPrefix(q.sql, "SELECT "); ok && q.ordered && !strings.Contains(rest, "UNION") && g.chance(8) {
		q.sql = "SELECT SQL_CALC_FOUND_ROWS " + rest
		g.counted = true
	}
	q.prepared, q.anyWidth = g.chance(33), true
	q.sql = markedLiteral.ReplaceAllStringFunc(q.sql, func(marked string) string {
		literal := strings.Trim(marked, "«»")
		if value, ok := parameterFor(literal); ok && q.prepared && g.chance(60) {
			q.values = append(q.values, value)
			return "?"
		}
		return literal
	})
	return q
}

var markedLiteral = regexp.MustCompile("«[^»]*»")

// bindable marks a literal that a parameter may replace.
func bindable(literal any) string { return fmt.Sprint("«", literal, "»") }

func parameterFor(literal string) (value any, ok bool) {
	if literal == "NULL" {
		return nil, true
	}
	if literal[0] == '\'' {
		return strings.NewReplacer("''", "'", `\t`, "\t").Replace(literal[1 : len(literal)-1]), true
	}
	if n, err := strconv.Atoi(literal); err == nil {
		return n, true
	}
	if n, err := strconv.ParseUint(literal, 10, 64); err == nil {
		return n, true
	}
	f, err := strconv.ParseFloat(literal, 64)
	if strings.Contains(literal, "e") {
		return f, err == nil
	}
	return wire.Param{Type: wire.TypeDecimal, Value: []byte(literal)}, err == nil
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func anyOf[T any](g *generator, from []T) T { return from[g.IntN(len(from))] }

// pick takes one of the alternatives in a list like "a|b".
func (g *generator) pick(list string) string { return anyOf(g, choices(list)) }

func (g *generator) maybe(percent int, text string) string {
	if g.chance(percent) {
		return text
	}
	return ""
}

// several calls one from once to most times.
func (g *generator) several(most int, one func() string) []string {
	all := make([]string, 1+g.IntN(most))
	for i := range all {
		all[i] = one()
	}
	return all
}

func commaList(items []string) string { return strings.Join(items, ", ") }

// A tableUse is a table under the name that one statement knows it by.
type tableUse struct {
	*fixtureTable
	alias string
}

func (g *generator) use(table *fixtureTable) tableUse {
	g.aliases++
	return tableUse{table, fmt.Sprint(table.name[:1], g.aliases)}
}

func (u tableUse) String() string { return u.name + " " + u.alias }

// column returns the column under its qualified name.
func (u tableUse) column(i int) fixtureColumn {
	c := u.columns[i]
	if u.alias != "" {
		c.name = u.alias + "." + c.name
	}
	return c
}

func (g *generator) table() *fixtureTable {
	if g.chance(40) {
		return anyOf(g, []*fixtureTable{customersTable, ordersTable})
	}
	return anyOf(g, fixtureTables)
}

func (g *generator) pathFrom(table *fixtureTable) joinPath {
	for {
		p := anyOf(g, joinPaths)
		if g.chance(50) {
			p.from, p.to, p.left, p.right = p.to, p.from, p.right, p.left
		}
		if p.from.name == table.name {
			return p
		}
	}
}

func (g *generator) column(scope []tableUse) fixtureColumn {
	u := anyOf(g, scope)
	return u.column(g.IntN(len(u.columns)))
}

// exactColumn returns a column whose equal values are identical.
func (g *generator) exactColumn(scope []tableUse) fixtureColumn {
	for {
		if c := g.column(scope); !c.loose {
			return c
		}
	}
}

// numericColumn returns the name of one, or a constant if it finds none.
func (g *generator) numericColumn(scope []tableUse) string {
	for range 20 {
		if c := g.column(scope); c.kind == integerKind || c.kind == fractionKind {
			return c.name
		}
	}
	return "1"
}

// expression returns a column or a function of it, which is loose only if the column is.
func (g *generator) expression(c fixtureColumn) string {
	if g.chance(70) {
		return c.name
	}
	return strings.ReplaceAll(g.pick(map[valueKind]string{
		integerKind:  "# % 5|# + 1|-#|# DIV 10|ABS(#)|COALESCE(#, 0)|# * 1.5|CASE WHEN # > 9 THEN 'many' ELSE 'few' END",
		fractionKind: "# * 2|FLOOR(#)|# + 1|COALESCE(#, 0)|# > 50",
		textKind:     "UPPER(#)|CHAR_LENGTH(#)|CONCAT(#, '!')|HEX(#)|COALESCE(#, '-')",
		dateKind:     "EXTRACT(YEAR FROM #)|MONTH(#)|DATE(#)|# + INTERVAL 1 DAY|DATE_FORMAT(#, '%Y-%m')",
		otherKind:    "# IS NULL|LENGTH(#)",
	}[c.kind]), "#", c.name)
}

// comparand returns something to compare c with, at times in a spelling that a router could misread.
func (g *generator) comparand(c fixtureColumn) string {
	literal := anyOf(g, c.values)
	switch {
	case !g.mariaDB && strings.HasSuffix(c.name, "lead_time"): // In a write, MySQL finds no TIME in a list that has a parameter.
		return literal
	case g.chance(75):
	case g.chance(8):
		literal = "NULL"
	case c.kind == integerKind && g.writing:
		literal = strings.ReplaceAll(g.pick("'#'|#.0|#e0|# + 1|(#)"), "#", literal)
	case c.kind == integerKind:
		literal = strings.ReplaceAll(g.pick("'#'|'#'|#.0|'#.0'|'#x'|' #'|#e0|'#e0'|# + 1|(#)|- #|-0|1e1|007|TRUE|''|49|50|199|200|"+
			"4294967303|9223372036854775807|-9223372036854775808"), "#", literal)
	case c.kind == dateKind && !g.writing:
		literal = g.pick("'2025-2-1'|'2025/03/01'|'20250201'|20250401|'25-02-01'|'2025-02-01T00:00:00'|" +
			"DATE '2025-03-01'|TIMESTAMP '2025-02-01 00:00:00'|'2025-01-31' + INTERVAL 1 DAY|'2031-01-01'|'1999-12-31'")
		if strings.Contains(literal, "INTERVAL") {
			return literal
		}
	case c.kind == textKind:
		literal = anyOf(g, []string{strings.ToLower(literal), strings.TrimSuffix(literal, "'") + " '"})
	}
	return bindable(literal)
}

func (g *generator) comparison(c fixtureColumn) string {
	value := func() string { return g.comparand(c) }
	switch n := g.IntN(100); {
	case n < 5 && !g.writing && (c.kind == integerKind || c.kind == dateKind):
		return g.unstorableComparison(c)
	case n < 27:
		return c.name + g.pick(" = | = | = | <=> ") + value()
	case n < 32:
		return value() + g.pick(" = | < | >= ") + c.name
	case n < 52:
		return c.name + g.maybe(20, " NOT") + " IN (" + commaList(g.several(6, value)) + ")"
	case n < 65:
		low, high := g.IntN(len(c.values)), g.IntN(len(c.values))
		return c.name + g.maybe(20, " NOT") + " BETWEEN " + bindable(c.values[min(low, high)]) + " AND " +
			anyOf(g, []string{bindable(c.values[max(low, high)]), value()})
	case n < 72:
		return c.name + " IS " + g.maybe(60, "NOT ") + "NULL"
	case n < 80 && c.kind == textKind:
		return c.name + " LIKE " + bindable(g.pick("'b%'|'%e%'|'_a%'|'E%'"))
	}
	return c.name + g.pick(" < | <= | > | >= | <> ") + value()
}

// unstorableComparison uses a value that c cannot hold. Some index lookups round or wrap such a value
// and find rows that a scan does not, so only a whole primary key is tested for equality with it.
func (g *generator) unstorableComparison(c fixtureColumn) string {
	g.rounded = true
	operator := g.pick(" < | <= | > | >= ")
	if c.kind == dateKind {
		return c.name + operator + bindable(g.pick("'2025-01-31 23:59:59.5'|'2025-02-01 00:00:00.0004'"))
	}
	literal := strings.ReplaceAll(g.pick("#.5|#.5|#.4|18446744073709551615|18446744073709551623|1e30"), "#", anyOf(g, c.values))
	if c.primary && g.aliases == 1 && g.chance(60) {
		operator = " = "
	}
	return c.name + operator + bindable(literal)
}

func (g *generator) predicate(scope []tableUse, depth int) string {
	switch n := g.IntN(100); {
	case depth > 0 && n < 30:
		both := g.predicate(scope, depth-1) + g.pick(" AND | AND | OR | OR | OR | XOR ") + g.predicate(scope, depth-1)
		return anyOf(g, []string{both, "(" + both + ")"})
	case depth > 0 && n < 36:
		return "NOT (" + g.predicate(scope, depth-1) + ")"
	case n < 70:
		u := anyOf(g, scope)
		return g.comparison(u.column(u.key))
	}
	return g.comparison(g.column(scope))
}

func (g *generator) where(percent int, scope ...tableUse) string {
	return g.maybe(percent, " WHERE "+g.predicate(scope, 2))
}

// subquery returns a condition on outer that reads the table at the other end of p.
func (g *generator) subquery(outer tableUse, p joinPath) string {
	inner := g.use(p.to)
	left, right, scope := outer.alias+"."+p.left, inner.alias+"."+p.right, []tableUse{inner}
	correlated := fmt.Sprintf("FROM %v WHERE %s = %s%s", inner, right, left, g.maybe(50, " AND ("+g.predicate(scope, 1)+")"))
	free := fmt.Sprintf("FROM %v%s", inner, g.where(80, inner))
	switch g.IntN(9) {
	case 7:
		// An index lookup rounds a fraction, and so finds a row that a scan does not. The sum keeps the server from using one.
		return fmt.Sprintf("%s + 0 %s (SELECT %s(%s) %s)", g.numericColumn([]tableUse{outer}), g.pick("=|<|>="), g.pick("AVG|SUM|COUNT"), g.numericColumn(scope), free)
	case 8:
		if c := g.exactColumn(scope); inner.fixtureTable == outer.fixtureTable && c.kind != otherKind {
			return fmt.Sprintf("%s %s (SELECT %s(%s) %s)", strings.Replace(c.name, inner.alias, outer.alias, 1), g.pick("=|<|>="), g.pick("MIN|MAX"), c.name, free)
		}
	case 0, 1:
		return fmt.Sprintf("%sEXISTS (SELECT 1 %s)", g.maybe(40, "NOT "), correlated)
	case 2:
		return fmt.Sprintf("(SELECT COUNT(*) %s) %s %s", correlated, g.pick("=|>|<"), bindable(g.IntN(5)))
	case 3:
		return fmt.Sprintf("%s %s (SELECT %s(%s) %s)", left, g.pick("=|<|>="), g.pick("MIN|MAX"), right, free)
	case 4:
		return fmt.Sprintf("%s = (SELECT %s %s%s LIMIT 1)", left, right, free, g.totalOrder(scope))
	}
	return fmt.Sprintf("%s %s (SELECT %s %s)", left, g.pick("IN|IN|NOT IN|= ANY"), right, free)
}

func (g *generator) direction() string { return g.pick("|| DESC| DESC| ASC") }

// totalOrder sorts by some of the outputs or any columns, then by enough to leave no ties.
func (g *generator) totalOrder(scope []tableUse, outputs ...string) string {
	var terms []string
	for range g.IntN(3) {
		term := g.expression(g.column(scope))
		if len(outputs) > 0 && g.chance(50) {
			term = anyOf(g, outputs)
		}
		terms = append(terms, term+g.direction())
	}
	for _, u := range scope {
		terms = append(terms, u.column(0).name+g.direction())
	}
	return " ORDER BY " + commaList(terms)
}

// orderByAll sorts by every output, so that rows tie only if they look the same.
func (g *generator) orderByAll(outputs []string) string {
	terms := slices.Clone(outputs)
	for i := range terms {
		terms[i] = anyOf(g, []string{terms[i], fmt.Sprint(i + 1)}) + g.direction()
	}
	g.Shuffle(len(terms), func(i, j int) { terms[i], terms[j] = terms[j], terms[i] })
	return " ORDER BY " + commaList(terms)
}

func (g *generator) limit() string {
	count, offset := bindable(g.pick("0|1|1|2|3|5|10|10|25|100")), bindable(g.pick("0|1|2|3|7|20|55"))
	return " LIMIT " + anyOf(g, []string{count, count, count + " OFFSET " + offset, offset + ", " + count})
}
