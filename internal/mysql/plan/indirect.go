package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// An Indirect describes a statement that the proxy runs by planning another text in its place. Its templates have
// logical names.
type Indirect struct {
	Verb IndirectVerb
	// Name is that of the statement which PREPARE or EXECUTE names, in lower case.
	Name string
	// Text is an expression for PrepareText and ExecuteImmediate, and a statement for the others.
	Text *Template
	// Using is the list of values after USING, or nil.
	Using *Template
	// Set is the statement that gives SetStatement's variables their values.
	Set *Template
	// Copy is for CreateLike and CreateFromQuery, and Renames for RenameInTurn.
	Copy    *TableCopy
	Renames []Rename
	// ViewsText has the full names and the queries of the views of ExpandViews.
	ViewsText string
	// ViewCollations has the collation_connection that each of those views needs, unless any will do.
	ViewCollations map[string]string
}

// An IndirectVerb says where that text comes from.
type IndirectVerb uint8

const (
	PrepareText      IndirectVerb = iota // PREPARE name FROM expression
	ExecuteText                          // EXECUTE name
	ExecuteImmediate                     // EXECUTE IMMEDIATE expression
	SetStatement                         // SET STATEMENT ... FOR a statement on tables with rules
	AssignByQuery                        // SET of user variables from such tables, as SELECT ... INTO
	DiscardQuery                         // DO on such tables, as a query
	ExpandViews                          // a statement on views of sharded tables, with their queries in their place
	CreateLike                           // CREATE TABLE ... LIKE, of a table with a rule
	CreateFromQuery                      // CREATE TABLE ... SELECT, of or from such a table
	RenameInTurn                         // RENAME TABLE of several tables
)

// NeedsProxy reports whether the default node alone, given the statement as it is, might not do what the client means.
func (p *Plan) NeedsProxy() bool {
	return p.Kind != Pass || p.Rules != nil || p.Rewrite != nil || p.Indirect != nil || p.NewTable != nil
}

// readDynamic plans PREPARE and EXECUTE, whose statement may turn out to name a table with a rule.
func (b *builder) readDynamic() {
	if len(b.Layout.Rules) == 0 || b.start > 0 || !b.Is(0, "PREPARE", "EXECUTE") || !b.At(1).Kind.IsName() {
		return
	}
	using := b.find(2, "USING")
	indirect := &Indirect{Verb: ExecuteText, Name: strings.ToLower(b.Name(1))}
	if using+1 < len(b.Tokens) {
		indirect.Using = b.part(b.rest(using + 1))
	}
	switch {
	case b.Is(0, "PREPARE"):
		if !b.Is(2, "FROM") || len(b.Tokens) < 4 || len(b.Tokens) > 4 && !b.Mode.MariaDB {
			return // The server reports the error.
		}
		indirect.Verb = PrepareText
		indirect.Text = b.part(b.rest(3))
	case using > 2 && b.Is(1, "IMMEDIATE") && b.Mode.MariaDB:
		indirect.Verb = ExecuteImmediate
		indirect.Text = b.part(tokens(2, using))
	case using > 2:
		return
	}
	b.plan.Indirect = indirect
}

// unwrapSetStatement is for a statement whose variables must also hold for the proxy's own part in it.
func (b *builder) unwrapSetStatement() {
	const afterKeywords = 2
	set := newTemplate("SET ").add(b.part(tokens(afterKeywords, b.start-1)))
	b.plan.Indirect = &Indirect{Verb: SetStatement, Set: set, Text: b.part(b.rest(b.start))}
}

// restateAsQuery plans a SET or DO that reads a sharded table.
func (b *builder) restateAsQuery() error {
	indirect := &Indirect{Verb: DiscardQuery, Text: newTemplate("SELECT ")}
	if b.Is(b.start, "DO") {
		indirect.Text.add(b.part(b.rest(b.start + 1)))
	} else {
		indirect.Verb = AssignByQuery
		into := newTemplate(" INTO ")
		assigned := map[string]bool{}
		for i := b.start + 1; i < len(b.Tokens); i = b.find(i, ",") + 1 {
			if !b.Is(b.start, "SET") || b.At(i).Kind != scan.UserVar || !b.Is(i+1, "=", ":=") {
				return wire.Refusef("%s cannot read the sharded table %s here; first put the value in a user variable", b.upper(b.start), b.firstRule())
			}
			isAssigned := func(t syntax.Token) bool {
				return t.Kind == scan.UserVar && assigned[strings.ToLower(b.Mode.Name(b.SQL, t.Token))]
			}
			if slices.ContainsFunc(b.Tokens[i+2:b.find(i+2, ",")], isAssigned) { // INTO would give it the new value.
				return wire.Refusef("a SET that reads %s cannot also read a variable that it assigns earlier; use two statements", b.firstRule())
			}
			assigned[strings.ToLower(b.Name(i))] = true
			if i > b.start+1 {
				indirect.Text.text(",")
				into.text(",")
			}
			indirect.Text.add(b.part(tokens(i+2, b.find(i, ","))))
			into.add(b.part(tokens(i, i+1)))
		}
		indirect.Text.add(into)
	}
	b.runIndirectly(indirect)
	return nil
}

// runIndirectly is for a statement that returns no rows, and that no server could prepare.
func (b *builder) runIndirectly(indirect *Indirect) {
	b.plan.Indirect = indirect
	// Rewrite is only ever prepared, to count the parameters.
	params := slices.DeleteFunc(slices.Clone(b.Tokens), func(t syntax.Token) bool { return t.Kind != scan.Param })
	b.plan.Rewrite = newTemplate("DO 0" + strings.Repeat(",?", len(params)))
}

// IsDynamic reports whether the statement is PREPARE or EXECUTE.
func (p *Plan) IsDynamic() bool {
	return p.Indirect != nil && slices.Contains([]IndirectVerb{PrepareText, ExecuteText, ExecuteImmediate}, p.Indirect.Verb)
}
