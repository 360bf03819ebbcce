package netloop

import (
	"container/heap"
	"time"
)

// A Timer calls Fire on its loop. It is meant to be embedded and set many times.
type Timer struct {
	Fire  func()
	due   time.Duration
	place int // position in the heap plus one; 0 when stopped
}

// SetTimer starts t, or moves it if it is running.
func (l *Loop) SetTimer(t *Timer, after time.Duration) {
	t.due = l.now + after
	if t.place == 0 {
		heap.Push(&l.timers, t)
	} else {
		heap.Fix(&l.timers, t.place-1)
	}
}

// StopTimer stops t if it is running.
func (l *Loop) StopTimer(t *Timer) {
	if t.place != 0 {
		heap.Remove(&l.timers, t.place-1)
	}
}

func (l *Loop) runTimers() {
	for len(l.timers) > 0 && l.timers[0].due <= l.now {
		t := l.timers[0]
		l.StopTimer(t)
		t.Fire()
	}
}

type timerHeap []*Timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*Timer)
	*h = append(*h, t)
	t.place = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	t.place = 0
	return t
}
