package exec

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// valuesPerQuery is how many of an INSERT's expressions one query computes.
const valuesPerQuery = 500

// An insertion is one run of an INSERT into a table with a rule.
type insertion struct {
	*Runner
	*plan.Insert
	statement *plan.Plan
	ref       *plan.Ref
	rows      []newRow
	// rehearsing is set if nothing may be computed or created.
	rehearsing bool
}

type newRow struct {
	cells     []cell
	id        uint64
	generated bool
	shard     shard.Shard
}

type cell struct {
	plan.Cell
	value shard.Value
	// known is set if value came from a server or the proxy, and stands in for the client's text.
	known bool
	// spelled is set if value holds SQL, for neighbouring values that the proxy need not know.
	spelled bool
}

func (row *newRow) find(is func(cell) bool) *cell { return &row.cells[slices.IndexFunc(row.cells, is)] }
func (row *newRow) key() *cell                    { return row.find(func(c cell) bool { return c.IsKey }) }
func (row *newRow) idCell() *cell                 { return row.find(func(c cell) bool { return c.IsID }) }

// readRows takes the rows from VALUES or from the query.
func (in *insertion) readRows() error {
	in.rows = make([]newRow, 0, len(in.Rows))
	for _, planned := range in.Rows {
		row := newRow{cells: make([]cell, len(planned))}
		for i, c := range planned {
			if row.cells[i].Cell = c; c.IsKey || c.IsID {
				row.cells[i].value = in.args.Value(c.Operand)
			}
		}
		in.rows = append(in.rows, row)
	}
	if in.Select != nil {
		if err := in.selectRows(); err != nil {
			return err
		}
	}
	for i := range in.rows {
		row := &in.rows[i]
		if in.AddsID {
			row.cells = append(row.cells, cell{Cell: plan.Cell{IsID: true, IsDefault: true, IsKey: in.ref.Key != nil && in.ref.Key.Column.AutoIncrement}})
		}
		if in.AddsKey {
			row.cells = append(row.cells, cell{Cell: plan.Cell{IsKey: true, IsDefault: true}})
		}
	}
	return in.evaluate()
}

func (in *insertion) selectRows() error {
	return in.eachRow(in.Select.Text(&in.args), in.Ignores, func(columns []wire.Column, values []shard.Value) error {
		if len(in.rows) == 0 {
			if err := in.checkColumns(columns); err != nil {
				return err
			}
		}
		var cells []cell
		for i, v := range values {
			switch last := len(cells) - 1; {
			case i == in.Key || i == in.ID:
				cells = append(cells, cell{Cell: plan.Cell{IsKey: i == in.Key, IsID: i == in.ID}, value: v, known: true})
			case last >= 0 && cells[last].spelled:
				cells[last].value.Data = append(append(cells[last].value.Data, ','), in.literal(v)...)
			default:
				cells = append(cells, cell{value: shard.Value{Data: []byte(in.literal(v))}, spelled: true})
			}
		}
		in.rows = append(in.rows, newRow{cells: cells})
		return nil
	})
}

func (in *insertion) checkColumns(columns []wire.Column) error {
	if len(columns) != in.Width {
		return wire.Errorf(wire.CodeValueCount, "Column count doesn't match value count at row 1")
	}
	for i := range columns {
		if source, target := &columns[i], in.Targets[i]; target != nil && in.changesOnTheWay(source, target) {
			return wire.Refusef("%s would not reach %s as it does on one server; CAST it to %s", source.Name, target.Name, target.Definition)
		}
	}
	return nil
}

// changesOnTheWay reports a value whose text is not what a server would store in a numeric column.
func (in *insertion) changesOnTheWay(source *wire.Column, target *schema.Column) bool {
	const enumOrSet = 0x100 | 0x800
	kind := kindOf(target)
	switch {
	case kind != shard.Number && kind != shard.Float || source.Type == wire.TypeNull || source.Type == wire.TypeYear || target.DataType == "bit":
		return false
	case source.Type == wire.TypeDecimal:
		var precision, scale int
		_, _ = fmt.Sscanf(target.Definition, "decimal(%d,%d)", &precision, &scale)
		return in.Divides && source.Decimals > 0 && len(source.OrgTable) == 0 && (kind == shard.Float || scale > int(source.Decimals))
	}
	return !source.Type.IsNumber() && (source.Flags&enumOrSet != 0 || source.Collation == wire.CollationBinary)
}

