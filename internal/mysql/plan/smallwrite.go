package plan

import (
	"hash/maphash"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A SmallWrite is an INSERT of given rows, or an UPDATE or DELETE of one row by a unique key, in one InnoDB table.
// Small writes of several clients can share a transaction, and so one commit.
type SmallWrite struct {
	// Obstacle is why it must nevertheless run alone, or NotQuery. It still waits its turn for its row.
	Obstacle MergeStatus
	// Head and Row are nil unless it is a plain INSERT of one row into a table without a rule. Those with the same Head
	// can become one statement.
	Head, Row *Template
	// Lock is set for MySQL, where a batch must lock its rows beforehand. It is a SELECT of the primary key, up to the
	// parenthesis that opens a list of its values.
	Lock *Template

	table string
	// key gives the values of a unique key of its row. It is nil for a plain INSERT, which waits for no other's row.
	key []keyPart
}

type keyPart struct {
	column *schema.Column
	value  Operand
}

// A write may call these too. Each row gets its own result, whichever statement it is in.
var writeFunctions = syntax.WordSet(`VALUES VALUE DEFAULT UUID`)

// findSmallWrite sets the plan's Write, or else says why not. table is the definition of the first table, or nil.
func (b *builder) findSmallWrite(table *schema.Table) {
	p := b.plan
	if !b.writesOneTable() {
		return
	}
	if table == nil || !table.InnoDB {
		p.Unmerged = UnknownTable
		return
	}
	w := &SmallWrite{table: b.fullName(b.tables[0])}
	if in := b.tree.Insert; in != nil {
		b.readSmallInsert(w, in, table)
	} else if w.key = b.uniqueKeyOf(b.tree.Change, table); w.key == nil {
		return
	}
	switch {
	case table.Triggers || p.Program > schema.NoProgram || len(p.Pins) > 0 || !b.isDeterministicWith(writeFunctions):
		w.Obstacle = UsesConnection
	case !b.Mode.MariaDB:
		w.Lock = b.lockFor(w, table)
		if w.Lock == nil {
			w.Obstacle = CannotAvoidWaits
		}
	}
	p.Write = w
	p.Unmerged = SeveralShards // This is reported only if the binder makes no BatchedWrite.
}

// writesOneTable reports whether the statement is an ordinary INSERT, UPDATE or DELETE that names no other table.
func (b *builder) writesOneTable() bool {
	if b.tree == nil || b.tree.Query != nil || len(b.tables) != 1 || len(b.tree.Blocks) > 0 {
		return false
	}
	hasPriority := slices.ContainsFunc(b.Tokens, func(t syntax.Token) bool { return t.IsAny(b.SQL, "DELAYED", "LOW_PRIORITY", "HIGH_PRIORITY") })
	return b.start == 0 && b.plan.Reusable && b.plan.Indirect == nil && !b.Mode.Unusual && !hasPriority && !b.isLocal(b.tables[0])
}

func (b *builder) readSmallInsert(w *SmallWrite, in *syntax.Insert, table *schema.Table) {
	if len(in.Rows) != 1 {
		return
	}
	if in.Replace || in.Ignore || in.OnDuplicate != nil {
		w.key = b.uniqueKeyInRow(in, table)
		return
	}
	row := tokens(in.Body.From+1, in.Body.To)
	if b.plan.Sharded == nil && b.Is(in.Body.From, "VALUES", "VALUE") && b.Is(row.From, "(") && row.To == len(b.Tokens) {
		w.Head = b.part(tokens(0, row.From))
		w.Row = b.part(row)
	}
}

// uniqueKeyInRow returns the first unique key to which an INSERT of one row gives constants, or nil.
func (b *builder) uniqueKeyInRow(in *syntax.Insert, table *schema.Table) []keyPart {
	columns := insertedColumns(in, table)
	return firstUniqueKey(table, func(column *schema.Column) Operand {
		at := column.Position(columns)
		if at < 0 || at >= len(in.Rows[0]) {
			return Operand{}
		}
		return b.operand(in.Rows[0][at])
	})
}

// uniqueKeyOf returns the first unique key whose columns WHERE makes equal to constants, or nil.
func (b *builder) uniqueKeyOf(change *syntax.Change, table *schema.Table) []keyPart {
	if change.From.Table == nil || !change.From.Table.Hints.Empty() {
		return nil
	}
	target := &lookupTable{Table: table, syntax: change.From.Table}
	a := &lookupAnalysis{builder: b, tables: []*lookupTable{target}}
	return firstUniqueKey(table, func(column *schema.Column) Operand {
		for _, e := range change.Where.Conjuncts() {
			if c := a.readCondition(e); c.isEqualityOf(target, column) && canBeKey(column) {
				return c.values[0]
			}
		}
		return Operand{}
	})
}

func firstUniqueKey(table *schema.Table, valueOf func(*schema.Column) Operand) []keyPart {
	for _, index := range table.Unique {
		var key []keyPart
		for _, column := range index.Columns {
			if value := valueOf(column); value.Valid() && value.form != nullOperand {
				key = append(key, keyPart{column, value})
			}
		}
		if index.Seekable && len(key) == len(index.Columns) {
			return key
		}
	}
	return nil
}

// lockFor returns a write's Lock, or nil if it may need further locks than that of its row. MySQL cannot be told not to
// wait for those. Any change to an index needs some, and so does a foreign key, whose columns are always indexed.
func (b *builder) lockFor(w *SmallWrite, table *schema.Table) *Template {
	change := b.tree.Change
	if change == nil || change.Delete || len(w.key) != 1 {
		return nil
	}
	target := &lookupTable{Table: table, syntax: change.From.Table}
	key, primary := w.key[0].column, table.Unique[0]
	if primary.Name != "PRIMARY" || !slices.Equal(primary.Columns, []*schema.Column{key}) || key.Class() != schema.Integer || !scan.IsASCII(key.Name) {
		return nil
	}
	mayChange := func(column *schema.Column) bool {
		isSet := func(set syntax.Assignment) bool { return table.Column(set.Column.Name) == column }
		return column.OnUpdate || column.Generated || slices.ContainsFunc(change.Set, isSet)
	}
	for _, index := range target.indexes() {
		if index.HasExpression || slices.ContainsFunc(index.Columns, mayChange) {
			return nil
		}
	}
	name := scan.QuoteName(key.Name)
	return newTemplate("SELECT " + name + " FROM ").add(b.part(change.From.Span)).text(" FORCE INDEX (PRIMARY) WHERE " + name + " IN (")
}

var rowSeed = maphash.MakeSeed()

// A RowID identifies the row of a write, or is zero if that is not known. Two rows seldom have the same one, and one
// row may have several.
type RowID struct {
	Hash uint64
	// Integer is the key's value, for a write that has a Lock.
	Integer uint64
}

// RowOf returns the row of one run. It reports false if a value does not fit its column, so that the statement may
// find several rows.
func (w *SmallWrite) RowOf(a *Args) (row RowID, fit bool) {
	if w.key == nil {
		return RowID{}, true
	}
	var hash maphash.Hash
	hash.SetSeed(rowSeed)
	_, _ = hash.WriteString(w.table)
	for _, part := range w.key {
		value := a.Value(part.value)
		key, ok := fits(part.column, value, a.Mode)
		if !ok || key.negative && w.Lock != nil {
			return RowID{}, false
		}
		// A zero asks for a new id.
		if part.column.AutoIncrement && key.Bits == 0 {
			return RowID{}, w.Lock == nil
		}
		row.Integer = key.Bits
		maphash.WriteComparable(&hash, key.Bits)
		if part.column.Class() != schema.Integer {
			_, _ = hash.Write(value.Data)
		}
	}
	row.Hash = hash.Sum64()
	return row, true
}

// Render returns a template's text for one run, with the parameters that it has.
func (t *Template) Render(a *Args, names []string) wire.Request {
	r := wire.Request{Binary: a.Binary}
	t.Append(&r, a, names)
	return r
}
