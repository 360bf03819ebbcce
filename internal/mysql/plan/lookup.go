package plan

import (
	"slices"
	"unique"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A Lookup is a SELECT of one table's rows by values of an indexed column, which is called its key. Its form is one
// that gives the same bytes when it is merged with others: "key = 5" and "key IN (6, 7)" become "key IN (5, 6, 7)".
type Lookup struct {
	// Table is the logical table's full name.
	Table string
	// SingleRow is set if the statement gives one value to every column of a unique key.
	SingleRow bool
	// Form is equal for lookups that can share a query. Lists of different lengths have different plans, but one Form.
	Form unique.Handle[string]

	key    *schema.Column
	class  schema.Class
	values []Operand // of the key
	// list is set if values are those of IN. Otherwise each comes from a "key = value", and they must all be equal.
	list    bool
	filters []condition // the other comparisons with a value
	limit   Operand

	// The merged query is "SELECT items FROM from WHERE column IN (...) rest".
	items, from, column, rest *Template
}

// A condition is "column = value", "column IN (values)" or, without values, "column IS [NOT] NULL".
type condition struct {
	*syntax.Expr
	column *schema.Column
	name   syntax.Span
	values []Operand
}

func (c condition) isEquality() bool { return c.Kind == syntax.Compare }
func (c condition) isList() bool     { return c.Kind == syntax.In }

// findLookup sets the plan's Lookup, or else says why the statement cannot be merged. It goes by an allowlist, so
// that whatever it does not know runs alone.
func (b *builder) findLookup(table *schema.Table) {
	if !b.isPlainSelect() {
		return
	}
	if table == nil || !table.InnoDB {
		b.plan.Unmerged = UnknownTable
		return
	}
	q := b.tree.Query
	var conditions []condition
	for _, e := range q.Where.Conjuncts() {
		c, ok := b.condition(e, q.From.Table, table)
		if !ok || c.isList() && slices.ContainsFunc(conditions, condition.isList) {
			b.plan.Unmerged = OtherConditions
			return
		}
		conditions = append(conditions, c)
	}
	access, ok := b.chooseIndex(table, conditions)
	switch {
	case !ok:
		b.plan.Unmerged = NoIndex
	case !access.singleRow && q.Limit != nil:
		b.plan.Unmerged = LimitedRows
	case !access.singleRow && b.sortsByLongIndexedString(table):
		b.plan.Unmerged = LongSortKey
	case slices.ContainsFunc(conditions, func(c condition) bool { return len(c.values) > maxKeys(access.key())/2 }):
		b.plan.Unmerged = LongList // It would leave little room for others, and is worth a query of its own.
	default:
		b.plan.Lookup = b.newLookup(table, access, conditions)
		b.plan.Unmerged = SeveralShards // This is reported only if the binder makes no BatchedRead.
	}
}

func (b *builder) newLookup(table *schema.Table, access indexAccess, conditions []condition) *Lookup {
	q := b.tree.Query
	l := &Lookup{
		Table:     b.fullName(q.From.Table),
		SingleRow: access.singleRow,
		key:       access.key(),
		class:     access.key().Class(),
		list:      access.list,
		items:     b.part(syntax.Span{From: q.Items[0].From, To: q.Items[len(q.Items)-1].To}),
		from:      b.part(q.From.Span),
		rest:      &Template{},
	}
	for _, c := range conditions {
		if c.isList() || !l.list && c.isEquality() && c.column == l.key {
			l.values = append(l.values, c.values...)
			l.column = b.part(c.name)
			continue
		}
		if c.isEquality() {
			l.filters = append(l.filters, c)
		}
		l.rest.text(" AND ").add(b.part(c.Span))
	}
	l.rest.add(b.mergedOrder(table, access))
	if q.Limit != nil {
		l.limit = b.operand(q.Limit.Count)
	}
	l.Form = l.form()
	return l
}

// form spells out everything in the merged query that does not vary from run to run.
func (l *Lookup) form() unique.Handle[string] {
	text := []byte(l.Table + " " + l.key.Definition + " " + l.key.Collation)
	if l.SingleRow {
		text = append(text, " single"...)
	}
	for _, t := range []*Template{l.items, l.from, l.column, l.rest} {
		for _, p := range t.pieces {
			text = append(text, p.text...)
			text = append(text, 0, byte(p.then))
		}
	}
	return unique.Make(string(text))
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
	return !slices.ContainsFunc(b.Comments, func(t syntax.Token) bool { return t.Kind != scan.Comment }) &&
		!slices.ContainsFunc(q.OrderBy, func(o syntax.Order) bool { return o.Expr.Kind != syntax.Column }) &&
		!slices.ContainsFunc(q.Items, func(item syntax.Item) bool { return !b.isPlainItem(item.Expr) })
}

func (b *builder) isPlainItem(e *syntax.Expr) bool {
	kind := b.At(e.From).Kind
	return e.Kind == syntax.Column || e.Kind == syntax.Star || e.To-e.From == 1 && (kind == scan.Integer || kind == scan.String)
}

// condition reads one of the tests that WHERE joins by AND. It reports false for a kind that a lookup cannot have.
func (b *builder) condition(e *syntax.Expr, ref *syntax.Table, table *schema.Table) (condition, bool) {
	isEquality := e.Kind == syntax.Compare && e.Name == "="
	isList := e.Kind == syntax.In && !e.Negated
	if !isEquality && !isList && e.Kind != syntax.IsNull {
		return condition{}, false
	}
	name, values := e.Args[0], e.Args[1:]
	if isEquality && values[0].Kind == syntax.Column {
		name, values = e.Args[1], e.Args[:1]
	}
	c := condition{Expr: e, name: name.Span, column: b.columnOf(name, ref, table)}
	for _, value := range values {
		operand := b.operand(value.Span)
		if !operand.Valid() {
			return condition{}, false
		}
		c.values = append(c.values, operand)
	}
	return c, c.column != nil
}

// columnOf returns the column of a statement's only table that e names, or nil.
func (b *builder) columnOf(e *syntax.Expr, ref *syntax.Table, table *schema.Table) *schema.Column {
	if e.Kind != syntax.Column || e.Qualifier != "" && b.folded(e.Qualifier) != b.folded(ref.Label()) ||
		e.Database != "" && (ref.Alias != "" || b.folded(e.Database) != b.databaseOf(ref)) {
		return nil
	}
	return table.Column(e.Name)
}

// KeyName returns the name of the key's column.
func (l *Lookup) KeyName() string { return l.key.Name }
