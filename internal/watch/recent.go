package watch

import (
	"sync"
	"time"
)

const (
	// A scrape must not wait for a server that hangs, since that is when it is needed.
	patience = 750 * time.Millisecond
	// An answer is not asked for again so soon. While the next is awaited it stands for so long, in readiness and in metrics.
	freshFor = time.Second
	readyFor = 15 * time.Second
	shownFor = 90 * time.Second
)

// A place is a node, or one of its servers.
type place struct{ node, server string }

// A recent has each place's latest answer to a question that may be slow. Each is asked once at a time.
type recent[T any] struct {
	ask func(place) T

	mu      sync.Mutex
	answers map[place]*answer[T] // it is replaced and never changed
}

type answer[T any] struct {
	value  T
	at     time.Time
	asking chan struct{} // closed unless that is under way
	busy   bool
}

// refresh forgets any other places.
func (r *recent[T]) refresh(places []place) *recent[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept := map[place]*answer[T]{}
	for _, p := range places {
		a := r.answers[p]
		if a == nil {
			a = &answer[T]{}
		}
		if kept[p] = a; a.busy || time.Since(a.at) < freshFor {
			continue
		}
		a.asking, a.busy = make(chan struct{}), true
		go func() {
			value := r.ask(p)
			r.mu.Lock()
			defer r.mu.Unlock()
			a.value, a.at, a.busy = value, time.Now(), false
			close(a.asking)
		}()
	}
	r.answers = kept
	return r
}

// await falls back on the last answers, and leaves out those that are too old.
func (r *recent[T]) await(deadline time.Time, oldest time.Duration) map[place]T {
	r.mu.Lock()
	defer r.mu.Unlock()
	values := map[place]T{}
	for p, a := range r.answers {
		asking := a.asking
		r.mu.Unlock()
		select {
		case <-asking:
		case <-time.After(time.Until(deadline)):
		}
		if r.mu.Lock(); time.Since(a.at) < oldest {
			values[p] = a.value
		}
	}
	return values
}
