package value

import (
	"bytes"
	"iter"

	"github.com/carpooldb/carpool/internal/kv/store"
)

// An End is the front or the back of a list.
type End uint8

const (
	Front End = iota
	Back
)

func (e End) opposite() End { return e ^ 1 }

// A List is a doubly linked list of chunks, none of them empty.
type List struct {
	ends [2]*listChunk
	// spare is the last chunk that was emptied. Reusing it lets a steady queue allocate nothing.
	spare        *listChunk
	count, bytes int
}

func NewList() *List { return &List{} }

func (l *List) Type() store.Type { return store.List }

func (l *List) Len() int { return l.count }

func (l *List) Bytes() int {
	const overhead = 48
	if l.spare != nil {
		return overhead + l.bytes + listChunkOverhead + len(l.spare.buf)
	}
	return overhead + l.bytes
}

func (l *List) Encoding() string {
	if l.ends[Front] == l.ends[Back] && l.ends[Front].fits(0) {
		return "listpack"
	}
	return "quicklist"
}

func (l *List) Clone() store.Object {
	clone := &List{count: l.count}
	for c := l.ends[Front]; c != nil; c = c.link[Back] {
		clone.attach(&listChunk{buf: bytes.Clone(c.framed()), hi: c.hi - c.lo, count: c.count}, clone.ends[Back], Back)
	}
	return clone
}

// attach links c on one side of the chunk beside, which is nil if the list has no chunk yet.
func (l *List) attach(c, beside *listChunk, side End) {
	c.link[side.opposite()], c.link[side] = beside, nil
	if beside != nil {
		c.link[side] = beside.link[side]
	}
	for end := range End(2) {
		*l.linkTo(c, end) = c
	}
	l.bytes += listChunkOverhead + len(c.buf)
}

// linkTo returns the pointer that leads to c from one side.
func (l *List) linkTo(c *listChunk, side End) **listChunk {
	if neighbour := c.link[side]; neighbour != nil {
		return &neighbour.link[side.opposite()]
	}
	return &l.ends[side]
}

func (l *List) detach(c *listChunk) {
	for end := range End(2) {
		*l.linkTo(c, end) = c.link[end.opposite()]
	}
	l.bytes -= listChunkOverhead + len(c.buf)
	if len(c.buf) == listChunkSize {
		*c = listChunk{buf: c.buf}
		l.spare = c
	}
}

// addChunk attaches an empty chunk with room for size bytes.
func (l *List) addChunk(beside *listChunk, side End, size int) *listChunk {
	var c *listChunk
	switch small := size <= listChunkSize/8; {
	case small && l.spare != nil:
		c, l.spare = l.spare, nil
	case small && l.bytes > 4*listChunkSize:
		c = &listChunk{buf: allocate(listChunkSize)}
	default:
		c = &listChunk{buf: allocate(size)}
	}
	l.attach(c, beside, side)
	return c
}

func (l *List) resize(c *listChunk, size int, room End) {
	buf := allocate(size)
	l.bytes += len(buf) - len(c.buf)
	c.moveTo(buf, room)
}

// extend grows a chunk by size bytes at one end, and returns them.
func (l *List) extend(c *listChunk, end End, size int) []byte {
	switch need := c.size() + size; {
	case end == Front && size <= int(c.lo), end == Back && size <= len(c.buf)-int(c.hi):
	case need <= len(c.buf):
		c.moveTo(c.buf, end)
	default:
		l.resize(c, min(need+need/2, listChunkSize), end)
	}
	if end == Front {
		c.lo -= int32(size)
		return c.framed()[:size]
	}
	c.hi += int32(size)
	return c.framed()[c.size()-size:]
}

// pushAt adds v at one end of a chunk, or in a new chunk on that side if it does not fit.
func (l *List) pushAt(c *listChunk, end End, v []byte) {
	size := framedSize(v)
	if !c.fits(size) {
		c = l.addChunk(c, end, size)
	}
	frameElement(l.extend(c, end, size), v)
	c.count++
	l.count++
}

// Push adds a copy of v at one end. v must not point into the list.
func (l *List) Push(end End, v []byte) { l.pushAt(l.ends[end], end, v) }

// Pop removes and returns the element at one end. The list must not be empty.
func (l *List) Pop(end End) []byte {
	c := l.ends[end]
	v := c.pop(end)
	l.count--
	if c.count == 0 {
		l.detach(c)
	}
	l.shrink()
	return v
}

// shrink frees the spare capacity of a list that has become short.
func (l *List) shrink() {
	const worthwhile = 512
	if c := l.ends[Front]; c != nil && c == l.ends[Back] && len(c.buf) > worthwhile && c.size() < len(c.buf)/4 {
		l.resize(c, 2*c.size(), Back)
		l.spare = nil
	}
}

