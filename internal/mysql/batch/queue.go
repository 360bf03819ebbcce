package batch

import (
	"errors"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// A query is slow if it takes this long for each request, and for one more.
	slowRequest = 100 * time.Microsecond
	// Smaller batches are not split, because a server that is slow from overload needs merging most.
	minBatch = 4
)

func isQuick(took time.Duration, requests int) bool {
	return took < time.Duration(requests+1)*slowRequest
}

// A queue holds the requests that can share a query.
type queue struct {
	batcher *Batcher
	limiter *limiter
	waiting []*Request

	inFlight, maxInFlight int
	maxRequests, maxKeys  int // in one batch
	// scheduled is set from when the queue asks its limiter for a query until that query has taken its requests.
	scheduled   bool
	scheduledAt time.Duration

	payoff  payoff
	samples samples
}

func (q *queue) add(r *Request) {
	r.phase = queued
	r.queue = q
	q.waiting = append(q.waiting, r)
	q.schedule()
}

// schedule asks for a query for the waiting requests, if the queue may have another in flight.
func (q *queue) schedule() {
	if !q.scheduled && len(q.waiting) > 0 && q.inFlight < q.maxInFlight {
		q.scheduled = true
		q.scheduledAt = q.batcher.loop.Now()
		q.limiter.enqueue(q)
	}
}

// startOverdue starts a query for the waiting requests at once, unless one is already waiting for a connection.
func (q *queue) startOverdue() {
	if i := slices.Index(q.limiter.waiting, q); i >= 0 {
		q.limiter.waiting = slices.Delete(q.limiter.waiting, i, i+1)
	} else if q.scheduled {
		return
	}
	q.scheduled = true
	q.startQuery()
}

// adapt sets the number of queries in flight, from how long one took. A server reads one query's keys in turn, so
// where a key is slow, as on a disk or far away, more queries go side by side.
func (q *queue) adapt(took time.Duration, requests int) {
	quick := isQuick(took, requests)
	q.limiter.observe(quick)
	switch {
	case q == q.limiter.retries:
	case quick:
		q.maxInFlight = max(q.maxInFlight-1, 1)
	case requests >= minBatch:
		q.maxInFlight = min(q.maxInFlight+1, q.limiter.limit)
	default:
		q.maxInFlight = max(q.maxInFlight-1, 2)
	}
}

// startQuery lets Run follow once the loop has read all of this pass's input, which may add to the batch.
func (q *queue) startQuery() {
	q.inFlight++
	q.limiter.inFlight++
	q.batcher.loop.GoLast(q)
}

func (q *queue) finishQuery() {
	q.inFlight--
	q.limiter.finishQuery()
	q.schedule()
}

// take removes the first n requests, and asks for another query if some remain.
func (q *queue) take(n int) {
	q.waiting = slices.Delete(q.waiting, 0, n)
	q.scheduled = false
	q.schedule()
}

// batchSize shares the waiting requests between the query that is starting and those that could start beside it. Queries
// that the limiter would hold back do not count: they would only run in turn, with smaller batches.
func (q *queue) batchSize() int {
	beside := min(q.maxInFlight-q.inFlight, q.limiter.width-q.limiter.inFlight)
	queries := max(beside, 0) + 1
	even := (len(q.waiting) + queries - 1) / queries
	return min(max(even, minBatch), len(q.waiting), q.maxRequests)
}

