package engine

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// valuesPerQuery is how many of an INSERT's expressions one query computes.
const valuesPerQuery = 500

// A RowSource works out the rows of an INSERT, from its VALUES or its SELECT, as far as the proxy must know them: the
// shard key, the id, and any value that a shard could not compute or that copies would compute differently.
type RowSource struct {
	Insert *plan.Insert
	Table  *plan.Ref
	Args   *plan.Args
	Values ValueReader
	Placer Placer
	// CallsFunction is set if computing the values may have an effect.
	CallsFunction bool
}

// A newRow is a row that is about to be inserted.
type newRow struct {
	cells []cell
	id    uint64
	// generated is set if the proxy chose id.
	generated bool
	shard     shard.Shard
}

// A cell is one value of a row, or several neighbouring ones that the proxy need not know.
type cell struct {
	plan.Cell
	value shard.Value
	// computed is set if value came from a server or the proxy, and stands in for the client's text.
	computed bool
	// literals is the SQL of neighbouring values that came from a SELECT, or nil.
	literals []byte
}

func (row *newRow) key() *cell {
	return &row.cells[slices.IndexFunc(row.cells, func(c cell) bool { return c.IsKey })]
}

func (row *newRow) idCell() *cell {
	return &row.cells[slices.IndexFunc(row.cells, func(c cell) bool { return c.IsID })]
}

func (c *cell) set(value shard.Value) {
	c.value = value
	c.computed = true
	c.IsDefault = false
}

func (s *RowSource) read(t *netloop.Task, servers Servers) (rows []newRow, warnings state.Warnings, err error) {
	if s.Insert.Select == nil {
		rows = s.literalRows()
	} else {
		rows, warnings, err = s.selectedRows(t, servers)
	}
	if err != nil {
		return nil, warnings, err
	}
	rows = s.addMissingCells(rows)
	cells, expressions := s.expressions(rows)
	for some := range slices.Chunk(expressions, valuesPerQuery) {
		targets := config.Map(cells[:len(some)], func(c *cell) *schema.Column { return c.Target })
		computed, err := s.query(t, servers, "SELECT "+strings.Join(some, " AS v,")+" AS v", targets)
		if err != nil {
			return nil, warnings, err
		}
		warnings.Add(computed.warnings)
		err = computed.each(func(values []shard.Value) error {
			for i, v := range values {
				cells[i].set(v)
			}
			return nil
		})
		if err != nil {
			return nil, warnings, err
		}
		cells = cells[len(some):]
	}
	return rows, warnings, nil
}

func (s *RowSource) literalRows() []newRow {
	rows := make([]newRow, len(s.Insert.Rows))
	for n, planned := range s.Insert.Rows {
		rows[n].cells = make([]cell, len(planned))
		for i, c := range planned {
			rows[n].cells[i].Cell = c
			if c.IsKey || c.IsID {
				rows[n].cells[i].value = s.Args.Value(c.Operand)
			}
		}
	}
	return rows
}

func (s *RowSource) selectedRows(t *netloop.Task, servers Servers) (rows []newRow, warnings state.Warnings, err error) {
	selected, err := s.query(t, servers, s.Insert.Select.Text(s.Args), s.Insert.Targets[:s.Insert.Width])
	if err != nil {
		return nil, warnings, err
	}
	err = selected.each(func(values []shard.Value) error {
		var cells []cell
		for i, v := range values {
			switch last := len(cells) - 1; {
			case i == s.Insert.Key || i == s.Insert.ID:
				cells = append(cells, cell{Cell: plan.Cell{IsKey: i == s.Insert.Key, IsID: i == s.Insert.ID}, value: v, computed: true})
			case last >= 0 && cells[last].literals != nil:
				cells[last].literals = append(cells[last].literals, ","+s.Placer.literal(v)...)
			default:
				cells = append(cells, cell{literals: []byte(s.Placer.literal(v))})
			}
		}
		rows = append(rows, newRow{cells: cells})
		return nil
	})
	return rows, selected.warnings, err
}

// query computes values for some columns, and refuses those that would change on their way as text.
func (s *RowSource) query(t *netloop.Task, servers Servers, sql string, targets []*schema.Column) (*valueRows, error) {
	found, err := s.Values.query(t, servers, sql, s.Insert.Ignores)
	if err != nil || len(found.rows.Rows) == 0 {
		return found, err
	}
	if len(found.columns) != len(targets) {
		return nil, wire.Errorf(wire.CodeValueCount, "Column count doesn't match value count at row 1")
	}
	for i, target := range targets {
		if target != nil && s.changesAsText(&found.columns[i], target) {
			return nil, wire.Refusef("the value for %s would not reach it as it does on one server; CAST it to %s", target.Name, target.Definition)
		}
	}
	return found, s.checkJSON(t, servers, sql, found.columns, targets)
}

