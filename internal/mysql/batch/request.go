package batch

import (
	"hash/maphash"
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
	Lookup *plan.Lookup
	Args   *plan.Args
	Keys   []plan.Key
	// Server and Want describe the connection that the lookup would borrow if it ran alone.
	Server *backend.Server
	Want   backend.Want
	// These describe the physical table of a lookup on a sharded one.
	Sharded bool
	Shard   int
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
	rows, err := r.batch.rows.writeTo(t, r.member, sink)
	r.CountRows(rows)
	return r.batch.status, err
}

// CountRows says how many rows the lookup found. Later lookups of keys with very many will run alone.
func (r *Request) CountRows(rows uint64) {
	if r.home != nil && !r.Lookup.SingleRow {
		r.home.batcher.large.record(r.home, r.Keys, rows)
	}
}

// Release gives back what the request holds: its share of a batch's rows, or its place among the queries in flight.
// A lookup that runs alone calls it as soon as the server responds. Further calls do nothing.
func (r *Request) Release() {
	switch r.phase {
	case answered:
		r.batch.release()
	case alone:
		r.queue.adapt(r.task.Loop().Now()-r.started, 1)
		r.queue.finishQuery()
	}
	r.phase = idle
	r.batch = nil // A request that is kept for reuse must not keep a large batch alive.
}

const (
	// A lookup that finds more rows than this gains little from merging, and delays the others in its batch.
	manyRows     = 1000
	maxLargeKeys = 8192
)

// largeKeys remembers the keys of lookups that found very many rows. A key is forgotten when a lookup of it finds few.
type largeKeys struct {
	keys map[largeKey]bool
	seed maphash.Seed
}

type largeKey struct {
	queue *queue
	hash  uint64
}

func (l *largeKeys) key(q *queue, key *plan.Key) largeKey {
	return largeKey{q, key.Bits ^ maphash.Bytes(l.seed, key.Text())}
}

func (l *largeKeys) hasAny(q *queue, keys []plan.Key) bool {
	for i := 0; i < len(keys) && len(l.keys) > 0; i++ {
		if l.keys[l.key(q, &keys[i])] {
			return true
		}
	}
	return false
}

func (l *largeKeys) record(q *queue, keys []plan.Key, rows uint64) {
	if rows <= manyRows {
		for i := 0; i < len(keys) && len(l.keys) > 0; i++ {
			delete(l.keys, l.key(q, &keys[i]))
		}
		return
	}
	if l.keys == nil || len(l.keys)+len(keys) > maxLargeKeys {
		*l = largeKeys{keys: map[largeKey]bool{}, seed: maphash.MakeSeed()}
	}
	for i := range keys {
		l.keys[l.key(q, &keys[i])] = true
	}
}
