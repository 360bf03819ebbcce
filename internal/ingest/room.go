package ingest

import "sync"

// A room bounds the memory of a topic's parcels. Sessions that find it full are admitted in
// turn, and only as many as fit: to wake them all would cost more the more there are.
type room struct {
	limit func() int

	mu      sync.Mutex
	used    int
	waiting []claim
}

type claim struct {
	session *session
	size    extent
}

// reserve reports whether a parcel may be made now. If not, its session is admitted later.
func (r *room) reserve(s *session, size extent) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.used >= r.limit() {
		r.waiting = append(r.waiting, claim{s, size})
		return false
	}
	r.used += size.cost()
	return true
}

func (r *room) release(cost int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.used -= cost; len(r.waiting) > 0 && r.used < r.limit(); r.waiting = r.waiting[1:] {
		c := r.waiting[0]
		r.waiting[0], r.used = claim{}, r.used+c.size.cost()
		c.session.conn.Loop().Post(func() { c.session.admit(c.size) })
	}
}

func (r *room) inUse() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.used
}
