package plan

import (
	"errors"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/scan"
	"github.com/carpooldb/carpool/internal/mysql/schema"
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/mysql/syntax"
	"github.com/carpooldb/carpool/internal/mysql/wire"
)

// A Route sends a statement to the one shard that its key names.
type Route struct {
	*shard.Key
	values []Operand
	use    shard.Use
}

// Shard returns the index of the shard for one run.
func (r *Route) Shard(a *Args, server shard.Weigher) (int, error) {
	first := 0
	for i, o := range r.values {
		v := a.Value(o)
		if r.use == shard.Stored && !r.storesAsGiven(v) {
			return 0, wire.Refusef("an INSERT into %s must give %s a value that is not generated", r.Rule, r.Column.Name)
		}
		index, err := r.Place(v, r.use, a.Mode, server)
		switch {
		case errors.Is(err, shard.ErrUnplaced):
			return 0, wire.Refusef("cannot tell the shard of %s: %v (%s is %s)", r.Rule, err, r.Column.Name, r.Column.Definition)
		case err != nil:
			return 0, err
		case i > 0 && index != first:
			return 0, wire.Refusef("the rows belong to several shards of %s; insert them separately", r.Rule)
		}
		first = index
	}
	return first, nil
}

// storesAsGiven reports false if the server may put another value in v's place.
func (r *Route) storesAsGiven(v shard.Value) bool {
	if v.Kind == shard.Null {
		return r.Column.Nullable
	}
	return !r.Column.AutoIncrement || !shard.IsZero(v)
}

// place decides where the statement goes.
func (b *builder) place() error {
	rule := b.namesSharded()
	if b.tree != nil {
		b.named = b.tree.Tables
		rule = b.namesSharded()
	}
	switch {
	case !b.data:
		return b.placeDefinition(rule)
	case rule != nil && b.tree == nil:
		return wire.Refusef("cannot route a statement on the sharded table %s: %v", rule, b.unparsed)
	case rule != nil:
		return b.route(rule)
	case b.tree != nil && len(b.tree.Tables) > 0 && (b.tree.Insert != nil || b.isPlainSelect()):
		if first := b.tree.Tables[0]; b.databaseOf(first) != "" && (b.Mode.Charset.IsUTF8() || scan.IsASCII(b.Text(first.NameSpan))) {
			table := b.Catalog.Known(b.databaseOf(first), b.folded(first.Name))
			b.readInsertID(table)
			b.findLookup(table)
		}
	}
	return nil
}

func (b *builder) route(rule *shard.Rule) error {
	if len(b.tree.Tables) > 1 || b.Mode.Unusual {
		return wire.Refusef("a statement on the sharded table %s may name no other table, and needs a standard sql_mode", rule)
	}
	table, err := b.Catalog.Sharded(rule)
	if err != nil {
		return err
	}
	if table == nil {
		return wire.Errorf(wire.CodeNoSuchTable, "Table '%s' doesn't exist", rule)
	}
	r := &Route{}
	if r.Key, err = shard.NewKey(rule, table); err != nil {
		return wire.Refusef("%s cannot be sharded: %v", rule, err)
	}
	if err := b.findKey(r, table); err != nil {
		return err
	}
	b.renameTable(b.tree.Tables[0], rule)
	b.plan.Route = r
	b.Work(func() { b.plan.Rewrite = b.whole() })
	b.readInsertID(table)
	b.findLookup(table)
	return nil
}

func (b *builder) findKey(r *Route, table *schema.Table) error {
	var where *syntax.Expr
	var assigned []syntax.Assignment
	switch in, change, q := b.tree.Insert, b.tree.Change, b.tree.Query; {
	case in != nil:
		r.use, assigned = shard.Stored, in.OnDuplicate
		position := table.Position(r.Column, in.Columns)
		for _, row := range in.Rows {
			var o Operand
			if position >= 0 && position < len(row.Values) {
				o = b.operand(row.Values[position])
			}
			r.values = append(r.values, o)
		}
	case change != nil && change.From.Table != nil && change.Targets == nil:
		where, assigned = change.Where, change.Set
	case q != nil && q.From != nil && q.From.Table != nil:
		where = q.Where
	}
	for _, e := range where.Conjuncts() {
		if c, ok := b.condition(e, b.tree.Tables[0], table); ok && c.column == r.Column && c.value.Valid() {
			r.values = []Operand{c.value}
		}
	}
	if len(r.values) == 0 || slices.Contains(r.values, Operand{}) {
		return wire.Refusef("a statement on the sharded table %s must give its key %s one constant value", r.Rule, r.Column.Name)
	}
	if slices.ContainsFunc(assigned, func(a syntax.Assignment) bool { return table.Column(a.Column.Name) == r.Column }) {
		return wire.Refusef("the shard key %s of %s cannot be changed; delete the row and insert it again", r.Column.Name, r.Rule)
	}
	return nil
}

// renameTable names the shard in ref's place. An alias keeps the columns' qualifiers right, where one is allowed.
func (b *builder) renameTable(ref *syntax.Table, rule *shard.Rule) {
	name := syntax.Span{From: ref.NameSpan.To - 1, To: ref.NameSpan.To}
	physical := new(Template).shardName(rule.Name)
	switch aliasable := b.tree.Insert == nil && (b.tree.Change == nil || !b.tree.Change.Delete); {
	case ref.Alias != "":
	case aliasable && !ref.Partitioned:
		physical.text(" AS " + scan.QuoteName(ref.Name))
	default:
		for _, column := range b.tree.Columns {
			if b.folded(column.Qualifier) == b.folded(ref.Name) {
				b.replace(syntax.Span{From: column.To - 3, To: column.To - 2}, physical)
			}
		}
	}
	b.replace(name, physical)
}
