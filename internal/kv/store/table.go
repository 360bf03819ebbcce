package store

import (
	"encoding/binary"
	"iter"
)

// A table is one database's part of a stripe. Its directory is indexed by the hash's bits after the stripe's.
type table struct {
	directory []*segment
	depth     uint8
}

func (t *table) index(hash uint64) int { return int(hash << stripeBits >> (64 - t.depth)) }

// span is how many places of the directory a segment has.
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

// rebuild replaces the segment that holds hash by one without dead entries, or by two if it is crowded.
// It returns the change in memory. The old one's block is left for the caller to free.
func (t *table) rebuild(hash uint64) (grown int) {
	old := t.directory[t.index(hash)]
	fresh := []*segment{nil}
	if 8*old.count > 5*maxSlots {
		fresh = []*segment{newSegment(old.prefix+1, old.count/2, old.live()), newSegment(old.prefix+1, old.count/2, old.live())}
		if t.span(old) == 1 {
			t.deepen()
		}
	} else {
		fresh[0] = newSegment(old.prefix, old.count, old.live())
	}
	for e := range old.entries() {
		h := hashOf(old.key(e))
		fresh[int(h<<old.prefix>>63)&(len(fresh)-1)].adopt(h, e, old)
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

func (t *table) deepen() {
	doubled := make([]*segment, 0, 2*len(t.directory))
	for _, s := range t.directory {
		doubled = append(doubled, s, s)
	}
	t.directory, t.depth = doubled, t.depth+1
}

func (s *segment) adopt(hash uint64, e entry, from *segment) {
	i := s.home(hash)
	for s.slots[i] != emptySlot {
		i = (i + 1) & (len(s.slots) - 1)
	}
	moved := s.claim(i, hash, e.size())
	if copy(moved, e[:e.end()]); e[0]&flagBoxed != 0 {
		binary.LittleEndian.PutUint32(moved.value(), s.addBox(from.boxes[e.box()]))
	}
	s.enter(moved)
}
