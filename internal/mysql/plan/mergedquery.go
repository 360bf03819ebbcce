package plan

import (
	"encoding/binary"
	"math/bits"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

const (
	// These are the most keys in one merged query. Each key that is no integer takes a bit of the extra column.
	maxIntegerKeys = 256
	maxStringKeys  = 32
	// maxMergedRows bounds the work that one key with very many rows can cause in a merged query.
	maxMergedRows = 8192
)

// A MergedQuery is the one query that answers several lookups. Its rows end in an extra column, which says whose
// they are. It keeps no reference to the lookups that it was made from, since their clients may leave.
type MergedQuery struct {
	wire.Request
	// Limit is the query's LIMIT. A result that reaches it may be incomplete.
	Limit  int
	values []byte // of its parameters
}

// ByInteger reports whether a merged row's extra column is its key. Otherwise
// bit i of that column is set if the server finds the row equal to key i.
func (l *Lookup) ByInteger() bool { return l.class == schema.Integer }

// MaxKeys is the most keys that Merge takes.
func (l *Lookup) MaxKeys() int { return maxKeys(l.key) }

func maxKeys(key *schema.Column) int {
	if key.Class() == schema.Integer {
		return maxIntegerKeys
	}
	return maxStringKeys
}

// AppendShared appends what must be equal, besides the Form, in lookups that are merged: how they write their keys,
// and all their other values.
func (l *Lookup) AppendShared(dst []byte, a *Args, key *Key) []byte {
	dst = append(dst, byte(key.param.Type), boolByte(key.binary))
	for _, t := range [...]*Template{l.items, l.from, l.rest} {
		for i := range t.pieces {
			p := &t.pieces[i]
			if p.then != holeSlot {
				continue
			}
			token := a.Holes[p.hole]
			value := token.In(a.Text)
			dst = append(dst, byte(token.Kind))
			if token.Kind == scan.Param {
				param := a.Params[p.param]
				value = param.Value
				dst = append(dst, byte(param.Type), boolByte(param.Unsigned))
			}
			dst = wire.AppendCounted(dst, value)
		}
	}
	return dst
}

func boolByte(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// Merge writes the query for keys into q. It takes all other values from a, the Args of a run of this lookup.
// names are those of its table.
func (l *Lookup) Merge(q *MergedQuery, a *Args, names []string, keys []*Key) {
	q.Request = wire.Request{SQL: append(q.SQL[:0], "SELECT "...), Binary: a.Binary, Params: q.Params[:0]}
	q.values = q.values[:0]
	slots := len(keys)
	if a.Binary {
		slots = paddedSize(slots)
	}
	l.items.Append(&q.Request, a, names)
	q.SQL = append(q.SQL, ',')
	if l.ByInteger() {
		l.column.Append(&q.Request, a, names)
	} else {
		l.appendMask(q, a, keys, slots)
	}
	q.SQL = append(q.SQL, " AS carpool_key FROM "...)
	l.from.Append(&q.Request, a, names)
	q.SQL = append(q.SQL, " WHERE "...)
	l.column.Append(&q.Request, a, names)
	q.SQL = append(q.SQL, " IN ("...)
	for i := range slots {
		l.appendKey(q, keys[min(i, len(keys)-1)])
		q.SQL = append(q.SQL, ',')
	}
	q.SQL[len(q.SQL)-1] = ')'
	l.rest.Append(&q.Request, a, names)

	// An explicit limit overrides sql_select_limit, and bounds the result if the key is no longer unique.
	q.Limit = maxMergedRows + 1
	if l.SingleRow {
		q.Limit = slots + 1
	}
	q.SQL = append(q.SQL, " LIMIT "...)
	q.SQL = strconv.AppendInt(q.SQL, int64(q.Limit), 10)
	for i, p := range q.Params {
		q.Params[i].Value = q.keep(append(q.values, p.Value...))
	}
}

// paddedSize rounds up to 2, 3, 4, 6, 8, 12 and so on, so that few statements need preparing.
func paddedSize(n int) int {
	step := 1 << max(bits.Len(uint(n-1))-2, 0)
	return (n + step - 1) / step * step
}

// appendMask lets the server say which keys each row equals, since one row can answer both 'abc' and 'ABC '.
func (l *Lookup) appendMask(q *MergedQuery, a *Args, keys []*Key, slots int) {
	for i := range slots {
		if i > 0 {
			q.SQL = append(q.SQL, '|')
		}
		q.SQL = append(q.SQL, '(')
		l.column.Append(&q.Request, a, nil)
		q.SQL = append(q.SQL, '=')
		l.appendKey(q, keys[min(i, len(keys)-1)])
		q.SQL = append(q.SQL, ")<<"...)
		q.SQL = strconv.AppendInt(q.SQL, int64(i), 10)
	}
}

func (l *Lookup) appendKey(q *MergedQuery, key *Key) {
	switch {
	case l.ByInteger() && q.Binary:
		least, _ := l.key.Bounds()
		value := q.keep(binary.LittleEndian.AppendUint64(q.values, key.Bits))
		q.SQL = append(q.SQL, '?')
		q.Params = append(q.Params, wire.Param{Type: wire.TypeLongLong, Unsigned: least == 0, Value: value})
	case l.ByInteger() && key.negative:
		q.SQL = strconv.AppendInt(q.SQL, int64(key.Bits), 10)
	case l.ByInteger():
		q.SQL = strconv.AppendUint(q.SQL, key.Bits, 10)
	case key.literal == nil:
		q.SQL = append(q.SQL, '?')
		q.Params = append(q.Params, key.param)
	case key.binary:
		q.SQL = append(q.SQL, "_binary "...)
		q.SQL = append(q.SQL, key.literal...)
	default:
		q.SQL = append(q.SQL, key.literal...)
	}
}

// keep takes q.values with a value appended, and returns that value. It is never nil, which would mean NULL.
func (q *MergedQuery) keep(grown []byte) []byte {
	if grown == nil {
		return []byte{}
	}
	value := grown[len(q.values):]
	q.values = grown
	return value
}
