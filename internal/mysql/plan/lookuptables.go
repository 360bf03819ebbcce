package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A lookupTable is one of the tables in a lookup's FROM.
type lookupTable struct {
	*schema.Table
	syntax *syntax.Table
	// join is the one that has the table as its right side. It is nil for the first table.
	join *syntax.From

	// index is the one by which its rows are found, and fixed are its columns that equal a constant, or a column of a
	// table that is read earlier.
	index schema.Index
	fixed []*schema.Column
	// singleRow is set if those include a unique key.
	singleRow bool
}

// isOptional reports whether an outer join can fill the table's columns with NULLs.
func (t *lookupTable) isOptional() bool { return t.join != nil && t.join.Join == syntax.LeftJoin }

// nameOf returns a column's name for the merged query. It must be ASCII, since the catalog's names are UTF-8 and the
// client's character set may not be.
func (t *lookupTable) nameOf(column *schema.Column) string {
	return scan.QuoteName(t.syntax.Label()) + "." + scan.QuoteName(column.Name)
}

func (t *lookupTable) canName(column *schema.Column) bool {
	return scan.IsASCII(column.Name) && scan.IsASCII(t.syntax.Label())
}

func (t *lookupTable) indexes() []schema.Index { return slices.Concat(t.Unique, t.NonUnique) }

func (t *lookupTable) isIndexed(column *schema.Column) bool {
	return slices.ContainsFunc(t.indexes(), func(index schema.Index) bool { return slices.Contains(index.Columns, column) })
}

// countFixed returns how many of an index's first columns are fixed.
func (t *lookupTable) countFixed(index schema.Index) (n int) {
	for n < index.Searchable && slices.Contains(t.fixed, index.Columns[n]) {
		n++
	}
	return n
}

// addTables reads FROM. It reports false unless that joins one stored table after another.
func (a *lookupAnalysis) addTables(from *syntax.From, definitions []*schema.Table) bool {
	var join *syntax.From
	table := from.Table
	if from.Left != nil {
		if from.Natural || from.Join == syntax.RightJoin || !a.addTables(from.Left, definitions) {
			return false
		}
		join = from
		table = from.Right.Table
	}
	if table == nil || !table.Hints.Empty() || table.Partitioned {
		return false
	}
	a.tables = append(a.tables, &lookupTable{Table: definitions[slices.Index(a.tree.Tables, table)], syntax: table, join: join})
	return true
}

// resolve returns the column that e names, and its table. It returns nils for anything else, and in any doubt.
func (a *lookupAnalysis) resolve(e *syntax.Expr) (found *lookupTable, column *schema.Column) {
	for _, t := range a.tables {
		named := a.columnOf(e, t.syntax, t.Table)
		switch {
		case named == nil:
		case found == nil:
			found, column = t, named
		case column != nil && slices.ContainsFunc(t.join.Using, func(name string) bool { return t.Column(name) == named }):
			// USING makes one column of the two, which is the left one.
		default:
			return nil, nil
		}
	}
	return found, column
}

// columnOf returns the column of a table that e may name, or nil.
func (b *builder) columnOf(e *syntax.Expr, ref *syntax.Table, table *schema.Table) *schema.Column {
	if e.Kind != syntax.Column || e.Qualifier != "" && b.folded(e.Qualifier) != b.folded(ref.Label()) ||
		e.Database != "" && (ref.Alias != "" || b.folded(e.Database) != b.databaseOf(ref)) {
		return nil
	}
	return table.Column(e.Name)
}

// followJoins reports whether an index leads from the key's table to each of the others. Without that, a merged query
// could read far more rows than its lookups would.
func (a *lookupAnalysis) followJoins() bool {
	reached := []*lookupTable{a.keyed}
	for len(reached) < len(a.tables) {
		next := slices.IndexFunc(a.tables, func(t *lookupTable) bool { return !slices.Contains(reached, t) && a.reach(t, reached) })
		if next < 0 {
			return false
		}
		reached = append(reached, a.tables[next])
	}
	a.joined = reached[1:]
	return true
}

