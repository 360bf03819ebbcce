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
	// These are the most keys in one merged query. Each key that is no integer takes a bit of the tag.
	maxIntegerKeys = 256
	maxStringKeys  = 32
	// MaxMembers is the most lookups in one merged query if their filters differ. Each takes a bit of the tag.
	MaxMembers = 32
	// maxMergedRows bounds the work that one key with very many rows can cause in a merged query.
	maxMergedRows = 8192
)

// A MergedQuery is the one query that answers several lookups. Its rows have the lookups' own columns, then any hidden
// ones, and last the tag, which says whose row it is. It keeps no reference to the lookups that it was made from,
// since their clients may leave.
type MergedQuery struct {
	wire.Request
	// Limit is the query's LIMIT. A result that reaches it may be incomplete.
	Limit  int
	values []byte // of its parameters
}

// A Member is one of the lookups of a merged query.
type Member struct {
	Lookup *Lookup
	Args   *Args
	Keys   []Key
}

// ByInteger reports whether the tag of MergeKeys is the row's key. Otherwise its bit i is set if the server finds the
// row equal to key i.
func (l *Lookup) ByInteger() bool { return l.class == schema.Integer }

// MaxKeys is the most keys that a merged query takes.
func (l *Lookup) MaxKeys() int { return maxKeys(l.key) }

func maxKeys(key *schema.Column) int {
	if key.Class() == schema.Integer {
		return maxIntegerKeys
	}
	return maxStringKeys
}

// AppendValues sorts a lookup's values, apart from its keys, into two parts. Lookups of one Form can be merged if their
// shared parts are equal: by MergeKeys if their own parts are equal too, and otherwise by MergeMembers.
func (m Member) AppendValues(shared, own []byte) (_, _ []byte) {
	l, a := m.Lookup, m.Args
	shared = append(shared, byte(m.Keys[0].param.Type), boolByte(m.Keys[0].binary))
	shared = l.shown.appendValues(shared, a)
	for i := range l.filters {
		f := &l.filters[i]
		if !l.isOwn(f, a) {
			shared = f.written.appendValues(append(shared, 0), a)
			continue
		}
		own = f.written.appendValues(own, a)
		shared = append(shared, 1)
		for _, operand := range f.values { // MySQL prepares a statement for the types of its parameters.
			if a.Binary && operand.form == holeOperand && a.Holes[operand.hole].Kind == scan.Param {
				shared = append(shared, byte(a.Params[operand.param].Type), boolByte(a.Params[operand.param].Unsigned))
			}
		}
	}
	return shared, own
}

// isOwn reports whether a filter may have other values in each member of a merged query. A group cannot be divided
// between members, and prepared lists of every mix of lengths would each need preparing.
func (l *Lookup) isOwn(f *filter, a *Args) bool {
	isPreparedList := l.list && a.Binary
	return !l.Aggregates && !isPreparedList && f.isPlain(a)
}

// MergeKeys writes into q the query for some keys, with all other values from first. names are those of the tables.
func (q *MergedQuery) MergeKeys(first Member, names []string, keys []*Key) {
	l, a := first.Lookup, first.Args
	slots := q.begin(first, names, len(keys))
	if l.ByInteger() {
		l.column.Append(&q.Request, a, names)
	} else {
		l.appendMask(q, a, names, keys, slots)
	}
	q.appendFrom(first, names)
	l.column.Append(&q.Request, a, names)
	q.SQL = append(q.SQL, " IN ("...)
	for i := range slots {
		l.appendKey(q, keys[min(i, len(keys)-1)])
		q.SQL = append(q.SQL, ',')
	}
	q.SQL[len(q.SQL)-1] = ')'
	for i := range l.filters {
		q.SQL = append(q.SQL, " AND "...)
		l.filters[i].sql.Append(&q.Request, a, names)
	}
	q.end(first, names, slots)
}

// MergeMembers writes into q the query for lookups whose filters have different values. Bit i of its tag is set if the
// row meets the conditions of member i.
func (q *MergedQuery) MergeMembers(members []Member, names []string) {
	first := members[0]
	slots := q.begin(first, names, len(members))
	for i := range slots {
		q.SQL = append(q.SQL, "IF("...)
		q.appendOwnConditions(members[min(i, len(members)-1)], first, names)
		q.SQL = append(q.SQL, ',')
		q.SQL = strconv.AppendUint(q.SQL, 1<<i, 10)
		q.SQL = append(q.SQL, ",0)|"...)
	}
	q.SQL = q.SQL[:len(q.SQL)-1]
	q.appendFrom(first, names)
	// These come first, so that they see every row on which they could have given a warning alone.
	for i := range first.Lookup.filters {
		if f := &first.Lookup.filters[i]; !first.Lookup.isOwn(f, first.Args) {
			f.sql.Append(&q.Request, first.Args, names)
			q.SQL = append(q.SQL, " AND "...)
		}
	}
	q.SQL = append(q.SQL, '(')
	for i := range slots {
		if i > 0 {
			q.SQL = append(q.SQL, " OR "...)
		}
		q.appendOwnConditions(members[min(i, len(members)-1)], first, names)
	}
	q.SQL = append(q.SQL, ')')
	q.end(first, names, slots)
}