// expression returns what must be computed for a cell before its row can be placed or copied, or "".
func (in *insertion) expression(c *cell) string {
	var sql string
	switch {
	case c.IsDefault && c.IsKey && !c.IsID:
		sql = in.DefaultKey
	case c.Evaluate:
		sql = c.SQL.Text(&in.args)
	}
	if !c.IsKey || !in.ref.Rule.Dated() || c.IsDefault && sql == "" || c.value.Kind == shard.Null {
		return sql
	}
	// Only a server knows every way to write a date, and how it rounds.
	if _, err := in.ref.Key.Place(c.value, shard.Stored, in.args.Mode, (*weigher)(in.Runner)); err == nil {
		return ""
	}
	if c.known {
		sql = in.literal(c.value)
	} else if sql == "" {
		sql = c.SQL.Text(&in.args)
	}
	kind, _, _ := strings.Cut(in.ref.Key.Column.Definition, " ")
	if strings.Contains(kind, "int") { // Unix seconds, whose fraction a column rounds
		return "CAST(" + sql + " AS DECIMAL(20))"
	}
	return "CAST(" + sql + " AS " + strings.Replace(kind, "timestamp", "datetime", 1) + ")"
}

func (in *insertion) evaluate() error {
	var cells []*cell
	var items []string
	for _, row := range in.rows {
		for i := range row.cells {
			if sql := in.expression(&row.cells[i]); sql != "" {
				cells, items = append(cells, &row.cells[i]), append(items, sql+" AS v")
			}
		}
	}
	if in.rehearsing && (items != nil || in.ref.Key.Column.AutoIncrement && in.AddsID) {
		return errEnough
	}
	for some := range slices.Chunk(items, valuesPerQuery) {
		err := in.eachRow("SELECT "+strings.Join(some, ","), in.Ignores, func(_ []wire.Column, values []shard.Value) error {
			for i, v := range values {
				cells[i].value, cells[i].known, cells[i].IsDefault = v, true, false
			}
			return nil
		})
		if err != nil {
			return err
		}
		cells = cells[len(some):]
	}
	return nil
}

// number gives ids to the rows that lack one. It returns the least id that is known to have been unused.
func (in *insertion) number(column *schema.Column) (unusedFrom uint64, err error) {
	settings, book := in.Lease.Settings, in.Cluster.Ledger
	zeroIsValue := strings.Contains(settings.Text("sql_mode"), "NO_AUTO_VALUE_ON_ZERO")
	var wanted, greatest uint64
	for i := range in.rows {
		row := &in.rows[i]
		c := row.idCell()
		id, whole := shard.Whole(c.value)
		switch row.id = id; {
		case c.IsDefault || c.value.Kind == shard.Null || shard.IsZero(c.value) && !zeroIsValue:
			row.generated = true
			wanted++
		case !whole, id == 0 && !shard.IsZero(c.value) && in.ref.Key != nil && !c.IsKey:
			return 0, wire.Refusef("%s of %s must be a whole number above zero, or NULL to generate one", column.Name, in.ref.Rule)
		}
		if _, most := column.Bounds(); id <= most {
			greatest = max(greatest, id)
		}
	}
	if greatest > 0 {
		if unusedFrom, err = book.Observe(in.task, in.ref.Rule, column, greatest); err != nil {
			return 0, err
		}
	}
	if wanted == 0 {
		return unusedFrom, nil
	}
	series := ledger.Series{Step: max(settings.Number("auto_increment_increment"), 1), Offset: settings.Number("auto_increment_offset")}
	id, err := book.Generate(in.task, in.ref.Rule, column, wanted, series)
	if _, most := column.Bounds(); err == nil && id+(wanted-1)*series.Step > most {
		return 0, wire.Refusef("%s of %s has no ids left; give it a wider type", column.Name, in.ref.Rule)
	}
	for i := range in.rows {
		if row := &in.rows[i]; row.generated {
			c := row.idCell()
			c.value, c.known, c.IsDefault = shard.Value{Kind: shard.Number, Data: strconv.AppendUint(nil, id, 10)}, true, false
			row.id, id = id, id+series.Step
		}
	}
	return unusedFrom, err
}

