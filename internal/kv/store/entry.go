package store

import "encoding/binary"

// An entry is a key in a segment's block: its flags, the lengths of its key and
// value, its record of use, perhaps an expiry, the key, and the value or a box's number.
type entry []byte

const (
	flagExpires = 1 << iota
	flagBoxed
	flagLongKey // which is in the box
	flagDead
)

const (
	headSize     = 8
	expirySize   = 8
	boxSize      = 4
	maxInlineKey = 255
	maxInline    = 1024 // of a key and its value
)

func (e entry) keyAt() int    { return headSize + int(e[0]&flagExpires)*expirySize }
func (e entry) valueAt() int  { return e.keyAt() + int(e[1]) }
func (e entry) end() int      { return e.valueAt() + int(binary.LittleEndian.Uint16(e[2:])) }
func (e entry) size() int     { return aligned(e.end()) }
func (e entry) value() []byte { return e[e.valueAt():e.end():e.end()] }
func (e entry) box() uint32   { return binary.LittleEndian.Uint32(e[e.valueAt():]) }

func (e entry) use() uint32       { return binary.LittleEndian.Uint32(e[4:]) }
func (e entry) setUse(use uint32) { binary.LittleEndian.PutUint32(e[4:], use) }

func (e entry) expiresAt() int64 {
	if e[0]&flagExpires == 0 {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(e[headSize:]))
}

func aligned(n int) int { return (n + 3) &^ 3 }

func entrySize(key, value []byte, expiresAt int64) int {
	if expiresAt != 0 {
		return aligned(headSize + expirySize + len(key) + len(value))
	}
	return aligned(headSize + len(key) + len(value))
}

// write leaves the record of use as it is.
func (e entry) write(flags byte, key, value []byte, expiresAt int64) {
	if expiresAt != 0 {
		flags |= flagExpires
		binary.LittleEndian.PutUint64(e[headSize:], uint64(expiresAt))
	}
	e[0], e[1] = flags, byte(len(key))
	binary.LittleEndian.PutUint16(e[2:], uint16(len(value)))
	copy(e[e.keyAt():], key)
	copy(e[e.valueAt():], value)
}

// A box holds on the heap what does not fit an entry.
type box struct {
	key, text []byte
	object    Object
	bytes     int // as last accounted for
}

func (b *box) measure() int {
	const overhead = 96
	if b.object != nil {
		return overhead + len(b.key) + b.object.Bytes()
	}
	return overhead + len(b.key) + cap(b.text)
}
