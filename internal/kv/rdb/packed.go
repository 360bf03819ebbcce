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

// A pack reads the elements of a listpack, a ziplist or an intset, or of a plain collection.
type pack struct {
	*decoder
	outer   *decoder
	element func(*decoder) []byte
	// count is how many elements remain, or negative if only packEnd tells.
	count int64
	ended bool // by packEnd
}

func (d *decoder) inner() *decoder {
	blob := d.string()
	return &decoder{window: blob, err: d.err}
}

// plain has width strings for each that its length counts.
func (d *decoder) plain(width int64) *pack {
	n := d.length()
	if n > uint64(d.left()) {
		d.fail(errShort)
	}
	return &pack{decoder: d, outer: d, element: (*decoder).string, count: int64(n) * width}
}

func (d *decoder) listpack() *pack { return d.sized(0, (*decoder).listpackElement) }
func (d *decoder) ziplist() *pack  { return d.sized(4, (*decoder).ziplistElement) }

func (d *decoder) sized(skipped uint64, element func(*decoder) []byte) *pack {
	p := &pack{decoder: d.inner(), outer: d, element: element, ended: true}
	size := p.left()
	p.require(p.signed(4) == size)
	p.take(skipped)
	if p.count = int64(uint16(p.signed(2))); p.count == uncounted {
		p.count = -1
	}
	return p
}

func (d *decoder) intset() *pack {
	p := &pack{decoder: d.inner(), outer: d}
	width := p.signed(4)
	p.count = p.signed(4)
	p.require((width == 2 || width == 4 || width == 8) && p.count*width == p.left())
	p.element = func(d *decoder) []byte { return spell(d.signed(uint64(width))) }
	return p
}

// more must be called until it reports false, which checks the end and hands any error to the outer decoder.
func (p *pack) more() bool {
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

func (p *pack) next() []byte {
	if p.require(p.count != 0); p.err != nil {
		return nil
	}
	p.count--
	return p.element(p.decoder)
}

func (p *pack) integer() int64 {
	n, ok := resp.ParseInt(p.next())
	p.require(ok)
	return n
}

func (d *decoder) listpackElement() (element []byte) {
	before := d.left()
	switch first := uint64(d.byte()); {
	case first < 0x80:
		element = spell(int64(first))
	case first < 0xC0:
		element = d.take(first & 0x3F)
	case first < 0xE0:
		element = spell(int64(first<<8|d.bigEndian(1)) << (64 - 13) >> (64 - 13))
	case first < 0xF0:
		element = d.take(first&0xF<<8 | d.bigEndian(1))
	case first == 0xF0:
		element = d.take(uint64(d.signed(4)))
	case first <= 0xF3:
		element = spell(d.signed(first - 0xF1 + 2))
	case first == 0xF4:
		element = spell(d.signed(8))
	default:
		d.fail(errMalformed)
	}
	// Its size follows, for walking backwards. Redis gives some sizes a leading zero.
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
		return spell(d.signed(2 << (first>>4 - 0xC)))
	case first == 0xF0:
		return spell(d.signed(3))
	case first == 0xFE:
		return spell(d.signed(1))
	case first > 0xF0 && first < 0xFE:
		return spell(int64(first - 0xF1))
	}
	d.fail(errMalformed)
	return nil
}

// A listpack is the elements of one that is being written.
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

// appendListpack writes one string, which has the elements of both.
func appendListpack(dst []byte, first, second *listpack) []byte {
	size := listpackHead + len(first.elements) + len(second.elements) + 1
	dst = binary.LittleEndian.AppendUint32(appendLength(dst, size), uint32(size))
	dst = binary.LittleEndian.AppendUint16(dst, uint16(min(first.count+second.count, uncounted)))
	return append(append(append(dst, first.elements...), second.elements...), packEnd)
}