// shardNumber returns that of a row's shard.
func (in *insertion) shardNumber(c *cell) (number int, err error) {
	key := in.ref.Key
	switch {
	case (c.IsDefault && key.Column.Default == "" || c.value.Kind == shard.Null) && !key.Dated() && (!key.Column.Nullable || key.Width == 0):
		return 0, nil // where NULL, 0 and '' go, if the server takes the row at all
	case c.value.Kind == shard.Null && !key.Column.Nullable:
		return 0, &wire.Error{Code: 1048, State: "23000", Message: fmt.Sprintf("Column '%s' cannot be null", key.Column.Name)}
	case c.known:
		number, err = in.placeFound(in.ref, c.value)
	default:
		number, err = in.ref.Key.Place(c.value, shard.Stored, in.args.Mode, (*weigher)(in.Runner))
	}
	if errors.Is(err, shard.ErrUnplaced) || errors.Is(err, shard.ErrOutside) {
		text := string(c.value.Data)
		if c.value.Negative {
			text = "-" + text
		}
		return 0, wire.Refusef("%s has no shard for a row whose %s (%s) is %.40q: %v. Give it such a value, or change the rule",
			key.Rule, key.Column.Name, key.Column.Definition, text, err)
	}
	return number, err
}

// place finds every row's shard before it creates any.
func (in *insertion) place() (err error) {
	rule, numbers := in.ref.Rule, make([]int, len(in.rows))
	for i := range in.rows {
		if numbers[i], err = in.shardNumber(in.rows[i].key()); err != nil {
			return err
		}
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(numbers)))
	if rule.Dated() && !in.rehearsing {
		if err := in.Cluster.Ledger.CreatePeriods(in.task, rule, distinct); err != nil {
			return err
		}
	}
	shards := make(map[int]shard.Shard, len(distinct))
	for _, number := range distinct {
		if shards[number], err = rule.Shard(number); err != nil {
			return err
		}
	}
	for i, number := range numbers {
		in.rows[i].shard = shards[number]
	}
	return nil
}

// checkIDs looks for a given id on the other shards, which no server would.
func (in *insertion) checkIDs(column *schema.Column, unusedFrom uint64) error {
	unique := slices.IndexFunc(in.ref.Table.Unique, func(index schema.Index) bool { return len(index.Columns) == 1 && index.Columns[0] == column })
	if unique < 0 || column == in.ref.Key.Column {
		return nil
	}
	clash := func(id uint64) error {
		if in.Resolves {
			return wire.Refusef("%s already has %s %d with another %s, and a row cannot move; delete it first", in.ref.Rule, column.Name, id, in.ref.Key.Column.Name)
		}
		return wire.Errorf(wire.CodeDuplicate, "Duplicate entry '%d' for key '%s'", id, in.ref.Table.Unique[unique].Name)
	}
	homes := map[uint64]int{}
	var doubtful []string
	for _, row := range in.rows {
		if home, ok := homes[row.id]; ok && home != row.shard.Number && row.id > 0 {
			return clash(row.id)
		}
		if homes[row.id] = row.shard.Number; !row.generated && row.id > 0 && row.id < unusedFrom {
			doubtful = append(doubtful, strconv.FormatUint(row.id, 10))
		}
	}
	for some := range slices.Chunk(doubtful, rowsPerChange) {
		sql := fmt.Sprintf("SELECT %s,%s FROM %s WHERE %[1]s IN (%[4]s)",
			scan.QuoteName(column.Name), scan.QuoteName(in.ref.Key.Column.Name), in.ref.Quoted(), strings.Join(some, ","))
		err := in.eachRow(sql, true, func(_ []wire.Column, row []shard.Value) error {
			id, _ := shard.Whole(row[0])
			if number, _ := in.placeFound(in.ref, row[1]); number != homes[id] {
				return clash(id)
			}
			return nil
		})
		if wire.HasCode(err, wire.CodeTableDenied) { // an account that may only insert
			in.top().noted = nil
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}
