package engine

import (
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// PassThrough sends a statement whole to one server, and relays the answer. It runs whatever names no table with a rule.
type PassThrough struct {
	Plan  *plan.Plan
	Query gateway.Query
}

func (op *PassThrough) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	result, err := servers.Forward(t, op.Plan, &op.Query, sink)
	result.Tier = plan.Unsharded
	return result, err
}

func (op *PassThrough) Describe(*netloop.Task) (Description, error) {
	return Description{Name: "PassThrough", Tier: "unsharded", Queries: []gateway.Query{op.Query}}, nil
}