// changesAsText reports whether a selected value's text is not what a server would store in a numeric column.
func (s *RowSource) changesAsText(source *wire.Column, target *schema.Column) bool {
	const enumOrSet = 0x100 | 0x800
	kind := kindOf(target)
	switch {
	case kind != shard.Number && kind != shard.Float || source.Type == wire.TypeNull || source.Type == wire.TypeYear || target.DataType == "bit":
		return false
	case source.Type == wire.TypeDecimal:
		// A quotient has more digits than it shows.
		var precision, scale int
		_, _ = fmt.Sscanf(target.Definition, "decimal(%d,%d)", &precision, &scale) // Any other type leaves scale at 0.
		return s.Insert.Divides && source.Decimals > 0 && len(source.OrgTable) == 0 && (kind == shard.Float || scale > int(source.Decimals))
	}
	return !source.Type.IsNumber() && (source.Flags&enumOrSet != 0 || source.Collation == wire.CollationBinary)
}

// addMissingCells gives each row the id and the shard key, if the statement leaves them to their defaults.
func (s *RowSource) addMissingCells(rows []newRow) []newRow {
	idIsKey := s.Table.Key != nil && s.Table.Key.Column.AutoIncrement
	for i := range rows {
		if s.Insert.AddsID {
			rows[i].cells = append(rows[i].cells, cell{Cell: plan.Cell{IsID: true, IsKey: idIsKey, IsDefault: true}})
		}
		if s.Insert.AddsKey {
			rows[i].cells = append(rows[i].cells, cell{Cell: plan.Cell{IsKey: true, IsDefault: true}})
		}
	}
	return rows
}

// expressions returns the cells that a server must compute before their rows can be placed or copied, and their SQL.
func (s *RowSource) expressions(rows []newRow) (cells []*cell, expressions []string) {
	for _, row := range rows {
		for i := range row.cells {
			if sql := s.expression(&row.cells[i]); sql != "" {
				cells = append(cells, &row.cells[i])
				expressions = append(expressions, sql)
			}
		}
	}
	return cells, expressions
}

func (s *RowSource) expression(c *cell) (sql string) {
	if c.IsDefault && c.IsKey && !c.IsID {
		sql = s.Insert.DefaultKey
	} else if c.Evaluate {
		sql = c.SQL.Text(s.Args)
	}
	if !c.IsKey || !s.Table.Rule.Dated() || c.IsDefault && sql == "" || c.value.Kind == shard.Null {
		return sql
	}
	if _, err := s.Placer.place(s.Table.Key, c.value, shard.Stored); err == nil {
		return ""
	}
	// Only a server knows every way to write a date, and how it rounds.
	if c.computed {
		sql = s.Placer.literal(c.value)
	} else if sql == "" {
		sql = c.SQL.Text(s.Args)
	}
	keyType, _, _ := strings.Cut(s.Table.Key.Column.Definition, " ")
	if strings.Contains(keyType, "int") { // The key is in Unix seconds, whose fraction a column rounds.
		return "CAST(" + sql + " AS DECIMAL(20))"
	}
	return "CAST(" + sql + " AS " + strings.Replace(keyType, "timestamp", "datetime", 1) + ")"
}

// appendRow writes a row's values in parentheses.
func (s *RowSource) appendRow(r *wire.Request, row *newRow) {
	r.SQL = append(r.SQL, '(')
	for i, c := range row.cells {
		if i > 0 {
			r.SQL = append(r.SQL, ',')
		}
		switch {
		case c.IsID && row.generated && r.Binary: // As a parameter, it lets the prepared statement be used again.
			r.SQL = append(r.SQL, '?')
			r.Params = append(r.Params, wire.Param{Type: wire.TypeLongLong, Unsigned: true, Value: binary.LittleEndian.AppendUint64(nil, row.id)})
		case c.literals != nil:
			r.SQL = append(r.SQL, c.literals...)
		case c.computed:
			r.SQL = append(r.SQL, s.Placer.literal(c.value)...)
		case c.IsDefault:
			r.SQL = append(r.SQL, "DEFAULT"...)
		default:
			c.SQL.Append(r, s.Args, nil)
		}
	}
	r.SQL = append(r.SQL, ')')
}
