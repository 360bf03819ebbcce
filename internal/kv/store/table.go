package store

import (
	"encoding/binary"
	"iter"
)

// A table is one database's part of a stripe. Its directory is indexed by the depth bits of a hash that follow the stripe's bits.
// A segment with a shorter prefix than that fills several neighbouring places of the directory.
type table struct {
	directory []*segment
	depth     uint8
}

func (t *table) index(hash uint64) int          { return int(hash << stripeBits >> (64 - t.depth)) }
func (t *table) segmentOf(hash uint64) *segment { return t.directory[t.index(hash)] }

// span is how many places of the directory point to a segment.
func (t *table) span(s *segment) int { return 1 << (t.depth + stripeBits - s.prefix) }

func (t *table) segments() iter.Seq[*segment] {
	return func(yield func(*segment) bool) {
		for i := 0; i < len(t.directory); i += t.span(t.directory[i]) {
			if !yield(t.directory[i]) {
				return
			}
		}
	}
}

// rebuild replaces the segment that covers hash with a copy that has no dead entries, or with two if it is crowded. It returns
// the change in memory. The caller must free the old segment's block.
func (t *table) rebuild(hash uint64) (grown int) {
	old := t.segmentOf(hash)
	fresh := []*segment{nil}
	if 8*old.count > 5*maxSlots {
		fresh = []*segment{newSegment(old.prefix+1, old.count/2, old.live()), newSegment(old.prefix+1, old.count/2, old.live())}
		if t.span(old) == 1 {
			t.doubleDirectory()
		}
	} else {
		fresh[0] = newSegment(old.prefix, old.count, old.live())
	}
	for e := range old.entries() {
		h := hashOf(old.key(e))
		fresh[int(h<<old.prefix>>63)&(len(fresh)-1)].copyEntry(h, e, old)
	}
	span := t.span(old)
	first := t.index(hash) &^ (span - 1)
	for i := range span {
		t.directory[first+i] = fresh[i*len(fresh)/span]
	}
	for _, s := range fresh {
		grown += s.bytes()
	}
	return grown - old.bytes()
}

func (t *table) doubleDirectory() {
	doubled := make([]*segment, 0, 2*len(t.directory))
	for _, s := range t.directory {
		doubled = append(doubled, s, s)
	}
	t.directory = doubled
	t.depth++
}

func (s *segment) copyEntry(hash uint64, e entry, from *segment) {
	i := s.home(hash)
	for s.slots[i] != emptySlot {
		i = (i + 1) & (len(s.slots) - 1)
	}
	moved := s.allocate(i, hash, e.size())
	copy(moved, e[:e.end()])
	if e[0]&flagBoxed != 0 {
		binary.LittleEndian.PutUint32(moved.value(), s.addBox(from.boxes[e.box()]))
	}
	s.track(moved)
}
