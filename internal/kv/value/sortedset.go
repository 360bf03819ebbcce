package value

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/carpooldb/carpool/internal/kv/store"
)

// maxPackedScores is the most members that the packed form holds, as with Redis's default.
const maxPackedScores = 128

// A SortedSet orders its members by score, and then by their bytes. A rank counts from 0. No score may be NaN.
type SortedSet struct {
	// packed has each member of a small set in order: a byte for its length, its bytes, and eight for its score.
	packed []byte
	large  *largeSortedSet
	length int
}

// A largeSortedSet indexes the same elements twice: by member in a hash table, and by order in a B+ tree.
type largeSortedSet struct {
	byName    scoreTable
	byOrder   rankNode
	nameBytes int
}

func NewSortedSet() *SortedSet { return &SortedSet{} }

func (z *SortedSet) Type() store.Type { return store.SortedSet }

func (z *SortedSet) Len() int { return z.length }

func (z *SortedSet) Bytes() int {
	const header, largeHeader, perElement = 48, 160, 88
	if z.large == nil {
		return header + cap(z.packed)
	}
	return header + largeHeader + z.length*perElement + z.large.nameBytes
}

func (z *SortedSet) Encoding() string {
	if z.large == nil {
		return "listpack"
	}
	return "skiplist"
}

func (z *SortedSet) Clone() store.Object {
	if z.large == nil {
		return &SortedSet{packed: slices.Clone(z.packed), length: z.length}
	}
	return &SortedSet{large: z.toLarge(), length: z.length}
}

func (z *SortedSet) toLarge() *largeSortedSet {
	large := &largeSortedSet{}
	for member, score := range z.All() {
		large.set(member, score)
	}
	return large
}

func (l *largeSortedSet) set(member []byte, score float64) (added bool) {
	e, added := l.byName.findOrAdd(member)
	switch {
	case added:
		l.nameBytes += len(member)
	case e.score == score:
		return false
	default:
		l.byOrder.remove(rankEntry{e.score, e})
	}
	e.score = score
	l.byOrder.insert(rankEntry{score, e})
	return added
}

// unpack reads the packed member at an offset, and returns the offset of the next.
func (z *SortedSet) unpack(at int) (member []byte, score float64, next int) {
	end := at + 1 + int(z.packed[at])
	return z.packed[at+1 : end : end], math.Float64frombits(binary.LittleEndian.Uint64(z.packed[end:])), end + 8
}

// seekPacked returns the offset and rank of the first member for which wanted is true, or those of the end.
func (z *SortedSet) seekPacked(wanted func(member []byte, score float64) bool) (at, rank int) {
	for ; at < len(z.packed); rank++ {
		member, score, next := z.unpack(at)
		if wanted(member, score) {
			break
		}
		at = next
	}
	return at, rank
}

func (z *SortedSet) findPacked(member []byte) (at, rank int, found bool) {
	at, rank = z.seekPacked(func(m []byte, _ float64) bool { return bytes.Equal(m, member) })
	return at, rank, rank < z.length
}

func (z *SortedSet) skipPacked(at, members int) int {
	for range members {
		at += 1 + int(z.packed[at]) + 8
	}
	return at
}

// Set adds a member or changes its score.
func (z *SortedSet) Set(member []byte, score float64) (added bool) {
	if z.large == nil {
		added = !z.Remove(member)
		if z.length < maxPackedScores && len(member) <= maxPackedLength {
			z.insertPacked(member, score)
			return added
		}
		z.large = z.toLarge()
		z.packed = nil
	}
	added = z.large.set(member, score)
	if added {
		z.length++
	}
	return added
}

func (z *SortedSet) insertPacked(member []byte, score float64) {
	if score == 0 {
		score = 0 // turns -0 into 0, as Redis does in a small set
	}
	at, _ := z.seekPacked(func(m []byte, s float64) bool { return s > score || s == score && bytes.Compare(m, member) > 0 })
	entry := append(make([]byte, 0, 1+maxPackedLength+8), byte(len(member)))
	entry = binary.LittleEndian.AppendUint64(append(entry, member...), math.Float64bits(score))
	if need := len(z.packed) + len(entry); need > cap(z.packed) { // doubling would waste a third
		z.packed = append(slices.Grow([]byte(nil), need+need/8), z.packed...)
	}
	z.packed = slices.Insert(z.packed, at, entry...)
	z.length++
}

