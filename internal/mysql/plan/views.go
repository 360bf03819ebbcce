package plan

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A view of a sharded table is stored on the default node, where it gives the columns and the grants. In it each sharded
// table is a derived table on the model, with a condition that always fails. So nothing can read one shard's rows
// through it. The proxy puts the view's query, with logical names again, in place of its name.

const (
	// With CONNECTION_ID() a server fails before it reads a row, but not when it only prepares a statement.
	viewGuard = "EXP(1000+CONNECTION_ID()+LENGTH('" + schema.ViewNotice + "'))"
	// maxViewDepth bounds the views within views.
	maxViewDepth = 16
)

// guardedModel matches such a derived table as a server prints it, and any parentheses that close right after it:
//
//	(select `t_0000`.`id` AS `id` from `shop`.`t_0000` where exp(1000 + connection_id() + length('carpool: ...')))
var guardedModel = regexp.MustCompile(strings.ReplaceAll(`\(select (?:NAME\.?| AS |,)+ from (NAME\.)?(NAME) where ([^'"]*)'`+schema.ViewNotice+`'(\)+)`,
	"NAME", "(?:(?:`[^`]*`)+|(?:\"[^\"]*\")+)"))

// WithLogicalTables turns the text of a stored view into the one that the client gave.
func WithLogicalTables(view []byte, rules []*shard.Rule) []byte {
	const database, model, beforeNotice, closing = 1, 2, 3, 4
	return guardedModel.ReplaceAllFunc(view, func(match []byte) []byte {
		parts := guardedModel.FindSubmatch(match)
		quote := string(parts[model][:1])
		quoted := func(name string) string { return quote + strings.ReplaceAll(name, quote, quote+quote) + quote }
		// own counts the closing parentheses that belong to the derived table.
		own := 1 + bytes.Count(parts[beforeNotice], []byte("(")) - bytes.Count(parts[beforeNotice], []byte(")"))
		for _, rule := range rules {
			if strings.EqualFold(quoted(rule.Model.Table), string(parts[model])) && own <= len(parts[closing]) {
				return slices.Concat(parts[database], []byte(quoted(rule.Name)), parts[closing][own:])
			}
		}
		return match
	})
}

// viewWord returns the index of VIEW in CREATE VIEW or ALTER VIEW, or 0 in any other statement.
func (b *builder) viewWord() int {
	i := b.find(b.start, "VIEW", "TABLE", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "INDEX", "PACKAGE")
	if !b.Is(b.start, "CREATE", "ALTER") || !b.Is(i, "VIEW") {
		return 0
	}
	return i
}

func (b *builder) defineView() error {
	name := b.TableAt(b.skip(b.viewWord()+1, "IF", "NOT", "EXISTS"))
	if rule := b.rule(name); rule != nil {
		return wire.Refusef("a view cannot take the name of %s, which has a rule", rule)
	}
	if name == nil || !b.namesSharded() {
		return nil
	}
	if b.Phrase(len(b.Tokens)-2, "CHECK", "OPTION") {
		return wire.Refusef("a view of a sharded table cannot be written, and so cannot have WITH CHECK OPTION")
	}
	a, err := b.analyzeQueryAt(b.find(name.To, "AS") + 1)
	if err != nil {
		return err
	}
	a.planGather() // This chooses the columns, and drops the index hints.
	if a.route.Gather == nil {
		return wire.Refusef("a view of a sharded table cannot have %s", a.route.Ungatherable)
	}
	names := config.Map(a.route.Refs, func(ref *Ref) string {
		if ref.Key == nil {
			return ref.Quoted()
		}
		// A view outlasts a change to a column only if it does not name it.
		columns := slices.DeleteFunc(slices.Clone(ref.Columns), func(c *schema.Column) bool { return c.Invisible && !slices.Contains(ref.Named, c) })
		quoted := config.Map(columns, func(c *schema.Column) string { return scan.QuoteName(c.Name) })
		return "(SELECT " + strings.Join(quoted, ",") + " FROM " + ref.Rule.Model.Quoted + " WHERE " + viewGuard + ")"
	})
	b.plan.Rewrite = a.route.Gather.withNames(names)
	return nil
}

// analyzeQueryAt reads the query with which DDL ends, and leaves a slot for each of its tables.
func (b *builder) analyzeQueryAt(i int) (*analysis, error) {
	tree, err := syntax.Parse(b.Source, i)
	if err != nil || tree.Query == nil || len(tree.Tables) > maxRefs {
		return nil, wire.Refusef("cannot read the query on %s, with which the statement must end: %v", b.firstRule(), err)
	}
	inner := *b
	inner.tree = tree
	inner.edits, inner.labels = nil, nil
	a := &analysis{builder: &inner, route: &ShardRoute{Driving: -1}}
	for _, t := range tree.Tables {
		ref, err := b.newRef(t)
		if err != nil {
			return nil, err
		}
		a.route.Refs = append(a.route.Refs, ref)
	}
	a.findCalls()
	a.resolve()
	a.rename()
	return a, nil
}

