package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// A Load is LOAD DATA into a table with a rule. The default node reads the file into a temporary table, from which
// INSERT ... SELECT takes the rows to their shards.
type Load struct {
	Table *Ref
	// SQL takes the temporary table's name.
	SQL *Template
	// Columns are those that the statement gives a value.
	Columns []*schema.Column
	// Verb begins that INSERT, and Replaces is set if it is REPLACE.
	Verb     string
	Replaces bool
}

func (b *builder) planLoad() error {
	into := b.find(b.start, "INTO")
	t := b.TableAt(into + 2)
	if b.rule(t) == nil || len(b.tables) > 1 || b.Is(t.To, "PARTITION") {
		return wire.Refusef("LOAD DATA with %s cannot have PARTITION or a subquery", b.firstRule())
	}
	ref, err := b.newRef(t)
	if err != nil {
		return err
	}
	load := &Load{Table: ref, Verb: "INSERT", Replaces: b.Is(into-1, "REPLACE")}
	switch {
	case load.Replaces:
		load.Verb = "REPLACE"
	case b.plan.LocalFile || b.Is(into-1, "IGNORE"): // A server cannot stop a client's file, so it skips the duplicates.
		load.Verb = "INSERT IGNORE"
	}
	for _, name := range b.loadedColumns(t.To, ref.Table) {
		column := ref.Table.Column(name)
		if column != nil && !column.Generated && !slices.Contains(load.Columns, column) { // The server reports one that does not exist.
			load.Columns = append(load.Columns, column)
		}
	}
	if load.Columns == nil {
		return wire.Refusef("LOAD DATA must give a value to some column of %s", ref.Rule)
	}
	b.replace(t.NameSpan, new(Template).name(0))
	for i := t.To; i < len(b.Tokens); i++ {
		if b.Is(i+1, ".") && b.Name(i) == t.Name && !b.Is(i-1, ".") { // The temporary table has another name.
			b.replace(tokens(i, i+2), &Template{})
		}
	}
	load.SQL = b.whole()
	b.edits = nil // The plan needs no Rewrite.
	b.plan.Kind = LoadShards
	b.plan.Load = load
	b.plan.Reusable = false
	return nil
}

// loadedColumns names those in the list of LOAD DATA, and in its SET. Token i follows the table.
func (b *builder) loadedColumns(i int, table *schema.Table) (names []string) {
	set := b.find(i, "SET")
	if b.Is(set-1, "CHARACTER", "CHAR") {
		set = b.find(set+1, "SET")
	}
	list := b.findIn(tokens(i, set), "(")
	if list == set || b.Is(list+1, ")") {
		names = table.VisibleNames()
	}
	for at := list; at < set; at++ {
		if b.At(at).Kind.IsName() && !b.Is(at+1, ".") {
			names = append(names, b.Name(at))
		}
	}
	for at := set + 1; at < len(b.Tokens); at = b.find(at, ",") + 1 {
		names = append(names, b.Name(b.find(at, "=", ":=")-1))
	}
	return names
}
