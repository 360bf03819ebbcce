package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A Prefix is for a query with a LIMIT that is sorted by one table alone. Its first rows come from the first rows of
// that table, so a gather can fetch only those, and what joins them. A join or a condition may drop some. So if the
// result turns out short, the gather is repeated with more.
type Prefix struct {
	Ref int
	// Sorting has the keys by which the shards' rows are merged. Hidden adds their columns to a select list.
	Sorting         *Scatter
	Hidden, OrderBy *Template
	Count, Offset   Operand
}

func (a *analysis) planPrefix(q *syntax.Query) {
	s := a.newScatterPlanner(q)
	aggregates, windows := s.calls()
	order, orderOK := s.sortOrder()
	groupBy, groupOK := s.resolveTerms(q.GroupBy, true)
	isPlain := q.Limit != nil && !q.Unusual && !q.Distinct && windows == nil && !a.has("SQL_CALC_FOUND_ROWS") && !a.plan.LocksRows
	if !isPlain || !orderOK || !groupOK || !a.isPortable(a.All()) {
		return
	}
	suits := func(i int) bool {
		readsOther := func(term syntax.Order) bool { return !a.usesOnly(term.Expr, i) || hasAggregate(term.Expr) }
		isGrouped := aggregates != nil || groupBy != nil
		return a.route.Refs[i].Key != nil && !slices.ContainsFunc(order, readsOther) && (!isGrouped || a.groupsByRow(i, groupBy))
	}
	preserved := a.preserved(q.From)
	at := slices.IndexFunc(preserved, suits)
	if at < 0 {
		return
	}
	for _, term := range order {
		key, ok := s.addSortKey(term.Expr, term.Expr)
		if !ok {
			return
		}
		key.Descending = term.Descending
		s.scatter.Order = append(s.scatter.Order, key)
	}
	a.route.Prefix = &Prefix{
		Ref: preserved[at], Sorting: s.scatter, Hidden: s.hiddenItems, OrderBy: s.orderClause(order),
		Count: a.operand(q.Limit.Count), Offset: a.operand(q.Limit.Offset),
	}
}

// groupsByRow reports whether each group has only one row of ref i.
func (a *analysis) groupsByRow(i int, groupBy []syntax.Order) bool {
	ref := a.route.Refs[i]
	isLeftOut := func(c *schema.Column) bool {
		return !slices.ContainsFunc(groupBy, func(term syntax.Order) bool { return a.columns[term.Expr] == columnRef{i, c} })
	}
	identity := ref.Table.IdentityIndex()
	return identity.Columns != nil && ref.Key.EnforcesUnique(identity) && !slices.ContainsFunc(identity.Columns, isLeftOut)
}
