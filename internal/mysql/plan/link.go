package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// linkEqual records the condition x = y, for whichever sides are among refs.
func (a *analysis) linkEqual(refs []int, x, y *syntax.Expr) {
	a.link(refs, a.columns[x], a.columns[y])
	// A derived table shows only values that its own table has.
	a.addLink(refs, a.columns[x], a.derivedFrom[y], false)
	a.addLink(refs, a.columns[y], a.derivedFrom[x], false)
}

// link records the join condition x = y, as a Link of whichever sides are among refs.
func (a *analysis) link(refs []int, x, y columnRef) {
	a.addLink(refs, x, y, true)
	a.addLink(refs, y, x, true)
}

// addLink gives own's ref a Link, if that is among refs. joined is set if the statement reads the two tables together.
func (a *analysis) addLink(refs []int, own, other columnRef, joined bool) {
	if own.column == nil || other.column == nil || own.ref == other.ref {
		return
	}
	ref, otherRef := a.route.Refs[own.ref], a.route.Refs[other.ref]
	if !slices.Contains(ref.Indexed, own.column) {
		ref.Indexed = append(ref.Indexed, own.column)
	}
	if pair := [2]columnRef{own, other}; slices.Contains(refs, own.ref) && !a.linked[pair] {
		a.linked[pair] = true
		alike := joined && ref.isKey(own.column) && otherRef.isKey(other.column) && ref.Key.Alike(otherRef.Key)
		ref.Links = append(ref.Links, Link{Column: own.column, OtherColumn: other.column, Other: other.ref, Alike: alike})
	}
}

// linkSubquery treats a condition with IN or EXISTS as the join that it is.
func (a *analysis) linkSubquery(refs []int, e *syntax.Expr) {
	q := testedQuery(e)
	if q == nil || e.Negated || q.Parts != nil || q.Unusual {
		return
	}
	grouped := q.GroupBy != nil || q.Having != nil || slices.ContainsFunc(slices.Concat(itemExprs(q.Items), orderExprs(q.OrderBy)), hasAggregate)
	if e.Kind == syntax.In && len(q.Items) == 1 && q.Items[0].Expr.Kind == syntax.Column {
		tested, selected := a.columns[e.Args[0]], a.columns[q.Items[0].Expr]
		if e.Args[0].Kind != syntax.Column || !slices.Contains(a.blocks[q].refs, selected.ref) {
			return
		}
		a.addLink(refs, tested, selected, false)
		if !grouped && q.Limit == nil {
			a.addLink(a.preserved(q.From), selected, tested, true)
		}
		return
	}
	for _, condition := range q.Where.Conjuncts() {
		if !grouped && condition.Kind == syntax.Compare && condition.Name == "=" {
			x, y := a.columns[condition.Args[0]], a.columns[condition.Args[1]]
			if slices.Contains(a.blocks[q].refs, x.ref) {
				x, y = y, x
			}
			if slices.Contains(a.blocks[q].refs, y.ref) {
				a.addLink(refs, x, y, false)
			}
		}
	}
}

// testedQuery returns the subquery of IN or EXISTS, or nil if e is neither.
func testedQuery(e *syntax.Expr) *syntax.Query {
	switch {
	case e.Kind == syntax.Exists:
		return e.Args[0].Query
	case e.Kind == syntax.In && e.OfQuery:
		return e.Args[1].Query
	}
	return nil
}

// sourceOf returns the stored column that a qualified column of a derived table shows unchanged, if it can tell.
func (a *analysis) sourceOf(here *block, e *syntax.Expr) columnRef {
	at := slices.Index(here.derived, e.Qualifier)
	if at < 0 || e.Kind != syntax.Column {
		return columnRef{}
	}
	q := here.derivedQueries[at]
	if q == nil || q.Parts != nil || a.blocks[q] == nil {
		return columnRef{}
	}
	inner := a.blocks[q]
	for _, item := range q.Items {
		name := item.Alias
		if !item.Aliased && item.Expr.Kind == syntax.Column {
			name = item.Expr.Name
		}
		switch {
		case item.Expr.Kind == syntax.Star && len(inner.refs) == 1 && inner.derived == nil:
			if found := a.columnIn(inner.refs[0], e.Name); found.column != nil && !found.column.Invisible {
				return found
			}
		case item.Expr.Kind == syntax.Column && strings.EqualFold(name, e.Name) && slices.Contains(inner.refs, a.columns[item.Expr].ref):
			return a.columns[item.Expr]
		}
	}
	return columnRef{}
}