// Drop removes n elements from one end. The list must have that many.
func (l *List) Drop(end End, n int) {
	l.count -= n
	for n > 0 {
		if c := l.ends[end]; int(c.count) <= n {
			n -= int(c.count)
			l.detach(c)
		} else {
			n--
			c.pop(end)
		}
	}
	l.shrink()
}

// seek returns the chunk of element i, the element's index within it, and its offset in the chunk's framed bytes.
func (l *List) seek(i int) (c *listChunk, within, offset int) {
	if i < l.count/2 {
		for c = l.ends[Front]; i >= int(c.count); c = c.link[Back] {
			i -= int(c.count)
		}
		return c, i, c.offset(i)
	}
	i -= l.count
	for c = l.ends[Back]; -i > int(c.count); c = c.link[Front] {
		i += int(c.count)
	}
	i += int(c.count)
	return c, i, c.offset(i)
}

// At returns element i, which must exist.
func (l *List) At(i int) []byte {
	c, _, offset := l.seek(i)
	v, _ := cutElement(c.framed()[offset:], Front)
	return v
}

// All yields the elements from the front.
func (l *List) All() iter.Seq[[]byte] { return l.From(Front, 0) }

// From yields the elements starting at one end, after skipping skip of them.
func (l *List) From(end End, skip int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for c, rest := l.start(end, skip); c != nil; {
			for len(rest) > 0 {
				var v []byte
				v, rest = cutElement(rest, end)
				if !yield(v) {
					return
				}
			}
			c = c.link[end.opposite()]
			if c != nil {
				rest = c.framed()
			}
		}
	}
}

func (l *List) start(end End, skip int) (c *listChunk, rest []byte) {
	switch {
	case skip >= l.count:
		return nil, nil
	case end == Front:
		c, _, offset := l.seek(skip)
		return c, c.framed()[offset:]
	}
	c, within, _ := l.seek(l.count - 1 - skip)
	return c, c.framed()[:c.offset(within+1)]
}

// Insert adds v as element i, which may be one past the last.
func (l *List) Insert(i int, v []byte) {
	if i == l.count {
		l.Push(Back, v)
		return
	}
	c, within, offset := l.seek(i)
	switch size := framedSize(v); {
	case c.fits(size):
		l.extend(c, Back, size)
		framed := c.framed()
		copy(framed[offset+size:], framed[offset:])
		frameElement(framed[offset:offset+size], v)
		c.count++
		l.count++
	case within == 0 && c.link[Front].fits(size):
		l.pushAt(c.link[Front], Back, v)
	case within == 0:
		l.pushAt(c, Front, v)
	default:
		tail := &listChunk{buf: bytes.Clone(c.framed()[offset:]), hi: int32(c.size() - offset), count: c.count - int32(within)}
		c.hi, c.count = c.lo+int32(offset), int32(within)
		l.attach(tail, c, Back)
		l.pushAt(c, Back, v)
		l.compact(tail)
		l.compact(c)
	}
}

// Set replaces element i, which must exist.
func (l *List) Set(i int, v []byte) {
	c, _, offset := l.seek(i)
	old, rest := cutElement(c.framed()[offset:], Front)
	if len(old) == len(v) {
		copy(old, v)
		return
	}
	c.hi = c.lo + int32(offset+copy(c.framed()[offset:], rest))
	l.count--
	c.count--
	if c.count == 0 {
		l.detach(c)
	}
	l.Insert(i, v)
}

// compact moves c's elements into a neighbour if they fit, or else trims c's buffer, so that changes in the middle do not leave
// many nearly empty chunks. It detaches no chunk other than c.
func (l *List) compact(c *listChunk) {
	for side, neighbour := range c.link {
		if c.count > 0 && neighbour.fits(c.size()) {
			copy(l.extend(neighbour, End(side).opposite(), c.size()), c.framed())
			neighbour.count += c.count
			c.count = 0
		}
	}
	if c.count == 0 {
		l.detach(c)
	} else if c.size() < len(c.buf)/4 {
		l.resize(c, c.size(), Back)
	}
}

// Remove deletes up to limit elements that equal v, starting at one end, and returns how many it deleted.
func (l *List) Remove(end End, v []byte, limit int) (removed int) {
	size := framedSize(v)
	for c := l.ends[end]; c != nil && removed < limit; {
		next := c.link[end.opposite()]
		before := removed
		for rest := c.framed(); len(rest) > 0 && removed < limit; {
			var element []byte
			element, rest = cutElement(rest, end)
			if !bytes.Equal(element, v) {
				continue
			}
			// The elements already passed move to close the gap, so that rest stays where it is.
			framed := c.framed()
			if end == Front {
				copy(framed[size:], framed[:len(framed)-len(rest)-size])
				c.lo += int32(size)
			} else {
				copy(framed[len(rest):], framed[len(rest)+size:])
				c.hi -= int32(size)
			}
			c.count--
			removed++
		}
		if removed > before {
			l.compact(c)
		}
		c = next
	}
	l.count -= removed
	return removed
}
