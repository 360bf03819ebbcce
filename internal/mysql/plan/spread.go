package plan

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/carpooldb/carpool/internal/mysql/scan"
	"github.com/carpooldb/carpool/internal/mysql/schema"
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/mysql/syntax"
	"github.com/carpooldb/carpool/internal/mysql/wire"
)

// maxRefs bounds the tables of one statement, each of which may be gathered.
const maxRefs = 128

// A Spread holds the ways to run a statement on tables with rules. Which one
// fits depends on the shards that each run's values leave. The templates, and
// the plan's Rewrite, take a name for each of Refs.
type Spread struct {
	Refs []*Ref
	// Exact is valid if the only table's key is compared with this alone.
	Exact Operand
	// Anchor is a ref whose shards, with those of the same number, each answer their own part. It is -1 if none does.
	Anchor int
	// Scatter is nil unless a query's answer can be put together from such parts.
	Scatter *Scatter
	// Gather is the statement for tables that were brought to one server. Ungatherable says why it is nil.
	Gather       *Template
	Ungatherable string
	// Homebound is set if it must run on the default node, for its state or its stored functions.
	Homebound bool
	// Clocked is set if it may read the time, and Volatile if two runs can differ anyway.
	Clocked, Volatile bool

	// Either is set for a write to a table with a rule.
	Insert *Insert
	Change *Change
}

// A Ref is one mention of a stored table.
type Ref struct {
	Database, Name, Label string
	Rule                  *shard.Rule   // nil if it has none
	Key                   *shard.Key    // nil for a copy too
	Table                 *schema.Table // nil for an unsharded one that the proxy cannot see

	// Filters hold for every row of it that the statement needs. Each starts with AND.
	Filters  *Template
	Filtered bool
	Links    []Link
	// Columns are those that the statement may read, and Indexed those that it joins by.
	Columns, Indexed []*schema.Column
	Lock             *Template
	InCTE            bool
	// Written is set for what an UPDATE, DELETE or INSERT may change.
	Written bool

	syntax *syntax.Table
	prune  []*test
}

// A Link says that a row is needed only if its Column equals OtherColumn in a row of another ref.
type Link struct {
	Column, OtherColumn *schema.Column
	Other               int
	// Alike is set if both are keys of tables that are sharded alike.
	Alike bool
}

// Quoted is an unsharded table's name.
func (r *Ref) Quoted() string { return scan.QuoteName(r.Database) + "." + scan.QuoteName(r.Name) }

// place decides where the statement goes.
func (b *builder) place() error {
	if b.tree != nil {
		b.named = b.tree.Tables
	}
	rule := b.namesSharded()
	switch {
	case !b.data:
		return b.placeDefinition(rule)
	case b.tree == nil && rule != nil:
		return wire.Refusef("cannot route a statement on the sharded table %s: %v", rule, b.unparsed)
	case b.tree == nil:
	case rule != nil && (b.tree.Query == nil || slices.ContainsFunc(b.named, b.isSplit)):
		return b.spread(rule)
	case b.namesCatalog():
		return b.presentCatalog()
	case len(b.named) > 0 && (b.tree.Insert != nil || b.isPlainSelect()):
		if first := b.named[0]; b.databaseOf(first) != "" && (b.Mode.Charset.IsUTF8() || scan.IsASCII(b.Text(first.NameSpan))) {
			table := b.Catalog.Known(b.databaseOf(first), b.folded(first.Name))
			b.readInsertID(table)
			b.findLookup(table)
		}
	}
	return nil
}

func (b *builder) isSplit(t *syntax.Table) bool { return b.rule(t) != nil && !b.rule(t).IsCopy() }

func (b *builder) spread(rule *shard.Rule) error {
	p := b.plan
	if b.Mode.Unusual || len(b.named) > maxRefs || len(p.UserVariables) > maxUserVariables {
		return wire.Refusef("a statement on the sharded table %s needs a standard sql_mode, at most %d tables and %d variables", rule, maxRefs, maxUserVariables)
	}
	s := &Spread{Anchor: -1, Homebound: b.calls || p.LocksChange || slices.ContainsFunc(p.Pins, func(pin Pin) bool { return pin.Reason != StoredProgram })}
	for _, t := range b.named {
		ref, err := b.ref(t)
		if err != nil {
			return err
		}
		s.Refs = append(s.Refs, ref)
	}
	p.Spread = s
	a := &analysis{builder: b, Spread: s, columns: map[*syntax.Expr]resolved{}}
	var err error
	b.Work(func() { err = a.run() })
	if err == nil && len(s.Refs) == 1 {
		b.findLookup(s.Refs[0].Table)
	}
	return err
}

func (b *builder) ref(t *syntax.Table) (ref *Ref, err error) {
	ref = &Ref{Database: b.databaseOf(t), Name: b.folded(t.Name), Label: t.Label(), Rule: b.rule(t), syntax: t, Filters: &Template{}, Lock: &Template{}}
	switch {
	case ref.Database == "":
		return nil, wire.Errorf(wire.CodeNoDatabase, "No database selected")
	case ref.Rule == nil:
		ref.Table, err = b.Catalog.Table(ref.Database, ref.Name)
		return ref, err
	}
	switch ref.Table, err = b.Catalog.Sharded(ref.Rule); {
	case err != nil:
		return nil, err
	case ref.Table == nil:
		return nil, wire.Errorf(wire.CodeNoSuchTable, "Table '%s' doesn't exist", ref.Rule)
	case ref.Rule.IsCopy():
		return ref, nil
	}
	if ref.Key, err = shard.NewKey(ref.Rule, ref.Table); err != nil {
		return nil, wire.Refusef("%s cannot be sharded: %v", ref.Rule, err)
	}
	return ref, nil
}

