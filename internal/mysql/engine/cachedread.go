package engine

import (
	"cmp"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/batch"
	"github.com/carpooldb/carpool/internal/mysql/cache"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A Cache holds the answers to reads. *cache.Reader implements it, and documents each method.
type Cache interface {
	Find(t *netloop.Task, read *cache.Read) cache.Found
	WhyNotCached(t *netloop.Task, read *cache.Read) plan.CacheStatus
}

// CachedRead answers a read from the cache. If the cache lacks the answer, Input runs the read, and the cache may keep that.
type CachedRead struct {
	Cache        Cache
	Chooser      ServerChooser
	Read         cache.Read
	Input        Operator
	Capabilities wire.Capability
	Memory       *netloop.Budget
	// Shared is the read of the SharedRead that Input may have.
	Shared *batch.Read

	header reply.Header // its memory is reused
}

func (op *CachedRead) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (result state.Result, err error) {
	found := op.Cache.Find(t, &op.Read)
	switch {
	case found.Fill != nil:
		defer found.Fill.Close(t)
		return op.fill(t, servers, sink, found)
	case found.Entry != nil:
		op.Read.Session.LastCommand = backend.CommandMark{} // No connection has this client's diagnostics.
		return found.Entry.Result(), op.send(t, sink, &found.Entry.Answer)
	}
	result, err = op.Input.Execute(t, servers, sink)
	found.Bypass.End(t.Loop().Now())
	result.Caching = found.Status
	return result, err
}

// fill holds the rows until the run has ended, so that a client which reads slowly delays no other.
func (op *CachedRead) fill(t *netloop.Task, servers Servers, sink reply.RowSink, found cache.Found) (state.Result, error) {
	op.Chooser.ReadAllWrites()
	op.Shared.ForCache = true
	if found.Status == plan.Compared {
		servers.UsePrimaries()
		op.Shared.MayUseReplicas = false
	}
	fill := found.Fill
	rows := &heldRows{held: &fill.Answer, sink: sink, memory: netloop.Claim{Budget: op.Memory}}
	defer rows.close()
	rows.release = func(t *netloop.Task) error {
		fill.GiveUp(t)
		return op.send(t, sink, &fill.Answer)
	}
	result, err := op.Input.Execute(t, servers, rows)
	if rows.held == nil {
		result.Caching = plan.LargeAnswer
		return result, err
	}
	result.Caching = fill.Store(t, &result, err)
	return result, cmp.Or(op.send(t, sink, &fill.Answer), err)
}

func (op *CachedRead) send(t *netloop.Task, sink reply.RowSink, answer *cache.Answer) error {
	return answer.Send(t, sink, &op.header, op.Capabilities)
}

func (op *CachedRead) Describe(t *netloop.Task) (Description, error) {
	description, err := describeOver(t, "CachedRead", op.Input)
	switch status := op.Cache.WhyNotCached(t, &op.Read); status {
	case plan.Hit:
		description.Name += ", which has the answer"
	case plan.Cacheable:
	default:
		description.Reason = "not cached: " + status.String()
	}
	return description, err
}
