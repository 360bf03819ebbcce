package wire

import (
	"bytes"
	"slices"
)

// A Request is a statement for a server: as text, or to be prepared and run with Params.
type Request struct {
	SQL    []byte
	Binary bool
	Params []Param
}

// A Param is one parameter of a prepared statement.
type Param struct {
	Type     Type
	Unsigned bool
	// Long is set if Value is sent beforehand, by COM_STMT_SEND_LONG_DATA.
	Long  bool
	Value []byte // as Reader.value returns it; NULL is nil
}

// Prepared is the first packet of the answer to COM_STMT_PREPARE.
type Prepared struct {
	ID              uint32
	Columns, Params uint16
	Warnings        uint16
}

func (p *Prepared) Append(dst []byte) []byte {
	dst = appendUint16(appendUint16(appendUint32(append(dst, MarkOK), p.ID), p.Columns), p.Params)
	return appendUint16(append(dst, 0), p.Warnings)
}

func ParsePrepared(payload []byte) (Prepared, error) {
	r := NewReader(payload)
	r.Byte()
	p := Prepared{ID: r.Uint32(), Columns: r.Uint16(), Params: r.Uint16()}
	r.Byte()
	p.Warnings = r.Uint16()
	return p, r.Err()
}

const (
	executeWithCursor = 0x01
	paramUnsigned     = 0x80
)

// LatestStatement is MariaDB's id for the statement prepared last. With it, an execute need not wait for the real id.
const LatestStatement = 1<<32 - 1

// An Execute is the argument of COM_STMT_EXECUTE.
type Execute struct {
	ID     uint32
	Cursor bool
	Params []Param
	// typed is set if the types of Params are known. Clients may send them only once.
	typed bool
}

// Append encodes e, always with its types.
func (e *Execute) Append(dst []byte) []byte {
	var flags byte
	if e.Cursor {
		flags = executeWithCursor
	}
	dst = appendUint32(append(appendUint32(dst, e.ID), flags), 1)
	if len(e.Params) == 0 {
		return dst
	}
	nulls := len(dst)
	for range (len(e.Params) + 7) / 8 {
		dst = append(dst, 0)
	}
	dst = append(dst, 1)
	for _, p := range e.Params {
		if p.Unsigned {
			dst = append(dst, byte(p.Type), paramUnsigned)
		} else {
			dst = append(dst, byte(p.Type), 0)
		}
	}
	for i, p := range e.Params {
		if p.Value == nil {
			dst[nulls+i/8] |= 1 << (i % 8)
		} else if !p.Long {
			dst = appendValue(dst, p.Type, p.Value)
		}
	}
	return dst
}

// Parse decodes an argument into e, which has the statement's ID, its earlier types and any long data.
func (e *Execute) Parse(argument []byte) error {
	r := NewReader(argument)
	r.Uint32()
	e.Cursor = r.Byte()&executeWithCursor != 0
	r.Uint32() // the iteration count, which is always 1
	if len(e.Params) == 0 {
		return r.Err()
	}
	nulls := r.Bytes((len(e.Params) + 7) / 8)
	if r.Byte() != 0 {
		for i := range e.Params {
			e.Params[i].Type = Type(r.Byte())
			e.Params[i].Unsigned = r.Byte()&paramUnsigned != 0
		}
		e.typed = r.Err() == nil
	}
	if r.Err() != nil {
		return ErrMalformed
	}
	for i := range e.Params {
		p := &e.Params[i]
		null := nulls[i/8]&(1<<(i%8)) != 0
		switch {
		case !e.typed && (p.Long || !null):
			return ErrMalformed
		case !e.typed: // a NULL needs no type
			p.Type, p.Value = TypeNull, nil
		case p.Long:
		case null || p.Type == TypeNull:
			p.Value = nil
		default:
			p.Value = r.value(p.Type)
		}
	}
	return r.Err()
}

// AppendID encodes the argument of the commands that name only a statement.
func AppendID(dst []byte, id uint32) []byte { return appendUint32(dst, id) }

// AppendLongData encodes the argument of COM_STMT_SEND_LONG_DATA.
func AppendLongData(dst []byte, id uint32, param int, data []byte) []byte {
	return append(appendUint16(appendUint32(dst, id), uint16(param)), data...)
}

// AppendFetch encodes the argument of COM_STMT_FETCH.
func AppendFetch(dst []byte, id, rows uint32) []byte {
	return appendUint32(appendUint32(dst, id), rows)
}

// Size is the length of the request's text and parameters.
func (r Request) Size() int {
	size := len(r.SQL)
	for i := range r.Params {
		size += len(r.Params[i].Value)
	}
	return size
}

// Clone returns a request that shares no memory with r.
func (r Request) Clone() Request {
	r.SQL = bytes.Clone(r.SQL)
	r.Params = slices.Clone(r.Params)
	for i := range r.Params {
		r.Params[i].Value = bytes.Clone(r.Params[i].Value)
	}
	return r
}
