package value

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"
	"unsafe"
)

const dictPageSlots = 2048

var hashSeed = maphash.MakeSeed()

// A dictTable is the large form of a hash or a set. Its entries fill slots 0 to count-1, so picking a random entry is picking a
// random number. It has as many buckets as entries, and splits or joins one bucket with each change (linear hashing), so it grows
// and shrinks without ever stopping to rehash.
type dictTable struct {
	pages        [][]dictSlot
	count, bytes int
}

// Slot i holds entry i, and also the head of bucket i, which is unrelated to that entry. The links next and head are a slot's
// number plus one, or 0 for none.
type dictSlot struct {
	// data is the key's length as a uvarint, the key and the value. A slice would make slots two thirds larger.
	data             *byte
	size, hash, next uint32
	head             uint32
}

func (s *dictSlot) pair() (key, value []byte) {
	data := unsafe.Slice(s.data, s.size)
	length, start := binary.Uvarint(data)
	stop := start + int(length)
	return data[start:stop:stop], data[stop:]
}

// footprint estimates the memory of the slot's data, as the allocator rounds it up.
func (s *dictSlot) footprint() int { return (int(s.size) + 15) &^ 15 }

func (t *dictTable) fill(s *dictSlot, key, value []byte) {
	var room [binary.MaxVarintLen32]byte
	length := binary.AppendUvarint(room[:0], uint64(len(key)))
	data := make([]byte, 0, len(length)+len(key)+len(value))
	data = append(append(append(data, length...), key...), value...)
	t.bytes -= s.footprint()
	s.data, s.size = &data[0], uint32(len(data))
	t.bytes += s.footprint()
}

func (t *dictTable) slot(i uint32) *dictSlot { return &t.pages[i/dictPageSlots][i%dictPageSlots] }

// parentBucket returns the bucket that bucket i was split from.
func parentBucket(i uint32) uint32 { return i &^ (1 << bits.Len32(i) >> 1) }

func (t *dictTable) bucket(hash uint32) *uint32 {
	i := hash & (1<<bits.Len32(uint32(t.count-1)) - 1)
	if i >= uint32(t.count) {
		i = parentBucket(i)
	}
	return &t.slot(i).head
}

func hashOf(key []byte) uint32 { return uint32(maphash.Bytes(hashSeed, key)) }

// find returns a key's slot and the link that points to it, or nils.
func (t *dictTable) find(hash uint32, key []byte) (*dictSlot, *uint32) {
	if t.count == 0 {
		return nil, nil
	}
	for link := t.bucket(hash); *link != 0; {
		s := t.slot(*link - 1)
		if s.hash == hash {
			if k, _ := s.pair(); bytes.Equal(k, key) {
				return s, link
			}
		}
		link = &s.next
	}
	return nil, nil
}

func (t *dictTable) get(key []byte) (value []byte, found bool) {
	s, _ := t.find(hashOf(key), key)
	if s != nil {
		_, value = s.pair()
	}
	return value, s != nil
}

func (t *dictTable) set(key, value []byte) (added bool) {
	hash := hashOf(key)
	if s, _ := t.find(hash, key); s != nil {
		if _, old := s.pair(); len(old) == len(value) {
			copy(old, value)
		} else {
			t.fill(s, key, value)
		}
		return false
	}
	i := uint32(t.count)
	t.addSlot()
	t.rechain(parentBucket(i))
	s := t.slot(i)
	head := t.bucket(hash)
	t.fill(s, key, value)
	s.hash = hash
	s.next, *head = *head, i+1
	return true
}

// rechain moves a bucket's entries to the buckets that they belong in at the current count.
func (t *dictTable) rechain(bucket uint32) {
	link := t.slot(bucket).head
	t.slot(bucket).head = 0
	for link != 0 {
		s := t.slot(link - 1)
		head := t.bucket(s.hash)
		next := s.next
		s.next, *head = *head, link
		link = next
	}
}

// remove deletes a key, and moves the last entry into its slot. Entries therefore only move down, which scan relies on.
func (t *dictTable) remove(key []byte) bool {
	s, link := t.find(hashOf(key), key)
	if s == nil {
		return false
	}
	gap := *link
	last := t.slot(uint32(t.count - 1))
	*link = s.next
	t.bytes -= s.footprint()
	if s != last {
		for link = t.bucket(last.hash); *link != uint32(t.count); {
			link = &t.slot(*link - 1).next
		}
		*link = gap
		*s = dictSlot{data: last.data, size: last.size, hash: last.hash, next: last.next, head: s.head}
	}
	t.count--
	t.rechain(uint32(t.count))
	t.dropSlot()
	return true
}

func (t *dictTable) addSlot() {
	if t.count%dictPageSlots == 0 {
		t.pages = append(t.pages, nil)
	}
	page := &t.pages[len(t.pages)-1]
	if len(*page) == cap(*page) {
		t.resize(page, min(max(2*len(*page), 8), dictPageSlots))
	}
	*page = append(*page, dictSlot{})
	t.count++
}

func (t *dictTable) dropSlot() {
	page := &t.pages[len(t.pages)-1]
	*page = slices.Delete(*page, len(*page)-1, len(*page))
	switch {
	case len(*page) == 0:
		t.resize(page, 0)
		t.pages = t.pages[:len(t.pages)-1]
	case len(*page) < cap(*page)/4:
		t.resize(page, cap(*page)/2)
	}
}

func (t *dictTable) resize(page *[]dictSlot, slots int) {
	t.bytes += (slots - cap(*page)) * int(unsafe.Sizeof(dictSlot{}))
	*page = append(make([]dictSlot, 0, slots), *page...)
}

// scan goes from the last slot down, and its cursor is the number of slots still to visit. An entry that moves meanwhile may be
// visited twice, but is never missed.
func (t *dictTable) scan(cursor uint64, count int, visit func(key, value []byte)) (next uint64) {
	if cursor == 0 || cursor > uint64(t.count) {
		cursor = uint64(t.count)
	}
	for ; cursor > 0 && count > 0; count-- {
		cursor--
		visit(t.slot(uint32(cursor)).pair())
	}
	return cursor
}

func (t *dictTable) clone() *dictTable {
	clone := &dictTable{pages: make([][]dictSlot, len(t.pages)), count: t.count, bytes: t.bytes}
	for i, page := range t.pages {
		clone.pages[i] = append(make([]dictSlot, 0, cap(page)), page...)
		for j := range page {
			clone.pages[i][j].data = &bytes.Clone(unsafe.Slice(page[j].data, page[j].size))[0]
		}
	}
	return clone
}
