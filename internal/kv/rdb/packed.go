package rdb

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

const (
	packEnd      = 0xFF
	uncounted    = math.MaxUint16
	listpackHead = 6
)

// An elementReader reads the elements of a listpack, a ziplist, an intset or a plain collection. The first three are stored
// inside a string, which has a decoder of its own; outer is the decoder that the string came from.
type elementReader struct {
	*decoder
	outer   *decoder
	element func(*decoder) []byte
	// count is how many elements remain, or negative if only the packEnd byte tells.
	count int64
	ended bool // the elements are followed by packEnd
}

// inner reads a string, and returns a decoder of its contents.
func (d *decoder) inner() *decoder {
	blob := d.string()
	return &decoder{window: blob, err: d.err}
}

// plain starts a collection that is a length followed by width strings for each of its items.
func (d *decoder) plain(width int64) *elementReader {
	n := d.length()
	if n > uint64(d.left()) {
		d.fail(errShort)
	}
	return &elementReader{decoder: d, outer: d, element: (*decoder).string, count: int64(n) * width}
}

func (d *decoder) listpack() *elementReader { return d.sized(0, (*decoder).listpackElement) }
func (d *decoder) ziplist() *elementReader  { return d.sized(4, (*decoder).ziplistElement) }

// sized starts a listpack or a ziplist. The header is the total size, skipped bytes that are not needed, and the count.
func (d *decoder) sized(skipped uint64, element func(*decoder) []byte) *elementReader {
	p := &elementReader{decoder: d.inner(), outer: d, element: element, ended: true}
	size := p.left()
	p.require(p.signed(4) == size)
	p.take(skipped)
	p.count = int64(uint16(p.signed(2)))
	if p.count == uncounted {
		p.count = -1
	}
	return p
}

func (d *decoder) intset() *elementReader {
	p := &elementReader{decoder: d.inner(), outer: d}
	width := p.signed(4)
	p.count = p.signed(4)
	p.require((width == 2 || width == 4 || width == 8) && p.count*width == p.left())
	p.element = func(d *decoder) []byte { return formatInt(d.signed(uint64(width))) }
	return p
}

// more reports whether an element remains. The caller must go on until it reports false, because only then does it check the end
// and pass any error to the outer decoder.
func (p *elementReader) more() bool {
	switch {
	case p.err != nil || p.outer.err != nil:
	case p.count > 0 || p.count < 0 && p.left() > 1:
		return true
	case p.ended:
		p.require(p.byte() == packEnd && p.left() == 0)
	}
	p.outer.fail(p.err)
	return false
}

func (p *elementReader) next() []byte {
	p.require(p.count != 0)
	if p.err != nil {
		return nil
	}
	p.count--
	return p.element(p.decoder)
}

func (p *elementReader) integer() int64 {
	n, ok := resp.ParseInt(p.next())
	p.require(ok)
	return n
}

func (d *decoder) listpackElement() (element []byte) {
	before := d.left()
	switch first := uint64(d.byte()); {
	case first < 0x80:
		element = formatInt(int64(first))
	case first < 0xC0:
		element = d.take(first & 0x3F)
	case first < 0xE0:
		element = formatInt(int64(first<<8|d.bigEndian(1)) << (64 - 13) >> (64 - 13))
	case first < 0xF0:
		element = d.take(first&0xF<<8 | d.bigEndian(1))
	case first == 0xF0:
		element = d.take(uint64(d.signed(4)))
	case first <= 0xF3:
		element = formatInt(d.signed(first - 0xF1 + 2))
	case first == 0xF4:
		element = formatInt(d.signed(8))
	default:
		d.fail(errMalformed)
	}
	// The element's size follows it, for walking backwards. Redis writes some sizes with a leading zero byte.
	if back := d.take(uint64(backSize(int(before - d.left())))); len(back) > 0 && back[0] == 0 {
		d.take(1)
	}
	return element
}

func backSize(size int) int { return (bits.Len(uint(size)) + 6) / 7 }

func (d *decoder) ziplistElement() []byte {
	const longPrevious = 0xFE
	if d.byte() == longPrevious {
		d.take(4)
	}
	switch first := d.byte(); {
	case first <= length32:
		return d.take(d.lengthAfter(first))
	case first == 0xC0, first == 0xD0, first == 0xE0:
		return formatInt(d.signed(2 << (first>>4 - 0xC)))
	case first == 0xF0:
		return formatInt(d.signed(3))
	case first == 0xFE:
		return formatInt(d.signed(1))
	case first > 0xF0 && first < 0xFE:
		return formatInt(int64(first - 0xF1))
	}
	d.fail(errMalformed)
	return nil
}

// A listpack collects the elements of a listpack that is being written.
type listpack struct {
	elements []byte
	count    int
}

func (l *listpack) addInt(n int64) {
	start := len(l.elements)
	switch {
	case n >= 0 && n < 1<<7:
		l.elements = append(l.elements, byte(n))
	case n >= -1<<12 && n < 1<<12:
		l.elements = append(l.elements, 0xC0|byte(n>>8)&0x1F, byte(n))
	case n == int64(int32(n)):
		l.elements = binary.LittleEndian.AppendUint32(append(l.elements, 0xF3), uint32(n))
	default:
		l.elements = binary.LittleEndian.AppendUint64(append(l.elements, 0xF4), uint64(n))
	}
	l.endElement(start)
}

func (l *listpack) add(text []byte) {
	start := len(l.elements)
	switch n := len(text); {
	case n < 1<<6:
		l.elements = append(l.elements, 0x80|byte(n))
	case n < 1<<12:
		l.elements = append(l.elements, 0xE0|byte(n>>8), byte(n))
	default:
		l.elements = binary.LittleEndian.AppendUint32(append(l.elements, 0xF0), uint32(n))
	}
	l.elements = append(l.elements, text...)
	l.endElement(start)
}

func (l *listpack) endElement(start int) {
	size := len(l.elements) - start
	width := backSize(size)
	if width > 1 {
		width = backSize(size + 1) // Redis 7.2 widens one size early. Valkey 9.1 does not, and no form suits both.
	}
	l.elements = append(l.elements, byte(size>>(7*(width-1))))
	for i := width - 2; i >= 0; i-- {
		l.elements = append(l.elements, byte(size>>(7*i))|0x80)
	}
	l.count++
}

// appendListpack appends one listpack, as a string, with the elements of first and then those of second.
func appendListpack(dst []byte, first, second *listpack) []byte {
	size := listpackHead + len(first.elements) + len(second.elements) + 1
	dst = binary.LittleEndian.AppendUint32(appendLength(dst, size), uint32(size))
	dst = binary.LittleEndian.AppendUint16(dst, uint16(min(first.count+second.count, uncounted)))
	return append(append(append(dst, first.elements...), second.elements...), packEnd)
}