// reach looks for the index that finds a table's rows from those of the tables that have been reached.
func (a *lookupAnalysis) reach(t *lookupTable, reached []*lookupTable) bool {
	var linked []*schema.Column
	t.fixed = nil
	for _, e := range a.conditionsOn(t) {
		if c := a.readCondition(e); c.table == t && c.isEquality() {
			t.fixed = append(t.fixed, c.column)
		}
		if e.Kind != syntax.Compare || e.Name != "=" {
			continue
		}
		for side := range 2 {
			own, column := a.resolve(e.Args[side])
			if other, _ := a.resolve(e.Args[1-side]); own == t && slices.Contains(reached, other) {
				linked = append(linked, column)
			}
		}
	}
	linked = append(linked, a.linkedByUsing(t, reached)...)
	t.fixed = append(t.fixed, linked...)

	most := 0
	for _, index := range t.indexes() {
		n := t.countFixed(index)
		if !slices.ContainsFunc(index.Columns[:n], func(c *schema.Column) bool { return slices.Contains(linked, c) }) {
			continue
		}
		if isWholeKey(index, n) {
			t.index = index
			t.singleRow = true
			return t.canName(index.Columns[0])
		}
		if n > most {
			t.index = index
			most = n
		}
	}
	return most > 0
}

// conditionsOn returns the conditions by which a server can search a table.
func (a *lookupAnalysis) conditionsOn(t *lookupTable) []*syntax.Expr {
	if t.isOptional() {
		return t.join.On.Conjuncts()
	}
	conditions := a.query.Where.Conjuncts()
	for _, other := range a.tables[1:] {
		if !other.isOptional() {
			conditions = append(conditions, other.join.On.Conjuncts()...)
		}
	}
	return conditions
}

// linkedByUsing returns the columns of a table that USING makes equal to those of a table that has been reached.
func (a *lookupAnalysis) linkedByUsing(t *lookupTable, reached []*lookupTable) (linked []*schema.Column) {
	for i, right := range a.tables[1:] {
		for _, name := range right.join.Using {
			at := slices.IndexFunc(a.tables[:i+1], func(left *lookupTable) bool { return left.Column(name) != nil })
			if at < 0 {
				continue
			}
			left := a.tables[at]
			if t == right && slices.Contains(reached, left) || t == left && !right.isOptional() && slices.Contains(reached, right) {
				linked = append(linked, t.Column(name))
			}
		}
	}
	return linked
}

// changesInTemporaryTable reports whether an item's value may be rounded or converted if a server stores it on the way, as
// it does to sort or group a merged join.
func (a *lookupAnalysis) changesInTemporaryTable(item syntax.Item) bool {
	isSorted := !a.hasSingleRow() || a.query.OrderBy != nil || hasAggregate(item.Expr)
	isDelicate := func(e *syntax.Expr) bool {
		if e == item.Expr {
			return false
		}
		_, column := a.resolve(e)
		isOdd := column != nil && slices.Contains([]string{"bit", "float", "double", "timestamp"}, column.DataType)
		return isOdd && !hasAggregate(item.Expr) || e.Kind == syntax.Call && e.Name == "AVG"
	}
	return isSorted && item.Expr.Has(isDelicate)
}

// outerMisses returns an expression with a bit for each outer join by a unique key that has found no row, or "" if there is no
// such join. MariaDB flags the columns of such a table as NOT NULL only if it has found the row.
func (a *lookupAnalysis) outerMisses() string {
	var bits []string
	for _, t := range a.joined {
		if t.isOptional() && t.singleRow {
			bits = append(bits, fmt.Sprintf("ISNULL(%s)<<%d", t.nameOf(t.index.Columns[0]), len(bits)))
		}
	}
	return strings.Join(bits, "|")
}

// isWholeKey reports whether values for an index's first n columns allow only one row.
func isWholeKey(index schema.Index, n int) bool {
	return index.Unique && index.Seekable && n == len(index.Columns)
}
