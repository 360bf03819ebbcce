package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// An indexAccess is the index by which a server can find a lookup's rows.
type indexAccess struct {
	index schema.Index
	// columns counts the index's first columns that the statement gives values. The last of them is the lookup's key.
	columns   int
	list      bool // the key's values are those of IN
	singleRow bool
}

func (a indexAccess) key() *schema.Column { return a.index.Columns[a.columns-1] }

// chooseIndex picks the column whose values may differ between merged lookups. The choice decides only how well
// they merge and the order of unsorted rows: the server still picks its own index for the merged query.
func (b *builder) chooseIndex(table *schema.Table, conditions []condition) (best indexAccess, found bool) {
	var listed *schema.Column
	if i := slices.IndexFunc(conditions, condition.isList); i >= 0 {
		listed = conditions[i].column
	}
	isFixed := func(column *schema.Column) bool {
		equals := func(c condition) bool { return c.column == column && c.isEquality() }
		return canBeKey(column) && slices.ContainsFunc(conditions, equals)
	}
	bestRank := 0
	for _, index := range slices.Concat(table.Unique, table.NonUnique) {
		access := indexAccess{index: index, list: listed != nil}
		for access.columns < index.Searchable && index.Columns[access.columns] != listed && isFixed(index.Columns[access.columns]) {
			access.columns++
		}
		if access.list {
			if access.columns == index.Searchable || index.Columns[access.columns] != listed || !canBeKey(listed) {
				continue
			}
			access.columns++
		}
		if access.columns == 0 {
			continue
		}
		isUnique := index.Unique && index.Seekable && access.columns == len(index.Columns)
		if isUnique {
			access.singleRow = !access.list
			return access, true
		}
		// More columns narrow the search further. Of two alike, an integer is likelier to be an id than a status, and
		// then a server prefers an index that spares it reading the rows.
		rank := 4 * access.columns
		if access.key().Class() == schema.Integer {
			rank += 2
		}
		if b.covers(index, table) {
			rank++
		}
		if rank > bestRank {
			best = access
			bestRank = rank
		}
	}
	return best, bestRank > 0
}

// covers reports whether an index holds every column that the query names.
func (b *builder) covers(index schema.Index, table *schema.Table) bool {
	held := slices.Concat(index.Columns, table.Identity())
	isMissing := func(e *syntax.Expr) bool { return !slices.Contains(held, table.Column(e.Name)) }
	return !slices.ContainsFunc(b.tree.Columns, isMissing)
}

// sortsByLongIndexedString reports whether an index could give the client's order exactly, while the sort of a
// merged query compares only the start of each value.
func (b *builder) sortsByLongIndexedString(table *schema.Table) bool {
	return slices.ContainsFunc(b.tree.Query.OrderBy, func(term syntax.Order) bool {
		column := b.sortedColumn(term, table)
		hasColumn := func(index schema.Index) bool { return slices.Contains(index.Columns, column) }
		return column != nil && column.Length > maxSortedText && slices.ContainsFunc(slices.Concat(table.Unique, table.NonUnique), hasColumn)
	})
}

// mergedOrder returns the ORDER BY of the merged query. A server that runs one lookup reads its rows in the order of
// the index, but it may scan the table for many. So the index's order is spelled out, after the client's own.
func (b *builder) mergedOrder(table *schema.Table, access indexAccess) *Template {
	q := b.tree.Query
	order := &Template{}
	separator := " ORDER BY "
	add := func(term *Template) {
		order.text(separator).add(term)
		separator = ","
	}
	var sorted []*schema.Column
	addColumn := func(column *schema.Column, descending bool) {
		// The catalog's names are UTF-8, which the client's character set may not be.
		if access.singleRow || slices.Contains(sorted, column) || !scan.IsASCII(column.Name) {
			return
		}
		sorted = append(sorted, column)
		name := scan.QuoteName(q.From.Table.Label()) + "." + scan.QuoteName(column.Name)
		if descending {
			name += " DESC"
		}
		add(new(Template).text(name))
	}

	// Each client of "key = value" has one key, so sorting by that first lets the server follow the index.
	index, keyAt := access.index, access.columns-1
	backwards := b.readsBackwards(table, access)
	if !access.list {
		addColumn(access.key(), index.Descending[keyAt] != backwards)
	}
	// This also stays for a single row, since the server checks the columns and their grants.
	for _, term := range q.OrderBy {
		add(b.part(term.Span))
		sorted = append(sorted, b.sortedColumn(term, table))
	}
	for i := keyAt; i < index.Searchable; i++ {
		addColumn(index.Columns[i], index.Descending[i] != backwards)
	}
	primary := table.IdentityIndex() // An entry of an InnoDB index ends in the primary key.
	for i, column := range primary.Columns {
		addColumn(column, primary.Descending[i] != backwards)
	}
	return order
}

// sortedColumn returns the column that a term of ORDER BY stands for, or nil. An alias hides a column of its name.
func (b *builder) sortedColumn(term syntax.Order, table *schema.Table) *schema.Column {
	q := b.tree.Query
	for _, item := range q.Items {
		if item.Aliased && term.Expr.Qualifier == "" && strings.EqualFold(item.Alias, term.Expr.Name) {
			return b.columnOf(item.Expr, q.From.Table, table)
		}
	}
	return b.columnOf(term.Expr, q.From.Table, table)
}

// readsBackwards reports whether a server would get the client's order by reading the index from its end.
func (b *builder) readsBackwards(table *schema.Table, access indexAccess) bool {
	q := b.tree.Query
	next := access.columns
	if access.list {
		next--
	}
	if q.OrderBy == nil || next >= access.index.Searchable {
		return false
	}
	first := q.OrderBy[0]
	return b.sortedColumn(first, table) == access.index.Columns[next] && first.Descending != access.index.Descending[next]
}
