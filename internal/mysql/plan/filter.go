package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// preserved returns the refs of f that no outer join in f fills with NULLs. Only these can be filtered in advance
// by a condition on f's rows: dropping a row of another would produce a row of NULLs in its place.
func (a *analysis) preserved(f *syntax.From) (refs []int) {
	for _, factor := range preservedFactors(f) {
		if factor.Table != nil {
			refs = append(refs, a.refOf(factor.Table))
		}
	}
	return refs
}

// preservedFactors is preserved for all that is no join, which includes derived tables.
func preservedFactors(f *syntax.From) []*syntax.From {
	switch {
	case f == nil:
		return nil
	case f.Left == nil:
		return []*syntax.From{f}
	case f.Join == syntax.LeftJoin:
		return preservedFactors(f.Left)
	case f.Join == syntax.RightJoin:
		return preservedFactors(f.Right)
	}
	return slices.Concat(preservedFactors(f.Left), preservedFactors(f.Right))
}

// pushDown gives each conjunct of a condition to those of refs that it can filter, as a link, a key condition or a
// filter. The condition also stays in the statement, so passing over a conjunct costs only time.
func (a *analysis) pushDown(refs []int, condition *syntax.Expr) {
	for _, e := range condition.Conjuncts() {
		if e.Kind == syntax.Compare && e.Name == "=" {
			a.linkEqual(refs, e.Args[0], e.Args[1])
		}
		a.linkSubquery(refs, e)
		if condition == a.where {
			a.addValueList(e, refs)
			a.noteFixedColumn(e)
		}
		read, resolved := a.refsRead(e)
		isFilter := resolved && len(read) <= 1 && a.isDeterministic(e) && !hasAggregate(e)
		for _, i := range refs {
			ref := a.route.Refs[i]
			readsRef := slices.Contains(read, i)
			if readsRef && ref.Key != nil {
				a.addKeyCondition(i, e, condition == a.where)
			}
			if isFilter && (readsRef || read == nil) {
				ref.Filters.text(" AND (").add(a.part(e.Span)).text(")")
				ref.Filtered = true
				ref.filterSpans = append(ref.filterSpans, e.Span)
			}
		}
	}
}

// noteFixedColumn looks for an integer column that equals a constant. A string could equal a number in several ways.
func (a *analysis) noteFixedColumn(e *syntax.Expr) {
	if e.Kind != syntax.Compare || e.Name != "=" || e.Negated || e.Args[1].Kind != syntax.Literal {
		return
	}
	if named := a.columns[e.Args[0]]; named.column != nil && named.column.Class() == schema.Integer {
		ref := a.route.Refs[named.ref]
		ref.fixed = append(ref.fixed, named.column)
	}
}

// refsRead returns the refs of e's columns, and reports whether every column has one.
func (a *analysis) refsRead(e *syntax.Expr) (refs []int, resolved bool) {
	resolved = true
	for part := range e.All {
		switch r := a.columns[part]; {
		case part.Kind != syntax.Column:
		case r.column == nil:
			resolved = false
		case !slices.Contains(refs, r.ref):
			refs = append(refs, r.ref)
		}
	}
	return refs, resolved
}

// usesOnly reports whether every column of e is known to belong to one of refs.
func (a *analysis) usesOnly(e *syntax.Expr, refs ...int) bool {
	read, resolved := a.refsRead(e)
	return resolved && !slices.ContainsFunc(read, func(ref int) bool { return !slices.Contains(refs, ref) })
}
