package plan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf8"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// The most lookups in one query. Each string takes a bit of the extra column.
const (
	maxIntegerKeys = 256
	maxStringKeys  = 32
)

// maxExactDouble bounds the integers that compare alike as DOUBLE.
const maxExactDouble = 1 << 53

// A Key is the value that one lookup asks for.
type Key struct {
	// Bits is an integer key, in two's complement.
	Bits     uint64
	negative bool
	// A string key is sent as its client sent it.
	literal []byte
	param   wire.Param
}

// ByInteger reports whether a merged row's extra column is its key. Otherwise
// bit i of that column is set if the server finds the row equal to key i.
func (l *Lookup) ByInteger() bool { return l.class == schema.Integer }

// MaxKeys is the most lookups that Merge takes.
func (l *Lookup) MaxKeys() int {
	if l.ByInteger() {
		return maxIntegerKeys
	}
	return maxStringKeys
}

// Admit reports whether this run can be merged: every value must have its column's own type.
func (l *Lookup) Admit(a *Args) (key Key, ok bool) {
	if l.limit.Valid() {
		if n, ok := a.Count(l.limit); !ok || n == 0 {
			return key, false
		}
	}
	for _, f := range l.filters {
		if _, ok := fits(f.column, a.Value(f.value), a.Mode); !ok {
			return key, false
		}
	}
	o := l.keys[0]
	value := a.Value(o)
	for _, repeated := range l.keys[1:] {
		if v := a.Value(repeated); v.Kind != value.Kind || v.Negative != value.Negative || !bytes.Equal(v.Data, value.Data) {
			return key, false
		}
	}
	if key, ok = fits(l.key, value, a.Mode); ok && !l.ByInteger() {
		if token := a.Holes[o.hole]; token.Kind == scan.Param {
			key.param = a.Params[o.param]
		} else {
			key.literal = token.In(a.Text)
		}
	}
	return key, ok && !key.param.Long
}

// fits reports whether comparing column with v is exact, silent, and the same with an index as without.
func fits(column *schema.Column, v shard.Value, mode scan.Mode) (Key, bool) {
	switch class := column.Class(); {
	case class == schema.Integer:
		return fitsInteger(column, v)
	case class == schema.Bytes:
		sized := len(v.Data) == column.Length || column.DataType == "varbinary" && len(v.Data) < column.Length
		return Key{}, sized && (v.Kind == shard.Binary || v.Kind == shard.String && !mode.Converts)
	case class == schema.Text || column.DataType == "enum":
		readable := scan.IsASCII(v.Data) || mode.Charset == scan.UTF8MB4 && !mode.Converts && column.Charset == "utf8mb4" && utf8.Valid(v.Data)
		padded := column.DataType != "varchar" && bytes.HasSuffix(v.Data, []byte(" "))
		return Key{}, v.Kind == shard.String && readable && !padded && utf8.RuneCount(v.Data) <= column.Length
	}
	return Key{}, false
}

func fitsInteger(column *schema.Column, v shard.Value) (Key, bool) {
	digits, signed := bytes.CutPrefix(v.Data, []byte("-"))
	magnitude, ok := scan.ParseUint(digits)
	if v.Kind != shard.Number {
		ok = ok && (v.Kind == shard.String || v.Kind == shard.Float) && magnitude < maxExactDouble
	}
	least, greatest := column.Bounds()
	if signed || v.Negative {
		return Key{Bits: -magnitude, negative: true}, ok && magnitude > 0 && magnitude <= -uint64(least)
	}
	return Key{Bits: magnitude}, ok && magnitude <= greatest
}

// AppendShared appends what must be equal, besides the plan, in lookups that are merged.
func (l *Lookup) AppendShared(dst []byte, a *Args, key *Key) []byte {
	dst = append(dst, byte(key.param.Type))
	for _, t := range [...]*Template{l.items, l.from, l.rest} {
		for i := range t.pieces {
			p := &t.pieces[i]
			if p.then != holeFiller {
				continue
			}
			if token := a.Holes[p.hole]; token.Kind != scan.Param {
				dst = wire.AppendCounted(dst, token.In(a.Text))
			} else if param := a.Params[p.param]; param.Unsigned {
				dst = wire.AppendCounted(append(dst, byte(param.Type), 1), param.Value)
			} else {
				dst = wire.AppendCounted(append(dst, byte(param.Type), 0), param.Value)
			}
		}
	}
	return dst
}

