package watch

import (
	"cmp"
	"sync"
	"time"
)

const (
	// A scrape waits no longer than this for a server, since metrics are needed most when a server hangs.
	maxServerWait = 750 * time.Millisecond
	freshFor      = time.Second      // a server is not asked again within this time
	readyFor      = 15 * time.Second // how long readiness trusts an old answer
	shownFor      = 90 * time.Second // how long the metrics show an old answer
)

// An endpoint is a node, or one of its servers.
type endpoint struct{ node, server string }

// An answerCache keeps each endpoint's latest answer to a query that may be slow. An endpoint has at most one query in flight.
type answerCache[T any] struct {
	ask func(endpoint) T

	mu      sync.Mutex
	answers map[endpoint]*answer[T] // it is replaced and never changed
}

type answer[T any] struct {
	value  T
	at     time.Time
	asking chan struct{} // closed when the latest query has ended
	busy   bool
}

// refresh starts a query for each endpoint whose answer is stale, and forgets the endpoints that are not listed.
func (r *answerCache[T]) refresh(endpoints []endpoint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept := map[endpoint]*answer[T]{}
	for _, p := range endpoints {
		a := cmp.Or(r.answers[p], &answer[T]{})
		kept[p] = a
		if a.busy || time.Since(a.at) < freshFor {
			continue
		}
		a.asking, a.busy = make(chan struct{}), true
		go func() {
			value := r.ask(p)
			r.mu.Lock()
			defer r.mu.Unlock()
			a.value = value
			a.at = time.Now()
			a.busy = false
			close(a.asking)
		}()
	}
	r.answers = kept
}

// await waits for the queries in flight until the deadline, and returns the latest answers that are younger than oldest.
func (r *answerCache[T]) await(deadline time.Time, oldest time.Duration) map[endpoint]T {
	r.mu.Lock()
	defer r.mu.Unlock()
	values := map[endpoint]T{}
	for p, a := range r.answers {
		asking := a.asking
		r.mu.Unlock()
		select {
		case <-asking:
		case <-time.After(time.Until(deadline)):
		}
		r.mu.Lock()
		if time.Since(a.at) < oldest {
			values[p] = a.value
		}
	}
	return values
}
