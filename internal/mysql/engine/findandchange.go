package engine

import (
	"bytes"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// rowsPerStatement is how many rows one statement of the proxy's names. A server tries the branches of a CASE in turn,
// so a statement that gives each row its own values names rowsPerCase.
const (
	rowsPerStatement = 1000
	rowsPerCase      = 200
)

// FindAndChange runs an UPDATE or DELETE that the shards cannot each run for themselves, such as one with a LIMIT, with
// values from other shards, or with a new shard key. It locks the rows with a query, which also computes such values. It
// then changes them by their primary key. It must run within an Atomic.
type FindAndChange struct {
	Route  *plan.ShardRoute
	Args   *plan.Args
	Values ValueReader
	Placer Placer
	Tables Tables
}

// A changedRow is a row that the query has found, with the values that it is to get.
type changedRow struct {
	foundRow
	// identityValues are the literals of identity.
	identityValues []string
	values         []string
	// moves is set if the row may belong in another shard afterwards.
	moves bool
}

func (op *FindAndChange) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	found, warnings, err := op.find(t, servers)
	result := state.Result{Warnings: warnings}
	for i := 0; i < len(found) && err == nil; i++ {
		table := &op.Route.Change.Tables[i]
		change := func(rows []changedRow) error { return op.change(t, servers, table, rows, sink, &result) }
		if slices.ContainsFunc(found[i], func(row changedRow) bool { return row.moves }) {
			mover := rowMover{Table: op.Route.Refs[table.Ref], Change: table, Values: op.Values, Tables: op.Tables, Ignores: op.Route.Change.Ignores}
			err = mover.run(t, servers, found[i], change)
		} else {
			err = change(found[i])
		}
	}
	return result, err
}

// findSQL returns the query, and the column in which each of its values will be stored, if any.
func (op *FindAndChange) findSQL() (sql string, targets []*schema.Column) {
	var items []string
	for _, table := range op.Route.Change.Tables {
		ref := op.Route.Refs[table.Ref]
		items = append(items, identifyingColumns(ref))
		targets = append(targets, make([]*schema.Column, len(namingColumns(ref)))...)
		for _, value := range table.Values {
			items = append(items, value.SQL.Text(op.Args))
			if needsAllDigits(value) {
				items = append(items, "CAST(("+value.SQL.Text(op.Args)+") AS DECIMAL(65,30))")
				targets = append(targets, nil)
			}
			targets = append(targets, value.Column)
		}
		if table.KeepsID != nil {
			items = append(items, table.KeepsID.Text(op.Args))
			targets = append(targets, nil)
		}
	}
	return "SELECT " + strings.Join(items, ",") + op.Route.Change.Find.Text(op.Args) + " FOR UPDATE", targets
}

// needsAllDigits reports whether the query also gives a value as a long DECIMAL. A quotient shows rounded digits, which
// a column would round again.
func needsAllDigits(value plan.NewValue) bool {
	return value.Divides && (value.Column.Class() == schema.Integer || value.Column.DataType == "decimal")
}

// find returns the rows of each table that changes.
func (op *FindAndChange) find(t *netloop.Task, servers Servers) (found [][]changedRow, warnings state.Warnings, err error) {
	change := op.Route.Change
	divides := func(table plan.TableChange) bool {
		return slices.ContainsFunc(table.Values, func(value plan.NewValue) bool { return value.Divides })
	}
	source := valueSource{
		Values: op.Values, Rule: op.Route.Refs[change.Target].Rule, Ignores: change.Ignores,
		Divides: slices.ContainsFunc(change.Tables, divides), ReadsOtherCharsets: namesOtherCharsets(op.Route.Refs),
	}
	sql, targets := op.findSQL()
	rows, err := source.query(t, servers, sql, targets)
	if err != nil {
		return nil, warnings, err
	}
	found = make([][]changedRow, len(change.Tables))
	type tableRow struct {
		table int
		row   foundRow
	}
	seen := map[tableRow]bool{}
	err = rows.each(func(values []shard.Value) error {
		for i := range change.Tables {
			row, rest, err := op.readRow(&change.Tables[i], values)
			if err != nil {
				return err
			}
			values = rest
			if row != nil && !seen[tableRow{i, row.foundRow}] { // A join can find a row twice, and it must change once.
				seen[tableRow{i, row.foundRow}] = true
				found[i] = append(found[i], *row)
			}
		}
		return nil
	})
	return found, rows.warnings, err
}

// readRow takes one table's part of a row of the query. The row is nil where an outer join found none.
func (op *FindAndChange) readRow(table *plan.TableChange, all []shard.Value) (row *changedRow, rest []shard.Value, err error) {
	ref := op.Route.Refs[table.Ref]
	naming, rest := all[:len(namingColumns(ref))], all[len(namingColumns(ref)):]
	var values []shard.Value
	for _, value := range table.Values {
		shown := rest[0]
		if needsAllDigits(value) {
			rest = rest[1:]
		}
		if shown.Kind == shard.Number {
			shown = rest[0]
		}
		values = append(values, shown)
		rest = rest[1:]
	}
	keepsID := true
	if table.KeepsID != nil {
		keepsID = string(rest[0].Data) == "1"
		rest = rest[1:]
	}
	switch {
	case naming[len(naming)-1].Kind == shard.Null:
		return nil, rest, nil
	case !keepsID:
		return nil, nil, ref.ErrIDChange()
	}
	number := 0
	if ref.Key != nil {
		number, err = op.Placer.placeStored(ref.Key, naming[0])
	}
	if err != nil && table.NewKey >= 0 {
		return nil, nil, wire.Refusef("a row of %s is in no shard of its rule; run carpool audit", ref.Rule)
	}
	row = &changedRow{foundRow: newFoundRow(op.Placer, number, naming)}
	row.values = config.Map(values, func(v shard.Value) string { return string(plan.AppendLiteral(nil, v)) })
	if table.NewKey >= 0 {
		row.identityValues = config.Map(naming[1:], op.Placer.literal)
		row.moves = !op.staysIn(ref.Key, number, naming[0], values[table.NewKey])
	}
	return row, rest, nil
}

