package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// planTwoSteps makes the Change's Find and Tables, or else returns the reason why it cannot.
func (a *analysis) planTwoSteps(change *syntax.Change) string {
	var tables []TableChange
	for i, ref := range a.route.Refs {
		if !ref.Written {
			continue
		}
		if ref.Table == nil || ref.Table.Identity() == nil {
			return ref.Name + " has no primary key"
		}
		table := TableChange{Ref: i, Tail: &Template{}, NewKey: -1}
		if change.Delete {
			table.Head = newTemplate("DELETE " + ignoreIf(change) + "FROM " + ref.Quoted())
		} else if why := a.planAssignments(change, &table); why != "" {
			return why
		}
		tables = append(tables, table)
	}
	selection := a.rest(change.From.To) // WHERE, ORDER BY and LIMIT
	if change.Returning != nil {
		selection.To = change.Returning[0].From - 1
		tables[0].Tail.text(" ").add(a.part(a.rest(selection.To)))
	}
	if change.Delete {
		slices.Reverse(tables) // A table that is joined later is more often a foreign key's child.
	} else {
		selection.From = change.Set[len(change.Set)-1].Value.To
	}
	order := orderExprs(change.OrderBy)
	readsOther := func(e *syntax.Expr) bool { return !a.usesOnly(e, tables[0].Ref) }
	if !change.Delete && order != nil && a.allDeterministic(order) && !slices.ContainsFunc(order, readsOther) {
		tables[0].Tail.text(" ORDER BY ").add(a.part(tokens(order[0].From, change.OrderBy[len(order)-1].To)))
	}
	a.route.Change.Tables = tables
	a.route.Change.Find = newTemplate(" FROM ").add(a.part(change.From.Span)).text(" ").add(a.part(selection))
	return ""
}

func ignoreIf(change *syntax.Change) string {
	if change.Ignore {
		return "IGNORE "
	}
	return ""
}

// planAssignments makes the UPDATE of one table, or else returns the reason why it cannot.
func (a *analysis) planAssignments(change *syntax.Change, table *TableChange) string {
	ref := a.route.Refs[table.Ref]
	table.Head = newTemplate("UPDATE " + ignoreIf(change) + ref.Quoted() + " AS " + scan.QuoteName(ref.Label))
	before := " SET "
	for n, set := range change.Set {
		assigned := a.columns[set.Column]
		if assigned.column == nil && len(a.top.refs) > 1 {
			return "it assigns to " + set.Column.Name + ", which is not a column of just one of its tables"
		}
		if assigned.column != nil && assigned.ref != table.Ref {
			continue
		}
		table.Head.text(before).add(a.part(set.Column.Span)).text("=")
		before = ","
		hasTable := len(a.refsWithin(set.Value.Span)) > 0
		if assigned.column == nil || !a.placesRow(set) && !hasTable && a.usesOnly(set.Value, table.Ref) {
			table.Head.add(a.part(set.Value.Span))
		} else if why := a.computeFirst(set, change.Set[:n], table); why != "" {
			return why
		}
		if a.mayChange(set) {
			table.Assigned = append(table.Assigned, assigned.column)
		}
	}
	return ""
}

// mayChange is false for an assignment of a column to itself, and for one to a generated id, which must keep its value.
func (a *analysis) mayChange(set syntax.Assignment) bool {
	assigned := a.columns[set.Column]
	if assigned.column == nil || a.columns[set.Value] == assigned {
		return false
	}
	return !a.placesRow(set) || a.route.Refs[assigned.ref].isKey(assigned.column)
}

// computeFirst leaves an assignment's value to the first step, or else returns the reason why it cannot.
func (a *analysis) computeFirst(set syntax.Assignment, earlier []syntax.Assignment, table *TableChange) string {
	ref, column := a.route.Refs[table.Ref], a.columns[set.Column].column
	if a.isDefault(set.Value.Span) {
		return column.Name + " is set to DEFAULT"
	}
	// The first step sees the row as it was, where a server would see the earlier assignments.
	for _, other := range earlier {
		changed := a.columns[other.Column]
		if !a.mayChange(other) {
			continue
		}
		reads := func(e *syntax.Expr) bool {
			isUnresolved := a.columns[e].column == nil
			return a.columns[e] == changed || isUnresolved && strings.EqualFold(e.Name, changed.column.Name)
		}
		if changed == a.columns[set.Column] || slices.ContainsFunc(a.columnsWithin(set.Value.Span), reads) {
			return "the value of " + column.Name + " depends on the earlier assignment to " + changed.column.Name
		}
	}
	name := scan.QuoteName(ref.Label) + "." + scan.QuoteName(column.Name)
	if a.placesRow(set) && !ref.isKey(column) {
		table.KeepsID = newTemplate("(").add(a.part(set.Value.Span)).text(")<=>" + name)
		table.Head.text(name)
		return ""
	}
	if ref.isKey(column) {
		table.NewKey = len(table.Values)
	}
	table.Head.name(len(table.Values))
	value := a.part(set.Value.Span)
	if column.Class() == schema.Integer && a.isNumberInBits(set.Value.Span) {
		value.text("+0")
	}
	table.Values = append(table.Values, NewValue{SQL: value, Column: column, Divides: a.divides(set.Value.Span)})
	return ""
}
