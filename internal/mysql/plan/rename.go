package plan

import (
	"unicode/utf8"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// rename replaces the name of each table with a slot, for a shard's name or a gathered table's. The logical name
// becomes an alias, so that qualified columns still resolve. Where no alias is allowed, the qualifiers get the slot too.
func (a *analysis) rename() {
	for i, ref := range a.route.Refs {
		t := ref.syntax
		if a.isCatalogView(t) { // It has been replaced already.
			continue
		}
		name := new(Template).name(i)
		switch {
		case t.Alias != "" || !a.aliasable(ref):
		case t.Partitioned: // The alias must follow PARTITION (...).
			partition := tokens(t.NameSpan.To, a.Closing(t.NameSpan.To+1)+1)
			a.replace(partition, a.part(partition).text(" AS "+scan.QuoteName(t.Name)))
		default:
			name.text(" AS " + scan.QuoteName(t.Name))
		}
		a.replace(t.NameSpan, name)
	}
	for _, column := range a.tree.Columns {
		i, ok := a.qualified[column.To]
		switch {
		case !ok || a.isCatalogView(a.route.Refs[i].syntax):
		case !a.aliasable(a.route.Refs[i]) && a.route.Refs[i].syntax.Alias == "":
			a.replace(qualifierOf(column), new(Template).name(i))
		case column.Database != "": // An alias has no database.
			a.replace(qualifierOf(column), newTemplate(scan.QuoteName(column.Qualifier)))
		}
	}
	a.keepLabels(a.resultItems())
}

// qualifierOf returns the tokens of a qualified column before its last dot.
func qualifierOf(column *syntax.Expr) syntax.Span { return tokens(column.From, column.To-2) }

// resultItems returns the expressions that label the result's columns.
func (a *analysis) resultItems() []syntax.Item {
	switch {
	case a.tree.Insert != nil:
		return a.tree.Insert.Returning
	case a.tree.Change != nil:
		return a.tree.Change.Returning
	}
	q := a.tree.Query
	for q.Parts != nil {
		q = q.Parts[0]
	}
	return q.Items
}

// aliasable is false for the target of an INSERT or of a single-table DELETE, which cannot take an alias.
func (a *analysis) aliasable(ref *Ref) bool {
	change := a.tree.Change
	return ref != a.route.Refs[0] || a.tree.Insert == nil && (change == nil || !change.Delete || change.Targets != nil)
}

// keepLabels gives an alias to each expression that an edit has changed, because a server labels a column with its text.
func (b *builder) keepLabels(items []syntax.Item) {
	for _, item := range items {
		edited := false
		for i := item.From; i < item.To; i++ {
			_, here := b.edits[i]
			edited = edited || here
		}
		if !edited || item.Aliased || item.Expr.Kind == syntax.Column || item.Expr.Kind == syntax.Star {
			continue
		}
		b.label(item, newTemplate(" AS ").fill(piece{then: labelSlot, label: b.asWritten(item.Span)}))
	}
}

func quoteLabel(label string) string {
	const maxLabel = 255
	label = label[:min(len(label), maxLabel+utf8.UTFMax)]
	for len(label) > maxLabel {
		_, size := utf8.DecodeLastRuneInString(label)
		label = label[:len(label)-size]
	}
	return scan.QuoteName(label)
}

func (b *builder) label(item syntax.Item, alias *Template) {
	if b.labels == nil {
		b.labels = map[int]*Template{}
	}
	b.labels[item.To] = alias
}
