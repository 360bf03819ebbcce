package mysql_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

type answer struct {
	packets [][]byte
	results []result
	err     *wire.Error
}

type result struct {
	columns []wire.Column
	rows    []string
	end     wire.OK
}

func (c *client) answer(binary bool) (a answer) {
	c.t.Helper()
	next := func() []byte {
		packet := c.read()
		if a.packets = append(a.packets, packet); packet[0] == wire.MarkError {
			a.err = wire.ParseError(packet)
		}
		return packet
	}
	for {
		var r result
		packet := next()
		if a.err == nil && packet[0] != wire.MarkOK && packet[0] != wire.MarkEnd {
			packet = c.readRows(&r, packet, binary, next)
		}
		if a.err != nil {
			return a
		}
		r.end = parseEnd(c.t, packet)
		if a.results = append(a.results, r); !r.end.Status.Has(wire.StatusMoreResults) {
			return a
		}
	}
}

// parseEnd also reads the OK of a client without session tracking, whose text has no length.
func parseEnd(t *testing.T, packet []byte) wire.OK {
	ok, err := wire.ParseOK(packet)
	if err != nil && ok.Status == 0 {
		t.Fatalf("%q is no OK", packet)
	}
	return ok
}

func (c *client) readRows(r *result, head []byte, binary bool, next func() []byte) (end []byte) {
	format, count := wire.RowFormat{Binary: binary}, wire.NewReader(head)
	for range count.Length() {
		column, err := wire.ParseColumn(next(), c.caps)
		must(c.t, err)
		r.columns, format.Types = append(r.columns, column), append(format.Types, column.Type)
	}
	if !c.caps.Has(wire.CapDeprecateEOF) {
		if end = next(); parseEnd(c.t, end).Status.Has(wire.StatusCursorExists) {
			return end
		}
		// The proxy writes this EOF itself, before it knows of warnings or a scan. The closing one has them.
		end[1], end[2], end[3] = 0, 0, end[3]&^byte(wire.StatusNoIndexUsed)
	}
	for end = next(); !wire.EndsRows(end[0], len(end)); end = next() {
		values, err := format.Split(nil, end)
		must(c.t, err)
		texts := make([]string, len(values))
		for i, value := range values {
			texts[i] = show(value, r.columns[i], binary)
		}
		r.rows = append(r.rows, strings.Join(texts, ","))
	}
	return end
}

func show(value []byte, column wire.Column, binary bool) string {
	unsigned := column.Flags&wire.FlagUnsigned != 0
	switch {
	case value == nil:
		return "NULL"
	case binary && column.Type.IsInteger() && unsigned:
		return fmt.Sprint(wire.Integer(value, true))
	case binary && column.Type.IsInteger():
		return fmt.Sprint(int64(wire.Integer(value, false)))
	}
	return string(value)
}

func (a answer) rows() string {
	var rows []string
	for _, r := range a.results {
		rows = append(rows, r.rows...)
	}
	return strings.Join(rows, "; ")
}

// String has all that an application can act on.
func (a answer) String() string {
	const flags = wire.StatusOfSession | wire.StatusMoreResults | wire.StatusCursorExists | wire.StatusOutParameters
	var text strings.Builder
	for _, r := range a.results {
		for _, column := range r.columns {
			fmt.Fprintf(&text, "%s:%x ", column.Name, column.Type)
		}
		fmt.Fprintf(&text, "%q affected %d id %d warnings %d status %x\n", r.rows, r.end.AffectedRows, r.end.InsertID, r.end.Warnings, r.end.Status&flags)
	}
	if a.err != nil {
		fmt.Fprintf(&text, "error %d %s", a.err.Code, a.err.State)
	}
	return text.String()
}

// difference shows the first packet that is not the same.
func (a answer) difference(want answer) string {
	for i := range min(len(a.packets), len(want.packets)) {
		if !slices.Equal(a.packets[i], want.packets[i]) {
			return fmt.Sprintf("packet %d is %.200q, not %.200q", i, a.packets[i], want.packets[i])
		}
	}
	return fmt.Sprintf("%d packets, not %d", len(a.packets), len(want.packets))
}

func (a answer) identical(b answer) bool { return slices.EqualFunc(a.packets, b.packets, slices.Equal) }

func (a answer) expectError(t *testing.T, code wire.Code, words string) {
	t.Helper()
	if a.err == nil {
		t.Fatalf("got %v, want error %d", a, code)
	}
	expectError(t, a.err, code, words)
}

func expectError(t *testing.T, err *wire.Error, code wire.Code, words string) {
	t.Helper()
	if err == nil || err.Code != code || !strings.Contains(err.Message, words) {
		t.Errorf("got %v, want error %d with %q", err, code, words)
	}
}

func params(values ...any) []wire.Param {
	all := make([]wire.Param, len(values))
	for i, value := range values {
		switch v := value.(type) {
		case nil:
			all[i].Type = wire.TypeNull
		case int:
			all[i] = wire.Param{Type: wire.TypeLongLong, Value: binary.LittleEndian.AppendUint64(nil, uint64(v))}
		case int32:
			all[i] = wire.Param{Type: wire.TypeLong, Value: binary.LittleEndian.AppendUint32(nil, uint32(v))}
		case uint64:
			all[i] = wire.Param{Type: wire.TypeLongLong, Unsigned: true, Value: binary.LittleEndian.AppendUint64(nil, v)}
		case float64:
			all[i] = wire.Param{Type: wire.TypeDouble, Value: binary.LittleEndian.AppendUint64(nil, math.Float64bits(v))}
		case string:
			all[i] = wire.Param{Type: wire.TypeVarString, Value: append([]byte{}, v...)}
		case []byte:
			all[i] = wire.Param{Type: wire.TypeBlob, Value: v}
		case wire.Param:
			all[i] = v
		}
	}
	return all
}

func TestAnswersThatDifferAreToldApart(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		direct := connect(t, c.plain.Addr, inShop)
		for _, pair := range [][2]string{
			{"SELECT 1 a", "SELECT 2 a"}, {"SELECT 1 a", "SELECT 1 b"}, {"SELECT 1 a", "SELECT '1' a"},
			{"DO 1", "DO CAST('x' AS SIGNED)"}, {"DO 1", "BEGIN"}, {"SELECT x", "SELECT 1 FROM x"},
		} {
			if a, b := direct.query(pair[0]), direct.query(pair[1]); a.String() == b.String() || a.identical(b) {
				t.Errorf("%q and %q look alike", pair[0], pair[1])
			}
		}
	})
}
