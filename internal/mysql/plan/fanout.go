package plan

import (
	"fmt"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/scan"
	"github.com/carpooldb/carpool/internal/mysql/schema"
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/mysql/syntax"
	"github.com/carpooldb/carpool/internal/mysql/wire"
)

// A Step is one server's part of a statement that fans out.
type Step struct {
	shard.Shard             // its Table is empty if the step is not on a shard
	Rule        *shard.Rule // and then this is nil
	SQL         *Template
	// Undo is set for a step that makes the first shard, which CheckShardable must accept.
	Undo string
	// MayExist is set if that step succeeds on a shard that is already there.
	MayExist bool
}

// placeDefinition places what is not a query or a write. rule is the first sharded table in it, if any.
func (b *builder) placeDefinition(rule *shard.Rule) error {
	p, object := b.plan, b.start+1
	switch {
	case b.Is(b.start, "CREATE", "DROP", "ALTER") && b.Is(object, "DATABASE", "SCHEMA"):
		name := b.Name(b.skip(b.skip(object+1, "IF", "NOT", "EXISTS"), "IF", "EXISTS"))
		if nodes := b.Layout.NodesOf(name, b.Mode.FoldsNames); len(nodes) > 1 {
			for _, node := range nodes {
				p.Steps = append(p.Steps, Step{Shard: shard.Shard{Node: node}, SQL: b.whole()})
			}
		}
	case rule == nil:
	case b.phrase(b.start, "CREATE", "TABLE"):
		return b.createTable(rule)
	case b.Is(b.start, "DROP") && b.Is(object, "TABLE", "TABLES"):
		b.dropTables()
	default:
		return wire.Refusef("%s is not supported on the sharded table %s", b.upper(b.start), rule)
	}
	if len(p.Steps) > 0 {
		p.Kind = FanOut
	}
	return nil
}

func (b *builder) createTable(rule *shard.Rule) error {
	first := b.skip(b.start+2, "IF", "NOT", "EXISTS")
	ref := b.TableAt(first)
	referencing := slices.ContainsFunc(b.Tokens, func(t syntax.Token) bool { return t.Is(b.SQL, "REFERENCES") })
	if ref == nil || b.rule(ref) != rule || !b.defines || referencing || b.has("LIKE") {
		return wire.Refusef("CREATE TABLE with SELECT, LIKE or a foreign key is not supported on the sharded table %s", rule)
	}
	b.replace(syntax.Span{From: ref.To - 1, To: ref.To}, new(Template).shardName(rule.Name))
	b.fanOut(rule, b.whole())
	b.plan.Steps[0].MayExist = b.Is(b.start+2, "IF")
	b.plan.Steps[0].Undo = "DROP TABLE " + scan.QuoteName(rule.Database) + "." + scan.QuoteName(rule.Shards[0].Table)
	return nil
}

func (b *builder) dropTables() {
	first := b.skip(b.start+2, "IF", "EXISTS")
	for _, ref := range b.tableList(first) {
		sql := b.part(syntax.Span{From: 0, To: first}).text(" ")
		if rule := b.rule(ref); rule != nil {
			b.fanOut(rule, sql.text(scan.QuoteName(rule.Database)+".").shardName(rule.Name))
		} else {
			b.plan.Steps = append(b.plan.Steps, Step{Shard: shard.Shard{Node: b.Layout.Default}, SQL: sql.add(b.part(ref.Span))})
		}
	}
}

func (b *builder) fanOut(rule *shard.Rule, sql *Template) {
	b.plan.Kind = FanOut
	for _, s := range rule.Shards {
		b.plan.Steps = append(b.plan.Steps, Step{Shard: s, Rule: rule, SQL: sql})
	}
}

// CheckShardable says why a table cannot be spread by its rule and still act as one.
func CheckShardable(rule *shard.Rule, table *schema.Table) error {
	key, err := shard.NewKey(rule, table)
	if err != nil {
		return err
	}
	if id := table.AutoIncrement(); id != nil && id != key.Column {
		return fmt.Errorf("each shard would number %s on its own", id.Name)
	}
	for _, index := range table.Unique {
		if !index.Seekable || !slices.Contains(index.Columns, key.Column) {
			return fmt.Errorf("shards cannot enforce the unique key %s, which lacks the whole of %s", index.Name, key.Column.Name)
		}
	}
	return nil
}
