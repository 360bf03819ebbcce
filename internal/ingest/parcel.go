package ingest

import (
	"encoding/binary"
	"iter"
	"time"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/ingest/sink"
)

const (
	parcelEvents = 1000
	parcelBytes  = 64 << 10
)

// A parcel is events that came together on one connection. Its worker has it until it is posted back.
type parcel struct {
	session    *session
	frames     []byte
	results    []frame.Result
	receivedAt time.Time
	done       bool
}

// An extent is the size of a parcel.
type extent struct{ events, bytes int }

// cost is the memory that the parcel takes.
func (e extent) cost() int {
	const overhead = 160
	return overhead + e.bytes + e.events
}

// measure finds the whole Submits at the start of in that make one parcel. A bad frame is an error once it comes first.
func measure(in []byte, maxFrame int) (size extent, _ error) {
	for size.events < parcelEvents && size.bytes < parcelBytes {
		f, err := frame.Next(in[size.bytes:], maxFrame)
		if f != nil && f.Command() != frame.Submit {
			f, err = nil, errOutOfPlace
		}
		if f == nil && size.events == 0 {
			return size, err
		} else if f == nil {
			break
		}
		size.events, size.bytes = size.events+1, size.bytes+len(f)
	}
	return size, nil
}

// submits yields frames that are known to be whole Submits.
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

func unpack(events []sink.Event, batch []*parcel) []sink.Event {
	for _, p := range batch {
		for f := range submits(p.frames) {
			events = append(events, sink.Event{Client: p.session.client, ID: f.ID(), Payload: f.Payload(), ReceivedAt: p.receivedAt, Result: frame.Resend})
		}
	}
	return events
}
