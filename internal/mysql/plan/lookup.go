package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A Lookup is a SELECT of at most one row by a unique key, in a form that
// gives the same bytes when it is merged with others.
type Lookup struct {
	// Table is the logical table's full name.
	Table string

	key     *schema.Column
	class   schema.Class
	keys    []Operand // all must be equal
	filters []condition
	limit   Operand

	items, from, column, rest *Template
}

// A condition is column = value or, without a value, column IS [NOT] NULL.
type condition struct {
	*syntax.Expr
	column *schema.Column
	name   syntax.Span
	value  Operand
}

// findLookup goes by an allowlist. Whatever it does not know is run alone.
func (b *builder) findLookup(table *schema.Table) {
	if !b.isPlainSelect() {
		return
	}
	if table == nil || !table.Plain {
		b.plan.Unmerged = UnknownTable
		return
	}
	q := b.tree.Query
	var conditions []condition
	for _, e := range q.Where.Conjuncts() {
		c, ok := b.condition(e, q.From.Table, table)
		if !ok {
			b.plan.Unmerged = OtherConditions
			return
		}
		conditions = append(conditions, c)
	}
	l := &Lookup{Table: b.fullName(q.From.Table), key: uniqueKey(table, conditions), rest: &Template{}}
	if l.key == nil {
		b.plan.Unmerged = NoUniqueKey
		return
	}
	for _, c := range conditions {
		if c.column == l.key && c.value.Valid() {
			l.keys, l.column = append(l.keys, c.value), b.part(c.name)
			continue
		}
		if c.value.Valid() {
			l.filters = append(l.filters, c)
		}
		l.rest.text(" AND ").add(b.part(c.Span))
	}
	// It orders nothing, but the server checks its columns and their grants.
	if n := len(q.OrderBy); n > 0 {
		l.rest.text(" ORDER BY ").add(b.part(syntax.Span{From: q.OrderBy[0].From, To: q.OrderBy[n-1].To}))
	}
	if q.Limit != nil {
		l.limit = b.operand(q.Limit.Count)
	}
	l.class, l.from = l.key.Class(), b.part(q.From.Span)
	l.items = b.part(syntax.Span{From: q.Items[0].From, To: q.Items[len(q.Items)-1].To})
	b.plan.Lookup, b.plan.Unmerged = l, SeveralShards // unless it is offered to a lane
}

func (b *builder) isPlainSelect() bool {
	q := b.tree.Query
	if q == nil || b.start > 0 || !b.plan.Reusable || b.Mode.Unusual || q.From == nil || q.From.Table == nil {
		return false
	}
	if t := q.From.Table; !t.Hints.Empty() || t.Partitioned || q.With != nil || !q.Options.Empty() || q.GroupBy != nil ||
		q.Having != nil || !q.Lock.Empty() || q.Unusual || q.Limit != nil && !q.Limit.Offset.Empty() {
		return false
	}
	return !slices.ContainsFunc(b.Asides, func(t syntax.Token) bool { return t.Kind != scan.Comment }) &&
		!slices.ContainsFunc(q.OrderBy, func(o syntax.Order) bool { return o.Expr.Kind != syntax.Column }) &&
		!slices.ContainsFunc(q.Items, func(item syntax.Item) bool { return !b.isPlainItem(item.Expr) })
}

func (b *builder) isPlainItem(e *syntax.Expr) bool {
	kind := b.At(e.From).Kind
	return e.Kind == syntax.Column || e.Kind == syntax.Star || e.To-e.From == 1 && (kind == scan.Integer || kind == scan.String)
}

func (b *builder) condition(e *syntax.Expr, ref *syntax.Table, table *schema.Table) (c condition, ok bool) {
	if e.Kind != syntax.IsNull && (e.Kind != syntax.Compare || e.Name != "=") {
		return c, false
	}
	name := e.Args[0]
	if e.Kind == syntax.Compare {
		value := e.Args[1]
		if value.Kind == syntax.Column {
			name, value = value, name
		}
		if c.value = b.operand(value.Span); !c.value.Valid() {
			return c, false
		}
	}
	c.Expr, c.name, c.column = e, name.Span, b.columnOf(name, ref, table)
	return c, c.column != nil
}

// columnOf returns the column of a statement's only table that e is, or nil.
func (b *builder) columnOf(e *syntax.Expr, ref *syntax.Table, table *schema.Table) *schema.Column {
	if e.Kind != syntax.Column || e.Qualifier != "" && b.folded(e.Qualifier) != b.folded(ref.Label()) ||
		e.Database != "" && (ref.Alias != "" || b.folded(e.Database) != b.databaseOf(ref)) {
		return nil
	}
	return table.Column(e.Name)
}

// uniqueKey returns the last column of the first unique key that the conditions fix.
func uniqueKey(table *schema.Table, conditions []condition) *schema.Column {
	unfixed := func(column *schema.Column) bool {
		return column.Class() == schema.Other || column.Generated ||
			!slices.ContainsFunc(conditions, func(c condition) bool { return c.column == column && c.value.Valid() })
	}
	for _, index := range table.Unique {
		if index.Seekable && !slices.ContainsFunc(index.Columns, unfixed) {
			return index.Columns[len(index.Columns)-1]
		}
	}
	return nil
}