func (z *SortedSet) Score(member []byte) (float64, bool) {
	if z.large != nil {
		if e := z.large.byName.find(member); e != nil {
			return e.score, true
		}
	} else if at, _, found := z.findPacked(member); found {
		_, score, _ := z.unpack(at)
		return score, true
	}
	return 0, false
}

func (z *SortedSet) Rank(member []byte) (int, bool) {
	if z.large == nil {
		_, rank, found := z.findPacked(member)
		return rank, found
	}
	e := z.large.byName.find(member)
	if e == nil {
		return 0, false
	}
	return z.large.byOrder.countWhile(func(r rankEntry) bool { return r.before(rankEntry{e.score, e}) }), true
}

// CountBelow counts the members with a lower score. If orEqual is set, it also counts those with the same score.
func (z *SortedSet) CountBelow(score float64, orEqual bool) int {
	below := func(s float64) bool { return s < score || orEqual && s == score }
	if z.large != nil {
		return z.large.byOrder.countWhile(func(r rankEntry) bool { return below(r.score) })
	}
	_, rank := z.seekPacked(func(_ []byte, s float64) bool { return !below(s) })
	return rank
}

// CountBefore is like CountBelow, but compares the members' bytes. It is meaningful only if all scores are equal.
func (z *SortedSet) CountBefore(member []byte, orEqual bool) int {
	before := func(m []byte) bool {
		order := bytes.Compare(m, member)
		return order < 0 || orEqual && order == 0
	}
	if z.large != nil {
		return z.large.byOrder.countWhile(func(r rankEntry) bool { return before(r.element.member) })
	}
	_, rank := z.seekPacked(func(m []byte, _ float64) bool { return !before(m) })
	return rank
}

// Remove deletes a member, and reports whether it existed.
func (z *SortedSet) Remove(member []byte) bool {
	if z.large == nil {
		at, _, found := z.findPacked(member)
		if found {
			z.cutPacked(at, 1)
		}
		return found
	}
	e := z.large.byName.remove(member)
	if e == nil {
		return false
	}
	z.large.byOrder.remove(rankEntry{e.score, e})
	z.large.nameBytes -= len(member)
	z.length--
	return true
}

func (z *SortedSet) cutPacked(at, members int) {
	z.packed = slices.Delete(z.packed, at, z.skipPacked(at, members))
	z.length -= members
	if cap(z.packed) > 4*len(z.packed)+256 {
		z.packed = slices.Clone(z.packed)
	}
}

// RemoveRange deletes the members whose ranks are in [from, to).
func (z *SortedSet) RemoveRange(from, to int) {
	switch {
	case to-from == z.length:
		*z = SortedSet{}
	case z.large == nil:
		z.cutPacked(z.skipPacked(0, from), to-from)
	default:
		for range to - from {
			member, _ := z.At(from)
			z.Remove(member)
		}
	}
}

// At returns the member with a rank, which must exist.
func (z *SortedSet) At(rank int) (member []byte, score float64) {
	z.walk(rank, rank+1, false, func(m []byte, s float64) bool {
		member, score = m, s
		return false
	})
	return member, score
}

// All yields the members in order.
func (z *SortedSet) All() iter.Seq2[[]byte, float64] { return z.Range(0, z.length, false) }

// Range yields the members whose ranks are in [from, to), in descending order if reversed is set.
func (z *SortedSet) Range(from, to int, reversed bool) iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) { z.walk(from, to, reversed, yield) }
}

func (z *SortedSet) walk(from, to int, reversed bool, yield func([]byte, float64) bool) {
	if from >= to {
		return
	}
	if z.large != nil {
		z.large.byOrder.walk(from, to, reversed, yield)
		return
	}
	var offsets [maxPackedScores]uint16
	for i, at := 0, z.skipPacked(0, from); i < to-from; i, at = i+1, z.skipPacked(at, 1) {
		offsets[i] = uint16(at)
	}
	if reversed {
		slices.Reverse(offsets[:to-from])
	}
	for _, at := range offsets[:to-from] {
		if member, score, _ := z.unpack(int(at)); !yield(member, score) {
			return
		}
	}
}

// Scan visits about count members from a cursor on, or all of a small set, and returns the next cursor, or 0 at the end. A member
// that stays in a large set throughout is visited exactly once.
func (z *SortedSet) Scan(cursor uint64, count int, visit func(member []byte, score float64)) (next uint64) {
	if z.large != nil {
		return uint64(z.large.byName.scan(uint32(cursor), count, visit))
	}
	for member, score := range z.All() {
		visit(member, score)
	}
	return 0
}