// shardedViewText returns the query of a view that reads a sharded table, itself or through other views. Otherwise it returns "".
func (b *builder) shardedViewText(database, name string, loaded map[string]*schema.Programs, depth int) (string, error) {
	programs, _, err := b.programsOf(database, loaded)
	text := programs.ViewTexts[name]
	if err != nil || text == "" || depth > maxViewDepth {
		return "", err
	}
	if strings.Contains(text, schema.ViewNotice) {
		return string(WithLogicalTables([]byte(text), b.Layout.Rules)), nil
	}
	for _, inner := range programs.OfWrite[strings.ToLower(name)].Writes {
		if found, err := b.shardedViewText(b.folded(inner.Database), b.folded(inner.Name), loaded, depth+1); found != "" || err != nil {
			return text, err
		}
	}
	return "", nil
}

// expandViews has a statement that reads such views run with their queries in their place.
func (b *builder) expandViews() error {
	readsRows := b.isDML || b.Is(b.start, "SET", "DO") || b.plan.NewTable != nil && !b.storesBody
	if len(b.Layout.Rules) == 0 || !readsRows {
		return nil
	}
	loaded := map[string]*schema.Programs{"": nil}
	viewsText := ""
	collations := map[string]string{}
	for _, t := range b.tables {
		if b.rule(t) != nil || b.isLocal(t) {
			continue
		}
		text, err := b.shardedViewText(b.databaseOf(t), b.folded(t.Name), loaded, 0)
		switch {
		case err != nil:
			return err
		case text == "":
			continue
		case b.isDML && !b.isQuery && t == b.tables[0] && (b.tree == nil || b.tree.Change == nil || b.tree.Change.From.Table != nil):
			return wire.Refusef("%s is a view of a sharded table, and cannot be written; write the table", t.Name)
		case !b.Mode.Charset.IsUTF8() && !scan.IsASCII(text), b.Mode.NoBackslashEscapes && strings.Contains(text, `\`):
			return wire.Refusef("the view %s can be read only in UTF-8, and without NO_BACKSLASH_ESCAPES", t.Name)
		}
		viewsText += b.fullName(t) + text
		if collation := loaded[b.databaseOf(t)].ViewCollations[b.folded(t.Name)]; collation != "" {
			collations[t.Name] = collation
		}
		derived := newTemplate("(" + b.keepingOrder(text) + ")")
		if t.Alias == "" && (b.tree != nil || !b.StartsAlias(t.NameSpan.To)) {
			derived.text(" AS " + scan.QuoteName(t.Name))
			b.dropDatabaseBefore(t)
		}
		b.replace(t.NameSpan, derived)
	}
	if b.edits != nil && b.tree != nil && b.tree.Query != nil {
		b.keepLabels(b.tree.Query.Items)
	}
	if b.edits != nil {
		b.plan.Indirect = &Indirect{Verb: ExpandViews, Text: b.whole(), ViewsText: viewsText, ViewCollations: collations}
	}
	return nil
}

// keepingOrder makes a derived table keep the ORDER BY of a view, as a server does for a query that only filters and limits it.
func (b *builder) keepingOrder(text string) string {
	if b.tree == nil || b.tree.Query == nil || b.tree.Query.From == nil || b.tree.Query.From.Table == nil || b.tree.Query.OrderBy != nil {
		return text
	}
	source, err := syntax.Tokenize([]byte(text), scan.Mode{})
	if view := (&builder{Source: source}); err == nil && view.has("ORDER") && !view.has("LIMIT") {
		return text + " LIMIT 18446744073709551615"
	}
	return text
}

// dropDatabaseBefore takes the database off the columns of t, which an alias does not have.
func (b *builder) dropDatabaseBefore(t *syntax.Table) {
	for i := range b.Tokens {
		if b.Is(i+1, ".") && b.Is(i+3, ".") && b.Name(i+2) == t.Name && b.folded(b.Name(i)) == b.databaseOf(t) {
			b.replace(tokens(i, i+2), &Template{})
		}
	}
}

// showsShardedView reports whether SHOW CREATE of t would show a view's guarded models.
func (b *builder) showsShardedView(t *syntax.Table) (bool, error) {
	if t == nil || len(b.Layout.Rules) == 0 || b.rule(t) != nil {
		return false, nil
	}
	programs, _, err := b.programsOf(b.databaseOf(t), map[string]*schema.Programs{"": nil})
	return strings.Contains(programs.ViewTexts[b.folded(t.Name)], schema.ViewNotice), err
}
