package value

import (
	"bytes"
	"hash/maphash"
	"math/bits"
)

const scoreBucketsPerPage = 1024

var scoreSeed = maphash.MakeSeed()

// A scored is an element of a large sorted set.
type scored struct {
	next   *scored // in its bucket
	hash   uint32
	score  float64
	member []byte
}

// A scoreTable is a linear hash table. It has one bucket more than it has elements, so each
// change splits or joins a single bucket, and nothing is ever rehashed as a whole.
type scoreTable struct {
	pages [][]*scored
	last  uint32 // the number of the last bucket
}

func hashOfScored(member []byte) uint32 { return uint32(maphash.Bytes(scoreSeed, member)) }

// mask has the bits of a hash that number its bucket.
func (t *scoreTable) mask(hash uint32) uint32 {
	mask := uint32(1)<<bits.Len32(t.last) - 1
	if unsplit := mask >> 1; hash&unsplit|(mask^unsplit) > t.last {
		return unsplit
	}
	return mask
}

func (t *scoreTable) bucket(hash uint32) **scored {
	i := hash & t.mask(hash)
	return &t.pages[i/scoreBucketsPerPage][i%scoreBucketsPerPage]
}

// link returns what points to a member, or else the end of its bucket.
func (t *scoreTable) link(member []byte, hash uint32) **scored {
	link := t.bucket(hash)
	for *link != nil && ((*link).hash != hash || !bytes.Equal((*link).member, member)) {
		link = &(*link).next
	}
	return link
}

func (t *scoreTable) find(member []byte) *scored {
	if t.last == 0 {
		return nil
	}
	return *t.link(member, hashOfScored(member))
}

func (t *scoreTable) findOrAdd(member []byte) (e *scored, added bool) {
	if t.pages == nil {
		t.pages = [][]*scored{{nil}}
	}
	hash := hashOfScored(member)
	link := t.link(member, hash)
	if *link != nil {
		return *link, false
	}
	e = &scored{hash: hash, member: bytes.Clone(member)}
	*link = e

	page := int(t.last+1) / scoreBucketsPerPage
	if page == len(t.pages) {
		t.pages = append(t.pages, make([]*scored, 0, scoreBucketsPerPage))
	}
	t.pages[page] = append(t.pages[page], nil)
	t.resize(t.last+1, t.bucket(t.last+1))
	return e, true
}

func (t *scoreTable) remove(member []byte) *scored {
	if t.last == 0 {
		return nil
	}
	link := t.link(member, hashOfScored(member))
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

// resize deals out again the one bucket that it affects.
func (t *scoreTable) resize(last uint32, affected **scored) {
	e := *affected
	for t.last, *affected = last, nil; e != nil; {
		bucket, next := t.bucket(e.hash), e.next
		e.next, *bucket = *bucket, e
		e = next
	}
}

// scan goes by hashes with their bits reversed, an order in which every bucket is one run at any size.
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
		if cursor = bits.Reverse32(bits.Reverse32(cursor|^t.mask(cursor)) + 1); cursor == 0 || count <= 0 {
			return cursor
		}
	}
}