// Run makes one query.
func (q *queue) Run(t *netloop.Task) {
	if q.batchSize() == 1 || len(q.waiting) > 0 && q.payoff.needsComparison() {
		q.payoff.staleness = 0
		q.waiting[0].started = t.Loop().Now()
		q.waiting[0].wake(alone) // Its Release finishes this query.
		q.take(1)
		return
	}
	defer q.finishQuery()
	if len(q.waiting) == 0 { // They were all cancelled.
		q.take(0)
		return
	}
	conn := q.connect(t)
	if conn.Conn == nil {
		return
	}
	defer conn.Release()
	n := q.countJoining(conn)
	if n == 0 {
		q.take(0)
		return
	}
	b := q.batcher.newBatch(q.waiting[:n])
	defer b.finish()
	q.take(n)

	took, err := b.run(t, conn.Conn, &q.samples)
	switch {
	case err == nil && conn.confirm != nil && !conn.confirm():
		b.requeue(q)
	case err == nil:
		q.recordAnswers(b.answer(), n, took)
	case errors.Is(err, errTooLarge) && n > 2:
		q.maxRequests = max(n/2, 2)
	default:
		q.payoff.recordFailure(t.Loop().Now(), took)
	}
}

// recordAnswers takes a batch whose query succeeded, and which answered some of its requests.
func (q *queue) recordAnswers(answered, requests int, took time.Duration) {
	now := q.batcher.loop.Now()
	q.adapt(took, requests)
	q.batcher.sizes.Size(requests)
	q.maxRequests = min(q.maxRequests+1, q.maxKeys)
	if 2*answered < requests {
		q.payoff.recordFailure(now, took)
	} else {
		q.payoff.recordBatch(now, took, requests)
	}
}

// countJoining returns how many of the first waiting requests can go in a batch on conn.
func (q *queue) countJoining(conn readyConn) int {
	size, keys := q.batchSize(), 0
	filtersDiffer := false
	for i, r := range q.waiting[:size] {
		keys += len(r.Keys)
		filtersDiffer = filtersDiffer || r.filtersDifferFrom(q.waiting[0])
		full := keys > q.maxKeys || filtersDiffer && i >= plan.MaxMembers
		// A database can be dropped and created again, and its grants can change. If a client ran USE after this
		// connection did, the connection may be attached to the old one, so that client waits for the next batch.
		outdated := conn.Settings.Database != "" && r.Want.DatabaseSince > conn.UsedAt()
		// A request that came meanwhile may need later writes than conn was checked for, or be a new client's.
		unchecked := r.Want.Mark > conn.mark || conn.CheckLogin(r.Want) != nil
		if full || outdated || unchecked {
			return i
		}
	}
	return size
}

// A readyConn may serve the requests that need no later writes than mark.
type readyConn struct {
	*backend.Conn
	mark uint64
	// confirm is nil unless the server is only presumed to have those writes. See backend.Judge.
	confirm func() bool
}

func makeReady(t *netloop.Task, conn *backend.Conn, want backend.Want) (readyConn, error) {
	ready := readyConn{Conn: conn, mark: want.Mark}
	if judge := conn.Server.Judge; judge != nil {
		ready.confirm = judge.Presume(t, conn, want.Mark)
	}
	if ready.confirm != nil {
		want.Mark = 0
	}
	return ready, conn.MakeReady(t, want)
}

// connect borrows a connection for the next batch. If it cannot, it deals with the requests that waited for it, and
// returns none.
func (q *queue) connect(t *netloop.Task) readyConn {
	began := t.Loop().Now()
	want := q.waiting[0].Want
	conn, refusal := q.waiting[0].Server.Clients.Get(t, want)
	if refusal == nil {
		for _, r := range q.waiting {
			want.DatabaseSince = max(want.DatabaseSince, r.Want.DatabaseSince)
			want.LoggedInAt = max(want.LoggedInAt, r.Want.LoggedInAt)
			want.Mark = max(want.Mark, r.Want.Mark)
		}
		if ready, err := makeReady(t, conn, want); err == nil {
			return ready
		}
		conn.Release()
	}
	n := 0
	for ; n < len(q.waiting) && q.waiting[n].arrived <= began; n++ {
		r := q.waiting[n]
		if refusal == nil { // Alone, each gets its own error for its settings, or does without its database.
			q.limiter.retries.add(r)
		} else {
			r.err = refusal
			r.wake(idle)
		}
	}
	q.take(n)
	return readyConn{}
}
