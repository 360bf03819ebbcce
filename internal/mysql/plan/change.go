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
	Target   int  // the index in Refs of the first table with a rule that changes
	Ignores  bool // it has IGNORE
	returns  bool // it has RETURNING
	RowByRow bool // it returns its rows in an order, so they must be changed one at a time
	Limited  bool // it has a LIMIT, or RowByRow is set, so the shards cannot each run it
	// NeedsRows is set if the proxy must see the rows, even where one server has them all.
	NeedsRows bool

	SetsKey bool // it assigns the constant NewKey to the shard key of Target
	NewKey  Operand

	// Find follows the select list of the first step, and Tables has the second. Both use logical names. If two steps
	// could give another result than one, they are nil and WhyOneStep says why.
	Find       *Template
	Tables     []TableChange
	WhyOneStep string
}

// A TableChange is the second step for one table.
type TableChange struct {
	Ref int
	// Head and Tail go around a condition that names the rows. Head takes, as names, an expression for each of Values.
	Head, Tail *Template
	// Values are computed by the first step, since they need other tables or choose the row's shard.
	Values []NewValue
	// NewKey is the index in Values of the shard key's, or -1.
	NewKey int
	// KeepsID is nil, or a condition that the generated id gets its own value.
	KeepsID *Template
	// Assigned are all the columns that get a value.
	Assigned []*schema.Column
}

// A NewValue is the value of one assignment.
type NewValue struct {
	SQL    *Template
	Column *schema.Column
	// Divides is set if it may have more digits than it shows.
	Divides bool
}

// ErrIDChange refuses to give a row another generated id, which another shard may have.
func (r *Ref) ErrIDChange() error {
	return wire.Refusef("%s of %s is a generated id, and cannot be changed; delete the row and insert it again", r.Table.AutoIncrement().Name, r.Rule)
}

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

func (a *analysis) planChange(change *syntax.Change) {
	written := a.markWritten(change)
	target := slices.IndexFunc(a.route.Refs, func(ref *Ref) bool { return ref.Written && ref.Rule != nil })
	if target < 0 {
		return
	}
	plan := &Change{Target: target, Ignores: change.Ignore, returns: change.Returning != nil}
	a.route.Change = plan
	plan.RowByRow = change.Returning != nil && change.OrderBy != nil
	plan.Limited = change.Limit != nil || plan.RowByRow
	// Each shard would write a copy or a plain table again.
	plan.NeedsRows = written > 1 && slices.ContainsFunc(a.route.Refs, func(ref *Ref) bool { return ref.Written && ref.Key == nil })
	a.findKeyAssignments(change)
	switch {
	case a.route.DefaultNodeOnly:
		plan.WhyOneStep = "it calls a stored function, assigns a variable or takes a named lock"
	case a.dependsOnEarlierRows():
		plan.WhyOneStep = "ROWNUM(), RAND(seed) and LAST_INSERT_ID(x) carry a value from row to row"
	default:
		a.route.Driving = a.drivingRef(change.From, a.All())
		plan.WhyOneStep = a.planTwoSteps(change)
	}
}

// findKeyAssignments notes whether an UPDATE could move a row to another shard, or change a generated id.
func (a *analysis) findKeyAssignments(change *syntax.Change) {
	plan := a.route.Change
	fixed := a.equalities(change.Where)
	for _, set := range change.Set {
		assigned := a.columns[set.Column]
		switch {
		case !a.placesRow(set):
		case assigned.ref == plan.Target && !assigned.column.AutoIncrement && !plan.SetsKey && a.operand(set.Value.Span).Valid():
			plan.SetsKey = true
			plan.NewKey = a.operand(set.Value.Span)
		case fixed[equality{assigned, string(a.Text(set.Value.Span))}]:
			a.plan.Reusable = false // "SET id = 5 WHERE id = 5" changes nothing, but that holds only for these values.
		default:
			plan.NeedsRows = true
		}
	}
}

// placesRow reports whether an assignment may change the shard key or the generated id of a sharded table.
func (a *analysis) placesRow(set syntax.Assignment) bool {
	assigned := a.columns[set.Column]
	if assigned.column == nil || a.columns[set.Value] == assigned {
		return false
	}
	ref := a.route.Refs[assigned.ref]
	return ref.isKey(assigned.column) || ref.Key != nil && assigned.column.AutoIncrement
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
