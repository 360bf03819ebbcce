package ingest

import "sync"

// A budget bounds the memory of a topic's unstored events. Sessions that find it used up wait in a queue. Freed memory
// is granted to the first of them that fit, because waking all of them would cost more the more there are.
type budget struct {
	limit func() int

	mu      sync.Mutex
	used    int
	waiting []waiter
}

type waiter struct {
	session *session
	size    batchSize
}

// reserve reports whether the session may copy a batch now. If not, the session's admit is called later.
func (b *budget) reserve(s *session, size batchSize) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used >= b.limit() {
		b.waiting = append(b.waiting, waiter{s, size})
		return false
	}
	b.used += size.cost()
	return true
}

func (b *budget) release(cost int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= cost
	for len(b.waiting) > 0 && b.used < b.limit() {
		w := popFront(&b.waiting)
		b.used += w.size.cost()
		w.session.conn.Loop().Post(func() { w.session.admit(w.size) })
	}
}

// popFront removes the first item of a queue, and clears its place so that the collector can free what it points to.
func popFront[T any](queue *[]T) T {
	first := (*queue)[0]
	clear((*queue)[:1])
	*queue = (*queue)[1:]
	return first
}

func (b *budget) inUse() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}
