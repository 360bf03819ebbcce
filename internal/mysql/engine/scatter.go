package engine

import (
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Scatter sends a query to each of several shards, and passes on their rows as they come.
type Scatter struct {
	Plan    *plan.Plan
	Queries []gateway.Query
	Scope   ReadScope
	Check   ColumnCheck
}

func (op *Scatter) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (result state.Result, err error) {
	run := func(servers Servers, sink reply.RowSink) (state.Result, error) {
		return servers.Run(t, op.Plan, op.Queries, sink)
	}
	if len(op.Queries) > 1 {
		result, err = op.Scope.run(t, servers, op.Plan, gateway.NodesOf(op.Queries), sink, run)
	} else {
		result, err = run(servers, sink) // One query has one snapshot anyway, so this spares a transaction.
	}
	// A sort has all its rows by now, so a client that reads them slowly need hold no connection.
	servers.ReleaseIdle()
	result.Tier = plan.Combined
	return result, op.Check.verifyAfter(t, op.Queries, result, err)
}

func (op *Scatter) Describe(*netloop.Task) (Description, error) {
	return Description{Name: "Scatter", Tier: "merge", Queries: op.Queries}, nil
}

// SendQueries is Scatter for an operator that has its own ReadScope, and needs its connections afterwards.
type SendQueries struct {
	Plan    *plan.Plan
	Queries []gateway.Query
	Check   ColumnCheck
}

func (op *SendQueries) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	result, err := servers.Run(t, op.Plan, op.Queries, sink)
	return result, op.Check.verifyAfter(t, op.Queries, result, err)
}

func (op *SendQueries) Describe(*netloop.Task) (Description, error) {
	return Description{Name: "SendQueries", Tier: "merge", Queries: op.Queries}, nil
}

// ScatterUntil is Scatter for a locking query with a LIMIT and no order. It asks one shard after another for the rows
// that are still missing, and so locks no others.
type ScatterUntil struct {
	Plan *plan.Plan
	Rows uint64
	// QueriesFor returns the queries. Each takes its LIMIT from rows, when it is sent.
	QueriesFor func(rows func() uint64) []gateway.Query

	sink reply.RowSink
	sent uint64
}

func (op *ScatterUntil) queries() []gateway.Query {
	return op.QueriesFor(func() uint64 { return op.Rows - op.sent })
}

func (op *ScatterUntil) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (result state.Result, err error) {
	op.sink = sink
	queries := op.queries()
	err = servers.Consistently(t, op.Plan, gateway.NodesOf(queries), func() (err error) {
		result, err = servers.Run(t, op.Plan, queries, op)
		return err
	})
	result.Tier = plan.Combined
	return result, err
}

func (op *ScatterUntil) Begin(header *reply.Header) error { return op.sink.Begin(header) }

func (op *ScatterUntil) Row(t *netloop.Task, source int, row []byte) error {
	op.sent++
	if err := op.sink.Row(t, source, row); err != nil || op.sent < op.Rows {
		return err
	}
	return reply.ErrEnough
}

func (op *ScatterUntil) Describe(*netloop.Task) (Description, error) {
	return Description{Name: "ScatterUntil", Tier: "merge", Queries: op.queries()}, nil
}
