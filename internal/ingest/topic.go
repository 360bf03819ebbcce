package ingest

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/ingest/sink"
)

const (
	// A batch is whatever gathered while the workers were busy, up to about this much.
	batchEvents  = 2000
	batchBytes   = 128 << 10
	storeTimeout = 30 * time.Second
	// failurePause slows the clients that resend at once.
	failurePause = 100 * time.Millisecond
	warnInterval = 5 * time.Second
)

// A parcel is events that came together on one connection. Its worker has it until it is posted back.
type parcel struct {
	session    *session
	frames     []byte
	results    []frame.Result
	receivedAt time.Time
	done       bool
}

func (p *parcel) cost() int {
	const overhead = 160
	return overhead + len(p.frames) + len(p.results)
}

// A topic gathers the parcels of all its connections, for its sink to store in batches.
type topic struct {
	door *Door
	name string
	sink sink.Sink // nil discards
	*counters

	mu      sync.Mutex
	queue   []*parcel
	pending int // the cost of those queued or being stored
	workers int
	waiting []*session // for room
	warned  map[string]time.Time
}

// hasRoom reports whether a session may add a parcel. If not, it is told when it may ask again.
func (t *topic) hasRoom(s *session) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending < t.door.config.Load().MaxPending {
		return true
	}
	t.waiting = append(t.waiting, s)
	return false
}

func (t *topic) add(p *parcel) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue, t.pending = append(t.queue, p), t.pending+p.cost()
	if t.workers < t.sink.Workers() {
		t.workers++
		t.door.working.Go(t.work)
	}
}

func (t *topic) work() {
	var events []sink.Event
	for batch := t.take(); len(batch) > 0; batch = t.take() {
		events = unpack(events[:0], batch)
		if t.batches.Size(len(events)); !t.store(events) {
			time.Sleep(failurePause)
		}
		rest := events
		for _, p := range batch {
			for i := range p.results {
				if p.results[i] = rest[i].Result; rest[i].Cause != nil {
					t.warn("rejected an event", "client", rest[i].Client, "cause", fmt.Sprintf("%.300v", rest[i].Cause))
				}
			}
			rest = rest[len(p.results):]
		}
		t.finish(batch)
	}
}

// take ends the worker's turn if there is nothing.
func (t *topic) take() (batch []*parcel) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for events, bytes := 0, 0; len(t.queue) > 0 && events < batchEvents && bytes < batchBytes; t.queue[0], t.queue = nil, t.queue[1:] {
		p := t.queue[0]
		batch, events, bytes = append(batch, p), events+len(p.results), bytes+len(p.frames)
	}
	if batch == nil {
		t.workers--
	}
	return batch
}

func unpack(events []sink.Event, batch []*parcel) []sink.Event {
	for _, p := range batch {
		for f := range submits(p.frames) {
			events = append(events, sink.Event{Client: p.session.client, ID: f.ID(), Payload: f.Payload(), ReceivedAt: p.receivedAt, Result: frame.Resend})
		}
	}
	return events
}

func (t *topic) store(events []sink.Event) (ok bool) {
	ctx, cancel := context.WithTimeout(t.door.running, storeTimeout)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			t.door.log.Error("internal error", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	err := t.sink.Store(ctx, events)
	if err != nil && t.door.running.Err() == nil {
		t.warn("cannot store events, so clients are told to resend", "cause", err)
	}
	return err == nil
}

// finish lets the waiting sessions try again once there is room for many, and not at every batch.
func (t *topic) finish(batch []*parcel) {
	freed := 0
	for _, p := range batch {
		freed += p.cost()
		p.session.conn.Loop().Post(func() { p.session.acknowledge(p) })
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending -= freed; t.pending > t.door.config.Load().MaxPending/4*3 {
		return
	}
	for _, s := range t.waiting {
		s.conn.Loop().Post(s.tryAgain)
	}
	t.waiting = nil
}

// warn logs each message at most once in a while.
func (t *topic) warn(message string, details ...any) {
	t.mu.Lock()
	due := time.Since(t.warned[message]) > warnInterval
	if due {
		t.warned[message] = time.Now()
	}
	if t.mu.Unlock(); due {
		t.door.log.Warn(message, append([]any{"topic", t.name}, details...)...)
	}
}
