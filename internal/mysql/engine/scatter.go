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
}

func (op *Scatter) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (result state.Result, err error) {
	run := func() (err error) {
		result, err = servers.Run(t, op.Plan, op.Queries, sink)
		return err
	}
	if op.repeatsNode() {
		err = servers.Consistently(t, run)
	} else {
		err = run() // One query has one snapshot anyway, so this spares a transaction.
	}
	// A sort has all its rows by now, so a client that reads them slowly need hold no connection.
	servers.ReleaseIdle()
	result.Tier = plan.Combined
	return result, err
}

func (op *Scatter) repeatsNode() bool {
	seen := map[int]bool{}
	for i := range op.Queries {
		if seen[op.Queries[i].Node] {
			return true
		}
		seen[op.Queries[i].Node] = true
	}
	return false
}

func (op *Scatter) Describe(*netloop.Task) (Description, error) {
	return Description{Name: "Scatter", Tier: "merge", Queries: op.Queries}, nil
}
