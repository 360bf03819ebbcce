package engine

import (
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// ShardWrite sends a write to each of one or several shards, and adds up their counts.
type ShardWrite struct {
	Plan    *plan.Plan
	Queries []gateway.Query
}

// newShardWrite returns a ShardWrite that is atomic. One query is that by itself, unless the proxy could still fail
// to hold the rows that it returns.
func newShardWrite(p *plan.Plan, queries []gateway.Query) Operator {
	write := &ShardWrite{Plan: p, Queries: queries}
	if len(queries) == 1 && !p.Sharded.Returns() {
		return write
	}
	return atomically(write, len(queries) > 1 && writeReadsClock(p.Sharded))
}

func (op *ShardWrite) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	return servers.Run(t, op.Plan, op.Queries, sink)
}

func (op *ShardWrite) Describe(*netloop.Task) (Description, error) {
	tier := "each shard"
	if len(op.Queries) == 1 {
		tier = "one shard"
	}
	return Description{Name: "ShardWrite", Tier: tier, Queries: op.Queries}, nil
}