func (q *MergedQuery) appendOwnConditions(m, first Member, names []string) {
	l := m.Lookup
	l.column.Append(&q.Request, m.Args, names)
	q.SQL = append(q.SQL, " IN ("...)
	for i := range m.Keys {
		l.appendKey(q, &m.Keys[i])
		q.SQL = append(q.SQL, ',')
	}
	q.SQL[len(q.SQL)-1] = ')'
	for i := range l.filters {
		if l.isOwn(&first.Lookup.filters[i], first.Args) {
			q.SQL = append(q.SQL, " AND "...)
			l.filters[i].sql.Append(&q.Request, m.Args, names)
		}
	}
}

// WriteSample writes into q a query that has the columns of m's own, where those of the merged query may have other flags.
// A lookup of aggregates also gets its row for a key that finds nothing.
func (q *MergedQuery) WriteSample(m Member, names []string) {
	l := m.Lookup
	q.reset(m.Args.Binary)
	if l.Aggregates {
		q.SQL = append(q.SQL, "SELECT "...)
		l.items.Append(&q.Request, m.Args, names)
		q.SQL = append(q.SQL, " FROM "...)
		l.from.Append(&q.Request, m.Args, names)
		q.SQL = append(q.SQL, " WHERE FALSE"...)
	} else {
		l.whole.Append(&q.Request, m.Args, names)
	}
	q.keepParams()
}

func (q *MergedQuery) reset(binary bool) {
	q.Request = wire.Request{SQL: q.SQL[:0], Binary: binary, Params: q.Params[:0]}
	q.values = q.values[:0]
}

// begin writes all that comes before the tag. It returns how many keys or members to write, given how many there are.
func (q *MergedQuery) begin(first Member, names []string, count int) (slots int) {
	l := first.Lookup
	q.reset(first.Args.Binary)
	q.SQL = append(q.SQL, "SELECT "...)
	if l.Aggregates {
		// The server then adds up each group in turn, as for one lookup, and not in a temporary table that rounds.
		q.SQL = append(q.SQL, "SQL_BIG_RESULT "...)
	}
	l.items.Append(&q.Request, first.Args, names)
	l.hidden.Append(&q.Request, first.Args, names)
	q.SQL = append(q.SQL, ',')
	if q.Binary {
		return paddedSize(count)
	}
	return count
}

func (q *MergedQuery) appendFrom(first Member, names []string) {
	q.SQL = append(q.SQL, " AS carpool_key FROM "...)
	first.Lookup.from.Append(&q.Request, first.Args, names)
	q.SQL = append(q.SQL, " WHERE "...)
}

func (q *MergedQuery) end(first Member, names []string, slots int) {
	l := first.Lookup
	l.tail.Append(&q.Request, first.Args, names)
	// An explicit limit overrides sql_select_limit, and bounds the result if the key is no longer unique.
	q.Limit = maxMergedRows + 1
	if l.SingleRow || l.Aggregates {
		q.Limit = slots + 1
	}
	q.SQL = append(q.SQL, " LIMIT "...)
	q.SQL = strconv.AppendInt(q.SQL, int64(q.Limit), 10)
	q.keepParams()
}

// keepParams copies the parameters' values out of the clients' memory.
func (q *MergedQuery) keepParams() {
	for i, p := range q.Params {
		if p.Value != nil {
			q.Params[i].Value = q.keep(append(q.values, p.Value...))
		}
	}
}

// paddedSize rounds up to 2, 3, 4, 6, 8, 12 and so on, so that few statements need preparing.
func paddedSize(n int) int {
	step := 1 << max(bits.Len(uint(n-1))-2, 0)
	return (n + step - 1) / step * step
}

// appendMask lets the server say which keys each row equals, since one row can answer both 'abc' and 'ABC '.
func (l *Lookup) appendMask(q *MergedQuery, a *Args, names []string, keys []*Key, slots int) {
	for i := range slots {
		if i > 0 {
			q.SQL = append(q.SQL, '|')
		}
		q.SQL = append(q.SQL, '(')
		l.column.Append(&q.Request, a, names)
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
