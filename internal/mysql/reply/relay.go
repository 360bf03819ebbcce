package reply

import (
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// An Outcome is what a session needs to know of a statement that has run.
type Outcome struct {
	AffectedRows uint64
	InsertID     uint64
	Warnings     uint16
	// HadRows is set if the last result had columns, and Rows counts its rows.
	HadRows bool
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
	if o.HadRows = columns > 0; !o.HadRows {
		w.OK(o.Record(from.End))
		return nil
	}
	w.BeginResult(columns)
	if err := w.RelayColumns(t, from, columns, renames); err != nil {
		return err
	}
	w.EndColumns(0)
	if o.Rows, err = w.RelayRows(t, from); err != nil {
		return err
	}
	w.End(o.Record(from.End))
	return nil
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
