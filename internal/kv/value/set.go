package value

import (
	"encoding/binary"
	"iter"
	"sort"
	"strconv"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
)

const (
	maxPackedMembers  = 128
	maxPackedIntegers = 512
)

// A Set is a dict without values. While it is small and has only integers, it is instead an ascending array of them.
type Set struct{ dict }

func NewSet() *Set { return &Set{dict{width: 2}} }

func (s *Set) Type() store.Type { return store.Set }

func (s *Set) Clone() store.Object { return &Set{s.clone()} }

func (s *Set) Has(member []byte) (found bool) {
	if s.width == 0 {
		_, found = s.Get(member)
	} else {
		_, found = s.findInteger(member)
	}
	return found
}

// Add adds a member, and reports whether it is new.
func (s *Set) Add(member []byte) (added bool) {
	if s.width != 0 {
		n, ok := resp.ParseInt(member)
		if ok {
			i, found := s.search(n)
			if found {
				return false
			}
			if s.count < maxPackedIntegers {
				s.insertInteger(i, n)
				return true
			}
		}
		var spelled dict
		for integer := range s.All() {
			spelled.set(integer, nil, maxPackedMembers)
		}
		s.dict = spelled
	}
	return s.set(member, nil, maxPackedMembers)
}

// Remove deletes a member, and reports whether it existed.
func (s *Set) Remove(member []byte) bool {
	if s.width == 0 {
		return s.dict.Remove(member)
	}
	i, found := s.findInteger(member)
	if found {
		s.splice(i*int(s.width), (i+1)*int(s.width), 0)
		s.count--
	}
	return found
}

// All yields the members. A small set yields them in insertion order, or in ascending order if all are integers.
func (s *Set) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		s.each(func(member, _ []byte) bool { return yield(member) })
	}
}

func (s *Set) findInteger(member []byte) (i int, found bool) {
	if n, ok := resp.ParseInt(member); ok {
		return s.search(n)
	}
	return 0, false
}

func (s *Set) search(n int64) (i int, found bool) {
	i = sort.Search(int(s.count), func(i int) bool { return s.integer(i) >= n })
	return i, i < int(s.count) && s.integer(i) == n
}

// insertInteger makes n member i. It first widens all members if n needs more bytes than they have.
func (s *Set) insertInteger(i int, n int64) {
	width := s.width
	for width < 8 && n != n<<(64-8*width)>>(64-8*width) {
		width *= 2
	}
	if width > s.width {
		narrow := s.dict
		s.dict = dict{width: width}
		for j := range int(narrow.count) {
			s.insertInteger(j, narrow.integer(j))
		}
	}
	var whole [8]byte
	binary.LittleEndian.PutUint64(whole[:], uint64(n))
	copy(s.splice(i*int(width), i*int(width), int(width)), whole[:])
	s.count++
}

func (d *dict) integer(i int) int64 {
	switch d.width {
	case 2:
		return int64(int16(binary.LittleEndian.Uint16(d.packed[2*i:])))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(d.packed[4*i:])))
	}
	return int64(binary.LittleEndian.Uint64(d.packed[8*i:]))
}

func (d *dict) appendInteger(dst []byte, i int) []byte {
	return strconv.AppendInt(dst, d.integer(i), 10)
}

// eachInteger formats each integer into bytes of its own, so that callers may keep members as they can in the other forms.
func (d *dict) eachInteger(yield func(member, _ []byte) bool) {
	const digitsPerByte = 3
	text := make([]byte, 0, digitsPerByte*len(d.packed))
	for i := range int(d.count) {
		text = d.appendInteger(text[len(text):], i)
		if !yield(text[:len(text):len(text)], nil) {
			return
		}
	}
}
