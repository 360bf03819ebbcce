package plan

import (
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A Total is an aggregate that the shards compute for each of their groups.
type Total struct {
	Name string // of its column in the gathered table
	SQL  *Template
	// Like is the column whose type a MIN or MAX has. It is nil for a count or a sum, whose type comes with the rows.
	Like *schema.Column
}

// planGroups plans a block that groups its rows, or whose result does not depend on how often a row occurs.
func (r *reducer) planGroups() bool {
	q := r.q
	aggregates, windows := r.calls()
	groupBy, ok := r.resolveTerms(q.GroupBy, true)
	if !ok {
		return false
	}
	groups := orderExprs(groupBy)
	isGrouped := groups != nil || aggregates != nil
	switch {
	case isGrouped:
	case windows != nil || q.Having != nil:
		return false
	case r.here.tested != nil && q.Limit == nil && !q.Unusual:
		return r.planTested()
	case q.Distinct && !r.hasStar:
		groups = itemExprs(q.Items)
	default:
		return false
	}
	isInOneShard := func(e *syntax.Expr) bool { return r.isDrivingKey(e, q.From, r.sourceSpan()) }
	hasRollup := q.GroupBy != nil && r.Is(q.GroupBy[len(q.GroupBy)-1].To, "WITH")
	r.complete = isGrouped && !r.alone && !hasRollup && slices.ContainsFunc(groups, isInOneShard)
	for _, e := range groups {
		if !r.addKey(e) {
			return false
		}
	}
	ownKeys := len(r.keys)
	r.countsAddUp = !r.alone && !hasRollup && r.distinctCountsAddUp(aggregates)
	for _, e := range aggregates {
		if !r.planAggregate(e) {
			return false
		}
	}
	r.writeGroupBy()
	// A shard can choose the first groups if it has them whole, or if they have nothing but their keys.
	hasWholeGroups := r.complete && len(r.keys) == ownKeys && windows == nil && !q.Distinct
	hasOnlyKeys := !isGrouped && !r.alone && r.sortsByItems()
	limited := false
	if hasWholeGroups || hasOnlyKeys {
		filtered := r.pushHaving()
		limited = filtered && r.pushLimit()
	}
	if !limited {
		r.skipSorting()
	}
	return true
}

// planTested plans the subquery of IN or EXISTS.
func (r *reducer) planTested() bool {
	for _, item := range r.q.Items {
		switch {
		case r.isExists():
		case item.Expr.Kind == syntax.Star || !r.alone && len(r.here.refs) > 1 && !r.isExactly(item.Expr):
			return false
		case r.isExactly(item.Expr):
			if !r.addKey(item.Expr) {
				return false
			}
		case !r.addExactKeys(item.Expr.Span, nil): // IN may compare text by another collation than GROUP BY does.
			return false
		}
	}
	r.writeGroupBy()
	r.skipSorting()
	return true
}

// isExactly reports whether e is a column whose equal values are the same in every way.
func (r *reducer) isExactly(e *syntax.Expr) bool {
	column := r.columns[e].column
	return column != nil && column.Charset == "" && !isLong(column)
}

// isLong reports whether a server may group a column by a prefix of its value, or by no exact one.
func isLong(c *schema.Column) bool {
	isShort := c.Class() != schema.Other && c.Length <= maxSortedText || slices.Contains(shortTypes, c.DataType)
	return !isShort
}

var shortTypes = []string{"decimal", "float", "double", "date", "datetime", "timestamp", "time", "year", "enum"}

// isOwn reports whether the shards' query can evaluate e.
func (r *reducer) isOwn(e *syntax.Expr) bool {
	if r.alone {
		return r.isDeterministic(e) && r.usesOnly(e, r.reduction.Driving)
	}
	return r.isDeterministic(e) && r.usesOnly(e, r.here.refs...)
}

// addKey keeps apart the rows that differ in e.
func (r *reducer) addKey(e *syntax.Expr) bool {
	switch {
	case !r.isOwn(e):
		return r.alone && r.addExactKeys(e.Span, nil)
	case e.Has(func(e *syntax.Expr) bool { return e.Kind == syntax.Column }):
		r.keys = append(r.keys, e)
	}
	return true
}

// addExactKeys keeps apart the rows of the driving table that differ in any column that a span names.
func (r *reducer) addExactKeys(span syntax.Span, skipped []syntax.Span) bool {
	for _, column := range r.mentioned(r.driving(), span, skipped) {
		if isLong(column) {
			return false
		}
		if !slices.Contains(r.exactKeys, column) {
			r.exactKeys = append(r.exactKeys, column)
		}
	}
	return true
}

func (r *reducer) writeGroupBy() {
	before := " GROUP BY "
	for _, e := range r.keys {
		r.reduction.Rest.text(before).add(r.part(e.Span))
		before = ","
	}
	for _, column := range r.exactKeys {
		name := r.qualifiedName(r.reduction.Driving, column.Name)
		if column.Class() == schema.Text {
			name = "CAST(" + name + " AS BINARY)"
		}
		r.reduction.Rest.text(before + name)
		before = ","
	}
	r.reduction.OneRow = r.keys == nil && r.exactKeys == nil && r.reduction.Totals == nil
}

func (r *reducer) qualifiedName(ref int, name string) string {
	return scan.QuoteName(r.route.Refs[ref].Label) + "." + scan.QuoteName(name)
}

// skipSorting spares MariaDB from sorting the groups.
func (r *reducer) skipSorting() {
	if r.Mode.MariaDB && len(r.keys)+len(r.exactKeys) > 0 {
		r.reduction.Rest.text(" ORDER BY NULL")
	}
}

func (r *reducer) sortsByItems() bool {
	order, ok := r.sortOrder()
	findItem := r.finder(itemExprs(r.q.Items))
	return ok && !slices.ContainsFunc(order, func(term syntax.Order) bool { return findItem(term.Expr) < 0 })
}

// pushHaving gives the shards the block's HAVING, with items in place of their aliases.
func (r *reducer) pushHaving() bool {
	having := r.q.Having
	if having == nil {
		return true
	}
	clause := newTemplate(" HAVING ")
	copied := having.From
	var inCall syntax.Span // the latest aggregate
	for e := range having.All {
		item := r.aliased(e)
		switch {
		case e.Kind == syntax.Subquery:
			return false
		case e.Kind == syntax.Call && aggregates[e.Name]:
			inCall = e.Span
		case e.Kind != syntax.Column || inCall.Contains(e.Span):
		case item == nil || r.columns[e].column != nil || item.Kind != syntax.Call || !aggregates[item.Name]:
			return false // Outside an aggregate, HAVING can name only what the shard's query selects.
		default:
			clause.add(r.part(tokens(copied, e.From))).text(" ").add(r.part(item.Span)).text(" ")
			copied = e.To
		}
	}
	r.reduction.Rest.add(clause).add(r.part(tokens(copied, having.To)))
	return true
}

// distinctCountsAddUp reports whether no value that COUNT(DISTINCT) counts for a group is in two of the shards' groups. That
// holds if it is in one shard, and no other aggregate makes the shard split the group.
func (r *reducer) distinctCountsAddUp(aggregates []*syntax.Expr) bool {
	for _, e := range aggregates {
		switch {
		case len(e.Args) != 1 || !r.isOwn(e.Args[0]), isExtreme(e) && !r.hasShortColumn(e):
			return false
		case e.Distinct && (e.Name != "COUNT" || !r.complete && !r.isDrivingKey(e.Args[0], r.q.From, r.sourceSpan())):
			return false
		}
	}
	return true
}

func isExtreme(call *syntax.Expr) bool { return call.Name == "MIN" || call.Name == "MAX" }

func (r *reducer) hasShortColumn(call *syntax.Expr) bool {
	column := r.columns[call.Args[0]].column
	return column != nil && !isLong(column)
}

// planAggregate makes one aggregate of the block right for the shards' groups.
func (r *reducer) planAggregate(e *syntax.Expr) bool {
	isAlias := func(e *syntax.Expr) bool { return r.aliased(e) != nil && r.columns[e].column == nil }
	if len(e.Args) == 0 || !r.allDeterministic(e.Args) || e.Has(isAlias) {
		return false
	}
	arg := e.Args[0]
	column := r.columns[arg].column
	switch {
	case isExtreme(e) && r.isOwn(arg) && r.hasShortColumn(e):
		total := r.addTotal(e.Name+"(", arg, column)
		r.rewriteAggregate(e, newTemplate(e.Name+"("+total+")"))
	case e.Distinct && r.countsAddUp && e.Name == "COUNT":
		r.rewriteAggregate(e, asCount(newTemplate(r.addTotal("COUNT(DISTINCT ", arg, nil))))
	case isExtreme(e), e.Distinct && (e.Name != "GROUP_CONCAT" || column != nil):
		return r.keepValuesOf(e)
	case e.Distinct || len(e.Args) > 1:
		return false
	case e.Name == "COUNT":
		count, ok := r.countOf(arg)
		r.rewriteAggregate(e, asCount(count))
		return ok
	case e.Name == "SUM" && !r.mayHideDigitsOf(arg):
		sum, ok := r.sumOf(arg)
		r.rewriteAggregate(e, newTemplate("SUM(").add(sum).text(")"))
		return ok
	case e.Name == "AVG" && !r.mayHideDigitsOf(arg):
		sum, ok := r.sumOf(arg)
		count, _ := r.countOf(arg)
		r.rewriteAggregate(e, newTemplate("(SUM(").add(sum).text(")/NULLIF(SUM(").add(count).text("),0))"))
		return ok
	default:
		return false
	}
	return true
}

// keepValuesOf is for an aggregate that gives the same result as long as each value of its arguments is there once.
func (r *reducer) keepValuesOf(e *syntax.Expr) bool {
	for _, arg := range e.Args {
		hasLongColumn := arg.Has(func(e *syntax.Expr) bool { return r.columns[e].column != nil && isLong(r.columns[e].column) })
		if hasLongColumn || !r.addKey(arg) {
			return false
		}
	}
	return true
}

func asCount(each *Template) *Template {
	return newTemplate("CAST(IFNULL(SUM(").add(each).text("),0) AS SIGNED)")
}

func (r *reducer) rewriteAggregate(e *syntax.Expr, with *Template) {
	r.rewrites = append(r.rewrites, lateEdit{e.Span, newTemplate(" ").add(with)})
}

// canTotal reports whether the shards can aggregate arg. An outer join may add a row of NULLs that no shard has.
func (r *reducer) canTotal(arg *syntax.Expr) bool {
	return r.isOwn(arg) && (!r.isOptional() || arg.Kind == syntax.Column)
}

func (r *reducer) isOptional() bool {
	return r.alone && !slices.Contains(r.preserved(r.q.From), r.reduction.Driving)
}

// countOf returns an expression whose sum over the gathered rows is COUNT(arg).
func (r *reducer) countOf(arg *syntax.Expr) (*Template, bool) {
	switch {
	case arg.Kind == syntax.Star:
		return newTemplate(r.rowCount()), true
	case r.canTotal(arg):
		return newTemplate(r.addTotal("COUNT(", arg, nil)), true
	}
	return newTemplate("IF((").add(r.part(arg.Span)).text(") IS NULL,0," + r.rowCount() + ")"), r.alone && r.addExactKeys(arg.Span, nil)
}

// sumOf returns an expression whose sum over the gathered rows is SUM(arg).
func (r *reducer) sumOf(arg *syntax.Expr) (*Template, bool) {
	if r.canTotal(arg) {
		return newTemplate(r.addTotal("SUM(", arg, nil)), true
	}
	// A product of integers could overflow, where their sum does not.
	weighted := newTemplate("(").add(r.part(arg.Span)).text(")*CAST(" + r.rowCount() + " AS DECIMAL(20))")
	return weighted, r.alone && r.addExactKeys(arg.Span, nil)
}

// rowCount returns an expression for the number of rows that a gathered row stands for.
func (r *reducer) rowCount() string {
	count := r.addTotal("COUNT(", nil, nil)
	if r.isOptional() {
		return "IFNULL(" + count + ",1)"
	}
	return count
}

// addTotal has the shards compute a function of arg, or of * if that is nil. It returns the column that then holds it.
func (r *reducer) addTotal(opening string, arg *syntax.Expr, like *schema.Column) string {
	type identity struct {
		opening string
		arg     any
	}
	key := identity{opening: opening}
	argument := newTemplate("*")
	if arg != nil {
		identities := r.identities(arg)
		key.arg = identities[len(identities)-1]
		argument = r.part(arg.Span)
		r.totalled = append(r.totalled, arg.Span)
	}
	if r.totalNames[key] == "" {
		name := "carpool_" + strconv.Itoa(len(r.reduction.Totals))
		r.reduction.Totals = append(r.reduction.Totals, Total{Name: name, SQL: newTemplate(opening).add(argument).text(")"), Like: like})
		r.totalNames[key] = r.qualifiedName(r.reduction.Driving, name)
	}
	return r.totalNames[key]
}
