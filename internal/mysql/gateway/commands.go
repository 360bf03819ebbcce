package gateway

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Statistics answers COM_STATISTICS with the default node's.
func (g *Gateway) Statistics(t *netloop.Task, client *reply.Writer) error {
	conn, err := g.acquire(t, g.Conns.Default())
	if err != nil {
		return err
	}
	conn.Send(wire.ComStatistics, nil)
	text, err := conn.ReadReply(t)
	if err == nil {
		client.Send(text)
	}
	return err
}

// FieldList answers COM_FIELD_LIST, whose argument is a table's name, a zero byte and a pattern.
func (g *Gateway) FieldList(t *netloop.Task, argument []byte, client *reply.Writer) error {
	settings := g.Session.Settings
	name, _, _ := bytes.Cut(argument, []byte{0})
	var renames reply.Renames
	if rule := g.Conns.Cluster.Layouts.Current().Rule(settings.Database, string(name), settings.Mode.FoldsNames); rule != nil {
		renames = reply.Renames{{Sent: rule.Model.Table, Asked: rule.Name}}
		argument = slices.Concat([]byte(rule.Model.Table), argument[len(name):])
	}
	conn, err := g.acquire(t, g.Conns.Default())
	if err != nil {
		return err
	}
	conn.Send(wire.ComFieldList, argument)
	for {
		definition, err := conn.ReadRow(t)
		if err != nil {
			return renames.Error(err)
		}
		if definition == nil {
			client.End(wire.OK{Status: client.Status})
			return nil
		}
		client.Send(renames.AppendColumn(nil, definition, conn.Capabilities))
	}
}

// A Cursor is that of one of the client's prepared statements. While it is open, it pins the client.
type Cursor struct {
	// Statement is the client's number for the statement.
	Statement uint32
	onServer  uint32 // the server's number, or 0 while it is closed
}

func (c *Cursor) pin() plan.Pin {
	return plan.Pin{Reason: plan.Cursor, Name: strconv.FormatUint(uint64(c.Statement), 10)}
}

// open prepares the statement apart from the connection's shared ones, since another execution would close the cursor.
func (c *Cursor) open(t *netloop.Task, conn *backend.Conn, request wire.Request, reading *backend.Settings) error {
	description, err := conn.Prepare(t, request.SQL, reading)
	if err != nil {
		return err
	}
	c.onServer = description.ID
	return conn.Execute(wire.Execute{ID: description.ID, Cursor: true, Params: request.Params})
}

func (c *Cursor) keepIf(open bool, conn *backend.Conn, pins *state.Pins) {
	if open {
		pins.Add(c.pin())
	} else if c.onServer != 0 {
		conn.CloseStatement(c.onServer)
		c.onServer = 0
		delete(*pins, c.pin())
	}
}

// CloseCursor reports whether the cursor was open.
func (g *Gateway) CloseCursor(c *Cursor) bool {
	if c.onServer == 0 {
		return false
	}
	c.keepIf(false, g.Conns.Held(g.Conns.Default()), &g.Session.Pins)
	return true
}

// Fetch answers COM_STMT_FETCH, and closes the cursor after its last row.
func (g *Gateway) Fetch(t *netloop.Task, c *Cursor, rows uint32, client *reply.Writer) error {
	if c.onServer == 0 {
		return wire.Errorf(wire.CodeNoCursor, "The statement (%d) has no open cursor", c.Statement)
	}
	conn := g.Conns.Held(g.Conns.Default())
	conn.Send(wire.ComFetch, wire.AppendFetch(nil, c.onServer, rows))
	r := relay{from: conn, to: client}
	if _, err := r.rows(t); err != nil {
		return err
	}
	var got answer
	got.record(conn.End)
	client.End(got.ok)
	if got.ok.Status.Has(wire.StatusLastRowSent) {
		g.CloseCursor(c)
	}
	return nil
}
