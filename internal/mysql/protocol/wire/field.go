package wire

import (
	"bytes"
	"encoding/binary"
)

// A Reader takes fields from a payload. Past the end it returns zero values,
// and Err reports it, so a decoder checks once.
type Reader struct {
	rest  []byte
	short bool
}

func NewReader(payload []byte) Reader { return Reader{rest: payload} }

// Err returns ErrMalformed if a field was cut short.
func (r *Reader) Err() error {
	if r.short {
		return ErrMalformed
	}
	return nil
}

// Len is the number of bytes left.
func (r *Reader) Len() int { return len(r.rest) }

func (r *Reader) Rest() []byte { return r.Bytes(len(r.rest)) }

func (r *Reader) Bytes(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.rest = nil
		r.short = true
		return nil
	}
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

// unsigned takes a little-endian integer of size bytes.
func (r *Reader) unsigned(size int) uint64 {
	var v uint64
	for i, b := range r.Bytes(size) {
		v |= uint64(b) << (8 * i)
	}
	return v
}

func (r *Reader) Byte() byte { return byte(r.unsigned(1)) }

func (r *Reader) Uint16() uint16 { return uint16(r.unsigned(2)) }

func (r *Reader) Uint32() uint32 { return uint32(r.unsigned(4)) }

// Length takes a length-encoded integer.
func (r *Reader) Length() uint64 {
	switch first := r.Byte(); first {
	case 0xFC:
		return r.unsigned(2)
	case 0xFD:
		return r.unsigned(3)
	case 0xFE:
		return r.unsigned(8)
	default:
		return uint64(first)
	}
}

// Counted takes a string that follows its length.
func (r *Reader) Counted() []byte {
	return r.Bytes(int(min(r.Length(), uint64(len(r.rest))+1)))
}

// Nullable takes a value of a text row. NULL is nil, and nothing else is.
func (r *Reader) Nullable() []byte {
	if len(r.rest) > 0 && r.rest[0] == markNull {
		r.rest = r.rest[1:]
		return nil
	}
	return r.Counted()
}

// terminated takes a string that ends with a zero byte, or with the payload.
func (r *Reader) terminated() []byte {
	var field []byte
	field, r.rest, _ = bytes.Cut(r.rest, []byte{0})
	return field
}

// AppendLength appends a length-encoded integer.
func AppendLength(dst []byte, n uint64) []byte {
	switch {
	case n < 0xFB:
		return append(dst, byte(n))
	case n < 1<<16:
		return append(dst, 0xFC, byte(n), byte(n>>8))
	case n < 1<<24:
		return append(dst, 0xFD, byte(n), byte(n>>8), byte(n>>16))
	}
	return binary.LittleEndian.AppendUint64(append(dst, 0xFE), n)
}

// AppendCounted appends a string after its length.
func AppendCounted[T ~string | ~[]byte](dst []byte, s T) []byte {
	return append(AppendLength(dst, uint64(len(s))), s...)
}

func appendTerminated[T ~string | ~[]byte](dst []byte, s T) []byte {
	return append(append(dst, s...), 0)
}

func appendUint16(dst []byte, v uint16) []byte { return binary.LittleEndian.AppendUint16(dst, v) }
func appendUint32(dst []byte, v uint32) []byte { return binary.LittleEndian.AppendUint32(dst, v) }
