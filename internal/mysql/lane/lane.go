package lane

import (
	"errors"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// A query is slow if it takes this long for each key, and for one more.
	slowKey = 100 * time.Microsecond
	// Smaller batches are not split: a server that is slow from overload needs merging most.
	minShare = 4
)

type lane struct {
	owner           *Lanes
	table           *table
	waiting         []*Rider
	inFlight, limit int
	maxRiders       int
	// called is set from the call for a query until that query has its riders.
	called   bool
	calledAt time.Duration
}

func (l *lane) add(r *Rider) {
	r.state, r.lane = waiting, l
	l.waiting = append(l.waiting, r)
	l.call()
}

// call arranges a query for those waiting, as soon as there is a place for one.
func (l *lane) call() {
	if l.called || len(l.waiting) == 0 || l.inFlight >= l.limit {
		return
	}
	l.called, l.calledAt = true, l.owner.loop.Now()
	l.table.queue = append(l.table.queue, l)
	l.table.dispatch()
}

// observe sets the number of queries in flight. A server reads one query's keys
// in turn, so where a key is slow, as on a disk or far away, more go side by side.
func (l *lane) observe(took time.Duration, keys int) {
	quick := took < time.Duration(keys+1)*slowKey
	switch l.table.observe(quick); {
	case l == l.table.singles:
	case quick:
		l.limit = max(l.limit-1, 1)
	case keys >= minShare:
		l.limit = min(l.limit+1, l.table.limit)
	default:
		l.limit = max(l.limit-1, 2)
	}
}

func (l *lane) depart() {
	l.inFlight++
	l.table.inFlight++
	l.owner.loop.GoLast(l)
}

// land ends one of the lane's queries.
func (l *lane) land() {
	l.inFlight--
	l.table.land()
	l.call()
}

// board removes the first n riders, and calls for another query if some remain.
func (l *lane) board(n int) {
	l.waiting = slices.Delete(l.waiting, 0, n)
	l.called = false
	l.call()
}

// share is how many riders the query that is leaving takes.
func (l *lane) share() int {
	queries := max(l.limit-l.inFlight, 0) + 1
	return min(max((len(l.waiting)+queries-1)/queries, minShare), len(l.waiting), l.maxRiders)
}

// Run makes one query.
func (l *lane) Run(t *netloop.Task) {
	loop := t.Loop()
	if l.share() == 1 {
		l.waiting[0].departed = loop.Now()
		l.waiting[0].wake(alone, nil)
		l.board(1)
		return
	}
	defer l.land()
	if len(l.waiting) == 0 {
		l.board(0)
		return
	}
	c := l.connect(t)
	if c == nil {
		return
	}
	defer c.Release()
	// Those who chose their database after this connection did wait for the next.
	n := 0
	for n < l.share() && (l.waiting[n].Want.Since <= c.UsedAt() || c.Settings.Database == "") {
		n++
	}
	if n == 0 {
		l.board(0)
		return
	}
	b := l.owner.newBatch(l.waiting[:n])
	defer b.close()
	l.board(n)
	departed := loop.Now()
	switch err := b.run(t, c); {
	case err == nil:
		l.observe(loop.Now()-departed, n)
		l.owner.sizes.Size(n)
		l.maxRiders = min(l.maxRiders+1, b.lookup.MaxKeys())
	case errors.Is(err, errTooLarge):
		l.maxRiders = max(n/2, 2)
	}
}

// connect returns nil if it could not, and has then dealt with the riders who waited for it.
func (l *lane) connect(t *netloop.Task) *backend.Conn {
	began, server, want := t.Loop().Now(), l.waiting[0].Server, l.waiting[0].Want
	c, refusal := server.Clients.Get(t, want)
	if refusal == nil {
		for _, r := range l.waiting {
			want.Since = max(want.Since, r.Want.Since)
		}
		if c.Restore(t, want) == nil {
			return c
		}
		c.Release()
	}
	n := 0
	for ; n < len(l.waiting) && l.waiting[n].arrived <= began; n++ {
		if refusal != nil {
			l.waiting[n].wake(finished, refusal)
		} else {
			l.table.singles.add(l.waiting[n])
		}
	}
	l.board(n)
	return nil
}
