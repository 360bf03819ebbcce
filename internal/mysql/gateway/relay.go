package gateway

import (
	"bytes"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// An answer is what a server said to one statement, besides its rows.
type answer struct {
	sent    bool
	sentAt  time.Duration
	failure error
	// ok ended the last result, and rows counts that result's. hadRows is set if any result had columns.
	ok      wire.OK
	rows    uint64
	hadRows bool

	// These come from the server's session tracker.
	stateChanged    bool
	databaseChanged bool
	database        string
}

// record takes the OK that ended a result. It removes the tracker's item that only the proxy asked for.
func (a *answer) record(ok wire.OK) {
	kept := ok.Changes[:0]
	for changes := ok.Changes; len(changes) > 0; {
		kind, data, rest := wire.NextChange(changes)
		if kind == wire.ChangeSchema {
			fields := wire.NewReader(data)
			a.databaseChanged = true
			a.database = string(fields.Counted())
		}
		if kind == wire.ChangeState {
			a.stateChanged = true
		} else {
			kept = append(kept, changes[:len(changes)-len(rest)]...)
		}
		changes = rest
	}
	ok.Changes = kept
	a.ok = ok
}

// A relay copies a server's answer to the client as it arrives, without decoding its rows. Memory stays bounded
// however long a row is and however slowly the client reads.
type relay struct {
	from    *backend.Conn
	to      *reply.Writer
	renames reply.Renames
	// flagsComeLate is set for a statement that may open a cursor or return OUT parameters.
	flagsComeLate bool
}

// all copies every result, and leaves the last one for the session to finish.
func (r *relay) all(t *netloop.Task, got *answer, mayAskForFile bool) error {
	if mayAskForFile && r.from.Capabilities.Has(wire.CapLocalFiles) {
		if err := r.file(t); err != nil {
			return err
		}
	}
	for {
		if err := r.result(t, got); err != nil {
			return err
		}
		got.record(r.from.End)
		if !got.ok.Status.Has(wire.StatusMoreResults) {
			return nil
		}
		r.to.Finish(got.ok)
		got.ok = wire.OK{}
	}
}

func (r *relay) result(t *netloop.Task, got *answer) error {
	columns, err := r.from.ReadHead(t)
	if columns == 0 {
		return err
	}
	got.hadRows = true
	got.rows = 0
	r.to.BeginColumns(columns)
	for range columns {
		definition, err := r.from.ReadPacket(t)
		if err != nil {
			r.to.Abort(err) // The client would read an error packet as a definition.
			return err
		}
		r.to.Build(func(dst []byte) []byte { return r.renames.AppendColumn(dst, definition, r.from.Capabilities) })
	}
	ended := false
	if r.flagsComeLate && !r.to.Capabilities.Has(wire.CapDeprecateEOF) {
		got.rows, ended, err = r.endColumnsLate(t)
	} else {
		r.to.EndColumns(0)
	}
	if !ended && err == nil {
		var more uint64
		more, err = r.rows(t)
		got.rows += more
	}
	r.to.AddRows(got.rows)
	return err
}

// endColumnsLate ends the columns with flags that the server gives only after the rows. A result with such flags has
// no row, for a cursor, or one, for OUT parameters. So it looks one row ahead.
func (r *relay) endColumnsLate(t *netloop.Task) (rows uint64, ended bool, err error) {
	var first []byte
	length, err := r.from.NextRow(t)
	if length > 0 && length < wire.MaxChunk {
		first, err = r.from.ReadPacket(t)
		if err == nil {
			first = bytes.Clone(first)
			length, err = r.from.NextRow(t)
		}
	}
	var flags wire.Status
	ended = length == 0 && err == nil
	if ended {
		flags = r.from.End.Status & (wire.StatusCursorExists | wire.StatusOutParameters | wire.StatusMoreResults)
	}
	if !flags.Has(wire.StatusCursorExists) {
		r.to.EndColumns(flags)
	}
	if first != nil {
		rows = 1
		r.to.Send(first)
	}
	return rows, ended, err
}

// rows copies the rest of a result's rows, and counts them.
func (r *relay) rows(t *netloop.Task) (count uint64, err error) {
	for ; ; count++ {
		count += r.from.Stream().CopyRows(&r.to.Stream)
		if err := r.to.Pace(t); err != nil {
			r.from.Abort(err)
			return count, err
		}
		if length, err := r.from.NextRow(t); length == 0 {
			return count, err
		}
		if err := r.from.Stream().CopyTo(t, &r.to.Stream); err != nil {
			r.abort(err) // Half a row has gone, so neither side can continue.
			return count, err
		}
	}
}

// file passes on the server's request for the file of LOAD DATA LOCAL, if it makes one, and then the client's file.
func (r *relay) file(t *netloop.Task) error {
	if first, err := r.from.Await(t); first != wire.MarkLocalFile {
		return err
	}
	request, err := r.from.ReadPacket(t)
	if err != nil {
		return err
	}
	r.to.Send(request)
	for length := 1; length > 0 && err == nil; { // An empty packet ends the file.
		r.to.SetTimeout(r.to.StallTimeout)
		length, _, err = r.to.Head(t)
		if err == nil {
			r.to.SetTimeout(0)
			err = r.to.CopyTo(t, r.from.Stream())
		}
	}
	if err != nil {
		r.abort(err) // The server must not take half a file for a whole one.
	}
	return err
}

func (r *relay) abort(reason error) {
	r.from.Abort(reason)
	r.to.Abort(reason)
}
