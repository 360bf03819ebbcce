package lane

import (
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/netloop"
)

// Each shard has its own lane, and so few riders. The shards of a server
// take turns, which fills their batches, until one has waited too long.
const (
	maxTurnWait = 2 * time.Millisecond
	// They go singly, or in pairs after so many slow queries in a row.
	slowStreak = 8
)

// A table caps the queries of all its lanes on one server.
type table struct {
	loop     *netloop.Loop
	sharded  bool
	inFlight int
	// width is how many may be in flight now, from narrowest to limit.
	width, limit int
	slow         int     // queries in a row, up to slowStreak
	queue        []*lane // called, and waiting for a place
	singles      *lane   // riders whose batch failed
	timer        netloop.Timer
}

func newTable(ls *Lanes, limit int, sharded bool) *table {
	tb := &table{loop: ls.loop, sharded: sharded, limit: limit}
	tb.width, tb.singles = tb.narrowest(), &lane{owner: ls, table: tb, limit: limit, maxRiders: 1}
	tb.timer.Fire = func() {
		tb.width = min(2*tb.width, tb.limit)
		tb.dispatch()
	}
	return tb
}

func (tb *table) narrowest() int {
	switch {
	case !tb.sharded:
		return tb.limit
	case tb.slow < slowStreak:
		return 1
	}
	return min(2, tb.limit)
}

func (tb *table) observe(quick bool) {
	if tb.slow = min(tb.slow+1, slowStreak); quick {
		tb.slow = 0
	}
}

func (tb *table) dispatch() {
	for len(tb.queue) > 0 && tb.inFlight < tb.width {
		tb.queue[0].depart()
		tb.queue = slices.Delete(tb.queue, 0, 1)
	}
	if len(tb.queue) > 0 && tb.width < tb.limit {
		tb.loop.SetTimer(&tb.timer, tb.queue[0].calledAt+maxTurnWait-tb.loop.Now())
	} else {
		tb.loop.StopTimer(&tb.timer)
	}
}

func (tb *table) land() {
	if tb.inFlight--; len(tb.queue) == 0 {
		tb.width--
	}
	tb.width = max(tb.width, tb.narrowest())
	tb.dispatch()
}
