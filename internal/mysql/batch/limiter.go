package batch

import (
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/netloop"
)

// Each shard has queues of its own, so each gets few requests. The shards on one server therefore take turns, which
// fills their batches.
const (
	// Once a shard has waited too long for its turn, more go side by side. It may wait longer if that is filling its batch,
	// since a machine that is short of CPU would only get slower with more and smaller queries.
	turnWaitPerRequest = 2 * time.Millisecond
	maxTurnWait        = 20 * time.Millisecond
	// Shards go one at a time, or in pairs after this many slow queries in a row.
	slowStreak = 8
)

// A limiter caps the queries in flight for all the queues of one logical table, or one join of tables, on one server.
type limiter struct {
	loop     *netloop.Loop
	sharded  bool
	inFlight int
	// width is how many may be in flight now. It is between minWidth and limit.
	width, limit int
	slow         int      // queries in a row, up to slowStreak
	waiting      []*queue // for their turn
	timer        netloop.Timer
	// retries is the queue of requests whose batch failed. It sends each alone.
	retries *queue
}

func newLimiter(batcher *Batcher, limit int, sharded bool) *limiter {
	l := &limiter{loop: batcher.loop, sharded: sharded, limit: limit}
	l.width = l.minWidth()
	l.retries = &queue{batcher: batcher, limiter: l, maxInFlight: limit, maxRequests: 1}
	l.timer.Fire = func() {
		if len(l.waiting) > 0 && l.waiting[0].turnDue() <= l.loop.Now() {
			l.width = min(2*l.width, l.limit)
		}
		l.dispatch()
	}
	return l
}

func (l *limiter) minWidth() int {
	switch {
	case !l.sharded:
		return l.limit
	case l.slow < slowStreak:
		return 1
	}
	return min(2, l.limit)
}

func (l *limiter) observe(quick bool) {
	if quick {
		l.slow = 0
	} else {
		l.slow = min(l.slow+1, slowStreak)
	}
}

func (l *limiter) enqueue(q *queue) {
	l.waiting = append(l.waiting, q)
	l.dispatch()
}

func (l *limiter) dispatch() {
	for len(l.waiting) > 0 && l.inFlight < l.width {
		l.waiting[0].startQuery()
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
	if len(l.waiting) > 0 && l.width < l.limit {
		l.loop.SetTimer(&l.timer, l.waiting[0].turnDue()-l.loop.Now())
	} else {
		l.loop.StopTimer(&l.timer)
	}
}

// turnDue is when the queue should have had its turn.
func (q *queue) turnDue() time.Duration {
	return q.scheduledAt + min(time.Duration(len(q.waiting))*turnWaitPerRequest, maxTurnWait)
}

func (l *limiter) finishQuery() {
	l.inFlight--
	if len(l.waiting) == 0 {
		l.width--
	}
	l.width = max(l.width, l.minWidth())
	l.dispatch()
}
