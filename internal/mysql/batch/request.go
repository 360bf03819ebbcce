package batch

import (
	"bytes"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A Request is one client's lookup. Its owner may reuse it after Release.
type Request struct {
	plan.Member
	// Limit is the most rows that it may get.
	Limit uint64
	// OwnValues is room that Submit fills with the values of the lookup's filters.
	OwnValues []byte
	// Server and Want describe the connection that the lookup would borrow if it ran alone.
	Server *backend.Server
	Want   backend.Want
	// These describe the physical tables of a lookup on sharded ones.
	Sharded bool
	Names   []string
	Renames reply.Renames

	progress
}

// progress is what the batcher knows of a request.
type progress struct {
	phase   phase
	task    *netloop.Task
	outcome plan.MergeStatus
	err     error

	// home is the queue of the request's kind. queue differs from it after a batch has failed.
	home, queue      *queue
	arrived, started time.Duration
	// member is the request's position in batch.
	batch  *batch
	member int
}

type phase uint8

const (
	idle     phase = iota
	queued         // in queue.waiting
	inBatch        // whose query is running
	answered       // with its rows in batch
	alone          // run by its owner, and counted among its queue's queries in flight
)

// A lookup of many rows can take any time. So one that has waited this long behind others has its queue start a
// query beyond the usual limits, bounded only by the pool.
const maxWait = 25 * time.Millisecond

func (r *Request) await() (plan.MergeStatus, error) {
	deadline := r.arrived + maxWait
	for r.phase == queued || r.phase == inBatch {
		switch {
		case r.task.Interrupt != nil:
			r.cancel()
			return r.outcome, r.task.Interrupt
		case r.Lookup.SingleRow || r.phase == inBatch:
			r.task.Park()
		case !r.task.ParkUntil(deadline):
			r.queue.startOverdue()
			deadline = r.task.Loop().Now() + maxWait
		}
	}
	return r.outcome, r.err
}

func (r *Request) filtersDifferFrom(other *Request) bool {
	return !bytes.Equal(r.OwnValues, other.OwnValues)
}

func (r *Request) wake(next phase) {
	r.phase = next
	r.task.Wake()
}

func (r *Request) cancel() {
	if r.phase == queued {
		i := slices.Index(r.queue.waiting, r)
		r.queue.waiting = slices.Delete(r.queue.waiting, i, i+1)
	} else {
		r.batch.remove(r.member)
	}
	r.phase = idle
}

// Deliver writes the rows of a merged request, and returns the server's flags. It runs on the request's own task, so
// a client that reads slowly delays nobody else.
func (b *Batcher) Deliver(t *netloop.Task, r *Request, sink reply.RowSink) (wire.Status, error) {
	_, isClient := sink.(*reply.Writer)
	r.batch.headerKept = r.batch.headerKept || !isClient
	return r.batch.status, r.batch.rows.writeTo(t, r.member, sink)
}

// CountRows says how many rows the lookup returned when it ran alone.
func (r *Request) CountRows(rows uint64) {
	mayHaveFoundMore := r.Lookup.Aggregates || rows == r.Limit
	if r.home != nil && (rows > manyRows || !mayHaveFoundMore) {
		r.noteFound(rows)
	}
}

// noteFound takes the number of rows that the lookup's keys have. Later lookups of keys with very many will run alone.
func (r *Request) noteFound(rows uint64) {
	if !r.Lookup.SingleRow {
		r.home.batcher.large.record(r.home, r.Keys, rows, r.task.Loop().Now())
	}
}

// Release gives back what the request holds: its share of a batch's rows, or its place among the queries in flight.
// A lookup that runs alone calls it as soon as the server responds. Further calls do nothing.
func (r *Request) Release() {
	switch r.phase {
	case answered:
		r.batch.release()
	case alone:
		took := r.task.Loop().Now() - r.started
		r.home.payoff.recordAlone(took)
		r.queue.adapt(took, 1)
		r.queue.finishQuery()
	}
	r.phase = idle
	r.batch = nil // A request that is kept for reuse must not keep a large batch alive.
}
