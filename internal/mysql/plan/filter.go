package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// preserved returns the refs of f that are never filled with NULLs in it: those that a condition on f's rows can filter.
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

// push gives each part of a condition to the refs that it can filter.
func (a *analysis) push(refs []int, condition *syntax.Expr) {
	for _, e := range condition.Conjuncts() {
		if e.Kind == syntax.Compare && e.Name == "=" {
			a.link(refs, a.columns[e.Args[0]], a.columns[e.Args[1]])
		}
		read, resolved := a.refsRead(e)
		filters := resolved && len(read) <= 1 && a.steady(e) && !hasAggregate(e)
		for _, i := range refs {
			ref, reads := a.Refs[i], slices.Contains(read, i)
			if reads && ref.Key != nil {
				a.addTest(i, e, condition == a.where)
			}
			if filters && (reads || read == nil) {
				ref.Filters.text(" AND (").add(a.part(e.Span)).text(")")
				ref.Filtered = true
			}
		}
	}
}

// refsRead returns the refs of e's columns, and reports whether every column has one.
func (a *analysis) refsRead(e *syntax.Expr) (refs []int, resolved bool) {
	resolved = true
	e.Walk(func(e *syntax.Expr) bool {
		if e.Kind != syntax.Column {
			return true
		}
		if r := a.columns[e]; r.column == nil {
			resolved = false
		} else if !slices.Contains(refs, r.ref) {
			refs = append(refs, r.ref)
		}
		return true
	})
	return refs, resolved
}

// within reports whether every column of e is of one of refs.
func (a *analysis) within(e *syntax.Expr, refs ...int) bool {
	read, resolved := a.refsRead(e)
	return resolved && !slices.ContainsFunc(read, func(ref int) bool { return !slices.Contains(refs, ref) })
}

func (a *analysis) link(refs []int, x, y resolved) {
	if x.column == nil || y.column == nil || x.ref == y.ref {
		return
	}
	for _, pair := range [][2]resolved{{x, y}, {y, x}} {
		own, other := pair[0], pair[1]
		ref, otherRef := a.Refs[own.ref], a.Refs[other.ref]
		if !slices.Contains(ref.Indexed, own.column) {
			ref.Indexed = append(ref.Indexed, own.column)
		}
		if slices.Contains(refs, own.ref) && !a.linked[pair] {
			a.linked[pair] = true
			alike := ref.Key != nil && otherRef.Key != nil && own.column == ref.Key.Column && other.column == otherRef.Key.Column && ref.Key.Alike(otherRef.Key)
			ref.Links = append(ref.Links, Link{Column: own.column, OtherColumn: other.column, Other: other.ref, Alike: alike})
		}
	}
}

// anchors reports whether every row that goes with one of ref's is in a shard of the same number, or in a copy.
func (a *analysis) anchors(ref int) bool {
	if a.Refs[ref].Key == nil || a.entangled {
		return false
	}
	reached := make([]bool, len(a.Refs))
	reached[ref] = true
	for grew := true; grew; {
		grew = false
		for i, other := range a.Refs {
			if !reached[i] && (other.Rule != nil && other.Rule.IsCopy() || slices.ContainsFunc(other.Links, func(l Link) bool { return l.Alike && reached[l.Other] })) {
				reached[i], grew = true, true
			}
		}
	}
	return !slices.Contains(reached, false)
}

// anchor returns the first ref of from that anchors the others and is never filled with NULLs, or -1.
func (a *analysis) anchor(from *syntax.From) int {
	for _, ref := range a.preserved(from) {
		if a.anchors(ref) {
			return ref
		}
	}
	return -1
}
