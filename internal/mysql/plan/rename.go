package plan

import (
	"unicode/utf8"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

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
