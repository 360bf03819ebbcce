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
	return result, err
}

func (op *Scatter) Describe(*netloop.Task) (Description, error) {
	return Description{Name: "Scatter", Tier: "merge", Queries: op.Queries}, nil
}
