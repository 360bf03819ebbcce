package plan

import (
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
)

// An IDEffect is what a statement does to LAST_INSERT_ID().
type IDEffect uint8

// The id in an OK packet is not always the value of LAST_INSERT_ID(), so the effect cannot be read from the answer.
const (
	KeepsID     IDEffect = iota
	GeneratesID          // the new value is the id in the OK packet, unless that is 0
	UnknownID            // the server must be asked
)

// An insertID is what a plan knows of its IDEffect before it has a run's values.
type insertID struct {
	change idChange
	values []Operand // for byValues: what each row gives the generated column
}

type idChange uint8

const (
	never idChange = iota
	mayChange
	assigned // by LAST_INSERT_ID(x)
	byValues // it depends on whether the rows give their own ids
)

// AssignsID reports whether the statement has LAST_INSERT_ID(x).
func (p *Plan) AssignsID() bool { return p.insertID.change == assigned }

// IDEffect returns the effect of one run. shadowed is set if a temporary table may hide the table that was planned for.
func (p *Plan) IDEffect(a *Args, shadowed bool) IDEffect {
	switch {
	case p.insertID.change == never:
		return KeepsID
	case p.insertID.change != byValues || shadowed:
		return UnknownID
	}
	var generated, given bool
	for _, o := range p.insertID.values {
		// Under NO_AUTO_VALUE_ON_ZERO a zero is stored as it is, but then the OK packet's id is 0 too.
		n, isWhole := a.Count(o)
		if a.Value(o).Kind == shard.Null || isWhole && n == 0 {
			generated = true
		} else if isWhole {
			given = true
		} else {
			return UnknownID
		}
	}
	switch {
	case generated && given:
		return UnknownID
	case generated:
		return GeneratesID
	}
	return KeepsID
}

// readInsertID recognises an INSERT whose effect follows from its values, so that the server need not be asked.
func (b *builder) readInsertID(table *schema.Table) {
	in := b.tree.Insert
	if in == nil || table == nil || !table.InnoDB || table.Triggers || b.plan.AssignsID() {
		return
	}
	id := insertID{change: byValues}
	if column := table.AutoIncrement(); column != nil {
		if in.Query != nil || in.Ignore || in.OnDuplicate != nil || in.Returning != nil {
			return
		}
		columns := in.Columns
		if columns == nil {
			columns = table.VisibleNames()
		}
		position := column.Position(columns)
		for _, row := range in.Rows {
			o := Operand{form: nullOperand}
			if position >= 0 && position < len(row) && !b.isDefault(row[position]) {
				o = b.operand(row[position])
			}
			id.values = append(id.values, o)
		}
	}
	b.plan.insertID = id
}
