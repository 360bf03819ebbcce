package reply

import (
	"bytes"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// An Outcome is what a session needs to know of a statement that has run.
type Outcome struct {
	AffectedRows uint64
	InsertID     uint64
	Warnings     uint16
	// HadRows is set if any result had columns.
	HadRows bool
	// Columns and Rows count those of the last result.
	Columns int
	Rows    uint64
	// What the server's session tracker reported.
	StateChanged    bool
	DatabaseChanged bool
	Database        string
}

// Record notes the OK that ended a result, and returns it without the
// tracker's items that only the proxy asked for.
func (o *Outcome) Record(ok wire.OK) wire.OK {
	o.AffectedRows, o.InsertID, o.Warnings = ok.AffectedRows, ok.InsertID, ok.Warnings
	kept := ok.Changes[:0]
	for changes := ok.Changes; len(changes) > 0; {
		kind, data, rest := wire.NextChange(changes)
		if kind == wire.ChangeSchema {
			r := wire.NewReader(data)
			o.DatabaseChanged, o.Database = true, string(r.Counted())
		}
		if kind == wire.ChangeState {
			o.StateChanged = true
		} else {
			kept = append(kept, changes[:len(changes)-len(rest)]...)
		}
		changes = rest
	}
	ok.Changes = kept
	return ok
}

// Relay passes a server's reply to the client as it arrives, without decoding
// its rows. An error is returned and not written.
func (w *Writer) Relay(t *netloop.Task, from *backend.Conn, renames Renames) (Outcome, error) {
	var o Outcome
	for more := true; more; more = from.End.Status.Has(wire.StatusMoreResults) {
		if err := w.relayResult(t, from, renames, &o); err != nil {
			return o, renames.Error(err)
		}
	}
	return o, nil
}

func (w *Writer) relayResult(t *netloop.Task, from *backend.Conn, renames Renames, o *Outcome) error {
	columns, err := from.ReadHead(t)
	if err != nil {
		return err
	}
	if o.Columns = columns; columns == 0 {
		w.OK(o.Record(from.End))
		return nil
	}
	o.HadRows = true
	w.BeginResult(columns)
	if err := w.RelayColumns(t, from, columns, renames); err != nil {
		return err
	}
	if w.Foresee && !w.Capabilities.Has(wire.CapDeprecateEOF) {
		if ended, err := w.relayForeseeing(t, from, o); ended || err != nil {
			return err
		}
	} else {
		o.Rows = 0
		w.EndColumns(0)
	}
	rows, err := w.RelayRows(t, from)
	if o.Rows += rows; err != nil {
		return err
	}
	w.End(o.Record(from.End))
	return nil
}

// relayForeseeing ends the columns with flags that the server gives only after
// the rows. Such a result has no row, for a cursor, or one, for OUT parameters.
func (w *Writer) relayForeseeing(t *netloop.Task, from *backend.Conn, o *Outcome) (ended bool, err error) {
	var first []byte
	length, err := from.NextRow(t)
	if length > 0 && length < wire.MaxChunk {
		if first, err = from.ReadPacket(t); err == nil {
			first = bytes.Clone(first)
			length, err = from.NextRow(t)
		}
	}
	var flags wire.Status
	if ended = length == 0 && err == nil; ended {
		flags = from.End.Status & (wire.StatusCursorExists | wire.StatusOutParameters | wire.StatusMoreResults)
	}
	if !flags.Has(wire.StatusCursorExists) {
		w.EndColumns(flags)
	}
	if o.Rows = 0; first != nil {
		o.Rows = 1
		w.Send(first)
	}
	if ended {
		w.End(o.Record(from.End))
	}
	return ended, err
}

// RelayFile passes on a server's request for a file, if it makes one, and then the client's file.
func (w *Writer) RelayFile(t *netloop.Task, server *backend.Conn) error {
	if first, err := server.Await(t); first != wire.MarkLocalFile {
		return err
	}
	request, err := server.ReadPacket(t)
	if err != nil {
		return err
	}
	w.Send(request)
	for length := 1; length > 0 && err == nil; {
		w.SetTimeout(w.Patience)
		if length, _, err = w.Head(t); err == nil {
			w.SetTimeout(0)
			err = w.CopyTo(t, server.Stream())
		}
	}
	if err != nil { // the server must not take half a file for a whole one
		server.Abort(err)
		w.Abort(err)
	}
	return err
}

// RelayColumns passes on n definitions.
func (w *Writer) RelayColumns(t *netloop.Task, from *backend.Conn, n int, renames Renames) error {
	for range n {
		definition, err := from.ReadPacket(t)
		if err != nil {
			w.Abort(err) // an error packet would be read as a definition
			return err
		}
		w.Build(func(dst []byte) []byte { return renames.AppendColumn(dst, definition, from.Capabilities) })
	}
	return nil
}

// RelayRows passes on the rest of a result's rows, and counts them. Memory
// stays bounded however long a row is and however slowly the client reads.
func (w *Writer) RelayRows(t *netloop.Task, from *backend.Conn) (rows uint64, err error) {
	for ; ; rows++ {
		rows += from.Stream().CopyRows(&w.Stream)
		if err := w.Pace(t); err != nil {
			from.Abort(err)
			return rows, err
		}
		if length, err := from.NextRow(t); length == 0 {
			return rows, err
		}
		if err := from.Stream().CopyTo(t, &w.Stream); err != nil {
			// Half a row has gone, so neither side can continue.
			from.Abort(err)
			w.Abort(err)
			return rows, err
		}
	}
}
