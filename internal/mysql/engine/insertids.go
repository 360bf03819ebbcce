package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// An IDAssigner does the work of AUTO_INCREMENT for a table with a rule, where no single server can.
type IDAssigner struct {
	Ledger   Ledger
	Settings *backend.Settings
}

// assign gives ids to the rows that lack one, and makes later ids greater than those that the rows have. It returns
// the least id that is known to have been unused.
func (a IDAssigner) assign(t *netloop.Task, table *plan.Ref, rows []newRow) (unusedFrom uint64, err error) {
	column := table.Table.AutoIncrement()
	if column == nil {
		return 0, nil
	}
	_, maxID := column.Bounds()
	zeroIsValue := strings.Contains(a.Settings.Text("sql_mode"), "NO_AUTO_VALUE_ON_ZERO")
	var wanted, greatest uint64
	for i := range rows {
		c := rows[i].idCell()
		id, isWhole := shard.StoredUint(c.value)
		isNegative := id == 0 && !shard.IsZero(c.value)
		rows[i].id = id
		rows[i].generated = c.IsDefault || c.value.Kind == shard.Null || shard.IsZero(c.value) && !zeroIsValue
		if rows[i].generated {
			wanted++
		} else if !isWhole || isNegative && table.Key != nil && !c.IsKey {
			return 0, wire.Refusef("%s of %s must be a whole number above zero, or NULL to generate one", column.Name, table.Rule)
		}
		if id <= maxID {
			greatest = max(greatest, id)
		}
	}
	if greatest > 0 {
		unusedFrom, err = a.Ledger.Observe(t, table.Rule, column, greatest)
	}
	if wanted == 0 || err != nil {
		return unusedFrom, err
	}

	series := ledger.Series{Step: max(a.Settings.Number("auto_increment_increment"), 1), Offset: a.Settings.Number("auto_increment_offset")}
	id, err := a.Ledger.Generate(t, table.Rule, column, wanted, series)
	if err != nil {
		return 0, err
	}
	if id+(wanted-1)*series.Step > maxID {
		return 0, wire.Refusef("%s of %s has no ids left; give it a wider type", column.Name, table.Rule)
	}
	for i := range rows {
		if rows[i].generated {
			rows[i].id = id
			rows[i].idCell().set(shard.Value{Kind: shard.Number, Data: strconv.AppendUint(nil, id, 10)})
			id += series.Step
		}
	}
	return unusedFrom, nil
}

// checkUnique looks for the rows' explicit ids on the other shards, whose unique indexes the rows will never meet.
func (IDAssigner) checkUnique(t *netloop.Task, servers Servers, source *RowSource, rows []newRow, unusedFrom uint64) error {
	table := source.Table
	column := table.Table.AutoIncrement()
	unique := slices.IndexFunc(table.Table.Unique, func(index schema.Index) bool { return len(index.Columns) == 1 && index.Columns[0] == column })
	if unique < 0 || column == table.Key.Column {
		return nil
	}
	duplicate := func(id uint64) error {
		if source.Insert.AllowsDuplicates {
			return wire.Refusef("%s already has %s %d with another %s, and a row cannot move; delete it first", table.Rule, column.Name, id, table.Key.Column.Name)
		}
		return wire.Errorf(wire.CodeDuplicate, "Duplicate entry '%d' for key '%s'", id, table.Table.Unique[unique].Name)
	}
	shardOf := map[uint64]int{}
	var mayExist []string
	for _, row := range rows {
		if earlier, ok := shardOf[row.id]; ok && earlier != row.shard.Number && row.id > 0 {
			return duplicate(row.id)
		}
		shardOf[row.id] = row.shard.Number
		if !row.generated && row.id > 0 && row.id < unusedFrom {
			mayExist = append(mayExist, strconv.FormatUint(row.id, 10))
		}
	}
	for ids := range slices.Chunk(mayExist, rowsPerStatement) {
		sql := fmt.Sprintf("SELECT %s,%s FROM %s WHERE %[1]s IN (%[4]s)",
			scan.QuoteName(column.Name), scan.QuoteName(table.Key.Column.Name), table.Quoted(), strings.Join(ids, ","))
		existing, err := source.Values.query(t, servers, sql, true)
		if wire.HasCode(err, wire.CodeTableDenied) { // The account may only insert.
			return nil
		}
		if err != nil {
			return err
		}
		err = existing.each(func(values []shard.Value) error {
			id, _ := shard.StoredUint(values[0])
			if number, _ := source.Placer.placeStored(table.Key, values[1]); number != shardOf[id] {
				return duplicate(id)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
