package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A Change is an UPDATE or DELETE of a table with a rule.
type Change struct {
	Target int
	// Limited is set if shards cannot each run it for themselves.
	Limited          bool
	Ignores, returns bool
	// Singly is set if it returns its rows in an order.
	Singly bool
	// NewKey is the value that it gives to the key, if SetsKey.
	SetsKey bool
	NewKey  Operand
	// Find completes a SELECT of the rows that it changes, and Head and Tail go around a condition
	// that names them. They are nil if that cannot be done. They name logical tables.
	Find, Head, Tail *Template
}

func errKeyChange(ref *Ref, column *schema.Column) error {
	return wire.Refusef("%s of %s cannot be changed, since shards depend on it; delete the row and insert it again", column.Name, ref.Rule)
}

// ErrKeyChange refuses to move a row to another shard.
func (r *Ref) ErrKeyChange() error { return errKeyChange(r, r.Key.Column) }

// written returns the refs that a change may alter.
func (a *analysis) written(change *syntax.Change) (refs []int) {
	for _, i := range a.top.refs {
		named := slices.ContainsFunc(change.Targets, func(name string) bool { return a.folded(name) == a.folded(a.Refs[i].Label) })
		set := slices.ContainsFunc(change.Set, func(set syntax.Assignment) bool {
			r := a.columns[set.Column]
			return r.ref == i && r.column != nil || r.column == nil && (set.Column.Qualifier == "" || a.folded(set.Column.Qualifier) == a.folded(a.Refs[i].Label))
		})
		if named || set || len(a.top.refs) == 1 {
			a.Refs[i].Written, refs = true, append(refs, i)
		}
	}
	return refs
}

func (a *analysis) planChange(change *syntax.Change) error {
	written := a.written(change)
	target := slices.IndexFunc(a.Refs, func(ref *Ref) bool { return ref.Written && ref.Rule != nil })
	if target < 0 {
		return nil
	}
	ref := a.Refs[target]
	if len(written) > 1 {
		return wire.Refusef("a statement that changes %s can change no other table", ref.Rule)
	}
	plan := &Change{Target: target, Ignores: change.Ignore, returns: change.Returning != nil, Limited: change.Limit != nil || change.Returning != nil && change.OrderBy != nil}
	a.Change = plan
	divisible := !a.DefaultNodeOnly && !a.dependsOnEarlierRows()
	if slices.Contains(a.preserved(change.From), target) && a.anchors(target) && divisible {
		a.Driving = target
	}
	plan.Singly = change.Returning != nil && change.OrderBy != nil
	rereads, fixed := divisible, a.equalities(change.Where)
	for _, set := range change.Set {
		column := a.columns[set.Column].column
		rereads = rereads && a.within(set.Value, target) && !slices.ContainsFunc(a.Refs, func(other *Ref) bool { return set.Value.Contains(other.syntax.Span) })
		switch {
		case column == nil || ref.Key == nil || a.columns[set.Value] == resolved{target, column}:
		case column == ref.Key.Column && a.operand(set.Value.Span).Valid() && !column.AutoIncrement:
			plan.SetsKey, plan.NewKey = true, a.operand(set.Value.Span)
		case column == ref.Key.Column || column.AutoIncrement:
			if a.plan.Reusable = false; !fixed[equality{a.columns[set.Column], string(a.Text(set.Value.Span))}] {
				return errKeyChange(ref, column)
			}
		}
	}
	if rereads {
		a.planRereading(change, plan)
	}
	return nil
}

func (a *analysis) dependsOnEarlierRows() bool {
	for i := range a.Tokens {
		if a.phrase(i, "ROWNUM", "(") || a.phrase(i, "RAND", "(") && !a.Is(i+2, ")") {
			return true
		}
	}
	return a.plan.AssignsID()
}

// An equality is a column and the text of an integer.
type equality struct {
	column resolved
	text   string
}

// equalities returns the integers that a condition fixes columns to.
func (a *analysis) equalities(where *syntax.Expr) map[equality]bool {
	fixed := map[equality]bool{}
	for _, e := range where.Conjuncts() {
		if e.Kind == syntax.Compare && e.Name == "=" && a.At(e.Args[1].From).Kind == scan.Integer {
			fixed[equality{a.columns[e.Args[0]], string(a.Text(e.Args[1].Span))}] = true
		}
	}
	return fixed
}

func (a *analysis) planRereading(change *syntax.Change, plan *Change) {
	ref, ignore := a.Refs[plan.Target], map[bool]string{true: "IGNORE "}[change.Ignore]
	end, selection := len(a.Tokens), change.From.To
	plan.Tail = &Template{}
	if change.Returning != nil {
		end = change.Returning[0].From - 1
		plan.Tail.text(" ").add(a.part(syntax.Span{From: end, To: len(a.Tokens)}))
	}
	if change.Delete {
		plan.Head = new(Template).text("DELETE " + ignore + "FROM " + ref.Quoted())
	} else {
		selection = change.Set[len(change.Set)-1].Value.To
		plan.Head = new(Template).text("UPDATE " + ignore + ref.Quoted() + " AS " + scan.QuoteName(ref.Label) + " SET ").
			add(a.part(syntax.Span{From: change.Set[0].Column.From, To: selection}))
		if n := len(change.OrderBy); n > 0 && !slices.ContainsFunc(orderExprs(change.OrderBy), func(e *syntax.Expr) bool { return !a.steady(e) }) {
			plan.Tail.text(" ORDER BY ").add(a.part(syntax.Span{From: change.OrderBy[0].From, To: change.OrderBy[n-1].To}))
		}
	}
	plan.Find = new(Template).text(" FROM ").add(a.part(change.From.Span)).text(" ").add(a.part(syntax.Span{From: selection, To: end}))
}
