package plan

import (
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A Rename is one pair of RENAME TABLE, with quoted names.
type Rename struct{ From, To string }

// A ShardRename gives a table with a rule another name in its database.
type ShardRename struct {
	Rule *shard.Rule
	To   string
}

// renameTables plans RENAME TABLE, whose pairs start at token i.
func (b *builder) renameTables(i int) error {
	var pairs []Rename
	var from, to *syntax.Table
	for ; i < len(b.Tokens); i = to.To + 1 {
		from = b.TableAt(i)
		to = nil
		if from != nil && b.Is(from.To, "TO") {
			to = b.TableAt(from.To + 1)
		}
		if to == nil || to.To < len(b.Tokens) && !b.Is(to.To, ",") || len(pairs) == maxRefs {
			return wire.Refusef("RENAME TABLE of %s takes only pairs of names, and at most %d", b.firstRule(), maxRefs)
		}
		pairs = append(pairs, Rename{string(b.Text(from.Span)), string(b.Text(to.Span))})
	}
	if len(pairs) == 1 {
		return b.renameTable(from, to)
	}
	b.runIndirectly(&Indirect{Verb: RenameInTurn, Renames: pairs})
	return nil
}

func (b *builder) renameTable(from, to *syntax.Table) error {
	rule := b.rule(from)
	switch {
	case rule == nil:
		return wire.Refusef("a table without a rule cannot take the name of %s, which has one; create that table, and copy the rows", b.rule(to))
	case !rule.Stored():
		return wire.Errorf(wire.CodeNoSuchTable, "Table '%s' doesn't exist", rule)
	case rule.Dated():
		return wire.Refusef("%s cannot be renamed, since a proxy could meanwhile make a shard under its old name", rule)
	case b.databaseOf(to) != b.databaseOf(from):
		return wire.Refusef("%s cannot move to another database, which its nodes may lack", rule)
	}
	b.plan.Kind = RenameShards
	b.plan.ShardRename = ShardRename{Rule: rule, To: b.folded(to.Name)}
	b.plan.Rewrite = newTemplate("DO 0") // It is only ever prepared.
	return nil
}
