package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// maxDatabases bounds the databases whose programs one statement can have loaded. Those of the rest may do anything.
const maxDatabases = 16

// findNames collects tables and routines by the words around them, so that it
// works on any statement. It may take other names for them too.
func (b *builder) findNames() {
	// For each open parenthesis: whether a comma is followed by a table, and whether FROM is.
	type level struct{ listing, query bool }
	levels := []level{{query: true}}
	for i := b.start; i < len(b.Tokens); i++ {
		here := &levels[len(levels)-1]
		switch {
		case b.Is(i, "("):
			nested := here.listing && b.Is(i-1, "FROM", "JOIN", ",", "(") && !b.Is(i+1, "SELECT", "WITH")
			levels = append(levels, level{listing: nested})
		case b.Is(i, ")"):
			levels = levels[:max(len(levels)-1, 1)]
		case !b.At(i).Kind.IsName() || b.Is(i-1, "."):
		case b.Is(i, "SELECT", "DELETE"):
			*here = level{query: true}
		case b.Is(i, "SET", "WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "VALUES", "DUPLICATE", "RETURNING"):
			here.listing = false
		case b.Is(i, "FROM") && here.query, b.Is(i, "UPDATE", "TABLE", "TABLES") && !b.Is(i-1, "KEY", "FOR", "ALTER", "ON"):
			here.listing = true
		default:
			b.readName(i, here.listing && b.Is(i-1, ",", "(", "FROM", "UPDATE"))
		}
	}
}

func (b *builder) readName(i int, listed bool) {
	table := listed || b.Is(i-1, "TABLE", "TABLES", "JOIN", "STRAIGHT_JOIN", "INTO", "REFERENCES", "IGNORE", "LOW_PRIORITY",
		"HIGH_PRIORITY", "DELAYED") || b.Is(i-1, "USING") && b.Is(b.start, "DELETE") ||
		i-1 == b.start && b.Is(b.start, "INSERT", "REPLACE", "TRUNCATE", "DESCRIBE", "DESC", "EXPLAIN", "HANDLER") ||
		b.plan.ChangesSchema && b.Is(i-1, "EXISTS", "LIKE", "ON", "TO", "RENAME", "VIEW") ||
		b.Is(i-1, "EXISTS") && b.Is(i-3, "TABLE", "IF") || b.Is(b.start, "SHOW") && b.Is(i-1, "IN")
	switch {
	case table && !b.Is(i, "DUAL"):
		b.named = append(b.named, b.TableAt(i))
	case b.Is(i-1, "CALL") || b.Is(i+1, "(") || b.Is(i+1, ".") && b.Is(i+3, "("):
		if !b.Is(i, "IN", "AND", "OR", "VALUE", "ROW", "COUNT", "SUM", "VERSION", "DATABASE") {
			b.called = append(b.called, b.TableAt(i))
		}
	}
}

func (b *builder) rule(t *syntax.Table) *shard.Rule {
	if t == nil {
		return nil
	}
	return b.Layout.Rule(b.databaseOf(t), t.Name, b.Mode.FoldsNames)
}

// namesSharded returns the first sharded table among the names.
func (b *builder) namesSharded() *shard.Rule {
	for _, t := range b.named {
		if rule := b.rule(t); rule != nil {
			return rule
		}
	}
	return nil
}

// findPrograms accounts for the routines and triggers that the statement may run.
func (b *builder) findPrograms() error {
	p := b.plan
	p.UsesTables = p.UsesTables || len(b.named) > 0 && p.Kind == Pass && !b.Is(b.start, "SHOW", "GRANT", "REVOKE", "UNLOCK", "FLUSH")
	if b.defines && !p.Calls {
		return nil
	}
	candidates, writes := b.called, !p.Reads && p.UsesTables
	if writes {
		candidates = slices.Concat(b.called, b.named)
	} else if b.data { // any of these may be a view
		candidates = slices.Concat(b.called, slices.DeleteFunc(slices.Clone(b.named), func(t *syntax.Table) bool { return b.rule(t) != nil || b.isLocal(t) }))
	}
	loaded := map[string]*schema.Programs{"": nil}
	for i, t := range candidates {
		database, name := b.databaseOf(t), strings.ToLower(t.Name)
		programs, ok := loaded[database]
		if !ok && len(loaded) > maxDatabases && (writes || i < len(b.called)) {
			p.Program, b.calls = schema.Keeps, b.calls || i < len(b.called)
		} else if !ok && len(loaded) <= maxDatabases {
			var err error
			if programs, err = b.Catalog.Programs(database); err != nil {
				return err
			}
			loaded[database] = programs
		}
		effect := programs.Effect(name, i >= len(b.called))
		if i >= len(b.called) && !writes {
			effect = schema.NoProgram
		}
		if i >= len(b.called) && programs.Calls(name) {
			effect = max(effect, schema.Runs)
		}
		if i < len(b.called) && b.Is(t.From-1, "CALL") && (effect == schema.NoProgram || !scan.IsASCII(name)) {
			effect = schema.Keeps
		}
		p.Program, b.calls = max(p.Program, effect), b.calls || i < len(b.called) && effect > schema.NoProgram
	}
	if p.Program > schema.NoProgram {
		p.Reads, p.UsesTables, p.ReadsInsertID = false, true, true
	}
	if p.Program == schema.Keeps {
		b.pin(StoredProgram, "")
		p.Tracked = len(p.Variables) > 0 // so that the settings it changes are read again
	}
	return nil
}
