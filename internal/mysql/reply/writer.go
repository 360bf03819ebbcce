// Package reply writes answers to a client, in the dialect that it asked for.
package reply

import (
	"github.com/carpooldb/carpool/internal/mysql/protocol/stream"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// A Writer is a client's side of the proxy.
type Writer struct {
	stream.Stream
	Capabilities wire.Capability
	// Status holds the session's flags, for packets that no server wrote.
	Status wire.Status
	// More is set while later statements of the same query are still to run.
	More bool
	// Foresee is set for a statement that may open a cursor or return OUT parameters.
	Foresee bool
}

// OK answers a statement that has no rows.
func (w *Writer) OK(ok wire.OK) { w.close(wire.MarkOK, ok) }

// End closes a result's rows.
func (w *Writer) End(ok wire.OK) { w.close(wire.MarkEnd, ok) }

func (w *Writer) close(mark byte, ok wire.OK) {
	if w.More {
		ok.Status |= wire.StatusMoreResults
	}
	w.Build(func(dst []byte) []byte { return ok.Append(dst, mark, w.Capabilities) })
}

// Error answers a statement, or cuts a result short.
func (w *Writer) Error(e *wire.Error) {
	w.Build(func(dst []byte) []byte { return e.Append(dst, w.Capabilities) })
}

// BeginResult announces columns. Send each definition, call EndColumns, Send each row, and call End.
func (w *Writer) BeginResult(columns int) {
	w.Build(func(dst []byte) []byte { return wire.AppendLength(dst, uint64(columns)) })
}

// EndColumns writes the packet that older clients expect between definitions and rows.
func (w *Writer) EndColumns(extra wire.Status) {
	if !w.Capabilities.Has(wire.CapDeprecateEOF) {
		w.End(wire.OK{Status: w.Status | extra})
	}
}

// Table writes a whole result of text that the proxy itself produced.
func (w *Writer) Table(names []string, rows [][]string, binary bool) {
	w.BeginResult(len(names))
	format := wire.RowFormat{Binary: binary}
	for _, name := range names {
		column := wire.TextColumn(name)
		w.Build(func(dst []byte) []byte { return column.Append(dst, w.Capabilities) })
		format.Types = append(format.Types, column.Type)
	}
	w.EndColumns(0)
	values := make([][]byte, len(names))
	for _, row := range rows {
		for i, text := range row {
			values[i] = []byte(text)
		}
		w.Build(func(dst []byte) []byte { return format.Append(dst, values) })
	}
	w.End(wire.OK{Status: w.Status})
}
