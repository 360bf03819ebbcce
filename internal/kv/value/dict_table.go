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

var dictSeed = maphash.MakeSeed()

// A dictTable is the large form of a hash or a set. Its entries fill slots 0 to count-1, so a random one is a random
// number. It has as many buckets as entries, and splits or joins one with each change (linear hashing), so it
// grows and shrinks without ever stopping to rehash.
type dictTable struct {
	pages        [][]dictSlot
	count, bytes int
}

// A dictSlot is an entry, and the head of an unrelated bucket. Links are a slot's number plus one, or 0.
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

// footprint guesses at the allocator's rounding.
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

// parentBucket is the one that bucket i was split from.
func parentBucket(i uint32) uint32 { return i &^ (1 << bits.Len32(i) >> 1) }

func (t *dictTable) bucket(hash uint32) *uint32 {
	i := hash & (1<<bits.Len32(uint32(t.count-1)) - 1)
	if i >= uint32(t.count) {
		i = parentBucket(i)
	}
	return &t.slot(i).head
}

func dictHash(key []byte) uint32 { return uint32(maphash.Bytes(dictSeed, key)) }

// find returns a key's entry and the link to it, or nils.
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
	s, _ := t.find(dictHash(key), key)
	if s != nil {
		_, value = s.pair()
	}
	return value, s != nil
}

func (t *dictTable) set(key, value []byte) (added bool) {
	hash := dictHash(key)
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
	s, head := t.slot(i), t.bucket(hash)
	t.fill(s, key, value)
	s.hash, s.next, *head = hash, *head, i+1
	return true
}

// rechain moves a bucket's entries to where the present count puts them.
func (t *dictTable) rechain(bucket uint32) {
	link := t.slot(bucket).head
	for t.slot(bucket).head = 0; link != 0; {
		s := t.slot(link - 1)
		head := t.bucket(s.hash)
		s.next, *head, link = *head, link, s.next
	}
}

// remove fills the gap with the last entry. So entries only ever move down, which scan relies on.
func (t *dictTable) remove(key []byte) bool {
	s, link := t.find(dictHash(key), key)
	if s == nil {
		return false
	}
	gap, last := *link, t.slot(uint32(t.count-1))
	*link = s.next
	if t.bytes -= s.footprint(); s != last {
		for link = t.bucket(last.hash); *link != uint32(t.count); {
			link = &t.slot(*link - 1).next
		}
		*link, s.data, s.size, s.hash, s.next = gap, last.data, last.size, last.hash, last.next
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
	switch *page = slices.Delete(*page, len(*page)-1, len(*page)); {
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

// scan goes down from the top, and its cursor is the number of slots still to visit. An entry that moves is
// perhaps visited twice, but never missed.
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
