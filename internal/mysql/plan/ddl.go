package plan

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A DDL is DDL for every shard of a rule, or else for some nodes.
type DDL struct {
	Rule  *shard.Rule
	Nodes []int
	// SQL takes the shard's name, its suffix, and the name of the like shard of each of Parents.
	SQL     *Template
	Parents []*shard.Rule
	// Creates, Drops and Empties say what it does to its rule, or to those of Database.
	Creates, Drops, Empties bool
	Database                string
	// MayExist is set for IF NOT EXISTS. Reports is set if it returns rows.
	MayExist, Reports bool
	// NextID is what it sets AUTO_INCREMENT to, or 0.
	NextID uint64
}

// placeDefinition places what is not a query or a write. rule is the first in it, if any.
func (b *builder) placeDefinition(rule *shard.Rule) (err error) {
	p, object := b.plan, b.start+1
	switch {
	case b.Is(b.start, "CREATE", "DROP", "ALTER") && b.Is(object, "DATABASE", "SCHEMA"):
		name := b.Name(b.skip(b.skip(object+1, "IF", "NOT", "EXISTS"), "IF", "EXISTS"))
		if b.Layout.RulesOf(name, b.Mode.FoldsNames) != nil {
			p.DDL = []DDL{{Nodes: b.Layout.NodesOf(name, b.Mode.FoldsNames), SQL: b.whole(), Database: name, Drops: b.Is(b.start, "DROP")}}
		}
	case b.Is(b.start, "SHOW", "DESCRIBE", "DESC", "EXPLAIN"):
		return b.present(rule)
	case rule == nil, b.Is(b.start, "SET", "DO", "CALL", "CHECKSUM") && !slices.ContainsFunc(b.named, b.isSplit):
	case b.Is(b.start, "SET", "DO", "CALL"):
		return wire.Refusef("%s cannot read the sharded table %s; use SELECT ... INTO a variable", b.upper(b.start), rule)
	case b.phrase(b.start, "CREATE", "TABLE"):
		err = b.createTable(rule)
	case b.Is(b.start, "DROP") && b.Is(object, "TABLE", "TABLES"):
		first := b.skip(b.start+2, "IF", "EXISTS")
		b.eachTable(first, DDL{Drops: true, Empties: true})
	case b.Is(b.start, "TRUNCATE"):
		b.eachTable(b.skip(object, "TABLE"), DDL{Empties: true})
	case b.Is(b.start, "ANALYZE", "OPTIMIZE") && b.Is(object, "TABLE") && len(b.tableList(object+1)) == 1:
		b.eachTable(object+1, DDL{Reports: true})
	case b.Is(b.start, "ALTER") && b.has("TABLE"):
		err = b.alterTable(rule, b.TableAt(b.skip(b.find(b.start, "TABLE")+1, "IF", "EXISTS")))
	case b.Is(b.start, "CREATE", "DROP") && b.find(b.start, "INDEX") <= object+1:
		err = b.alterTable(rule, b.TableAt(b.find(b.start, "ON")+1))
	case b.Is(b.start, "LOCK"):
		p.Kind, p.Traits = LockShards, Traits{Commits: true}
	default:
		return wire.Refusef("%s cannot use %s, which is spread over the nodes: it would see only one server", b.upper(b.start), rule)
	}
	if p.DDL != nil {
		p.Kind, p.Commits = FanOut, true
	}
	return err
}

func (b *builder) eachTable(first int, fan DDL) {
	for _, t := range b.tableList(first) {
		fan.Rule, fan.Nodes, fan.SQL = b.rule(t), nil, b.part(syntax.Span{To: first}).text(" ")
		if fan.Rule != nil {
			fan.SQL.name(0)
		} else {
			fan.Nodes = []int{b.Layout.Default}
			fan.SQL.add(b.part(t.Span))
		}
		b.plan.DDL = append(b.plan.DDL, fan)
	}
}

func (b *builder) createTable(rule *shard.Rule) error {
	t := b.TableAt(b.skip(b.start+2, "IF", "NOT", "EXISTS"))
	if t == nil {
		return nil
	}
	own := b.rule(t)
	switch like := b.TableAt(b.find(t.To, "LIKE") + 1); {
	case own == nil && like != nil && b.rule(like) != nil:
		b.replace(like.Span, new(Template).text(b.rule(like).Model.Quoted))
		return nil
	case own == nil && !slices.ContainsFunc(b.named, b.isSplit):
		return nil
	case own == nil || !b.defines || like != nil:
		return wire.Refusef("CREATE TABLE cannot copy or refer to %s in this way; list the columns, and use INSERT ... SELECT", rule)
	}
	return b.define(t, DDL{Rule: own, Creates: true, MayExist: b.Is(b.start+2, "IF")})
}

