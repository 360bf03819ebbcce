// Package batch merges lookups that are waiting together into one query, and splits its answer between them.
//
// Lookups that differ only in their keys wait in the same queue. A queue has one query in flight, or a few, and its
// next batch is whatever arrived meanwhile. These rules keep each answer the one that its client would have got alone:
//
//   - No request waits for a batch to fill, and a lone request runs unchanged.
//   - A request joins only a batch that has not been sent, so it sees every commit that finished before it arrived.
//   - The server decides which keys a row equals.
//   - No client gets a row until the whole result is known to be good. After any surprise, each request runs alone.
//
// Reads of other shapes are merged only with identical ones, by a Sharer. Each loop has its own Batcher and Sharer.
// Writes are merged by the process's one WriteBatcher.
package batch

import (
	"maps"
	"unique"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/status"
)

const (
	// The lookups of one table may take this fraction of a pool, so that a locked table delays no other.
	poolFraction = 4
	// Idle queues are dropped whenever there are this many more than before.
	maxIdleQueues = 4096
	// A lookup whose other values have more bytes than this is not merged.
	maxValueBytes   = 1024
	maxSpareBatches = 64
)

// A Batcher holds the queues of one loop.
type Batcher struct {
	loop     *netloop.Loop
	loops    int // in the process, which share each pool
	queues   map[queueKey]*queue
	limiters map[limiterKey]*limiter
	sweepAt  int // the number of queues at which the idle ones are dropped
	large    largeKeys
	sizes    *status.Histogram

	// These are kept so that a lookup allocates nothing.
	shared []byte
	spare  []*batch
}

// A queueKey is all that the requests of one queue have in common.
type queueKey struct {
	form     unique.Handle[string]
	server   *backend.Server
	profile  backend.Profile
	settings unique.Handle[string]
	binary   bool
	shared   string // the physical tables, and the values that must be equal
}

// Lookups of many rows have a limiter of their own, so that slow ones do not delay those of a single row.
type limiterKey struct {
	server    *backend.Server
	tables    string
	singleRow bool
}

// New returns the batcher of one loop, out of so many. It counts the requests of each batch in sizes.
func New(loop *netloop.Loop, loops int, sizes *status.Histogram) *Batcher {
	return &Batcher{
		loop: loop, loops: loops, sizes: sizes, sweepAt: maxIdleQueues,
		queues: map[queueKey]*queue{}, limiters: map[limiterKey]*limiter{},
	}
}

// Submit waits for a request's turn. If it returns plan.Merged, Deliver gives the answer. Otherwise it returns the
// reason why the caller must run the lookup itself. In every case the caller ends with Request.Release.
func (b *Batcher) Submit(t *netloop.Task, r *Request) (plan.MergeStatus, error) {
	b.shared, r.OwnValues = r.AppendValues(b.shared[:0], r.OwnValues[:0])
	if len(b.shared)+len(r.OwnValues) > maxValueBytes {
		b.shared = nil
		r.OwnValues = nil
		return plan.OtherValue, nil
	}
	for _, name := range r.Names {
		b.shared = append(b.shared, name...)
	}
	// The key is spelled out twice, because only inside an index expression does the string need no allocation.
	q := b.queues[queueKey{r.Lookup.Form, r.Server, r.Want.Profile, r.Want.Settings.ID, r.Args.Binary, string(b.shared)}]
	if q == nil {
		q = b.newQueue(r)
		b.queues[queueKey{r.Lookup.Form, r.Server, r.Want.Profile, r.Want.Settings.ID, r.Args.Binary, string(b.shared)}] = q
	}
	r.progress = progress{task: t, home: q, arrived: b.loop.Now(), outcome: plan.Alone}
	if !r.Lookup.SingleRow && b.large.hasAny(q, r.Keys, r.arrived) {
		return plan.ManyRows, nil
	}
	if q.payoff.isPaused(r.arrived) {
		return plan.Paused, nil
	}
	q.add(r)
	return r.await()
}

func (b *Batcher) newQueue(r *Request) *queue {
	if len(b.queues) >= b.sweepAt {
		maps.DeleteFunc(b.queues, func(_ queueKey, q *queue) bool { return q.inFlight == 0 && !q.scheduled })
		maps.DeleteFunc(b.limiters, func(_ limiterKey, l *limiter) bool { return l.inFlight == 0 })
		b.sweepAt = len(b.queues) + maxIdleQueues
	}
	key := limiterKey{r.Server, r.Lookup.Tables, r.Lookup.SingleRow}
	if b.limiters[key] == nil {
		b.limiters[key] = newLimiter(b, max(r.Server.Clients.Limit()/poolFraction/b.loops, 1), r.Sharded)
	}
	return &queue{batcher: b, limiter: b.limiters[key], maxInFlight: 1, maxRequests: r.Lookup.MaxKeys(), maxKeys: r.Lookup.MaxKeys()}
}

// newBatch returns a batch that its queue must release.
func (b *Batcher) newBatch(requests []*Request) *batch {
	var next *batch
	if n := len(b.spare); n > 0 {
		next = b.spare[n-1]
		b.spare = b.spare[:n-1]
	} else {
		next = &batch{batcher: b}
	}
	next.fill(requests)
	return next
}
