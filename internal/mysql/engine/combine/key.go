// Package combine puts the shards' answers to a query together: a Sorter merges sorted rows, and Groups adds up groups.
//
// Both compare rows by a key: a byte string, made from the columns that plan.Scatter names, that sorts as the server
// sorts those columns. Values reach the client as the server sent them, except for the totals that are added up here.
// Column types that would make the result inexact are refused before any row, so that the caller can gather instead.
package combine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// ErrUnsuited reports column types that cannot be combined exactly. It comes before any row.
var ErrUnsuited = errors.New("only a server can combine these columns")

// A RowLayout describes the shards' rows.
type RowLayout struct {
	*plan.Scatter
	Format  wire.RowFormat
	Columns []wire.Column
	// Spaces holds the weight of a space, by collation, for the sorted columns that compare as if padded with spaces.
	Spaces map[string][]byte
}

// Visible is the number of columns that the client gets.
func (s *RowLayout) Visible() int { return len(s.Columns) - s.Hidden }

// index returns the position of a key's column in a shard's row.
func (s *RowLayout) index(k plan.SortKey) int {
	if k.Hidden < 0 {
		return k.Item
	}
	return s.Visible() + k.Hidden
}

func isDecimal(t wire.Type) bool { return t == wire.TypeDecimal || t == wire.TypeOldDecimal }

// comparable reports whether each key is weights, or a number that is sent with all its digits.
func (s *RowLayout) comparable(keys ...plan.SortKey) bool {
	for _, k := range keys {
		c := &s.Columns[s.index(k)]
		if k.WeightsOf == nil && !c.Type.IsInteger() && !isDecimal(c.Type) && (c.Type != wire.TypeDouble || c.Decimals < wire.UnroundedDecimals) {
			return false
		}
	}
	return true
}

// split returns a row's values, or ErrUnsuited if the client wants results in UTF-16 or the like, whose digits have zero bytes.
func (s *RowLayout) split(dst [][]byte, row []byte) ([][]byte, error) {
	values, err := s.Format.Split(dst, row)
	for i := 0; i < len(values) && err == nil; i++ {
		inDigits := isDecimal(s.Columns[i].Type) || s.Columns[i].Type.IsNumber() && !s.Format.Binary
		if inDigits && bytes.IndexByte(values[i], 0) >= 0 {
			err = ErrUnsuited
		}
	}
	return values, err
}

// appendKey encodes values so that their bytes sort as the server sorts them, and are equal if it finds them equal.
// Each value starts with 0 for NULL or else 1, and no encoding is a prefix of another, so they can be joined and inverted.
func (s *RowLayout) appendKey(dst []byte, keys []plan.SortKey, values [][]byte) []byte {
	for _, k := range keys {
		start := len(dst)
		i := s.index(k)
		switch value := values[i]; {
		case value == nil:
			dst = append(dst, 0)
		case k.WeightsOf != nil && k.WeightsOf.Pads():
			dst = appendPadded(append(dst, 1), value, s.Spaces[k.WeightsOf.Collation])
		case k.WeightsOf != nil:
			dst = appendBytes(append(dst, 1), value)
		case s.Columns[i].Type == wire.TypeDouble:
			dst = s.appendDouble(append(dst, 1), value)
		default:
			var digits [24]byte
			dst = appendNumber(append(dst, 1), s.text(digits[:0], i, value))
		}
		if k.Descending {
			invert(dst[start:])
		}
	}
	return dst
}

// text returns an exact number in decimal digits.
func (s *RowLayout) text(scratch []byte, column int, value []byte) []byte {
	c := &s.Columns[column]
	switch {
	case !s.Format.Binary || !c.Type.IsInteger():
		return value
	case c.Flags&wire.FlagUnsigned != 0:
		return strconv.AppendUint(scratch, wire.Integer(value, true), 10)
	}
	return strconv.AppendInt(scratch, int64(wire.Integer(value, false)), 10)
}

func invert(b []byte) {
	for i := range b {
		b[i] = ^b[i]
	}
}

// appendNumber encodes a decimal as a sign, the length of its whole part, its significant digits and a terminator.
func appendNumber(dst, text []byte) []byte {
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ := bytes.Cut(digits, []byte("."))
	whole = bytes.TrimLeft(whole, "0")
	fraction = bytes.TrimRight(fraction, "0")
	start := len(dst)
	dst = append(dst, 0x80, byte(len(whole)))
	dst = append(dst, whole...)
	dst = append(dst, fraction...)
	dst = append(dst, 0)
	if negative && len(whole)+len(fraction) > 0 {
		invert(dst[start:])
	}
	return dst
}

func (s *RowLayout) appendDouble(dst, value []byte) []byte {
	var f float64
	if s.Format.Binary {
		f = math.Float64frombits(wire.Integer(value, true))
	} else {
		f, _ = strconv.ParseFloat(string(value), 64)
	}
	if f < 0 {
		return binary.BigEndian.AppendUint64(dst, ^math.Float64bits(f))
	}
	return binary.BigEndian.AppendUint64(dst, math.Float64bits(f)|1<<63)
}

// appendBytes writes a zero byte as 0 1, so that 0 0 can end the value and sort before anything longer.
func appendBytes(dst, value []byte) []byte {
	for _, b := range value {
		dst = append(dst, b)
		if b == 0 {
			dst = append(dst, 1)
		}
	}
	return append(dst, 0, 0)
}

// appendPadded encodes weights as if spaces followed them without end, as PAD SPACE collations compare them. Trailing
// spaces are dropped, and one space marked endless ends the value. Every other space is marked by whether the next
// weight that is not a space is less or greater than a space, since that decides how it compares with such an end.
func appendPadded(dst, weights, space []byte) []byte {
	const less, endless, greater = 0, 1, 2
	for n := len(space); len(weights) >= n && n > 0; {
		spaces := 0
		for ; bytes.HasPrefix(weights, space); spaces++ {
			weights = weights[n:]
		}
		if len(weights) < n {
			break
		}
		mark := byte(greater)
		if bytes.Compare(weights[:n], space) < 0 {
			mark = less
		}
		for range spaces {
			dst = append(append(dst, space...), mark)
		}
		dst = append(dst, weights[:n]...)
		weights = weights[n:]
	}
	return append(append(dst, space...), endless)
}