// staysIn reports whether a row can get its new key where it is.
func (op *FindAndChange) staysIn(key *shard.Key, number int, before, after shard.Value) bool {
	if key.Column.AutoIncrement {
		return bytes.Equal(before.Data, after.Data) && before.Negative == after.Negative // Only an INSERT tells the other proxies of a new id.
	}
	if key.Dated() && len(after.Data) > len(time.DateTime) && !bytes.Equal(before.Data, after.Data) {
		return false // A fraction can be rounded up into the next period.
	}
	placed, err := op.Placer.placeStored(key, after)
	return err == nil && placed == number
}

// change changes some rows of one table where they are, and adds the counts to result.
func (op *FindAndChange) change(t *netloop.Task, servers Servers, table *plan.TableChange, rows []changedRow, sink reply.RowSink, result *state.Result) error {
	ref := op.Route.Refs[table.Ref]
	for _, batch := range op.batches(table, rows) {
		condition := "FALSE" // The server still checks the statement, and describes what it returns.
		if len(batch) > 0 {
			condition = conditionFor(ref, "", config.Map(batch, func(row changedRow) foundRow { return row.foundRow }))
		}
		request := wire.Request{Binary: op.Args.Binary && table.Values == nil} // A text with values is not worth preparing.
		table.Head.Append(&request, op.Args, newValues(ref, table, batch))
		request.SQL = append(request.SQL, " WHERE "+condition...)
		table.Tail.Append(&request, op.Args, nil)
		step, err := op.Values.RunStep(t, servers, request, sink)
		if err != nil {
			return err
		}
		result.Add(step)
	}
	return nil
}

// batches returns the rows of each statement. There is at least one.
func (op *FindAndChange) batches(table *plan.TableChange, rows []changedRow) (batches [][]changedRow) {
	isIdentity := func(c *schema.Column) bool { return slices.Contains(op.Route.Refs[table.Ref].Table.Identity(), c) }
	switch {
	case len(rows) == 0:
		return [][]changedRow{nil}
	case op.Route.Change.RowByRow, len(table.Values) > 0 && slices.ContainsFunc(table.Assigned, isIdentity): // A CASE would see the new identity.
		return slices.Collect(slices.Chunk(rows, 1))
	}
	// Only the order within a shard matters, and each statement need reach few shards.
	slices.SortStableFunc(rows, func(a, b changedRow) int { return a.shard - b.shard })
	if table.Values == nil {
		return slices.Collect(slices.Chunk(rows, rowsPerStatement))
	}
	for ofShard := range byShard(rows) {
		start, size := 0, 0
		for i, row := range ofShard {
			size += len(strings.Join(row.values, ""))
			if i+1-start == rowsPerCase || size >= maxInsertBytes || i == len(ofShard)-1 {
				batches = append(batches, ofShard[start:i+1])
				start, size = i+1, 0
			}
		}
	}
	return batches
}

// byShard yields the runs of rows that are in the same shard.
func byShard(rows []changedRow) iter.Seq[[]changedRow] {
	return func(yield func([]changedRow) bool) {
		for len(rows) > 0 {
			n := slices.IndexFunc(rows, func(row changedRow) bool { return row.shard != rows[0].shard })
			if n < 0 {
				n = len(rows)
			}
			if !yield(rows[:n]) {
				return
			}
			rows = rows[n:]
		}
	}
}

// newValues returns an expression for each of the table's Values, which gives each row its own.
func newValues(ref *plan.Ref, table *plan.TableChange, rows []changedRow) []string {
	identity := "(" + quoteColumns(ref.Table.Identity()) + ")"
	expressions := make([]string, len(table.Values))
	for i, value := range table.Values {
		switch {
		case len(rows) == 0:
			expressions[i] = scan.QuoteName(value.Column.Name)
		case !slices.ContainsFunc(rows, func(row changedRow) bool { return row.values[i] != rows[0].values[i] }):
			expressions[i] = rows[0].values[i]
		default:
			branch := func(row changedRow) string {
				return " WHEN " + identity + "=" + row.identity + " THEN " + row.values[i]
			}
			expressions[i] = "CASE" + strings.Join(config.Map(rows, branch), "") + " END"
		}
	}
	return expressions
}

func (op *FindAndChange) Describe(*netloop.Task) (Description, error) {
	sql, _ := op.findSQL()
	find := sketch(noNode, op.Route.Refs[op.Route.Change.Target].Name, sql)
	return Description{Name: "FindAndChange", Tier: "find, then change by key", Queries: []gateway.Query{find}}, nil
}
