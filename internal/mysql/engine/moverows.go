package engine

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A rowMover is the part of a FindAndChange that gives rows a shard key of another shard. It updates them where they
// are, so that a server computes and checks every column. It then deletes them there, and inserts them again.
type rowMover struct {
	Table   *plan.Ref
	Change  *plan.TableChange
	Values  ValueReader
	Tables  Tables
	Ignores bool
}

// run takes all the rows that change, also those that stay. update changes some of them where they are.
func (m rowMover) run(t *netloop.Task, servers Servers, rows []changedRow, update func([]changedRow) error) error {
	moving := slices.DeleteFunc(slices.Clone(rows), func(row changedRow) bool { return !row.moves })
	staying := slices.DeleteFunc(rows, func(row changedRow) bool { return row.moves })
	slices.SortStableFunc(moving, func(a, b changedRow) int { return a.shard - b.shard })
	if err := m.checkMovable(t, moving[0].shard); err != nil {
		return err
	}
	spool := &reply.Spool{Budget: m.Values.Budget}
	defer spool.Close()
	stored := slices.DeleteFunc(slices.Clone(m.Table.Table.Columns), func(column *schema.Column) bool { return column.Generated })
	taken := &transfer{ref: m.Table, columns: stored, rows: spool, needsJSONTypes: true}
	for ofShard := range byShard(moving) {
		for some := range slices.Chunk(ofShard, rowsPerStatement) {
			// The row's new parent is in another shard. The INSERT checks its foreign keys there.
			if err := servers.WithVariables(noForeignKeyChecks, func() error { return update(some) }); err != nil {
				return err
			}
			if err := m.takeOut(t, servers, some, taken, spool); err != nil {
				return err
			}
		}
	}
	// The keys that the moved rows had are free by now.
	if len(staying) > 0 {
		if err := update(staying); err != nil {
			return err
		}
	}
	taken.format = spool.Header.Format
	settings := transferSettings
	if m.needsOwnZone() {
		settings = []backend.Variable{transferMode}
	}
	return servers.WithVariables(settings, func() error {
		return taken.insertInto(t, m.Table.Quoted(), func(sql string) error {
			_, err := m.Values.RunStep(t, servers, wire.Request{SQL: []byte(sql)}, reply.Discard)
			return err
		})
	})
}

// needsOwnZone reports whether the session's time zone may decide a row's shard, or one of its values.
func (m rowMover) needsOwnZone() bool {
	return m.Table.Key.Column.DataType == "timestamp" || slices.ContainsFunc(m.Table.Table.Columns, func(c *schema.Column) bool { return c.Generated })
}

// keepsTimes returns conditions that a row has no TIMESTAMP which the session's zone writes like an earlier one.
func (m rowMover) keepsTimes() (conditions string) {
	for _, column := range m.Table.Table.Columns {
		if column.DataType == "timestamp" && m.needsOwnZone() {
			seconds := "NULLIF(UNIX_TIMESTAMP(" + scan.QuoteName(column.Name) + "),0)"
			conditions += " AND UNIX_TIMESTAMP(FROM_UNIXTIME(" + seconds + "))<=>" + seconds
		}
	}
	return conditions
}

func (m rowMover) checkMovable(t *netloop.Task, number int) error {
	rule := m.Table.Rule
	from, err := rule.Shard(number)
	if err != nil {
		return err
	}
	referenced, err := m.Tables.ReferencedColumns(t, from.Node, rule.Database, from.Table)
	switch {
	case err != nil:
		return err
	case len(referenced) > 0:
		return wire.Refusef("a row of %s cannot move to another shard, since a foreign key refers to that table; insert a new row, and move its children", rule)
	case m.Ignores:
		return wire.Refusef("UPDATE IGNORE cannot move a row of %s to another shard; leave out IGNORE", rule)
	case m.Table.Table.Triggers:
		return wire.Refusef("a row of %s cannot move to another shard, since that would fire its triggers", rule)
	}
	return m.Tables.Verify(t, m.Table, from)
}

// takeOut reads rows of one shard that have their new keys, and deletes them.
func (m rowMover) takeOut(t *netloop.Task, servers Servers, rows []changedRow, taken *transfer, spool *reply.Spool) error {
	from, err := m.Table.Rule.Shard(rows[0].shard)
	if err != nil {
		return err
	}
	where := " FROM " + from.Quoted + " WHERE (" + m.conditionAfter(rows) + ")" + m.keepsTimes() + " LIMIT " + noLimit
	read := gateway.OwnQuery(from.Node, "SELECT "+strings.Join(taken.selectItems(""), ",")+where+" FOR UPDATE")
	remove := gateway.OwnQuery(from.Node, "DELETE"+where)
	read.Tables = tablesOf([]*plan.Ref{m.Table}, from)
	remove.Tables = read.Tables
	before := spool.Count
	if _, err := servers.Run(t, ownLockingRead, []gateway.Query{read}, spool); err != nil {
		return err
	}
	if spool.Count-before != uint64(len(rows)) {
		key := m.Table.Key.Column
		return wire.Refusef("a row of %s cannot move, since its new %s is not stored as it is given, or it has a time in an hour that the clocks repeat; "+
			"CAST the key to %s, or use UTC", m.Table.Rule, key.Name, key.Definition)
	}
	if _, err = servers.Run(t, ownWrite, []gateway.Query{remove}, reply.Discard); err != nil {
		return err
	}
	return servers.RecordMove(t, from.Node, m.Table.Rule)
}

// conditionAfter finds the rows by their new keys, and by what is unchanged of their primary keys.
func (m rowMover) conditionAfter(rows []changedRow) string {
	key := m.Table.Key.Column
	return strings.Join(config.Map(rows, func(row changedRow) string {
		tests := []string{scan.QuoteName(key.Name) + "<=>" + asStoredKey(key, row.values[m.Change.NewKey])}
		for i, column := range m.Table.Table.Identity() {
			if !slices.Contains(m.Change.Assigned, column) {
				tests = append(tests, scan.QuoteName(column.Name)+"="+row.identityValues[i])
			}
		}
		return strings.Join(tests, " AND ")
	}), " OR ")
}

// asStoredKey rounds a value as a key's column does. Only a server knows every way to write a date.
func asStoredKey(key *schema.Column, sql string) string {
	keyType, _, _ := strings.Cut(key.Definition, " ")
	switch key.Class() {
	case schema.Integer:
		return "CAST(" + sql + " AS DECIMAL(20))"
	case schema.Other:
		return "CAST(" + sql + " AS " + strings.Replace(keyType, "timestamp", "datetime", 1) + ")"
	case schema.Bytes:
		if key.DataType == "binary" {
			return "CAST(" + sql + " AS " + keyType + ")"
		}
	}
	return sql
}
