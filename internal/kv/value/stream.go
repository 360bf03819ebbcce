package value

import (
	"bytes"
	"iter"
	"slices"
	"sort"

	"github.com/carpooldb/carpool/internal/kv/store"
)

// A Stream is entries in the order of their ids, and the groups that consume them.
type Stream struct {
	// LastID is at least that of the last entry.
	LastID, MaxDeletedID StreamID
	EntriesAdded         uint64

	blocks        []*streamBlock // each has a live entry
	firstID       StreamID
	length, bytes int
	groups        map[string]*Group
}

// NewStream returns an empty one.
func NewStream() *Stream { return &Stream{} }

// Type implements store.Object.
func (s *Stream) Type() store.Type { return store.Stream }

// Len counts the entries.
func (s *Stream) Len() int { return s.length }

// Bytes implements store.Object.
func (s *Stream) Bytes() int {
	const overhead = 112
	return overhead + s.bytes
}

// Encoding implements store.Object.
func (s *Stream) Encoding() string { return "stream" }

// Clone copies the groups too.
func (s *Stream) Clone() store.Object {
	clone := &Stream{firstID: s.firstID, length: s.length, blocks: make([]*streamBlock, len(s.blocks))}
	for i, b := range s.blocks {
		copied := *b
		copied.data = bytes.Clone(b.data)
		clone.blocks[i], clone.bytes = &copied, clone.bytes+copied.bytes()
	}
	clone.restore(s.State())
	return clone
}

// Blocks counts the units of approximate trimming.
func (s *Stream) Blocks() int { return len(s.blocks) }

// FirstID is that of the first entry, or zero.
func (s *Stream) FirstID() StreamID { return s.firstID }

// TopID is that of the last entry, or zero.
func (s *Stream) TopID() StreamID {
	for v := range s.Backward(StreamID{}, MaxStreamID) {
		return v.ID
	}
	return StreamID{}
}

// NextID is the id for an entry that is added at a time. There is none after the last possible one.
func (s *Stream) NextID(nowMillis int64) (StreamID, bool) {
	if uint64(nowMillis) > s.LastID.Millis {
		return StreamID{Millis: uint64(nowMillis)}, true
	}
	return s.LastID.Next()
}

// Append copies an entry, whose id must be after LastID.
func (s *Stream) Append(e StreamEntry) {
	if len(s.blocks) == 0 || !s.blocks[len(s.blocks)-1].hasRoom(e.Fields) {
		s.startBlock(e.ID)
	}
	b := s.blocks[len(s.blocks)-1]
	before := b.bytes()
	if b.add(e); s.length == 0 {
		s.firstID = e.ID
	}
	s.LastID, s.EntriesAdded, s.length, s.bytes = e.ID, s.EntriesAdded+1, s.length+1, s.bytes+b.bytes()-before
}

// startBlock fits the full block to its size, and keeps its buffer for the new one.
func (s *Stream) startBlock(first StreamID) {
	b := &streamBlock{first: first}
	if n := len(s.blocks); n > 0 && cap(s.blocks[n-1].data) <= 2*streamBlockBytes {
		full := s.blocks[n-1]
		b.data, full.data = full.data[:0], bytes.Clone(full.data)
		s.bytes += cap(full.data) - cap(b.data)
	}
	s.blocks, s.bytes = append(s.blocks, b), s.bytes+b.bytes()
}

// blockOf returns the index of the first block that does not end before an id.
func (s *Stream) blockOf(id StreamID) int {
	return sort.Search(len(s.blocks), func(i int) bool { return !s.blocks[i].last.Before(id) })
}

// Range yields the entries from one id to another, both included.
func (s *Stream) Range(from, to StreamID) iter.Seq[StreamView] {
	return func(yield func(StreamView) bool) { s.ascend(from, to, yield) }
}

func (s *Stream) ascend(from, to StreamID, yield func(StreamView) bool) {
	for _, b := range s.blocks[s.blockOf(from):] {
		for at, id, next := b.seek(0, from); at < len(b.data); at, id, next = b.seek(next, from) {
			if to.Before(id) || !yield(b.view(at)) {
				return
			}
		}
	}
}

// Backward is Range from its end.
func (s *Stream) Backward(from, to StreamID) iter.Seq[StreamView] {
	return func(yield func(StreamView) bool) { s.descend(from, to, yield) }
}

