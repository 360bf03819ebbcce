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

// A statementKey includes the settings, because MySQL fixes a statement's types and constants when it is prepared.
type statementKey struct {
	settings, reading unique.Handle[string]
	sql               string
}

type statement struct {
	id     uint32
	usedAt uint64      // the connection's count of commands at its latest use
	types  []paramType // the first type other than NULL that each parameter had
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

// Start sends a request. A binary one is prepared first, unless the connection has it already. reading holds the
// settings under which the client prepared it, which decide what its text means.
func (c *Conn) Start(t *netloop.Task, r *wire.Request, reading *Settings) error {
	if !r.Binary {
		err := c.checkSize(r.SQL)
		if err == nil {
			c.Send(wire.ComQuery, r.SQL)
		}
		return err
	}
	s := c.statements[statementKey{c.Settings.ID, reading.ReadingID, string(r.SQL)}]
	// MySQL keeps converting parameters to the types that they once had, so other types need a new statement.
	if s == nil || !reading.Mode.MariaDB && !s.accepts(r.Params) {
		d, err := c.Prepare(t, r.SQL, reading)
		if err != nil {
			return err
		}
		s = c.cacheStatement(r.SQL, reading, d.ID)
		s.accepts(r.Params)
	}
	s.usedAt = c.commands
	return c.Execute(wire.Execute{ID: s.id, Params: r.Params})
}

// NeedsPreparing reports whether Start would wait for the server, which it cannot while replies are outstanding.
func (c *Conn) NeedsPreparing(r *wire.Request) bool {
	if !r.Binary {
		return false
	}
	s := c.statements[statementKey{c.Settings.ID, c.Settings.ReadingID, string(r.SQL)}]
	return s == nil || !c.mode.MariaDB && !s.accepts(r.Params)
}

// accepts reports whether each parameter has the type that it had before, and records the types that are new.
func (s *statement) accepts(params []wire.Param) bool {
	for i, p := range params {
		if i == len(s.types) {
			s.types = append(s.types, paramType{Type: wire.TypeNull})
		}
		given := paramType{p.Type, p.Unsigned}
		if s.types[i].Type == wire.TypeNull {
			s.types[i] = given
		} else if p.Type != wire.TypeNull && s.types[i] != given {
			return false
		}
	}
	return true
}

// Describe prepares sql afresh, and keeps it for Start.
func (c *Conn) Describe(t *netloop.Task, sql []byte) (*Description, error) {
	d, err := c.Prepare(t, sql, c.Settings)
	if err == nil {
		c.cacheStatement(sql, c.Settings, d.ID)
	}
	return d, err
}

// cacheStatement keeps a prepared statement, and closes the least recently used ones to make room for it.
func (c *Conn) cacheStatement(sql []byte, reading *Settings, id uint32) *statement {
	key := statementKey{c.Settings.ID, reading.ReadingID, string(sql)}
	c.evictStatement(key)
	for len(c.statements) >= maxStatements || len(c.statements) > 0 && c.statementBytes+len(sql) > maxStatementBytes {
		var oldest statementKey
		usedAt := c.commands + 1
		for other, s := range c.statements {
			if s.usedAt < usedAt {
				oldest, usedAt = other, s.usedAt
			}
		}
		c.evictStatement(oldest)
	}
	s := &statement{id: id, usedAt: c.commands}
	c.statements[key] = s
	c.statementBytes += len(sql)
	return s
}

func (c *Conn) evictStatement(key statementKey) {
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
		wanted := current.readAs(reading)
		err = c.Restore(t, Want{Settings: wanted})
		if wire.HasCode(err, wire.CodeUnknownDatabase) && current.Database == "" { // Not every node has the client's database.
			err = c.Restore(t, Want{Settings: wanted.WithDatabase("")})
		}
		if err != nil {
			return nil, err
		}
		defer func() {
			if failure := c.Restore(t, Want{Settings: current}); failure != nil {
				d, err = nil, c.fail(failure)
			}
		}()
	}
	d, err = c.prepare(t, sql)
	if wire.HasCode(err, wire.CodeTooManyStatements) && len(c.statements) > 0 {
		for key := range c.statements {
			c.evictStatement(key)
		}
		return c.prepare(t, sql)
	}
	return d, err
}

func (c *Conn) prepare(t *netloop.Task, sql []byte) (*Description, error) {
	if err := c.checkSize(sql); err != nil {
		return nil, err
	}
	c.Send(wire.ComPrepare, sql)
	payload, err := c.ReadReply(t)
	if err != nil {
		return nil, err
	}
	prepared, err := wire.ParsePrepared(payload)
	if err != nil {
		return nil, c.fail(err)
	}
	d := &Description{Prepared: prepared}
	c.pending++ // The reply goes on until the last definition.
	for range int(d.Params) + int(d.Columns) {
		payload, err := c.ReadPacket(t)
		if err != nil {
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
	if err := c.checkSize(argument); err != nil {
		return err
	}
	for i, p := range e.Params {
		rest := p.Value
		for more := p.Long; more; more = len(rest) > 0 { // An empty long value still needs one packet.
			n := min(len(rest), longDataChunk, c.maxPacket/2)
			c.sendUnanswered(wire.ComSendLongData, wire.AppendLongData(nil, e.ID, i, rest[:n]))
			rest = rest[n:]
		}
	}
	c.Send(wire.ComExecute, argument)
	if cap(argument) <= maxKeptScratch {
		c.scratch = argument
	}
	return nil
}
