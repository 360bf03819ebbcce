package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A Change is an UPDATE or DELETE of a table with a rule. If the shards cannot each run it for themselves, the
// engine takes two steps: it locks and reads the rows with Find, and then changes them by their primary keys.
type Change struct {
	Target   int  // the index in Refs of the table that changes
	Ignores  bool // it has IGNORE
	returns  bool // it has RETURNING
	RowByRow bool // it returns its rows in an order, so they must be changed one at a time
	Limited  bool // it has a LIMIT, or RowByRow is set, so the shards cannot each run it

	SetsKey bool // it assigns the constant NewKey to the shard key
	NewKey  Operand

	// Find follows the select list of the first step. In the second, Head and Tail go around a condition that
	// names the rows. All three use logical names, and are nil if two steps could give another result than one.
	Find, Head, Tail *Template
}

func errKeyChange(ref *Ref, column *schema.Column) error {
	return wire.Refusef("%s of %s cannot be changed, since shards depend on it; delete the row and insert it again", column.Name, ref.Rule)
}

// ErrKeyChange refuses to move a row to another shard.
func (r *Ref) ErrKeyChange() error { return errKeyChange(r, r.Key.Column) }

// markWritten sets Written for the refs that a change may alter, and counts them.
func (a *analysis) markWritten(change *syntax.Change) (count int) {
	for _, i := range a.top.refs {
		isLabel := func(name string) bool { return a.folded(name) == a.folded(a.route.Refs[i].Label) }
		assigns := func(set syntax.Assignment) bool {
			if target := a.columns[set.Column]; target.column != nil {
				return target.ref == i
			}
			return set.Column.Qualifier == "" || isLabel(set.Column.Qualifier)
		}
		if len(a.top.refs) == 1 || slices.ContainsFunc(change.Targets, isLabel) || slices.ContainsFunc(change.Set, assigns) {
			a.route.Refs[i].Written = true
			count++
		}
	}
	return count
}

func (a *analysis) planChange(change *syntax.Change) error {
	written := a.markWritten(change)
	target := slices.IndexFunc(a.route.Refs, func(ref *Ref) bool { return ref.Written && ref.Rule != nil })
	if target < 0 {
		return nil
	}
	if written > 1 {
		return wire.Refusef("a statement that changes %s can change no other table", a.route.Refs[target].Rule)
	}
	a.route.Change = &Change{Target: target, Ignores: change.Ignore, returns: change.Returning != nil}
	a.route.Change.RowByRow = change.Returning != nil && change.OrderBy != nil
	a.route.Change.Limited = change.Limit != nil || a.route.Change.RowByRow
	if err := a.checkKeyAssignments(change); err != nil {
		return err
	}
	if a.route.DefaultNodeOnly || a.dependsOnEarlierRows() {
		return nil // It works only as one statement on one server.
	}
	if slices.Contains(a.preserved(change.From), target) && a.canDrive(target) {
		a.route.Driving = target
	}
	// The second step names only the target, so the new values must not need another table.
	needsOtherTable := func(set syntax.Assignment) bool {
		inSubquery := func(other *Ref) bool { return set.Value.Contains(other.syntax.Span) }
		return !a.usesOnly(set.Value, target) || slices.ContainsFunc(a.route.Refs, inSubquery)
	}
	if !slices.ContainsFunc(change.Set, needsOtherTable) {
		a.planTwoSteps(change)
	}
	return nil
}

// checkKeyAssignments refuses an UPDATE that could move a row to another shard, or change a generated id. A constant
// for the shard key is left for each run to check.
func (a *analysis) checkKeyAssignments(change *syntax.Change) error {
	ref := a.route.Refs[a.route.Change.Target]
	fixed := a.equalities(change.Where)
	for _, set := range change.Set {
		column := a.columns[set.Column].column
		switch {
		case column == nil || ref.Key == nil || a.columns[set.Value] == columnRef{a.route.Change.Target, column}:
		case column == ref.Key.Column && a.operand(set.Value.Span).Valid() && !column.AutoIncrement:
			a.route.Change.SetsKey = true
			a.route.Change.NewKey = a.operand(set.Value.Span)
		case column == ref.Key.Column || column.AutoIncrement:
			// "SET id = 5 WHERE id = 5" changes nothing, but that holds only for these values.
			a.plan.Reusable = false
			if !fixed[equality{a.columns[set.Column], string(a.Text(set.Value.Span))}] {
				return errKeyChange(ref, column)
			}
		}
	}
	return nil
}

// dependsOnEarlierRows reports whether the statement carries a value from row to row, as ROWNUM(), RAND(seed) and
// LAST_INSERT_ID(x) do.
func (a *analysis) dependsOnEarlierRows() bool {
	for i := range a.Tokens {
		if a.Phrase(i, "ROWNUM", "(") || a.Phrase(i, "RAND", "(") && !a.Is(i+2, ")") {
			return true
		}
	}
	return a.plan.AssignsID()
}

// An equality is a column and the text of an integer.
type equality struct {
	column columnRef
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

// planTwoSteps makes the Change's Find, Head and Tail.
func (a *analysis) planTwoSteps(change *syntax.Change) {
	plan := a.route.Change
	ref := a.route.Refs[plan.Target]
	ignore := ""
	if change.Ignore {
		ignore = "IGNORE "
	}
	selection := a.rest(change.From.To) // WHERE, ORDER BY and LIMIT
	plan.Tail = &Template{}
	if change.Returning != nil {
		selection.To = change.Returning[0].From - 1
		plan.Tail.text(" ").add(a.part(a.rest(selection.To)))
	}
	if change.Delete {
		plan.Head = newTemplate("DELETE " + ignore + "FROM " + ref.Quoted())
	} else {
		selection.From = change.Set[len(change.Set)-1].Value.To
		plan.Head = newTemplate("UPDATE " + ignore + ref.Quoted() + " AS " + scan.QuoteName(ref.Label) + " SET ")
		plan.Head.add(a.part(tokens(change.Set[0].Column.From, selection.From)))
		if n := len(change.OrderBy); n > 0 && a.allDeterministic(orderExprs(change.OrderBy)) {
			plan.Tail.text(" ORDER BY ").add(a.part(tokens(change.OrderBy[0].From, change.OrderBy[n-1].To)))
		}
	}
	plan.Find = newTemplate(" FROM ").add(a.part(change.From.Span)).text(" ").add(a.part(selection))
}
