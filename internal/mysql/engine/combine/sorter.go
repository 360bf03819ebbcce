package combine

import (
	"bytes"
	"container/heap"
	"errors"
	"os"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/protocol/stream"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// The runs share sortMemory, but each gets at least minSegment. Rows beyond that wait in a temporary file.
const (
	sortMemory = 4 << 20
	minSegment = 16 << 10
)

// ErrDiskLimit reports a sort that needs more temporary space than it may have.
var ErrDiskLimit = errors.New("it needs more temporary space than sort_max_disk")

// An Offload runs what may block, away from the caller's loop.
type Offload func(func())

// A Sorter merges runs of rows that are each in order, one run for each shard. It takes every run to its end before
// it merges, so that a node's shards can be read one after another on one connection.
type Sorter struct {
	layout      *RowLayout
	runs        []run
	segmentSize int // the bytes that a run holds in memory before it spills them
	file        *os.File
	size, limit int64 // of the file

	values  [][]byte
	scratch []byte
}

// A run is a series of records, each of which is a key and a row, with their lengths.
type run struct {
	segments []segment // the records that were spilled
	tail     []byte    // the records after those
	// A row that is longer than a segment is spilled by itself, and its record has an empty row. So the merge holds
	// one such row at a time, and not one for each run.
	long []segment

	// The merge uses these.
	key, row []byte // the current record
	unread   []byte // the records after it, in buffer or in what was the tail
	buffer   []byte
}

// A segment is a part of the file.
type segment struct{ offset, size int64 }

// NewSorter returns a sorter for so many runs, whose file may grow to diskLimit bytes, or else ErrUnsuited.
func NewSorter(layout *RowLayout, runs int, diskLimit int64) (*Sorter, error) {
	if !layout.comparable(layout.Order...) {
		return nil, ErrUnsuited
	}
	return &Sorter{layout: layout, runs: make([]run, runs), segmentSize: max(sortMemory/runs, minSegment), limit: diskLimit}, nil
}

// MaxMemory is about the most bytes of rows that the sorter keeps in memory.
func (s *Sorter) MaxMemory() int { return s.segmentSize * len(s.runs) }

// Close frees the disk.
func (s *Sorter) Close() {
	if s.file != nil {
		go s.file.Close() // which can take long for a large one
	}
}

// Add appends a row to a run. While it is in wait, other tasks may add to other runs.
func (s *Sorter) Add(index int, row []byte, wait Offload) (err error) {
	s.values, err = s.layout.split(s.values[:0], row)
	if err != nil {
		return err
	}
	r := &s.runs[index]
	s.scratch = s.layout.appendKey(s.scratch[:0], s.layout.Order, s.values)
	r.tail = wire.AppendCounted(r.tail, s.scratch)
	s.scratch = s.layout.Format.Append(s.scratch[:0], s.values[:s.layout.Visible()])
	visible := s.scratch
	if len(visible) > s.segmentSize {
		s.scratch = nil // Another task must not overwrite visible during the wait.
		at, err := s.spill(visible, wait)
		r.long = append(r.long, at)
		if err != nil {
			return err
		}
		visible = nil
	}
	r.tail = wire.AppendCounted(r.tail, visible)
	if len(r.tail) < s.segmentSize {
		return nil
	}
	at, err := s.spill(r.tail, wait)
	r.segments = append(r.segments, at)
	r.tail = r.tail[:0]
	return err
}

func (s *Sorter) spill(data []byte, wait Offload) (at segment, err error) {
	at = segment{s.size, int64(len(data))}
	s.size += at.size
	if s.size > s.limit {
		return at, ErrDiskLimit
	}
	if s.file == nil {
		s.file, err = stream.TemporaryFile()
		if err != nil {
			return at, err
		}
	}
	wait(func() { _, err = s.file.WriteAt(data, at.offset) })
	return at, err
}

func (s *Sorter) read(buffer []byte, at segment, wait Offload) (_ []byte, err error) {
	buffer = slices.Grow(buffer[:0], int(at.size))[:at.size]
	wait(func() { _, err = s.file.ReadAt(buffer, at.offset) })
	return buffer, err
}

// advance makes a run's next record the current one, and reports false if there is none.
func (s *Sorter) advance(r *run, wait Offload) (more bool, err error) {
	switch {
	case len(r.unread) > 0:
	case len(r.segments) > 0:
		r.buffer, err = s.read(r.buffer, r.segments[0], wait)
		r.unread = r.buffer
		r.segments = r.segments[1:]
	case len(r.tail) > 0:
		r.unread = r.tail
		r.tail = nil
	default:
		return false, nil
	}
	fields := wire.NewReader(r.unread)
	r.key = fields.Counted()
	r.row = fields.Counted()
	r.unread = fields.Rest()
	return true, err
}

// Each passes on all the rows in order, without their hidden columns.
func (s *Sorter) Each(wait Offload, take func(row []byte) error) error {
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
	previousKey := s.scratch[:0]
	for len(heads) > 0 {
		r := heads[0]
		if bytes.Compare(r.key, previousKey) < 0 {
			return wire.Refusef("a shard sent its rows out of order; if a key is compared with values of mixed types, give them its own")
		}
		previousKey = append(previousKey[:0], r.key...)
		if len(r.row) == 0 {
			var err error
			long, err = s.read(long, r.long[0], wait)
			if err != nil {
				return err
			}
			r.row = long
			r.long = r.long[1:]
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
