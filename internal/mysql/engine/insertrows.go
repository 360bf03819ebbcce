package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/batch"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// insertRows is the last step of an Insert. It sends rows that have their shards, and makes one answer of theirs.
type insertRows struct {
	plan     *plan.Plan
	source   *RowSource
	rows     []newRow
	warnings state.Warnings // of working out the rows
	knowsID  bool
	offer    func(alone Operator, q *gateway.Query) *BatchedWrite
}

func (op *insertRows) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	queries, rowsOf := op.queries()
	if len(queries) == 0 { // The server still checks the statement, and describes what it returns.
		queries = []gateway.Query{op.query(op.source.Table.Rule.Model, op.source.Insert.Empty, &wire.Request{})}
		rowsOf = [][]int{nil}
	}
	returned := &reply.Buffer{Budget: op.source.Values.Budget.Remainder()}
	result := state.Result{Warnings: op.warnings}
	written, err := op.write(queries).Execute(t, servers, returned)
	result.Merging = written.Merging
	if err != nil {
		return result, err
	}
	result.Add(written)
	op.report(&result, written.PerQuery, rowsOf, returned)
	sortReturned(returned, rowsOf)
	return result, returned.WriteTo(t, sink)
}

func (op *insertRows) Describe(t *netloop.Task) (Description, error) {
	queries, _ := op.queries()
	return op.write(queries).Describe(t)
}

// write returns the operator that sends the queries.
func (op *insertRows) write(queries []gateway.Query) Operator {
	alone := newShardWrite(op.plan, queries)
	if op.offer == nil || len(queries) != 1 || len(op.rows) == 0 {
		return alone
	}
	q, insert := &queries[0], op.source.Insert
	offered := op.offer(alone, q)
	if op.plan.Write.Row != nil {
		tuple := wire.Request{Binary: q.Binary}
		op.source.appendRow(&tuple, &op.rows[0])
		offered.ShardRow = &batch.Row{Head: insert.Head.Text(q.Args, q.Tables.Names...), Tuple: string(tuple.SQL)}
	}
	return offered
}

// queries returns the statements for the shards, and the numbers of the rows in each.
func (op *insertRows) queries() (queries []gateway.Query, rowsOf [][]int) {
	insert := op.source.Insert
	// Where a row may not be inserted, and the client must be told which were, each goes alone.
	singly := insert.MaySkipRows && (insert.Returns || !op.knowsID && slices.ContainsFunc(op.rows, func(row newRow) bool { return row.generated }))
	singly = singly || insert.MaySkipRows && op.plan.AssignsID()
	var tuples []*wire.Request
	latest := map[int]int{} // the query of each shard that takes further rows
	for i := range op.rows {
		to := op.rows[i].shard
		at, ok := latest[to.Number]
		if ok && !singly && len(tuples[at].Params) < maxInsertParams && (insert.Select == nil || len(tuples[at].SQL) < maxInsertBytes) {
			tuples[at].SQL = append(tuples[at].SQL, ',')
		} else {
			at = len(queries)
			latest[to.Number] = at
			tuples = append(tuples, &wire.Request{Binary: op.source.Args.Binary})
			queries = append(queries, op.query(to, insert.Head, tuples[at]))
			rowsOf = append(rowsOf, nil)
		}
		rowsOf[at] = append(rowsOf[at], i)
		op.source.appendRow(tuples[at], &op.rows[i])
	}
	return queries, rowsOf
}

func (op *insertRows) query(to shard.Shard, head *plan.Template, tuples *wire.Request) gateway.Query {
	args, tables := op.source.Args, tablesOf([]*plan.Ref{op.source.Table}, to)
	q := gateway.ClientQuery(to.Node, args, nil, tables)
	q.Write = func(r *wire.Request) {
		head.Append(r, args, tables.Names)
		r.SQL = append(r.SQL, tuples.SQL...)
		r.Params = append(r.Params, tuples.Params...)
		op.source.Insert.Tail.Append(r, args, tables.Names)
	}
	return q
}

// report sets the ids and the message that one server would give, from the OK of each query.
func (op *insertRows) report(result *state.Result, oks []wire.OK, rowsOf [][]int, returned *reply.Buffer) {
	insert := op.source.Insert
	returnedRow := map[int]bool{}
	for _, query := range returned.Sources {
		returnedRow[query] = true
	}
	var duplicates, idOfLastRow, assignedID uint64
	for query, ok := range oks {
		// Only a statement of several rows has the message "Records: 3  Duplicates: 1  Warnings: 0".
		if counts := state.InfoCounts(ok.Info); len(counts) > 1 {
			duplicates += counts[1]
		} else if ok.AffectedRows != 1 && insert.AllowsDuplicates {
			duplicates++
		}
		for _, i := range rowsOf[query] {
			row := &op.rows[i]
			// A server reports the id of the row that it inserted, or else of the one that it updated.
			inserted := !insert.MaySkipRows || ok.InsertID == row.id || insert.Returns && insert.Ignores && returnedRow[query]
			if row.generated && inserted && (result.GeneratedID == 0 || row.id < result.GeneratedID) {
				result.GeneratedID = row.id
			}
			if op.plan.AssignsID() && ok.AffectedRows != 1 { // Each row has a query, and those are in the rows' order.
				assignedID = ok.InsertID
			}
			if i == len(op.rows)-1 {
				idOfLastRow = ok.InsertID
			}
		}
	}
	result.GeneratedID = cmp.Or(result.GeneratedID, assignedID)
	result.OK.InsertID = cmp.Or(result.GeneratedID, idOfLastRow, result.OK.InsertID)
	if len(op.rows) > 1 || insert.Select != nil {
		result.OK.Info = fmt.Appendf(nil, "Records: %d  Duplicates: %d  Warnings: %d", len(op.rows), duplicates, result.Warnings.Count())
	}
}

// sortReturned puts the rows of RETURNING in the order of the statement's own.
func sortReturned(returned *reply.Buffer, rowsOf [][]int) {
	position := map[*byte]int{} // by the row's address
	taken := map[int]int{}      // by query
	for i, row := range returned.Rows {
		query := returned.Sources[i]
		position[&row[0]] = rowsOf[query][min(taken[query], len(rowsOf[query])-1)]
		taken[query]++
	}
	slices.SortStableFunc(returned.Rows, func(a, b []byte) int { return position[&a[0]] - position[&b[0]] })
}
