package netloop

import (
	"container/heap"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// ErrStopped ends the connections that are open when their group closes.
var ErrStopped = errors.New("shutting down")

var processStart = time.Now()

// A Loop serves its connections on one goroutine.
type Loop struct {
	index    int
	log      *slog.Logger
	driver   driver
	now      time.Duration
	stopping bool
	buffers  bufferPool
	timers   timerHeap
	conns    map[*Conn]struct{}

	tasks     map[*Task]struct{}
	idleTasks Spares[*Task]
	ready     queue[*Task]
	late      queue[Job]
	refeed    queue[*Conn] // hold input that their handler can now take
	ending    queue[*Conn] // have a handler to tell or a socket to close
	unsent    queue[*Conn]
	batch     []*Conn

	inbox struct {
		sync.Mutex
		posted  queue[func()]
		stopped bool
	}
	notified atomic.Bool
}

func newLoop(index int, opts Options) (*Loop, error) {
	l := &Loop{index: index, log: opts.Log, conns: map[*Conn]struct{}{}, tasks: map[*Task]struct{}{}}
	l.idleTasks.Drop = l.dropTask
	l.tick()
	var err error
	l.driver, err = newDriver(l, opts)
	return l, err
}

// Index is the loop's position in its group.
func (l *Loop) Index() int { return l.index }

// Now is the time at which this pass began, on a monotonic clock that all loops share.
func (l *Loop) Now() time.Duration { return l.now }

func (l *Loop) tick() { l.now = time.Since(processStart) }

// Post runs fn on the loop. Any goroutine may call it. It reports false, and
// fn never runs, if the loop has stopped.
func (l *Loop) Post(fn func()) bool {
	l.inbox.Lock()
	defer l.inbox.Unlock()
	if l.inbox.stopped {
		return false
	}
	l.inbox.posted.push(fn)
	if !l.notified.Swap(true) {
		l.driver.wake()
	}
	return true
}

// Call is Post that waits for fn. A loop must not call it.
func (l *Loop) Call(fn func()) {
	done := make(chan struct{})
	if l.Post(func() { defer close(done); fn() }) {
		<-done
	}
}

func (l *Loop) run() {
	for !l.stopping {
		l.driver.poll(l.pollTimeout())
		l.runPosted()
		l.runTimers()
		l.finishPass()
	}
	l.stop()
}

// pollTimeout returns how long the loop may sleep, or -1 for no limit.
func (l *Loop) pollTimeout() time.Duration {
	switch {
	case l.hasWork():
		return 0
	case len(l.timers) > 0:
		return max(l.timers[0].due-l.now, 0)
	}
	return -1
}

func (l *Loop) hasWork() bool {
	return !l.ready.empty() || !l.late.empty() || !l.refeed.empty() || !l.ending.empty() || !l.unsent.empty()
}

func (l *Loop) runPosted() {
	if !l.notified.Load() {
		return
	}
	l.inbox.Lock()
	l.notified.Store(false)
	posted := l.inbox.posted.take()
	l.inbox.Unlock()
	for _, fn := range posted {
		fn()
	}
}

func (l *Loop) finishPass() {
	l.runReady()
	for _, c := range l.refeed.take() {
		c.refeedQueued = false
		c.deliver()
		l.runReady()
		c.settleInput()
	}
	for _, job := range l.late.take() {
		l.Go(job)
	}
	l.runReady()
	l.flush()
	for _, c := range l.ending.take() {
		c.finish()
	}
}

func (l *Loop) flush() {
	l.batch = l.batch[:0]
	requests := 0
	for _, c := range l.unsent.take() {
		if c.prepareSend() {
			l.batch = append(l.batch, c)
			if c.dialled { // requests to servers go first, so that the servers work while the replies to clients are sent
				last := len(l.batch) - 1
				l.batch[requests], l.batch[last] = c, l.batch[requests]
				requests++
			}
		}
	}
	if len(l.batch) > 0 {
		l.driver.send(l.batch)
		clear(l.batch)
	}
}

func (l *Loop) stop() {
	l.inbox.Lock()
	l.inbox.stopped = true
	l.inbox.Unlock()
	l.runPosted()
	l.finishPass()
	for len(l.conns) > 0 || l.hasWork() {
		for c := range l.conns {
			c.Abort(ErrStopped)
		}
		l.finishPass()
	}
	for t := range l.tasks {
		t.stop()
	}
	l.driver.close()
}

// A queue collects items while its last batch is being read, without allocating.
type queue[T any] struct{ items, taken []T }

func (q *queue[T]) push(item T) { q.items = append(q.items, item) }
func (q *queue[T]) empty() bool { return len(q.items) == 0 }

// take returns what was pushed, valid until the next take.
func (q *queue[T]) take() []T {
	clear(q.taken)
	q.items, q.taken = q.taken[:0], q.items
	return q.taken
}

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
