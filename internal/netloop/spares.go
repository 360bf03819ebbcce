package netloop

import (
	"slices"
	"time"
)

const (
	// maxSpares bounds the items of one kind that a loop keeps for reuse. Each client that waits needs its own, and
	// making them anew would cost more than a merged lookup does.
	maxSpares = 16384
	// spareTime is the interval between trims, and so how long an unused item is at least kept.
	spareTime = 10 * time.Second
)

// Spares keeps items for reuse on one loop. It lets go of those that a burst of load has left behind.
type Spares[T any] struct {
	// Drop is called for each item that has gone unused for too long, unless it is nil.
	Drop func(T)

	items []T
	// unused counts the first items, which nobody has taken since the last trim.
	unused  int
	trimmer Timer
}

// Take returns the item that was kept last, and reports false if there is none.
func (s *Spares[T]) Take() (item T, ok bool) {
	last := len(s.items) - 1
	if last < 0 {
		return item, false
	}
	item = s.items[last]
	s.items = slices.Delete(s.items, last, last+1)
	s.unused = min(s.unused, last)
	return item, true
}

// Keep reports false if there are enough items already.
func (s *Spares[T]) Keep(l *Loop, item T) bool {
	if len(s.items) >= maxSpares {
		return false
	}
	s.items = append(s.items, item)
	if s.trimmer.Fire == nil {
		s.trimmer.Fire = func() { s.trim(l) }
	}
	if s.trimmer.place == 0 {
		l.SetTimer(&s.trimmer, spareTime)
	}
	return true
}

func (s *Spares[T]) trim(l *Loop) {
	for i := 0; i < s.unused && s.Drop != nil; i++ {
		s.Drop(s.items[i])
	}
	s.items = slices.Delete(s.items, 0, s.unused)
	s.unused = len(s.items)
	if s.unused > 0 {
		l.SetTimer(&s.trimmer, spareTime)
	}
}
