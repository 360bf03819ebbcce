package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A server that runs one lookup reads its rows in the order of an index, but it may scan the table for many. So the
// merged query spells out the index's order, after the client's own. That gives each client the order that it would
// have had alone, except where a server sorts: it then leaves tied rows in an order that nobody can predict. So the
// merged query shows which rows are tied, and a client that has such rows runs its lookup alone.

// A sortTerm is one column of an order.
type sortTerm struct {
	table      *lookupTable
	column     *schema.Column
	descending bool
}

// clientOrder returns the terms of ORDER BY. The column of one is nil if it is not a stored one.
func (a *lookupAnalysis) clientOrder() (terms []sortTerm) {
	for _, order := range a.query.OrderBy {
		table, column := a.resolve(a.sortedExpr(order.Expr))
		terms = append(terms, sortTerm{table, column, order.Descending})
	}
	return terms
}

// sortedExpr returns what a term of ORDER BY stands for. An alias hides a column of its name.
func (a *lookupAnalysis) sortedExpr(e *syntax.Expr) *syntax.Expr {
	for _, item := range a.query.Items {
		if item.Aliased && e.Kind == syntax.Column && e.Qualifier == "" && strings.EqualFold(item.Alias, e.Name) {
			return item.Expr
		}
	}
	return e
}

// canSort reports whether the merged query can give the client's order.
func (a *lookupAnalysis) canSort() bool {
	for _, order := range a.query.OrderBy {
		isHidden := strings.HasPrefix(strings.ToLower(order.Expr.Name), "carpool_") // It would exist only in the merged query.
		if order.Expr.Kind != syntax.Column || isHidden {
			return false
		}
	}
	isUnfit := func(term sortTerm) bool {
		if term.column == nil || !term.table.canName(term.column) {
			return true
		}
		// An index could give the exact order of long strings, while a sort compares only their start.
		return term.column.Length > maxSortedText && term.table.isIndexed(term.column)
	}
	return a.hasSingleRow() || !slices.ContainsFunc(a.clientOrder(), isUnfit)
}

// indexOrder returns the order in which a table's index holds the rows that one search of it finds.
func (t *lookupTable) indexOrder() (terms []sortTerm) {
	if t.singleRow {
		return nil
	}
	primary := t.IdentityIndex() // An entry of an InnoDB index ends in the primary key.
	columns := slices.Concat(t.index.Columns[:t.index.Searchable], primary.Columns)
	descending := slices.Concat(t.index.Descending[:t.index.Searchable], primary.Descending)
	for i, column := range columns {
		if !slices.Contains(t.fixed, column) && !slices.Contains(columns[:i], column) {
			terms = append(terms, sortTerm{t, column, descending[i]})
		}
	}
	return terms
}

// varyingOrder returns the client's order without the terms that have one value in all its rows.
func (a *lookupAnalysis) varyingOrder() []sortTerm {
	return slices.DeleteFunc(a.clientOrder(), func(term sortTerm) bool {
		return term.table == a.keyed && (a.keyed.singleRow || slices.Contains(a.keyed.fixed, term.column))
	})
}

// followsIndex reports whether reading the key's index gives the client's order, and in which direction.
func (a *lookupAnalysis) followsIndex() (follows, backwards bool) {
	wanted, held := a.varyingOrder(), a.keyed.indexOrder()
	if len(wanted) == 0 {
		return true, false
	}
	if len(wanted) > len(held) || !a.keyed.index.Seekable {
		return false, false
	}
	backwards = wanted[0].descending != held[0].descending
	for i, term := range wanted {
		term.descending = term.descending != backwards
		if term != held[i] {
			return false, false
		}
	}
	return true, backwards
}

// mergedOrder returns the ORDER BY of the merged query.
func (a *lookupAnalysis) mergedOrder() *Template {
	order := &Template{}
	separator := " ORDER BY "
	add := func(term *Template) {
		order.text(separator).add(term)
		separator = ","
	}
	sorted := a.clientOrder()
	addColumn := func(term sortTerm) {
		isSame := func(other sortTerm) bool { return other.table == term.table && other.column == term.column }
		if a.hasSingleRow() || !term.table.canName(term.column) || slices.ContainsFunc(sorted, isSame) {
			return
		}
		name := term.table.nameOf(term.column)
		if term.descending {
			name += " DESC"
		}
		add(newTemplate(name))
	}

	// Each client has one value for these columns, so sorting by them first lets the server follow the index.
	index := a.keyed.index
	follows, backwards := a.followsIndex()
	for i := 0; i < a.access.equal && follows; i++ {
		addColumn(sortTerm{a.keyed, index.Columns[i], index.Descending[i] != backwards})
	}
	// This also stays for a single row, since the server checks the columns and their grants.
	for _, term := range a.query.OrderBy {
		add(a.part(term.Span))
	}
	if !follows {
		return order
	}
	for _, term := range a.keyed.indexOrder() {
		term.descending = term.descending != backwards
		addColumn(term)
	}
	for _, t := range a.joined {
		for _, term := range t.indexOrder() {
			addColumn(term)
		}
	}
	return order
}

// indexBreaksTies reports whether a server that runs one lookup gives tied rows in the order of mergedOrder.
func (a *lookupAnalysis) indexBreaksTies() bool {
	isInIndex := func(e *syntax.Expr) bool {
		table, column := a.resolve(e)
		return table == a.keyed && slices.Contains(table.index.Columns, column)
	}
	mayListValues := func(c *condition) bool {
		isRange := c.column != nil && c.Kind != syntax.In || c.Kind == syntax.IsNull
		return !isRange && c.Has(isInIndex)
	}
	// A server that reads an index backwards still reads forwards within each value of a list.
	follows, backwards := a.followsIndex()
	return follows && (!backwards || !slices.ContainsFunc(a.conditions, mayListValues))
}

// tieColumns returns expressions that are all equal in two rows if the client's order ties them. It returns none if
// there can be no tie, or if the index breaks it.
func (a *lookupAnalysis) tieColumns() (columns []string) {
	if a.indexBreaksTies() || a.hasSingleRow() || a.isTotalOrder() {
		return nil
	}
	for _, term := range a.varyingOrder() {
		name := term.table.nameOf(term.column)
		if isString := term.column.Length > 0; isString && term.column.DataType != "enum" && term.column.DataType != "set" {
			name = fmt.Sprintf("WEIGHT_STRING(RTRIM(LEFT(%s,%d)))", name, maxSortedText)
		}
		columns = append(columns, name)
	}
	return columns
}

// isTotalOrder reports whether the client's order has a unique key of each table that may have several rows.
func (a *lookupAnalysis) isTotalOrder() bool {
	order := a.clientOrder()
	for _, t := range a.tables {
		isUnknown := func(column *schema.Column) bool {
			isSorted := slices.ContainsFunc(order, func(term sortTerm) bool { return term.table == t && term.column == column })
			return !slices.Contains(t.fixed, column) && (!isSorted || column.Nullable)
		}
		isKnown := func(index schema.Index) bool { return index.Seekable && !slices.ContainsFunc(index.Columns, isUnknown) }
		if !t.singleRow && !slices.ContainsFunc(t.Unique, isKnown) {
			return false
		}
	}
	return true
}