// A Batch is a merged query. It keeps nothing of the lookups that it was made from.
type Batch struct {
	wire.Request
	// Limit is one more than the rows that the keys can match.
	Limit  int
	values []byte
}

// Merge writes the query for keys, taking all else from a, the Args of one of them.
func (l *Lookup) Merge(b *Batch, a *Args, names []string, keys []*Key) {
	b.SQL, b.Binary, b.Params, b.values = append(b.SQL[:0], "SELECT "...), a.Binary, b.Params[:0], b.values[:0]
	slots := len(keys)
	if a.Binary {
		slots = paddedSize(slots)
	}
	l.items.Append(&b.Request, a, names)
	b.SQL = append(b.SQL, ',')
	if l.ByInteger() {
		l.column.Append(&b.Request, a, names)
	} else {
		l.appendMask(b, a, keys, slots)
	}
	b.SQL = append(b.SQL, " AS carpool_key FROM "...)
	l.from.Append(&b.Request, a, names)
	b.SQL = append(b.SQL, " WHERE "...)
	l.column.Append(&b.Request, a, names)
	b.SQL = append(b.SQL, " IN ("...)
	for i := range slots {
		l.appendKey(b, keys[min(i, len(keys)-1)])
		b.SQL = append(b.SQL, ',')
	}
	b.SQL[len(b.SQL)-1] = ')'
	l.rest.Append(&b.Request, a, names)
	// An explicit limit overrides sql_select_limit, and bounds the result if the key is no longer unique.
	b.Limit = slots + 1
	b.SQL = strconv.AppendInt(append(b.SQL, " LIMIT "...), int64(b.Limit), 10)
	for i, p := range b.Params {
		b.Params[i].Value = b.keep(append(b.values, p.Value...))
	}
}

// paddedSize rounds up to 2, 3, 4, 6, 8, 12 and so on, so that few statements need preparing.
func paddedSize(n int) int {
	step := 1 << max(bits.Len(uint(n-1))-2, 0)
	return (n + step - 1) / step * step
}

// appendMask lets the server say which keys each row equals: one row can answer several.
func (l *Lookup) appendMask(b *Batch, a *Args, keys []*Key, slots int) {
	for i := range slots {
		if i > 0 {
			b.SQL = append(b.SQL, '|')
		}
		b.SQL = append(b.SQL, '(')
		l.column.Append(&b.Request, a, nil)
		b.SQL = append(b.SQL, '=')
		l.appendKey(b, keys[min(i, len(keys)-1)])
		b.SQL = strconv.AppendInt(append(b.SQL, ")<<"...), int64(i), 10)
	}
}

func (l *Lookup) appendKey(b *Batch, key *Key) {
	switch {
	case l.ByInteger() && b.Binary:
		least, _ := l.key.Bounds()
		value := b.keep(binary.LittleEndian.AppendUint64(b.values, key.Bits))
		b.SQL, b.Params = append(b.SQL, '?'), append(b.Params, wire.Param{Type: wire.TypeLongLong, Unsigned: least == 0, Value: value})
	case l.ByInteger() && key.negative:
		b.SQL = strconv.AppendInt(b.SQL, int64(key.Bits), 10)
	case l.ByInteger():
		b.SQL = strconv.AppendUint(b.SQL, key.Bits, 10)
	case key.literal == nil:
		b.SQL, b.Params = append(b.SQL, '?'), append(b.Params, key.param)
	case l.keys[0].binary:
		b.SQL = append(append(b.SQL, "_binary "...), key.literal...)
	default:
		b.SQL = append(b.SQL, key.literal...)
	}
}

// keep takes b.values with a value appended, and returns that value, which is never nil.
func (b *Batch) keep(grown []byte) []byte {
	if grown == nil {
		return []byte{}
	}
	value := grown[len(b.values):]
	b.values = grown
	return value
}
