package reply

import (
	"bytes"

	"github.com/carpooldb/carpool/internal/mysql/protocol/stream"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A Writer writes answers to a client, in the dialect that the client asked for. It is the RowSink at the root of
// every tree of operators. Each answer ends in Finish or in Error.
type Writer struct {
	stream.Stream
	Capabilities wire.Capability
	// Status holds the session's flags, for packets that no server wrote.
	Status wire.Status
	// More is set while later statements of the same query are still to run.
	More bool

	open Counts // of the result that has begun and not ended
	// A connection can wake only one task. So while one is pacing, the others wait in line.
	pacing  bool
	waiting []*netloop.Task
}

// Counts is the size of a result. Columns is 0 for an answer without rows.
type Counts struct {
	Columns int
	Rows    uint64
}

// Begin writes the columns of a result.
func (w *Writer) Begin(header *Header) error {
	w.BeginColumns(len(header.Definitions))
	for _, definition := range header.Definitions {
		w.Send(definition)
	}
	w.EndColumns(0)
	return nil
}

// BeginColumns is the first step of Begin, for a caller that sends the definitions and calls EndColumns itself.
func (w *Writer) BeginColumns(n int) {
	w.open = Counts{Columns: n}
	w.Build(func(dst []byte) []byte { return wire.AppendLength(dst, uint64(n)) })
}

// EndColumns writes the packet that older clients expect between definitions and rows.
func (w *Writer) EndColumns(extra wire.Status) {
	if !w.Capabilities.Has(wire.CapDeprecateEOF) {
		w.End(wire.OK{Status: w.Status | extra})
	}
}

// Row writes a row, and waits while the client is too far behind in reading.
func (w *Writer) Row(t *netloop.Task, _ int, row []byte) error {
	if w.pacing {
		row = bytes.Clone(row) // It would not outlast the wait.
	}
	for w.pacing {
		w.waiting = append(w.waiting, t)
		t.Park()
	}
	w.Send(row)
	w.open.Rows++
	w.pacing = true
	err := w.Pace(t)
	w.pacing = false
	for _, other := range w.waiting {
		other.Wake()
	}
	w.waiting = nil
	return err
}

// AddRows counts rows that were copied straight to the stream.
func (w *Writer) AddRows(n uint64) { w.open.Rows += n }

// Finish ends an answer that succeeded, with or without rows, and returns its size.
func (w *Writer) Finish(ok wire.OK) Counts {
	counts := w.open
	w.open = Counts{}
	if counts.Columns > 0 {
		w.End(ok)
	} else {
		w.writeOK(wire.MarkOK, ok)
	}
	return counts
}

// End writes the packet that follows rows. A few commands have it as their whole answer.
func (w *Writer) End(ok wire.OK) { w.writeOK(wire.MarkEnd, ok) }

func (w *Writer) writeOK(mark byte, ok wire.OK) {
	if w.More {
		ok.Status |= wire.StatusMoreResults
	}
	w.Build(func(dst []byte) []byte { return ok.Append(dst, mark, w.Capabilities) })
}

// Error answers a statement that failed, or cuts its result short.
func (w *Writer) Error(e *wire.Error) {
	w.open = Counts{}
	w.Build(func(dst []byte) []byte { return e.Append(dst, w.Capabilities) })
}

// A Checkpoint is a point between two answers.
type Checkpoint struct {
	written int
	seq     byte
}

func (w *Writer) Checkpoint() Checkpoint { return Checkpoint{w.Written(), w.Seq} }

// Rewind takes back what was written after a checkpoint. It reports false if some of that has left the proxy.
func (w *Writer) Rewind(to Checkpoint) bool {
	if !w.Unwrite(to.written) {
		return false
	}
	w.Seq = to.seq
	w.open = Counts{}
	return true
}
