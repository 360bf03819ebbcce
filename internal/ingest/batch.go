package ingest

import (
	"encoding/binary"
	"iter"
	"sync"
	"time"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/ingest/sink"
)

const (
	maxBatchEvents = 1000
	maxBatchBytes  = 64 << 10
)

// An eventBatch is the events that one connection sent together. A worker owns it from when it is queued until it is posted back.
type eventBatch struct {
	session    *session
	frames     []byte
	results    []frame.Result
	receivedAt time.Time
	done       bool
}

type batchSize struct{ events, bytes int }

func (s batchSize) cost() int {
	const overhead = 160
	return overhead + s.bytes + s.events
}

// measureBatch returns the size of the next eventBatch in the input, and the error of a bad frame that follows it.
func measureBatch(in []byte, maxFrame int) (size batchSize, _ error) {
	for size.events < maxBatchEvents && size.bytes < maxBatchBytes {
		f, err := frame.Next(in[size.bytes:], maxFrame)
		if f == nil {
			return size, err
		} else if f.Command() != frame.Submit {
			return size, errOutOfPlace
		}
		size.events++
		size.bytes += len(f)
	}
	return size, nil
}

// submits iterates over frames that measureBatch has checked.
func submits(frames []byte) iter.Seq[frame.Frame] {
	return func(yield func(frame.Frame) bool) {
		for rest := frames; len(rest) > 0; {
			size := binary.BigEndian.Uint32(rest)
			if !yield(rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

func appendEvents(events []sink.Event, batches []*eventBatch) []sink.Event {
	for _, batch := range batches {
		for f := range submits(batch.frames) {
			events = append(events, sink.Event{Client: batch.session.client, ID: f.ID(), Payload: f.Payload(), ReceivedAt: batch.receivedAt, Result: frame.Resend})
		}
	}
	return events
}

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
