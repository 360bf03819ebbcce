package combine

import (
	"bytes"
	"container/heap"
	"errors"
	"os"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// Rows past this much, shared between the shards, wait in a temporary file.
const (
	sortMemory = 4 << 20
	minSegment = 16 << 10
)

// ErrDiskLimit reports a sort that needs more temporary space than it may have.
var ErrDiskLimit = errors.New("it needs more temporary space than sort_max_disk")

// A Wait runs what may block, away from the caller's loop.
type Wait func(func())

// A Sorter merges runs that are each in order. It reads each to its end first,
// so that a node's shards need only one connection between them.
type Sorter struct {
	shape       *Shape
	runs        []run
	segmentSize int
	file        *os.File
	size, limit int64
	values      [][]byte
	key         []byte
}

type run struct {
	segments []segment
	tail     []byte // follows the segments
	// long holds the rows that exceed a segment, each of which leaves an empty one in its place.
	// So a merge holds one of them at a time, and not one for each run.
	long []segment

	unread, buffer, key, row []byte
}

type segment struct{ offset, size int64 }

// NewSorter takes so many runs, and so much disk.
func NewSorter(shape *Shape, runs int, diskLimit int64) (*Sorter, error) {
	if !shape.comparable(shape.Order...) {
		return nil, ErrUnsuited
	}
	return &Sorter{shape: shape, runs: make([]run, runs), segmentSize: max(sortMemory/runs, minSegment), limit: diskLimit}, nil
}

// Close frees the disk.
func (s *Sorter) Close() {
	if s.file != nil {
		go s.file.Close() // which can take long for a large one
	}
}

// Add appends a row to a run.
func (s *Sorter) Add(index int, row []byte, wait Wait) (err error) {
	if s.values, err = s.shape.Format.Split(s.values[:0], row); err != nil {
		return err
	}
	r := &s.runs[index]
	s.key = s.shape.appendKey(s.key[:0], s.shape.Order, s.values)
	r.tail = wire.AppendCounted(r.tail, s.key)
	s.key = s.shape.Format.Append(s.key[:0], s.values[:s.shape.Visible()])
	visible := s.key
	if len(visible) > s.segmentSize {
		s.key = nil // other runs are added to during the wait
		at, err := s.spill(visible, wait)
		if r.long, visible = append(r.long, at), nil; err != nil {
			return err
		}
	}
	if r.tail = wire.AppendCounted(r.tail, visible); len(r.tail) < s.segmentSize {
		return nil
	}
	at, err := s.spill(r.tail, wait)
	r.segments, r.tail = append(r.segments, at), r.tail[:0]
	return err
}

func (s *Sorter) spill(data []byte, wait Wait) (at segment, err error) {
	at = segment{s.size, int64(len(data))}
	if s.size += at.size; s.size > s.limit {
		return at, ErrDiskLimit
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "carpool-sort-"); err != nil {
			return at, err
		}
		_ = os.Remove(s.file.Name()) // so that not even a crash leaves it behind
	}
	wait(func() { _, err = s.file.WriteAt(data, at.offset) })
	return at, err
}

func (s *Sorter) read(buffer []byte, at segment, wait Wait) (_ []byte, err error) {
	buffer = slices.Grow(buffer[:0], int(at.size))[:at.size]
	wait(func() { _, err = s.file.ReadAt(buffer, at.offset) })
	return buffer, err
}

func (s *Sorter) advance(r *run, wait Wait) (more bool, err error) {
	switch {
	case len(r.unread) > 0:
	case len(r.segments) > 0:
		r.buffer, err = s.read(r.buffer, r.segments[0], wait)
		r.unread, r.segments = r.buffer, r.segments[1:]
	case len(r.tail) > 0:
		r.unread, r.tail = r.tail, nil
	default:
		return false, nil
	}
	fields := wire.NewReader(r.unread)
	r.key, r.row, r.unread = fields.Counted(), fields.Counted(), fields.Rest()
	return true, err
}

// Each passes on all the rows in order, without their hidden columns.
func (s *Sorter) Each(wait Wait, take func(row []byte) error) error {
	var heads runHeap
	for i := range s.runs {
		if more, err := s.advance(&s.runs[i], wait); err != nil {
			return err
		} else if more {
			heads = append(heads, &s.runs[i])
		}
	}
	heap.Init(&heads)
	var long []byte
	for s.key = s.key[:0]; len(heads) > 0; {
		r := heads[0]
		if bytes.Compare(r.key, s.key) < 0 {
			return wire.Refusef("a shard sent its rows out of order; if a key is compared with values of mixed types, give them its own")
		}
		s.key = append(s.key[:0], r.key...)
		if len(r.row) == 0 {
			var err error
			if long, err = s.read(long, r.long[0], wait); err != nil {
				return err
			}
			r.row, r.long = long, r.long[1:]
		}
		if err := take(r.row); err != nil {
			return err
		}
		switch more, err := s.advance(r, wait); {
		case err != nil:
			return err
		case more:
			heap.Fix(&heads, 0)
		default:
			heap.Pop(&heads)
		}
	}
	return nil
}

type runHeap []*run

func (h runHeap) Len() int           { return len(h) }
func (h runHeap) Less(i, j int) bool { return bytes.Compare(h[i].key, h[j].key) < 0 }
func (h runHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(x any)        { *h = append(*h, x.(*run)) }

func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
