package engine

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// valuesPerQuery is how many of an INSERT's expressions one query computes.
const valuesPerQuery = 500

// The rows of a SELECT are written in batches that take about selectedBatchMemory. The first is short, because its rows may
// have to go one by one until one has been inserted.
const (
	selectedBatchMemory = 8 << 20
	firstSelectedBatch  = 500
)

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
	// ReadsOtherCharsets is as namesOtherCharsets says.
	ReadsOtherCharsets bool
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

func (s *RowSource) values() valueSource {
	return valueSource{Values: s.Values, Rule: s.Table.Rule, Ignores: s.Insert.Ignores, Divides: s.Insert.Divides, CallsFunction: s.CallsFunction, ReadsOtherCharsets: s.ReadsOtherCharsets}
}

// each passes the rows to write, in at least one batch. A batch comes with the warnings of working it out.
func (s *RowSource) each(t *netloop.Task, servers Servers, write func([]newRow, state.Warnings) error) error {
	finish := func(rows []newRow, earlier state.Warnings) error {
		rows, warnings, err := s.complete(t, servers, rows)
		if err != nil {
			return err
		}
		earlier.Add(warnings)
		return write(rows, earlier)
	}
	if s.Insert.Select == nil {
		return finish(s.literalRows(), state.Warnings{})
	}
	return s.eachSelected(t, servers, finish)
}

// complete computes the values that the proxy must know.
func (s *RowSource) complete(t *netloop.Task, servers Servers, rows []newRow) (_ []newRow, warnings state.Warnings, _ error) {
	rows = s.addMissingCells(rows)
	cells, expressions := s.expressions(rows)
	for some := range slices.Chunk(expressions, valuesPerQuery) {
		targets := config.Map(cells[:len(some)], func(c *cell) *schema.Column { return c.Target })
		computed, err := s.values().query(t, servers, "SELECT "+strings.Join(some, " AS v,")+" AS v", targets)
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

// eachSelected reads the whole SELECT first, since its shards may be those that the rows go to.
func (s *RowSource) eachSelected(t *netloop.Task, servers Servers, write func([]newRow, state.Warnings) error) error {
	spool := &reply.Spool{Budget: s.Values.Budget}
	defer spool.Close()
	sql := s.Insert.Select.Text(s.Args)
	warnings, err := s.Values.run(t, servers, sql, s.Insert.Ignores, spool)
	if err != nil {
		return err
	}
	if spool.Count == 0 {
		return write(nil, warnings)
	}
	if err := s.values().check(t, servers, sql, spool.Header.Columns, s.Insert.Targets[:s.Insert.Width]); err != nil {
		return err
	}
	batch := &valueRows{columns: spool.Header.Columns, rows: reply.Buffer{Header: spool.Header}}
	left, size, charged, most := spool.Count, 0, 0, firstSelectedBatch
	return spool.Each(t, func(row []byte) error {
		batch.rows.Rows = append(batch.rows.Rows, row)
		size += reply.WriteCost.Copies*len(row) + reply.WriteCost.Overhead
		left--
		if left > 0 && len(batch.rows.Rows) < most && size < selectedBatchMemory {
			return nil
		}
		if err := s.Values.Budget.Charge(max(size-charged, 0)); err != nil {
			return err
		}
		rows, err := s.selectedRows(batch)
		if err == nil {
			err = write(rows, warnings)
		}
		warnings = state.Warnings{}
		batch.rows.Rows = nil
		charged = max(charged, size)
		size = 0
		most = math.MaxInt
		return err
	})
}

func (s *RowSource) selectedRows(selected *valueRows) (rows []newRow, err error) {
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
	return rows, err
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
	if c.computed {
		sql = s.Placer.literal(c.value)
	} else if sql == "" {
		sql = c.SQL.Text(s.Args)
	}
	return asStoredKey(s.Table.Key.Column, sql)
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
