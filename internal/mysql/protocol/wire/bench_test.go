package wire

import (
	"bytes"
	"testing"
)

// BenchmarkRow splits a row and frames it again without its last column, as is done for a merged lookup.
func BenchmarkRow(b *testing.B) {
	for name, binary := range map[string]bool{"text": false, "binary": true} {
		b.Run(name, func(b *testing.B) {
			format := RowFormat{Binary: binary, Types: []Type{TypeLongLong, TypeVarString, TypeDecimal, TypeLong}}
			values := [][]byte{[]byte("12345678"), bytes.Repeat([]byte("x"), 120), nil, []byte("1234")}
			row := format.Append(nil, values)
			var shorter, framed []byte
			b.ReportAllocs()
			for b.Loop() {
				values, _ = format.Split(values[:0], row)
				shorter = format.Append(shorter[:0], values[:3])
				framed, _ = AppendPacket(framed[:0], 1, shorter)
			}
		})
	}
}

func BenchmarkOK(b *testing.B) {
	const caps = CapDeprecateEOF | CapSessionTrack
	payload := (&OK{AffectedRows: 1, InsertID: 70000, Status: StatusAutocommit}).Append(nil, MarkOK, caps)
	var out []byte
	b.ReportAllocs()
	for b.Loop() {
		ok, _ := ParseOK(payload)
		out = ok.Append(out[:0], MarkOK, caps)
	}
}

func BenchmarkParseExecute(b *testing.B) {
	e := Execute{ID: 1, Params: []Param{{Type: TypeLongLong, Value: make([]byte, 8)}}}
	argument := e.Append(nil)
	b.ReportAllocs()
	for b.Loop() {
		if err := e.Parse(argument); err != nil {
			b.Fatal(err)
		}
	}
}
