package plan

import (
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A TableCopy is CREATE TABLE that takes its columns from another table, or from a query. Its templates have logical names.
type TableCopy struct {
	// Head ends with the new table's name.
	Head *Template
	// Like is the other table.
	Like *Template

	// Name is the new table's. Empty is all that follows it, with a query that gives no row and runs on the default node. That
	// query alone is Columns.
	Name, Empty, Columns *Template
	// Verb and Query go around the name and the columns, in the statement that adds the rows.
	Verb  string
	Query *Template
	// Database is set if the new table has a rule.
	Database  string
	Temporary bool
	// MayExist is set for IF NOT EXISTS, which Head then lacks.
	MayExist bool
	// Pin is that of a temporary table which would hide the new one.
	Pin Pin
}

// queryAfter returns where the query of CREATE TABLE begins, or else len(Tokens).
func (b *builder) queryAfter(i int) int {
	for ; i < len(b.Tokens); i++ {
		inner := i
		for b.Is(inner, "(") {
			inner++
		}
		if b.Is(inner, "SELECT") || b.Is(inner, "WITH") && !b.Is(inner+1, "SYSTEM") {
			break
		}
		if inner > i {
			i = b.Closing(i)
		}
	}
	return min(i, len(b.Tokens))
}

func (b *builder) createFromQuery(t *syntax.Table) error {
	start := b.queryAfter(t.To)
	a, err := b.analyzeQueryAt(start)
	if err != nil {
		return err
	}
	plan := &TableCopy{Name: b.part(t.Span), Pin: Pin{TemporaryTable, b.fullName(t)}, MayExist: b.Is(t.From-1, "EXISTS"), Verb: "INSERT", Query: b.part(b.rest(start)), Temporary: b.plan.NewTable == nil}
	plan.Head = b.part(tokens(0, b.find(b.start, "TABLE")+1)).text(" ").add(plan.Name)
	if duplicates := b.findIn(tokens(t.To, start), "IGNORE", "REPLACE"); duplicates < start {
		plan.Verb = map[string]string{"IGNORE": "INSERT IGNORE", "REPLACE": "REPLACE"}[b.upper(duplicates)]
	}
	if own := b.rule(t); own != nil {
		plan.Database = own.Database
	}
	end := len(b.Tokens)
	if q := a.tree.Query; q.Limit != nil {
		end = q.Limit.From
	} else if !q.Lock.Empty() {
		end = q.Lock.From
	}
	models := config.Map(a.route.Refs, func(ref *Ref) string {
		if ref.Rule == nil {
			return ref.Quoted()
		}
		return ref.Rule.Model.Quoted
	})
	plan.Columns = a.part(tokens(start, end)).text(" LIMIT 0").withNames(models)
	plan.Empty = newTemplate(" ").add(b.part(tokens(t.To, start))).text(" ").add(plan.Columns)
	b.runIndirectly(&Indirect{Verb: CreateFromQuery, Copy: plan})
	return nil
}

// DefinitionOf returns what follows the name in the text of SHOW CREATE TABLE, without what LIKE does not copy: the foreign
// keys, the next id, and on MySQL the names of checks.
func DefinitionOf(shown []byte, mode scan.Mode) (string, error) {
	source, err := syntax.Tokenize(shown, mode)
	if err != nil {
		return "", err
	}
	b := &builder{Source: source, plan: &Plan{}}
	if b.viewWord() > 0 {
		return "", wire.Refusef("CREATE TABLE ... LIKE needs a table, and not a view")
	}
	open := b.find(0, "(")
	closing := b.Closing(open)
	for i := open + 1; i < closing; i = b.findIn(tokens(i, closing), ",") + 1 {
		switch {
		case b.Is(i, "CONSTRAINT") && b.Is(i+2, "FOREIGN"):
			b.replace(tokens(i-1, b.findIn(tokens(i, closing), ",")), &Template{})
		case b.namesDatabaseWideConstraint(i):
			b.replace(tokens(i, i+2), &Template{})
		}
	}
	if next := b.find(closing+1, "AUTO_INCREMENT"); next < len(b.Tokens) {
		b.replace(tokens(next, next+3), &Template{})
	}
	definition := &Template{}
	b.copySpan(definition, b.rest(open), false)
	return " " + definition.Text(&Args{}), nil
}
