package value

import (
	"encoding/binary"
	"slices"
)

const (
	// listChunkSize bounds the bytes that one change of a list moves. A longer element has a chunk to itself.
	listChunkSize     = 8 << 10
	listChunkOverhead = 64
	// A length byte of longElement means that the real length is in four more bytes, which makes longFrame in all.
	longElement = 255
	longFrame   = 5
)

// A listChunk holds elements in buf[lo:hi]. Each is framed by its length on both sides, so it can be read from either end.
type listChunk struct {
	// link is the neighbour towards each End.
	link          [2]*listChunk
	buf           []byte
	lo, hi, count int32
}

func framedSize(v []byte) int {
	if len(v) < longElement {
		return len(v) + 2
	}
	return len(v) + 2*longFrame
}

// frameElement writes v and its lengths to dst, which must have framedSize(v) bytes.
func frameElement(dst, v []byte) {
	last := len(dst) - 1
	if len(v) < longElement {
		dst[0], dst[last] = byte(len(v)), byte(len(v))
		copy(dst[1:], v)
		return
	}
	dst[0], dst[last] = longElement, longElement
	binary.LittleEndian.PutUint32(dst[1:], uint32(len(v)))
	binary.LittleEndian.PutUint32(dst[len(dst)-longFrame:], uint32(len(v)))
	copy(dst[longFrame:], v)
}

// cutElement splits off the element at one end of a sequence of framed elements.
func cutElement(framed []byte, end End) (v, rest []byte) {
	if end == Front {
		n, frame := int(framed[0]), 1
		if n == longElement {
			n, frame = int(binary.LittleEndian.Uint32(framed[1:])), longFrame
		}
		return framed[frame : frame+n : frame+n], framed[n+2*frame:]
	}
	n, frame := int(framed[len(framed)-1]), 1
	if n == longElement {
		n, frame = int(binary.LittleEndian.Uint32(framed[len(framed)-longFrame:])), longFrame
	}
	stop := len(framed) - frame
	return framed[stop-n : stop : stop], framed[:stop-n-frame]
}

func (c *listChunk) framed() []byte     { return c.buf[c.lo:c.hi] }
func (c *listChunk) size() int          { return int(c.hi - c.lo) }
func (c *listChunk) fits(size int) bool { return c != nil && c.size()+size <= listChunkSize }

// offset returns where element i starts in the framed bytes. i may be one past the last element.
func (c *listChunk) offset(i int) int {
	rest := c.framed()
	if i <= int(c.count)/2 {
		for range i {
			_, rest = cutElement(rest, Front)
		}
		return c.size() - len(rest)
	}
	for range int(c.count) - i {
		_, rest = cutElement(rest, Back)
	}
	return len(rest)
}

func (c *listChunk) pop(end End) []byte {
	v, rest := cutElement(c.framed(), end)
	c.count--
	if end == Front {
		c.lo = c.hi - int32(len(rest))
	} else {
		c.hi = c.lo + int32(len(rest))
	}
	return v
}

// moveTo moves the elements to buf, which may be the chunk's own, and leaves all the free space at the end named by room.
func (c *listChunk) moveTo(buf []byte, room End) {
	lo := 0
	if room == Front {
		lo = len(buf) - c.size()
	}
	size := copy(buf[lo:], c.framed())
	c.buf = buf
	c.lo, c.hi = int32(lo), int32(lo+size)
}

// allocate returns at least size bytes, including the extra that the allocator's rounding gives.
func allocate(size int) []byte {
	buf := slices.Grow([]byte(nil), size)
	return buf[:cap(buf)]
}
