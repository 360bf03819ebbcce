package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// An indexAccess is the way in which a server can find a lookup's first rows.
type indexAccess struct {
	index schema.Index
	// equal counts the index's first columns that have one value each. The next may have a list of values.
	equal int
	list  *condition
	// key is the condition whose values are likeliest to differ between lookups.
	key *condition
}

// chooseKey picks the index and the key. The choice decides only how well lookups merge, and the order of unsorted
// rows: the server still picks its own index for the merged query.
func (a *lookupAnalysis) chooseKey(aggregates bool) bool {
	bestRank := 0
	for _, t := range a.tables {
		if t.isOptional() {
			continue
		}
		for _, index := range t.indexes() {
			access := a.accessBy(t, index, aggregates)
			if rank := a.rank(t, access); rank > bestRank {
				a.keyed = t
				a.access = access
				bestRank = rank
			}
		}
	}
	if bestRank == 0 {
		return false
	}
	t := a.keyed
	t.index = a.access.index
	t.singleRow = isWholeKey(t.index, a.access.equal)
	for _, c := range a.conditions {
		if c.table == t && c.isEquality() {
			t.fixed = append(t.fixed, c.column)
		}
	}
	return true
}

// accessBy returns what the conditions give to an index. Its key is nil if that is nothing.
func (a *lookupAnalysis) accessBy(t *lookupTable, index schema.Index, aggregates bool) indexAccess {
	access := indexAccess{index: index}
	for _, column := range index.Columns[:index.Searchable] {
		found := a.conditionFor(t, column)
		if found == nil {
			break
		}
		// One row cannot be given to the aggregates of two lists.
		mayBeKey := found.isEquality() || !aggregates
		if mayBeKey && (access.key == nil || looksLikeID(column) || !looksLikeID(access.key.column)) {
			access.key = found
		}
		if found.isList() {
			access.list = found
			break
		}
		access.equal++
	}
	return access
}

// conditionFor returns the equality that gives a column its value, or else the list that does, or nil.
func (a *lookupAnalysis) conditionFor(t *lookupTable, column *schema.Column) (found *condition) {
	if !canBeKey(column) {
		return nil
	}
	for _, c := range a.conditions {
		if c.isEqualityOf(t, column) {
			return c
		}
		if found == nil && c.isList() && c.table == t && c.column == column {
			found = c
		}
	}
	return found
}

// looksLikeID tells a column that probably has many values from a status or a flag.
func looksLikeID(column *schema.Column) bool {
	return column.Class() == schema.Integer && column.DataType != "tinyint"
}

// rank is higher for an access that should find fewer rows, and 0 for none.
func (a *lookupAnalysis) rank(t *lookupTable, access indexAccess) int {
	const uniqueValue, uniqueList, perColumn, byID, sorted, covering = 2000, 1000, 8, 4, 2, 1
	columns := access.equal
	if access.list != nil {
		columns++
	}
	switch {
	case access.key == nil:
		return 0
	case isWholeKey(access.index, access.equal):
		return uniqueValue
	case isWholeKey(access.index, columns):
		return uniqueList
	}
	rank := perColumn * columns
	if looksLikeID(access.key.column) {
		rank += byID
	}
	// A server prefers an index that spares it sorting the rows, or else reading them.
	order, rest := a.clientOrder(), slices.Concat(access.index.Columns[access.equal:access.index.Searchable], t.Identity())
	if len(order) > 0 && len(rest) > 0 && order[0].table == t && order[0].column == rest[0] {
		rank += sorted
	}
	if a.covers(t, access.index) {
		rank += covering
	}
	return rank
}

// covers reports whether an index holds every column of its table that the query names.
func (a *lookupAnalysis) covers(t *lookupTable, index schema.Index) bool {
	held := slices.Concat(index.Columns, t.Identity())
	isMissing := func(e *syntax.Expr) bool {
		table, column := a.resolve(e)
		return e.Kind == syntax.Star || table == t && !slices.Contains(held, column)
	}
	return !slices.ContainsFunc(a.tree.Columns, isMissing)
}
