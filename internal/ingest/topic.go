package ingest

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/carpooldb/carpool/internal/config"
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

// A topic gathers the parcels of all its connections, for its sink to store in batches.
type topic struct {
	door     *Door
	settings config.Topic // without the token
	sink     sink.Sink    // nil discards
	room     room
	*counters

	mu      sync.Mutex
	queue   []*parcel
	workers int
	retired bool
	warned  map[string]time.Time
}

// newTopic keeps the counters of any former topic of its name.
func newTopic(d *Door, settings config.Topic, store sink.Sink, former *topic) *topic {
	t := &topic{door: d, settings: settings, sink: store, counters: new(counters), warned: map[string]time.Time{}}
	t.room.limit = func() int { return d.era.Load().MaxPending }
	if former != nil {
		t.counters = former.counters
	}
	if settings.Sink == config.SinkTable {
		t.workers++
		d.working.Go(func() {
			t.store(nil) // so that a fault is logged before any event meets it
			t.work()
		})
	}
	return t
}

// add takes a parcel that has room.
func (t *topic) add(p *parcel) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queue = append(t.queue, p); t.workers < t.sink.Workers() {
		t.workers++
		t.door.working.Go(t.work)
	}
}

// retire closes the sink once the queue is stored. Nothing more may be added.
func (t *topic) retire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.retired = true
	t.closeIfDone()
}

func (t *topic) closeIfDone() {
	if t.retired && t.workers == 0 && t.sink != nil {
		t.door.working.Go(t.sink.Close)
	}
}

func (t *topic) work() {
	var events []sink.Event
	for batch := t.take(); len(batch) > 0; batch = t.take() {
		events = unpack(events[:0], batch)
		if t.batches.Size(len(events)); !t.store(events) {
			time.Sleep(failurePause)
		}
		t.finish(batch, events)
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
		t.closeIfDone()
	}
	return batch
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

// finish gives each parcel its results, and sends it back to its session's loop.
func (t *topic) finish(batch []*parcel, events []sink.Event) {
	freed := 0
	for _, p := range batch {
		for i := range p.results {
			if p.results[i] = events[i].Result; events[i].Cause != nil {
				t.warn("rejected an event", "client", events[i].Client, "cause", fmt.Sprintf("%.300v", events[i].Cause))
			}
		}
		events, freed = events[len(p.results):], freed+extent{len(p.results), len(p.frames)}.cost()
		p.session.conn.Loop().Post(func() { p.session.acknowledge(p) })
	}
	t.room.release(freed)
}

// warn logs each message at most once in a while.
func (t *topic) warn(message string, details ...any) {
	t.mu.Lock()
	due := time.Since(t.warned[message]) > warnInterval
	if due {
		t.warned[message] = time.Now()
	}
	if t.mu.Unlock(); due {
		t.door.log.Warn(message, append([]any{"topic", t.settings.Name}, details...)...)
	}
}