func (b *builder) alterTable(rule *shard.Rule, t *syntax.Table) error {
	own := b.rule(t)
	if own == nil && !slices.ContainsFunc(b.named, b.isSplit) && !b.has("RENAME") {
		return nil
	}
	if own == nil {
		return wire.Refusef("an unsharded table cannot refer to %s, or take its name", rule)
	}
	table, err := b.Catalog.Sharded(own)
	if err != nil {
		return err
	}
	for i := t.To; i < len(b.Tokens) && table != nil; i = b.find(i, ",") + 1 {
		if err := b.checkClause(own, table, i); err != nil {
			return wire.Refusef("%s cannot be altered so: %v", own, err)
		}
	}
	if b.Is(b.start+1, "UNIQUE") && !b.holdsKey(own, t.To) {
		return wire.Refusef("%s cannot be altered so: %v", own, errUnenforced(own, "the new one"))
	}
	return b.define(t, DDL{Rule: own})
}

// checkClause goes by the words of one clause of ALTER TABLE, since nothing can be taken back afterwards.
func (b *builder) checkClause(rule *shard.Rule, table *schema.Table, i int) error {
	end := b.find(i, ",")
	subject := b.skip(b.skip(i+1, "COLUMN"), "IF", "EXISTS")
	unique := b.find(i, "UNIQUE", "PRIMARY", "SERIAL")
	switch isKey := strings.EqualFold(b.Name(subject), rule.Key); {
	case b.Is(i, "RENAME") && !b.Is(i+1, "COLUMN", "INDEX", "KEY"), b.Is(i, "EXCHANGE", "DISCARD", "IMPORT"):
		return fmt.Errorf("its rule goes by its name")
	case rule.IsCopy() && b.Is(i, "ADD") && slices.ContainsFunc(b.Tokens[i:end], b.isVolatile):
		return fmt.Errorf("each copy would give the existing rows other values; add the column, and then its default")
	case rule.IsCopy() && b.Is(i, "ADD") && b.find(i, "AUTO_INCREMENT") >= end:
	case b.Is(i, "MODIFY", "CHANGE") && isKey && b.keepsType(table.Column(rule.Key), subject, b.Is(i, "CHANGE")):
	case b.Is(i, "DROP", "RENAME", "MODIFY", "CHANGE") && isKey, b.Is(i, "CONVERT") && !rule.IsCopy() && table.Column(rule.Key).Class() == schema.Text:
		return fmt.Errorf("rows were placed by its key %s", rule.Key)
	case b.Is(i, "ADD") && b.find(i, "AUTO_INCREMENT") < end:
		return fmt.Errorf("each node would number the existing rows on its own")
	case !rule.IsCopy() && !b.Is(i, "DROP") && unique < end && !b.holdsKey(rule, unique):
		return errUnenforced(rule, "the new one")
	}
	return nil
}

func (b *builder) isVolatile(t syntax.Token) bool {
	return t.Kind == scan.Word && volatileCalls[strings.ToUpper(string(t.In(b.SQL)))] && bytes.HasPrefix(b.SQL[t.End:], []byte("("))
}

// keepsType reports whether an integer key stays as it is, or becomes BIGINT.
func (b *builder) keepsType(key *schema.Column, name int, renames bool) bool {
	if renames && !strings.EqualFold(b.Name(name+1), key.Name) {
		return false
	} else if renames {
		name++
	}
	unsigned := b.find(name, "UNSIGNED") < b.find(name, ",")
	return key.Class() == schema.Integer && b.Is(name+1, "BIGINT", strings.ToUpper(key.DataType)) && unsigned == strings.Contains(key.Definition, "unsigned")
}

// listed returns the place of a whole column in the parenthesised list after token i, or -1.
func (b *builder) listed(column string, i int) int {
	for ; i < len(b.Tokens) && !b.Is(i, "(", ","); i++ {
	}
	for place := 0; b.Is(i, "(", ",") && (place > 0 || b.Is(i, "(")); place++ {
		if strings.EqualFold(b.Name(i+1), column) && !b.Is(i+2, "(") {
			return place
		}
		i = b.find(i+1, ",", ")")
	}
	return -1
}

