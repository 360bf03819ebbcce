package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// maxRefs bounds the tables of one statement, each of which may be gathered.
const maxRefs = 128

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
		return b.routeToShards(rule)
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

func (b *builder) routeToShards(rule *shard.Rule) error {
	p := b.plan
	switch {
	case b.Mode.Unusual:
		return wire.Refusef("a statement on the sharded table %s needs a standard sql_mode", rule)
	case len(b.named) > maxRefs:
		return wire.Refusef("a statement on the sharded table %s can name at most %d tables", rule, maxRefs)
	case len(p.UserVariables) > maxUserVariables:
		return wire.Refusef("a statement on the sharded table %s can name at most %d variables", rule, maxUserVariables)
	}
	s := &ShardRoute{Driving: -1, DefaultNodeOnly: b.calls || p.LocksChange || slices.ContainsFunc(p.Pins, func(pin Pin) bool { return pin.Reason != StoredProgram })}
	for _, t := range b.named {
		ref, err := b.ref(t)
		if err != nil {
			return err
		}
		s.Refs = append(s.Refs, ref)
	}
	p.Sharded, p.Size = s, p.Size+refBytes*len(s.Refs)+tokenBytes*len(b.Tokens)
	a := &analysis{builder: b, ShardRoute: s}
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
				a.ExactKey = t.values[0]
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
	a.WhyGathered = "it writes rows that it reads from several shards"
	if q := a.tree.Query; q != nil {
		a.WhyGathered = a.planScatter(q)
	}
	a.planGather()
	return err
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
		identity := ref.Table.Identity()
		for _, column := range ref.Table.Columns {
			if names[strings.ToLower(column.Name)] || !scan.IsASCII(column.Name) || a.starred[ref] && !column.Invisible || slices.Contains(identity, column) {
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
