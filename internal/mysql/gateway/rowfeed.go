package gateway

import (
	"errors"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A rowFeed makes one result of those of several queries, for a sink. Several tasks may feed it.
type rowFeed struct {
	sink reply.RowSink
	// mayCancel is set if the queries only read, so that one can be stopped when another has failed.
	mayCancel bool

	header *reply.Header // of the first result
	begun  bool          // the sink has the header
	count  uint64
	// widths gets a checksum of the sizes of each source's columns, unless it is nil.
	widths []uint32
	// err ends the feed: a query's failure, or the sink's refusal.
	err error
}

// fail records the first failure. reply.ErrEnough gives way to a real one.
func (f *rowFeed) fail(err error) {
	if err != nil && (f.err == nil || errors.Is(f.err, reply.ErrEnough)) {
		f.err = err
	}
}

// read takes a whole result from a connection, whether or not the sink wants it all. It returns the server's error.
func (f *rowFeed) read(t *netloop.Task, conn *backend.Conn, source int, binary bool, renames reply.Renames) error {
	header := &reply.Header{Format: wire.RowFormat{Binary: binary}}
	if err := conn.ReadHeader(t, header, renames); err != nil || len(header.Columns) == 0 {
		return err
	}
	for i := 0; i < len(header.Columns) && f.widths != nil; i++ {
		f.widths[source] = f.widths[source]*31 + header.Columns[i].Length + uint32(header.Columns[i].Decimals)<<24
	}
	if f.header == nil {
		f.header = header
	} else if !header.Format.Fits(f.header.Format) {
		f.fail(wire.Refusef("the shards' columns differ; finish the last ALTER TABLE, or run carpool audit"))
	}
	// A server may choose another width for the same expression, depending on its plan.
	converts := binary && !slices.Equal(header.Format.Types, f.header.Format.Types)
	for f.err == nil {
		row, err := conn.ReadRow(t)
		if row == nil {
			return err
		}
		if converts {
			row, err = header.Format.Convert(row, header.Columns, f.header.Format)
			f.fail(err)
		}
		f.begin()
		if f.err == nil {
			f.count++
			f.fail(f.sink.Row(t, source, row))
		}
	}
	return f.skipRest(t, conn)
}

func (f *rowFeed) begin() {
	if !f.begun && f.header != nil && f.err == nil {
		f.begun = true
		f.fail(f.sink.Begin(f.header))
	}
}

// finish follows the last query, and returns the error of the whole.
func (f *rowFeed) finish() error {
	f.begin()
	return reply.UnlessEnough(f.err)
}

// skipRest drops the rest of a result. After a failure it stops a long one, so that the error need not wait.
func (f *rowFeed) skipRest(t *netloop.Task, conn *backend.Conn) error {
	const cheaperThanKill = 1 << 20
	if !f.mayCancel || errors.Is(f.err, reply.ErrEnough) {
		return conn.SkipRows(t)
	}
	for skipped := 0; skipped < cheaperThanKill; {
		row, err := conn.ReadRow(t)
		if row == nil {
			return err
		}
		skipped += len(row)
	}
	conn.Cancel()
	if err := conn.SkipRows(t); !wire.HasCode(err, wire.CodeInterrupted) {
		return err
	}
	return nil
}
