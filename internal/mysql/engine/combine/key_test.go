package combine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

var (
	integer = wire.Column{Type: wire.TypeLongLong}
	double  = wire.Column{Type: wire.TypeDouble, Decimals: wire.UnroundedDecimals}
	text    = wire.Column{Type: wire.TypeVarString}

	padded   = &schema.Column{DataType: "varchar", Collation: "latin1_bin"}
	unpadded = &schema.Column{DataType: "varbinary"}
)

func decimal(decimals byte) wire.Column {
	return wire.Column{Type: wire.TypeDecimal, Decimals: decimals}
}

func newShape(scatter plan.Scatter, columns ...wire.Column) *RowLayout {
	s := &RowLayout{Scatter: &scatter, Columns: columns, Spaces: map[string][]byte{padded.Collation: []byte(" ")}}
	for _, c := range columns {
		s.Format.Types = append(s.Format.Types, c.Type)
	}
	return s
}

// valuesOf splits a line at |, and reads NULL.
func valuesOf(line string) (values [][]byte) {
	for value := range strings.SplitSeq(line, "|") {
		if value == "NULL" {
			values = append(values, nil)
		} else {
			values = append(values, []byte(value))
		}
	}
	return values
}

func inline(fn func()) { fn() }

// collect returns the rows that each passes on, as lines.
func collect(s *RowLayout, each func(Offload, func([]byte) error) error) (lines []string, err error) {
	format := wire.RowFormat{Binary: s.Format.Binary, Types: s.Format.Types[:s.Visible()]}
	err = each(inline, func(row []byte) error {
		values, err := format.Split(nil, row)
		for i := range values {
			if values[i] == nil {
				values[i] = []byte("NULL")
			}
		}
		lines = append(lines, string(bytes.Join(values, []byte("|"))))
		return err
	})
	return lines, err
}

func eightBytes(n int64) string { return string(binary.LittleEndian.AppendUint64(nil, uint64(n))) }

func TestKeysSortAsTheServerDoes(t *testing.T) {
	unsigned := wire.Column{Type: wire.TypeLongLong, Flags: wire.FlagUnsigned}
	float := func(f float64) string { return eightBytes(int64(math.Float64bits(f))) }
	for name, test := range map[string]struct {
		column wire.Column
		weighs *schema.Column
		binary bool
		ranks  [][]string // in rising order; the values of one rank are equal
	}{
		"decimal": {column: decimal(2), ranks: [][]string{
			{"NULL"}, {"-100"}, {"-9.51"}, {"-9.5", "-9.50"}, {"-0.01"}, {"0", "-0.00", "000"}, {"0.05"}, {"0.5"}, {"9"}, {"10", "0010.0"}}},
		"double":          {column: double, ranks: [][]string{{"NULL"}, {"-1e20"}, {"-2"}, {"0", "-0"}, {"1e-9"}, {"3", "3e0"}, {"1e20"}}},
		"binary double":   {column: double, binary: true, ranks: [][]string{{float(-2)}, {float(-1)}, {float(0)}, {float(0.5)}}},
		"binary signed":   {column: integer, binary: true, ranks: [][]string{{eightBytes(math.MinInt64)}, {eightBytes(-1)}, {eightBytes(2)}, {eightBytes(256)}}},
		"binary unsigned": {column: unsigned, binary: true, ranks: [][]string{{eightBytes(2)}, {eightBytes(256)}, {eightBytes(-1)}}},
		"bytes":           {column: text, weighs: unpadded, ranks: [][]string{{"NULL"}, {""}, {"\x00"}, {"\x00\x00"}, {"\x01"}, {"a"}, {"a\x00"}, {"a "}, {"b"}}},
		"padded text": {column: text, weighs: padded, ranks: [][]string{
			{"NULL"}, {"\t"}, {"", " "}, {"a\t"}, {"a \t"}, {"a  \t"}, {"a", "a ", "a   "}, {"a  b"}, {"a b"}, {"ab"}}},
	} {
		s := newShape(plan.Scatter{Hidden: 2}, test.column, integer)
		s.Format.Binary = test.binary
		for descending, direction := range map[bool]int{false: 1, true: -1} {
			// The second column must decide only between equal values of the first.
			keys := []plan.SortKey{{WeightsOf: test.weighs, Descending: descending}, {Hidden: 1, WeightsOf: unpadded}}
			key := func(value, second string) []byte { return s.appendKey(nil, keys, valuesOf(value+"|"+second)) }
			for i, rank := range test.ranks {
				for j, otherRank := range test.ranks {
					for _, value := range rank {
						want := cmp.Or(direction*cmp.Compare(i, j), 1)
						if got := bytes.Compare(key(value, "\xff"), key(otherRank[0], "NULL")); got != want {
							t.Errorf("%s, descending %v: %q against %q gives %d", name, descending, value, otherRank[0], got)
						}
						if !bytes.Equal(key(value, ""), key(rank[0], "")) {
							t.Errorf("%s: %q differs from %q", name, value, rank[0])
						}
					}
				}
			}
		}
	}
}