func (s *Stream) descend(from, to StreamID, yield func(StreamView) bool) {
	var room [streamBlockEntries]int
	for i := min(s.blockOf(to), len(s.blocks)-1); i >= 0 && !s.blocks[i].last.Before(from); i-- {
		b, offsets := s.blocks[i], room[:0]
		for at, id, next := b.seek(0, from); at < len(b.data) && !to.Before(id); at, id, next = b.seek(next, from) {
			offsets = append(offsets, at)
		}
		for _, at := range slices.Backward(offsets) {
			if !yield(b.view(at)) {
				return
			}
		}
	}
}

// All yields every entry. Its Fields are valid until the stream changes.
func (s *Stream) All() iter.Seq[StreamEntry] {
	return func(yield func(StreamEntry) bool) {
		for v := range s.Range(StreamID{}, MaxStreamID) {
			if !yield(StreamEntry{v.ID, slices.AppendSeq(make([][]byte, 0, v.Len()), v.Fields)}) {
				return
			}
		}
	}
}

func (s *Stream) locate(id StreamID) (block, at int, found bool) {
	if block = s.blockOf(id); block == len(s.blocks) {
		return 0, 0, false
	}
	at, nearest, _ := s.blocks[block].seek(0, id)
	return block, at, at < len(s.blocks[block].data) && nearest == id
}

// Get returns the entry with an id.
func (s *Stream) Get(id StreamID) (StreamView, bool) {
	block, at, found := s.locate(id)
	if !found {
		return StreamView{}, false
	}
	return s.blocks[block].view(at), true
}

// Delete reports whether there was such an entry.
func (s *Stream) Delete(id StreamID) bool {
	block, at, found := s.locate(id)
	if !found {
		return false
	}
	if s.markDeleted(s.blocks[block], at); s.blocks[block].live == 0 {
		s.dropBlock(block)
	}
	if s.MaxDeletedID.Before(id) {
		s.MaxDeletedID = id
	}
	if id == s.firstID {
		s.findFirstID()
	}
	return true
}

func (s *Stream) markDeleted(b *streamBlock, at int) {
	b.data[at] |= streamDeleted
	b.live--
	s.length--
}

func (s *Stream) dropBlock(i int) {
	s.length, s.bytes = s.length-s.blocks[i].live, s.bytes-s.blocks[i].bytes()
	if i == 0 {
		s.blocks[0], s.blocks = nil, s.blocks[1:]
	} else {
		s.blocks = slices.Delete(s.blocks, i, i+1)
	}
}

func (s *Stream) findFirstID() {
	if s.firstID = (StreamID{}); s.length > 0 {
		_, s.firstID, _ = s.blocks[0].seek(0, StreamID{})
	}
}

// A StreamTrim removes the oldest entries while they are more than MaxLen, or before MinID.
type StreamTrim struct {
	MaxLen int
	MinID  StreamID
	// Roughly removes only whole blocks, and no more entries than Limit unless that is 0.
	Roughly bool
	Limit   int
}

// Trim returns how many entries it removed.
func (s *Stream) Trim(t StreamTrim) int {
	before := s.length
	for s.length > 0 {
		b := s.blocks[0]
		if t.Limit > 0 && before-s.length+b.live > t.Limit {
			break
		}
		if s.length-b.live < t.MaxLen && !b.last.Before(t.MinID) {
			if !t.Roughly {
				s.trimFirstBlock(t)
			}
			break
		}
		s.dropBlock(0)
	}
	if s.length < before {
		s.findFirstID()
	}
	return before - s.length
}

func (s *Stream) trimFirstBlock(t StreamTrim) {
	b := s.blocks[0]
	for at, id, next := b.seek(0, StreamID{}); at < len(b.data) && (s.length > t.MaxLen || id.Before(t.MinID)); at, id, next = b.seek(next, id) {
		s.markDeleted(b, at)
	}
	if b.live == 0 {
		s.dropBlock(0)
	}
}

// SetLastID needs an id that is not before TopID.
func (s *Stream) SetLastID(id StreamID) {
	if s.LastID = id; s.length == 0 || !id.Before(s.blocks[len(s.blocks)-1].last) {
		return
	}
	// Deleted entries after the id must go, or the next ones would be out of order.
	b := s.blocks[len(s.blocks)-1]
	end := 0
	for b.written = 0; ; b.written++ {
		entry, _, next := b.read(end)
		if id.Before(entry) {
			break
		}
		b.last, end = entry, next
	}
	b.data = b.data[:end]
}
