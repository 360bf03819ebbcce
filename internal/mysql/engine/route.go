package engine

import (
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Route sends a statement to the one node that has all its rows, with the names of the physical tables in it, and
// relays the answer.
type Route struct {
	Plan  *plan.Plan
	Query gateway.Query
}

func (op *Route) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	result, err := servers.Forward(t, op.Plan, &op.Query, sink)
	result.Tier = plan.OneShard
	return result, err
}

func (op *Route) Describe(*netloop.Task) (Description, error) {
	return Description{Name: "Route", Tier: "one shard", Queries: []gateway.Query{op.Query}}, nil
}
