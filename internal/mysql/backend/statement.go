package backend

import (
	"bytes"
	"unique"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Limits of the prepared statements that a connection keeps. A full default
// pool stays within half of a server's default max_prepared_stmt_count.
const (
	maxStatements     = 128
	maxStatementBytes = 1 << 20
)

const (
	maxKeptScratch = 64 << 10
	longDataChunk  = 512 << 10
)

// MySQL fixes a statement's types and constants by the settings at the time that it is prepared.
type statementKey struct {
	settings, reading unique.Handle[string]
	sql               string
}

type statement struct {
	id     uint32
	usedAt uint64
	types  []paramType // as first executed
}

type paramType struct {
	wire.Type
	unsigned bool
}

// A Description is a server's answer to COM_STMT_PREPARE.
type Description struct {
	wire.Prepared
	Definitions [][]byte // of the parameters, and then of the columns
}

// Start sends a request. A binary one is read as under the settings reading, and
// prepared first unless the connection has it already.
func (c *Conn) Start(t *netloop.Task, r *wire.Request, reading *Settings) error {
	if !r.Binary {
		err := c.fits(r.SQL)
		if err == nil {
			c.Send(wire.ComQuery, r.SQL)
		}
		return err
	}
	s := c.statements[statementKey{c.Settings.ID, reading.ReadingID, string(r.SQL)}]
	// MySQL goes on converting to the types that a statement once had.
	if s == nil || !reading.Mode.MariaDB && !s.accepts(r.Params) {
		d, err := c.Prepare(t, r.SQL, reading)
		if err != nil {
			return err
		}
		s = c.keep(r.SQL, reading, d.ID)
		s.accepts(r.Params)
	}
	s.usedAt = c.commands
	return c.Execute(wire.Execute{ID: s.id, Params: r.Params})
}

// accepts reports whether s has only had these types, and records them.
func (s *statement) accepts(params []wire.Param) bool {
	for i, p := range params {
		if i == len(s.types) {
			s.types = append(s.types, paramType{Type: wire.TypeNull})
		}
		if now := (paramType{p.Type, p.Unsigned}); s.types[i].Type == wire.TypeNull {
			s.types[i] = now
		} else if p.Type != wire.TypeNull && s.types[i] != now {
			return false
		}
	}
	return true
}

// Describe prepares sql afresh, and keeps it for Start.
func (c *Conn) Describe(t *netloop.Task, sql []byte) (*Description, error) {
	d, err := c.Prepare(t, sql, c.Settings)
	if err == nil {
		c.keep(sql, c.Settings, d.ID)
	}
	return d, err
}

func (c *Conn) keep(sql []byte, reading *Settings, id uint32) *statement {
	key := statementKey{c.Settings.ID, reading.ReadingID, string(sql)}
	c.forget(key)
	for len(c.statements) >= maxStatements || len(c.statements) > 0 && c.statementBytes+len(sql) > maxStatementBytes {
		var oldest statementKey
		usedAt := c.commands + 1
		for other, s := range c.statements {
			if s.usedAt < usedAt {
				oldest, usedAt = other, s.usedAt
			}
		}
		c.forget(oldest)
	}
	s := &statement{id: id, usedAt: c.commands}
	c.statements[key] = s
	c.statementBytes += len(sql)
	return s
}

func (c *Conn) forget(key statementKey) {
	if s := c.statements[key]; s != nil {
		c.CloseStatement(s.id)
		c.statementBytes -= len(key.sql)
		delete(c.statements, key)
	}
}

// CloseStatement ends a statement that Prepare made.
func (c *Conn) CloseStatement(id uint32) {
	c.sendUnanswered(wire.ComCloseStatement, wire.AppendID(c.scratch[:0], id))
}

// Prepare makes a statement that the caller must close.
func (c *Conn) Prepare(t *netloop.Task, sql []byte, reading *Settings) (d *Description, err error) {
	if current := c.Settings; current.ReadingID != reading.ReadingID {
		if err := c.Restore(t, Want{Settings: current.readAs(reading)}); err != nil {
			return nil, err
		}
		defer func() {
			if failure := c.Restore(t, Want{Settings: current}); failure != nil {
				d, err = nil, c.fail(failure)
			}
		}()
	}
	if d, err = c.prepare(t, sql); wire.HasCode(err, wire.CodeTooManyStatements) && len(c.statements) > 0 {
		for key := range c.statements {
			c.forget(key)
		}
		return c.prepare(t, sql)
	}
	return d, err
}

func (c *Conn) prepare(t *netloop.Task, sql []byte) (*Description, error) {
	if err := c.fits(sql); err != nil {
		return nil, err
	}
	c.Send(wire.ComPrepare, sql)
	payload, err := c.ReadReply(t)
	if err != nil {
		return nil, err
	}
	d := &Description{}
	if d.Prepared, err = wire.ParsePrepared(payload); err != nil {
		return nil, c.fail(err)
	}
	c.pending++ // until the last definition
	for range int(d.Params) + int(d.Columns) {
		if payload, err = c.ReadPacket(t); err != nil {
			return nil, err
		}
		d.Definitions = append(d.Definitions, bytes.Clone(payload))
	}
	c.pending--
	return d, nil
}

// Execute runs a statement that the server has prepared.
func (c *Conn) Execute(e wire.Execute) error {
	argument := e.Append(c.scratch[:0])
	if err := c.fits(argument); err != nil {
		return err
	}
	for i, p := range e.Params {
		for rest, more := p.Value, p.Long; more; more = len(rest) > 0 {
			n := min(len(rest), longDataChunk, c.maxPacket/2)
			c.sendUnanswered(wire.ComSendLongData, wire.AppendLongData(nil, e.ID, i, rest[:n]))
			rest = rest[n:]
		}
	}
	if c.Send(wire.ComExecute, argument); cap(argument) <= maxKeptScratch {
		c.scratch = argument
	}
	return nil
}
