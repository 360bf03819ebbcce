package store

import "encoding/binary"

// An entry is one key in a segment's block. It is aligned to 4 bytes, and laid out as:
//
//	flags (1) | key length (1) | value length (2) | usage (4) | expiry (8, if flagExpires) | key | value or box number
type entry []byte

const (
	flagExpires = 1 << iota
	flagBoxed
	flagLongKey // the key is in the box too
	flagDead
)

const (
	headSize     = 8
	expirySize   = 8
	boxSize      = 4
	maxInlineKey = 255
	maxInline    = 1024 // for a key and its value together
)

func (e entry) keyAt() int    { return headSize + int(e[0]&flagExpires)*expirySize }
func (e entry) valueAt() int  { return e.keyAt() + int(e[1]) }
func (e entry) end() int      { return e.valueAt() + int(binary.LittleEndian.Uint16(e[2:])) }
func (e entry) size() int     { return aligned(e.end()) }
func (e entry) value() []byte { return e[e.valueAt():e.end():e.end()] }
func (e entry) box() uint32   { return binary.LittleEndian.Uint32(e[e.valueAt():]) }

func (e entry) usage() uint32       { return binary.LittleEndian.Uint32(e[4:]) }
func (e entry) setUsage(use uint32) { binary.LittleEndian.PutUint32(e[4:], use) }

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

// write fills in the whole entry except its usage.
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

// A box keeps on Go's heap what does not fit in an entry: an object, a long string or a long key.
type box struct {
	key, text []byte
	object    Object
	bytes     int // the size that the segment last accounted for
}

func (b *box) measure() int {
	const overhead = 96
	if b.object != nil {
		return overhead + len(b.key) + b.object.Bytes()
	}
	return overhead + len(b.key) + cap(b.text)
}
