package value

import (
	"bytes"
	"math/bits"
)

const scoreBucketsPerPage = 1024

// A scoredMember is an element of a large sorted set.
type scoredMember struct {
	next   *scoredMember // in its bucket
	hash   uint32
	score  float64
	member []byte
}

// A scoreTable is a linear hash table. It has one bucket more than it has elements, so each
// change splits or joins a single bucket, and nothing is ever rehashed as a whole.
type scoreTable struct {
	pages [][]*scoredMember
	last  uint32 // the number of the last bucket
}

// mask selects the bits of a hash that number its bucket. It has one bit fewer if that bucket has not been split yet.
func (t *scoreTable) mask(hash uint32) uint32 {
	mask := uint32(1)<<bits.Len32(t.last) - 1
	if unsplit := mask >> 1; hash&unsplit|(mask^unsplit) > t.last {
		return unsplit
	}
	return mask
}

func (t *scoreTable) bucket(hash uint32) **scoredMember {
	i := hash & t.mask(hash)
	return &t.pages[i/scoreBucketsPerPage][i%scoreBucketsPerPage]
}

// link returns the pointer that leads to a member, or the nil pointer at the end of its bucket if it is missing.
func (t *scoreTable) link(member []byte, hash uint32) **scoredMember {
	link := t.bucket(hash)
	for *link != nil && ((*link).hash != hash || !bytes.Equal((*link).member, member)) {
		link = &(*link).next
	}
	return link
}

func (t *scoreTable) find(member []byte) *scoredMember {
	if t.last == 0 {
		return nil
	}
	return *t.link(member, hashOf(member))
}

func (t *scoreTable) findOrAdd(member []byte) (e *scoredMember, added bool) {
	if t.pages == nil {
		t.pages = [][]*scoredMember{{nil}}
	}
	hash := hashOf(member)
	link := t.link(member, hash)
	if *link != nil {
		return *link, false
	}
	e = &scoredMember{hash: hash, member: bytes.Clone(member)}
	*link = e

	page := int(t.last+1) / scoreBucketsPerPage
	if page == len(t.pages) {
		t.pages = append(t.pages, make([]*scoredMember, 0, scoreBucketsPerPage))
	}
	t.pages[page] = append(t.pages[page], nil)
	t.resize(t.last+1, t.bucket(t.last+1))
	return e, true
}

func (t *scoreTable) remove(member []byte) *scoredMember {
	if t.last == 0 {
		return nil
	}
	link := t.link(member, hashOf(member))
	e := *link
	if e == nil {
		return nil
	}
	*link = e.next

	page := int(t.last) / scoreBucketsPerPage
	t.resize(t.last-1, t.bucket(t.last))
	t.pages[page] = t.pages[page][:len(t.pages[page])-1]
	if spare := page + 1; spare < len(t.pages) { // one empty page is kept while the size hovers at its edge
		t.pages[spare], t.pages = nil, t.pages[:spare]
	}
	return e
}

// resize sets the number of the last bucket, and redistributes the one bucket that this splits or removes.
func (t *scoreTable) resize(last uint32, affected **scoredMember) {
	e := *affected
	*affected = nil
	t.last = last
	for e != nil {
		bucket, next := t.bucket(e.hash), e.next
		e.next, *bucket = *bucket, e
		e = next
	}
}

// scan visits hashes in bit-reversed order, as Redis does. In that order each bucket is one contiguous range at any size of the
// table, so a cursor stays valid while the table grows or shrinks.
func (t *scoreTable) scan(cursor uint32, count int, visit func(member []byte, score float64)) uint32 {
	if t.last == 0 {
		return 0
	}
	for {
		for e := *t.bucket(cursor); e != nil; e = e.next {
			if bits.Reverse32(e.hash) >= bits.Reverse32(cursor) {
				visit(e.member, e.score)
				count--
			}
		}
		cursor = bits.Reverse32(bits.Reverse32(cursor|^t.mask(cursor)) + 1)
		if cursor == 0 || count <= 0 {
			return cursor
		}
	}
}
