package sink

import (
	"context"
	"encoding/hex"
	"strconv"

	"github.com/carpooldb/carpool/frame"
)

// A Store is the kv door.
type Store interface {
	// Do runs a command that does not block, and returns its error. Sync waits until those so far are stored.
	Do(ctx context.Context, args [][]byte) error
	Sync(ctx context.Context) error
	// Keep exempts a key from eviction.
	Keep(key string)
}

// A Stream appends each event to a stream, as the fields client, id and payload.
type Stream struct {
	store Store
	head  [][]byte
}

// NewStream takes a maxLength of 0 for no cap.
func NewStream(store Store, key string, maxLength int) *Stream {
	store.Keep(key)
	s := &Stream{store, [][]byte{[]byte("XADD"), []byte(key)}}
	if maxLength > 0 {
		s.head = append(s.head, []byte("MAXLEN"), []byte(strconv.Itoa(maxLength)))
	}
	return s
}

// Store stops at the first failure, such as a full store, which no later event would escape.
func (s *Stream) Store(ctx context.Context, events []Event) (failure error) {
	args := append(s.head[:len(s.head):len(s.head)], []byte("*"), []byte("client"), nil, []byte("id"), nil, []byte("payload"), nil)
	values, added := args[len(s.head)+2:], 0
	for i := range events {
		e := &events[i]
		values[0], values[2], values[4] = append(values[0][:0], e.Client...), hex.AppendEncode(values[2][:0], e.ID[:]), e.Payload
		if failure = s.store.Do(ctx, args); failure != nil {
			break
		}
		added++
	}
	if err := s.store.Sync(ctx); err != nil {
		return err
	}
	for i := range added {
		events[i].Result = frame.Stored
	}
	return failure
}

// Workers is one, which keeps each connection's events in order.
func (*Stream) Workers() int { return 1 }

// Close has nothing to free.
func (*Stream) Close() {}
