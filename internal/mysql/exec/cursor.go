package exec

import (
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func (r *Runner) wantsCursor() bool { return r.prepared != nil && r.prepared.Cursor }

func (s *Prepared) pin() plan.Pin {
	return plan.Pin{Reason: plan.Cursor, Name: strconv.FormatUint(uint64(s.ID), 10)}
}

// openCursor prepares a statement apart from the connection's shared ones, which other runs would reset.
func (r *Runner) openCursor(c *backend.Conn) error {
	d, err := c.Prepare(r.task, r.request.SQL, r.reading())
	if err != nil {
		return err
	}
	r.prepared.cursor = d.ID
	return c.Execute(wire.Execute{ID: d.ID, Cursor: true, Params: r.request.Params})
}

func (r *Runner) keepCursor(c *backend.Conn, open bool) {
	if s := r.prepared; open {
		r.Lease.Pin(s.pin())
	} else if s.cursor != 0 {
		c.CloseStatement(s.cursor)
		s.cursor = 0
	}
}

// CloseCursor closes a statement's cursor, if it has one.
func (r *Runner) CloseCursor(s *Prepared) {
	if s.cursor == 0 {
		return
	}
	r.Lease.Held(r.Cluster.Default).CloseStatement(s.cursor)
	s.cursor = 0
	r.Lease.Unpin(s.pin())
	_ = r.release(nil)
}

// Fetch answers COM_STMT_FETCH.
func (r *Runner) Fetch(s *Prepared, rows uint32) error {
	if s.cursor == 0 {
		return wire.Errorf(wire.CodeNoCursor, "The statement (%d) has no open cursor", s.ID)
	}
	c := r.Lease.Held(r.Cluster.Default)
	c.Send(wire.ComFetch, wire.AppendFetch(nil, s.cursor, rows))
	if _, err := r.Out.RelayRows(r.task, c); err != nil {
		return r.release(err)
	}
	if r.Out.End(r.outcome.Record(c.End)); c.End.Status.Has(wire.StatusLastRowSent) {
		r.CloseCursor(s)
	}
	return nil
}
