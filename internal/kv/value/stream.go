package value

import (
	"bytes"
	"iter"
	"slices"
	"sort"

	"github.com/carpooldb/carpool/internal/kv/store"
)

// A Stream holds entries in the order of their ids, and the groups that consume them.
type Stream struct {
	// LastID is at least the id of the last entry.
	LastID, MaxDeletedID StreamID
	EntriesAdded         uint64

	blocks        []*streamBlock // each has a live entry
	firstID       StreamID
	length, bytes int
	groups        map[string]*Group
}

// A StreamEntry is one entry of a stream. Fields alternates names and values.
type StreamEntry struct {
	ID     StreamID
	Fields [][]byte
}

func NewStream() *Stream { return &Stream{} }

func (s *Stream) Type() store.Type { return store.Stream }

func (s *Stream) Len() int { return s.length }

func (s *Stream) Bytes() int {
	const overhead = 112
	return overhead + s.bytes
}

func (s *Stream) Encoding() string { return "stream" }

// Clone copies the stream with its groups.
func (s *Stream) Clone() store.Object {
	clone := &Stream{
		LastID: s.LastID, MaxDeletedID: s.MaxDeletedID, EntriesAdded: s.EntriesAdded,
		firstID: s.firstID, length: s.length, blocks: make([]*streamBlock, len(s.blocks)),
	}
	for i, b := range s.blocks {
		copied := *b
		copied.data = bytes.Clone(b.data)
		clone.blocks[i] = &copied
		clone.bytes += copied.bytes()
	}
	for _, g := range s.groups {
		g.copyTo(clone)
	}
	return clone
}

// Blocks counts the blocks, which are the units of approximate trimming.
func (s *Stream) Blocks() int { return len(s.blocks) }

// FirstID returns the id of the first entry, or zero if the stream is empty.
func (s *Stream) FirstID() StreamID { return s.firstID }

// LastEntryID returns the id of the last entry, or zero if the stream is empty.
func (s *Stream) LastEntryID() StreamID {
	for v := range s.Backward(StreamID{}, MaxStreamID) {
		return v.ID
	}
	return StreamID{}
}

// NextID returns the id for an entry that is added now. It reports false if the stream has used the last possible id.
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
	s.bytes -= b.bytes()
	b.add(e)
	s.bytes += b.bytes()
	if s.length == 0 {
		s.firstID = e.ID
	}
	s.LastID = e.ID
	s.EntriesAdded++
	s.length++
}

// startBlock adds an empty block. The full block gets a copy of its data with no spare capacity, and the new block reuses its
// buffer.
func (s *Stream) startBlock(first StreamID) {
	b := &streamBlock{first: first}
	if n := len(s.blocks); n > 0 && cap(s.blocks[n-1].data) <= 2*streamBlockBytes {
		full := s.blocks[n-1]
		b.data, full.data = full.data[:0], bytes.Clone(full.data)
		s.bytes += cap(full.data) - cap(b.data)
	}
	s.blocks = append(s.blocks, b)
	s.bytes += b.bytes()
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

// Backward is like Range, in descending order.
func (s *Stream) Backward(from, to StreamID) iter.Seq[StreamView] {
	return func(yield func(StreamView) bool) { s.descend(from, to, yield) }
}

func (s *Stream) descend(from, to StreamID, yield func(StreamView) bool) {
	var room [streamBlockEntries]int
	for i := min(s.blockOf(to), len(s.blocks)-1); i >= 0 && !s.blocks[i].last.Before(from); i-- {
		b := s.blocks[i]
		offsets := room[:0]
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

// All yields every entry. An entry's Fields are valid until the stream changes.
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
	block = s.blockOf(id)
	if block == len(s.blocks) {
		return 0, 0, false
	}
	at, nearest, _ := s.blocks[block].seek(0, id)
	return block, at, at < len(s.blocks[block].data) && nearest == id
}

func (s *Stream) Get(id StreamID) (StreamView, bool) {
	block, at, found := s.locate(id)
	if !found {
		return StreamView{}, false
	}
	return s.blocks[block].view(at), true
}

// Delete removes an entry, and reports whether it existed.
func (s *Stream) Delete(id StreamID) bool {
	block, at, found := s.locate(id)
	if !found {
		return false
	}
	s.markDeleted(s.blocks[block], at)
	if s.blocks[block].live == 0 {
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
	s.length -= s.blocks[i].live
	s.bytes -= s.blocks[i].bytes()
	if i == 0 {
		s.blocks[0], s.blocks = nil, s.blocks[1:]
	} else {
		s.blocks = slices.Delete(s.blocks, i, i+1)
	}
}

func (s *Stream) findFirstID() {
	s.firstID = StreamID{}
	if s.length > 0 {
		_, s.firstID, _ = s.blocks[0].seek(0, StreamID{})
	}
}

// A StreamTrim says to remove the oldest entries while there are more than MaxLen, or while their ids are before MinID.
type StreamTrim struct {
	MaxLen int
	MinID  StreamID
	// Approximate removes only whole blocks, and no more entries than Limit unless that is 0.
	Approximate bool
	Limit       int
}

// Trim removes the oldest entries as t says, and returns how many it removed.
func (s *Stream) Trim(t StreamTrim) int {
	before := s.length
	for s.length > 0 {
		b := s.blocks[0]
		if t.Limit > 0 && before-s.length+b.live > t.Limit {
			break
		}
		if s.length-b.live < t.MaxLen && !b.last.Before(t.MinID) {
			if !t.Approximate {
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

// SetLastID sets LastID to an id, which must not be before LastEntryID.
func (s *Stream) SetLastID(id StreamID) {
	s.LastID = id
	if s.length == 0 || !id.Before(s.blocks[len(s.blocks)-1].last) {
		return
	}
	// Deleted entries after the id are cut off, or entries that are appended later would be out of order.
	b := s.blocks[len(s.blocks)-1]
	end := 0
	for b.written = 0; ; b.written++ {
		entry, _, next := b.read(end)
		if id.Before(entry) {
			break
		}
		b.last = entry
		end = next
	}
	b.data = b.data[:end]
}
