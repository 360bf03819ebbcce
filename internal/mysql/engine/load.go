package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Load runs LOAD DATA into a table with a rule. The default node reads the file into a temporary table, so that every
// option means what it does on a server. INSERT ... SELECT then takes the rows to their shards. It must run within an Atomic.
type Load struct {
	Plan        *plan.Plan
	Args        *plan.Args
	Values      ValueReader
	Txn         *txn.Transaction
	DefaultNode int
	// Table names the temporary table, without its database.
	Table string
}

func (b *Binder) bindLoad(s Statement) (Operator, error) {
	table := s.Plan.Load.Table
	if err := b.checkLocked(&plan.ShardRoute{Refs: []*plan.Ref{table}, Insert: &plan.Insert{}}); err != nil {
		return nil, err
	}
	load := &Load{Plan: s.Plan, Args: &s.Text.Args, Values: b.valueReader(s), Txn: b.Txn, DefaultNode: b.Services.Topology.Default, Table: b.Services.newTableName()}
	return atomically(load, true), nil
}

func (op *Load) query() gateway.Query {
	ref := op.Plan.Load.Table
	tables := gateway.Tables{Names: []string{scan.QuoteName(ref.Database) + "." + op.Table}, Renames: reply.Renames{{Sent: op.Table, Asked: ref.Name}}}
	return gateway.ClientQuery(op.DefaultNode, op.Args, op.Plan.Load.SQL, tables)
}

func (op *Load) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	load, q := op.Plan.Load, op.query()
	name := q.Tables.Names[0]
	if err := op.createTable(t, servers, name); errors.Is(err, errNoTemporaryTables) {
		return state.Result{}, wire.Refusef("LOAD DATA into %s needs the grant CREATE TEMPORARY TABLES", load.Table.Rule)
	} else if err != nil {
		return state.Result{}, err
	}
	defer func() { _, _ = servers.Exec(t, op.DefaultNode, "DROP TEMPORARY TABLE "+name) }() // If this fails, the connection is not reused.
	read, err := servers.Forward(t, op.Plan, &q, sink)
	if err != nil {
		return read, err
	}
	records := read.OK.AffectedRows
	selected := config.Map(load.Columns, func(c *schema.Column) string {
		if kindOf(c) == shard.Float {
			return scan.QuoteName(c.Name) + "+0e0" // The text of a FLOAT is rounded.
		}
		return scan.QuoteName(c.Name)
	})
	insert := fmt.Sprintf("%s INTO %s (%s) SELECT %s FROM %s", load.Verb, load.Table.Quoted(), quoteColumns(load.Columns), strings.Join(selected, ","), name)
	result, err := op.Values.RunStep(t, servers, wire.Request{SQL: []byte(insert)}, reply.Discard)
	read.Warnings.Add(result.Warnings)
	result.Warnings = read.Warnings
	deleted, skipped := uint64(0), records-min(records, result.OK.AffectedRows)
	if load.Replaces {
		deleted = result.OK.AffectedRows - min(records, result.OK.AffectedRows)
	}
	result.OK.Info = fmt.Appendf(nil, "Records: %d  Deleted: %d  Skipped: %d  Warnings: %d", records, deleted, skipped, result.Warnings.Total)
	result.OK.InsertID = 0
	return result, err
}

// createTable makes one with the table's columns and defaults, but without its keys. It leaves ids and generated columns to the INSERT.
func (op *Load) createTable(t *netloop.Task, servers Servers, name string) error {
	load := op.Plan.Load
	var nullable, selected []string
	for _, column := range load.Table.Table.Columns {
		if column.Invisible && !slices.Contains(load.Columns, column) {
			continue
		}
		selected = append(selected, scan.QuoteName(column.Name))
		if column.AutoIncrement || column.Generated {
			nullable = append(nullable, scan.QuoteName(column.Name)+" "+typeOf(column)+" NULL")
		}
	}
	return createWithKeyIfNeeded(t, servers, op.Txn, op.DefaultNode, func(key string) string {
		// The first column is there only so that the list is never empty.
		definitions := strings.Join(append([]string{"_carpool_unused INT INVISIBLE"}, nullable...), ",") + key
		return "CREATE TEMPORARY TABLE " + name + " (" + definitions + ") ENGINE=InnoDB SELECT " + strings.Join(selected, ",") + " FROM " + load.Table.Rule.Model.Quoted + " LIMIT 0"
	})
}

func (op *Load) Describe(*netloop.Task) (Description, error) {
	return Description{Name: "Load", Tier: "load, then insert", Queries: []gateway.Query{op.query()}}, nil
}
