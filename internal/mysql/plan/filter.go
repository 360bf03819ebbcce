package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// preserved returns the refs of f that no outer join in f fills with NULLs. Only these can be filtered in advance
// by a condition on f's rows: dropping a row of another would produce a row of NULLs in its place.
func (a *analysis) preserved(f *syntax.From) []int {
	switch {
	case f == nil || f.Table == nil && f.Left == nil:
		return nil
	case f.Table != nil:
		return []int{a.refOf(f.Table)}
	case f.Join == syntax.LeftJoin:
		return a.preserved(f.Left)
	case f.Join == syntax.RightJoin:
		return a.preserved(f.Right)
	}
	return slices.Concat(a.preserved(f.Left), a.preserved(f.Right))
}

// pushDown gives each conjunct of a condition to those of refs that it can filter, as a link, a key condition or a
// filter. The condition also stays in the statement, so passing over a conjunct costs only time.
func (a *analysis) pushDown(refs []int, condition *syntax.Expr) {
	for _, e := range condition.Conjuncts() {
		if e.Kind == syntax.Compare && e.Name == "=" {
			a.link(refs, a.columns[e.Args[0]], a.columns[e.Args[1]])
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
			}
		}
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

// link records the join condition x = y, as a Link of whichever sides are among refs.
func (a *analysis) link(refs []int, x, y columnRef) {
	if x.column == nil || y.column == nil || x.ref == y.ref {
		return
	}
	for _, pair := range [][2]columnRef{{x, y}, {y, x}} {
		own, other := pair[0], pair[1]
		ref, otherRef := a.route.Refs[own.ref], a.route.Refs[other.ref]
		if !slices.Contains(ref.Indexed, own.column) {
			ref.Indexed = append(ref.Indexed, own.column)
		}
		if slices.Contains(refs, own.ref) && !a.linked[pair] {
			a.linked[pair] = true
			alike := ref.isKey(own.column) && otherRef.isKey(other.column) && ref.Key.Alike(otherRef.Key)
			ref.Links = append(ref.Links, Link{Column: own.column, OtherColumn: other.column, Other: other.ref, Alike: alike})
		}
	}
}

// canDrive reports whether each shard of ref can run the statement by itself. That holds if every other table is a
// copy, or is joined to ref through a chain of equal keys that are sharded alike.
func (a *analysis) canDrive(ref int) bool {
	if a.route.Refs[ref].Key == nil || a.aggregatesOuter {
		return false
	}
	local := make([]bool, len(a.route.Refs))
	local[ref] = true
	joinsLocal := func(l Link) bool { return l.Alike && local[l.Other] }
	for grew := true; grew; {
		grew = false
		for i, other := range a.route.Refs {
			if !local[i] && (other.Rule != nil && other.Rule.IsCopy() || slices.ContainsFunc(other.Links, joinsLocal)) {
				local[i] = true
				grew = true
			}
		}
	}
	return !slices.Contains(local, false)
}

// drivingRef returns the first preserved ref of from that can drive the statement, or -1.
func (a *analysis) drivingRef(from *syntax.From) int {
	for _, ref := range a.preserved(from) {
		if a.canDrive(ref) {
			return ref
		}
	}
	return -1
}
