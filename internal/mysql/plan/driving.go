package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// canDrive reports whether each shard of ref can run a span of the statement by itself. That holds if every other table
// there is a copy, or is joined to ref through a chain of equal keys that are sharded alike.
func (a *analysis) canDrive(ref int, within syntax.Span) bool {
	if a.route.Refs[ref].Key == nil || a.aggregatesOuter {
		return false
	}
	local := make([]bool, len(a.route.Refs))
	local[ref] = true
	joinsLocal := func(l Link) bool { return l.Alike && local[l.Other] }
	needed := a.refsWithin(within)
	for grew := true; grew; {
		grew = false
		for _, i := range needed {
			other := a.route.Refs[i]
			if !local[i] && (other.Rule != nil && other.Rule.IsCopy() || slices.ContainsFunc(other.Links, joinsLocal)) {
				local[i] = true
				grew = true
			}
		}
	}
	return !slices.ContainsFunc(needed, func(i int) bool { return !local[i] })
}

func (a *analysis) refsWithin(s syntax.Span) (refs []int) {
	for i, ref := range a.route.Refs {
		if s.Contains(ref.syntax.Span) {
			refs = append(refs, i)
		}
	}
	return refs
}

// drivingRef returns the first table of f that can drive a span, and has one row in each row of f. Otherwise it returns -1.
func (a *analysis) drivingRef(f *syntax.From, within syntax.Span) int {
	for _, factor := range preservedFactors(f) {
		switch {
		case factor.Table != nil && a.canDrive(a.refOf(factor.Table), within):
			return a.refOf(factor.Table)
		case factor.Derived != nil:
			if ref := a.drivingRef(factor.Derived.From, within); ref >= 0 && a.splitsByShard(factor.Derived, within) {
				return ref
			}
		}
	}
	return -1
}

// splitsByShard reports whether each row of a query comes from the rows of one shard.
func (a *analysis) splitsByShard(q *syntax.Query, within syntax.Span) bool {
	if q.With != nil || q.Limit != nil || q.Unusual {
		return false
	}
	list := a.selectListOf(q)
	isKey := func(e *syntax.Expr) bool { return a.isDrivingKey(e, q.From, within) }
	groupBy, ok := list.resolveTerms(q.GroupBy, true)
	aggregates, windows := list.calls()
	if !ok || (groupBy != nil || aggregates != nil) && !slices.ContainsFunc(orderExprs(groupBy), isKey) {
		return false
	}
	for _, window := range windows {
		isPartition := func(e *syntax.Expr) bool { return a.Phrase(e.From-2, "PARTITION", "BY") && isKey(e) }
		if !slices.ContainsFunc(window.Args, isPartition) {
			return false
		}
	}
	return !q.Distinct || slices.ContainsFunc(itemExprs(q.Items), isKey)
}

// isDrivingKey reports whether the rows of f that agree on e all come from one shard.
func (a *analysis) isDrivingKey(e *syntax.Expr, f *syntax.From, within syntax.Span) bool {
	r := a.columns[e]
	if r.column == nil || !slices.Contains(a.preserved(f), r.ref) {
		return false
	}
	ref := a.route.Refs[r.ref]
	isID := r.column.AutoIncrement && slices.Equal(ref.Table.Identity(), []*schema.Column{r.column})
	return (isID || ref.isKey(r.column) && !ref.Key.Loose()) && a.canDrive(r.ref, within)
}
