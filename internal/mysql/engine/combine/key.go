// Package combine puts the shards' answers to a query together: it merges
// sorted rows and adds up groups, without decoding what the client will get.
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

// A DOUBLE with fewer decimals than this is rounded when it is sent.
const unroundedDecimals = 31

// A Shape describes the shards' rows.
type Shape struct {
	*plan.Scatter
	Format  wire.RowFormat
	Columns []wire.Column
	// Spaces holds the weight of a space, for each sorted column that is padded with them.
	Spaces map[string][]byte
}

// Visible is the number of columns that the client gets.
func (s *Shape) Visible() int { return len(s.Columns) - s.Hidden }

func (s *Shape) index(k plan.SortKey) int {
	if k.Hidden < 0 {
		return k.Item
	}
	return s.Visible() + k.Hidden
}

func isDecimal(t wire.Type) bool { return t == wire.TypeDecimal || t == wire.TypeOldDecimal }

func (s *Shape) comparable(keys ...plan.SortKey) bool {
	for _, k := range keys {
		c := &s.Columns[s.index(k)]
		if k.Weighs == nil && !c.Type.IsInteger() && !isDecimal(c.Type) && (c.Type != wire.TypeDouble || c.Decimals < unroundedDecimals) {
			return false
		}
	}
	return true
}

// appendKey encodes values so that their bytes sort as the server sorts them, and are equal if it finds them equal.
func (s *Shape) appendKey(dst []byte, keys []plan.SortKey, values [][]byte) []byte {
	for _, k := range keys {
		start, i := len(dst), s.index(k)
		switch value := values[i]; {
		case value == nil:
			dst = append(dst, 0)
		case k.Weighs != nil && k.Weighs.Pads():
			dst = appendPadded(append(dst, 1), value, s.Spaces[k.Weighs.Collation])
		case k.Weighs != nil:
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
func (s *Shape) text(scratch []byte, column int, value []byte) []byte {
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

func appendNumber(dst, text []byte) []byte {
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ := bytes.Cut(digits, []byte("."))
	whole, fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0")
	start := len(dst)
	dst = append(append(append(append(dst, 0x80, byte(len(whole))), whole...), fraction...), 0)
	if negative && len(whole)+len(fraction) > 0 {
		invert(dst[start:])
	}
	return dst
}

func (s *Shape) appendDouble(dst, value []byte) []byte {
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

func appendBytes(dst, value []byte) []byte {
	for _, b := range value {
		if dst = append(dst, b); b == 0 {
			dst = append(dst, 1)
		}
	}
	return append(dst, 0, 0)
}

// appendPadded encodes weights as if spaces followed them without end. Each
// space is marked by how the next other weight compares with a space.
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
		dst, weights = append(dst, weights[:n]...), weights[n:]
	}
	return append(append(dst, space...), endless)
}