func (b *builder) holdsKey(rule *shard.Rule, i int) bool {
	return rule.IsCopy() || rule.AllowUnique || b.listed(rule.Key, i) >= 0
}

func errUnenforced(rule *shard.Rule, name string) error {
	return fmt.Errorf("shards cannot enforce a unique key (%s) that lacks the whole of %s; add that column, or set allow_unique", name, rule.Key)
}

func (b *builder) define(t *syntax.Table, fan DDL) error {
	b.replace(t.NameSpan, new(Template).name(0))
	references := 0
	foreign := 0 // where the latest FOREIGN KEY's columns start
	for i := t.To; i < len(b.Tokens); i++ {
		name := b.skip(b.skip(i+1, "KEY"), "IF", "EXISTS")
		// These names must be unique in a database. MariaDB's checks need not be.
		shared := b.Is(i, "CONSTRAINT") && (b.Is(i+2, "FOREIGN") || b.Is(i+2, "CHECK") && !b.Mode.MariaDB) ||
			b.Is(i-1, "DROP") && b.Is(i, "FOREIGN") || b.Is(i-1, "DROP", "ALTER") && b.Is(i, "CHECK") && !b.Mode.MariaDB
		switch {
		case shared:
			quoted := scan.QuoteName(b.Name(name))
			b.replace(syntax.Span{From: name, To: name + 1}, new(Template).text(quoted[:len(quoted)-1]).name(1).text("`"))
		case b.Is(i, "FOREIGN"):
			foreign = i
		case b.Is(i, "REFERENCES") && b.TableAt(i+1) != nil:
			if references++; references > maxRefs {
				return wire.Refusef("a definition of %s can have at most %d foreign keys", fan.Rule, maxRefs)
			}
			if err := b.reference(&fan, foreign, b.TableAt(i+1)); err != nil {
				return err
			}
			foreign = 0
		case b.Is(i, "AUTO_INCREMENT"):
			if n, ok := scan.ParseUint(b.At(b.skip(i+1, "=")).In(b.SQL)); ok {
				fan.NextID = n
			}
		}
	}
	fan.SQL = b.whole()
	b.plan.DDL, b.edits = []DDL{fan}, nil
	return nil
}

// reference accepts a foreign key whose parent row is always on the child's node.
func (b *builder) reference(fan *DDL, foreign int, t *syntax.Table) error {
	if t.Database == "" {
		t.Database = fan.Rule.Database
	}
	parent, end, place := b.rule(t), b.find(t.To, ",", ")"), b.listed(fan.Rule.Key, foreign)
	clears, follows := false, false
	for i := t.To; i < end; i++ {
		clears = clears || b.Is(i, "SET") && b.Is(i-1, "DELETE", "UPDATE")
		follows = follows || b.phrase(i, "UPDATE", "CASCADE")
	}
	switch {
	case parent != nil && parent.IsCopy() && !fan.Rule.IsCopy() && (foreign == 0 || place >= 0) && (clears || follows):
		return wire.Refusef("a foreign key of %s cannot change its shard key; leave out SET NULL and ON UPDATE CASCADE", fan.Rule)
	case parent != nil && parent.IsCopy():
		b.replace(t.NameSpan, new(Template).text(parent.Model.Quoted))
		return nil
	case parent != nil && !fan.Rule.IsCopy() && fan.Rule.Alike(parent) && foreign > 0:
		if place >= 0 && place == b.listed(parent.Key, t.To) && !clears {
			b.replace(t.NameSpan, new(Template).name(2+len(fan.Parents)))
			fan.Parents = append(fan.Parents, parent)
			return nil
		}
	}
	return wire.Refusef("a foreign key of %s must refer to a copy, or from its shard key to that of a table sharded alike", fan.Rule)
}

// CheckShardable says why a table cannot be spread by its rule and still act as one.
func CheckShardable(rule *shard.Rule, table *schema.Table) error {
	if !table.Plain {
		return fmt.Errorf("it must be InnoDB, for its writes to be atomic")
	}
	if rule.IsCopy() {
		return nil
	}
	key, err := shard.NewKey(rule, table)
	if err != nil {
		return err
	}
	for _, index := range table.Unique {
		enforced := slices.ContainsFunc(index.Columns, func(c *schema.Column) bool { return c == key.Column && index.Seekable || c.AutoIncrement })
		if !enforced && !rule.AllowUnique {
			return errUnenforced(rule, index.Name)
		}
	}
	return nil
}