func (a *analysis) run() (err error) {
	for i, t := range a.Tokens {
		if t.Kind.IsName() && t.End-t.Start <= int32(len("`_rowid`")) && strings.EqualFold(a.Name(i), "_rowid") {
			return wire.Refusef("_rowid cannot be used with a sharded table; name the column")
		}
	}
	a.findCalls()
	a.resolve()
	if len(a.Refs) == 1 && a.tree.Insert == nil {
		for _, t := range a.Refs[0].prune {
			if t.operator == "=" {
				a.Exact = t.value
			}
		}
	}
	if change := a.tree.Change; change != nil {
		err = a.planChange(change) // before the tables are renamed
	}
	if in := a.tree.Insert; in != nil && a.Refs[0].Rule != nil {
		return a.planInsert(in)
	}
	a.rename()
	a.plan.Rewrite = a.whole()
	if q := a.tree.Query; q != nil {
		a.planScatter(q)
	}
	a.planGather()
	return err
}

// rename gives each table's name to the templates' callers. An alias keeps the qualifiers right, where one is allowed.
func (a *analysis) rename() {
	for i, ref := range a.Refs {
		name := new(Template).name(i)
		if t := ref.syntax; t.Alias == "" && a.aliasable(ref) && t.Partitioned {
			a.replace(syntax.Span{From: t.NameSpan.To, To: a.Closing(t.NameSpan.To+1) + 1},
				a.part(syntax.Span{From: t.NameSpan.To, To: a.Closing(t.NameSpan.To+1) + 1}).text(" AS "+scan.QuoteName(t.Name)))
		} else if t.Alias == "" && a.aliasable(ref) {
			name.text(" AS " + scan.QuoteName(t.Name))
		}
		a.replace(ref.syntax.NameSpan, name)
	}
	for _, column := range a.tree.Columns {
		qualifier := syntax.Span{From: column.From, To: column.To - 2}
		if i, ok := a.qualified[column.To]; ok && !a.aliasable(a.Refs[i]) && a.Refs[i].syntax.Alias == "" {
			a.replace(qualifier, new(Template).name(i))
		} else if column.Database != "" && ok {
			a.replace(qualifier, new(Template).text(scan.QuoteName(column.Qualifier)))
		}
	}
	q := a.tree.Query
	for q != nil && q.Parts != nil {
		q = q.Parts[0]
	}
	switch {
	case q != nil:
		a.keepLabels(q.Items)
	case a.tree.Insert != nil:
		a.keepLabels(a.tree.Insert.Returning)
	case a.tree.Change != nil:
		a.keepLabels(a.tree.Change.Returning)
	}
}

func (a *analysis) aliasable(ref *Ref) bool {
	change := a.tree.Change
	return ref != a.Refs[0] || a.tree.Insert == nil && (change == nil || !change.Delete || change.Targets != nil)
}

// keepLabels gives an alias to the expressions whose text, and so whose label, an edit has changed.
func (b *builder) keepLabels(items []syntax.Item) {
	const maxLabel = 255
	for _, item := range items {
		edited := false
		for i := item.From; i < item.To; i++ {
			_, here := b.edits[i]
			edited = edited || here
		}
		if !edited || item.Aliased || item.Expr.Kind == syntax.Column || item.Expr.Kind == syntax.Star {
			continue
		}
		label := string(b.Text(item.Span))
		for len(label) > maxLabel {
			_, size := utf8.DecodeLastRuneInString(label)
			label = label[:len(label)-size]
		}
		b.plan.Reusable = b.plan.Reusable && b.At(item.From).Hole == b.At(item.To-1).Hole && !b.At(item.To-1).Kind.IsValue()
		b.label(item, label)
	}
}

func (b *builder) label(item syntax.Item, label string) {
	if b.labels == nil {
		b.labels = map[int]string{}
	}
	b.labels[item.To] = " AS " + scan.QuoteName(label)
}

func (a *analysis) planGather() {
	names := map[string]bool{}
	for i, t := range a.Tokens {
		if t.Kind.IsName() {
			names[strings.ToLower(a.Name(i))] = true
		}
	}
	for _, ref := range a.Refs {
		if t := ref.syntax; t.Partitioned {
			a.Ungatherable = "PARTITION"
		} else if !t.Hints.Empty() && !ref.Written {
			a.replace(t.Hints, &Template{})
		}
		if ref.Table == nil {
			continue
		}
		for _, column := range ref.Table.Columns {
			if names[strings.ToLower(column.Name)] || !scan.IsASCII(column.Name) || a.starred[ref] && !column.Invisible || slices.Contains(ref.Table.Identity(), column) {
				ref.Columns = append(ref.Columns, column)
			}
		}
		if ref.Columns == nil {
			ref.Columns = ref.Table.Columns[:1]
		}
	}
	if a.Ungatherable == "" {
		a.Gather = a.whole()
	}
}
