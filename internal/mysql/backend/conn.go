package backend

import (
	"io"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/stream"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// maxMessage is the protocol's own limit.
const maxMessage = 1 << 30

// A Conn is a connection to a server, which one task at a time borrows from a Pool.
//
// Its methods return a *wire.Error: the server's own, or CodeConnectionLost,
// after which the connection is never reused.
type Conn struct {
	Server       *Server
	ID           uint32   // the server's number for it
	Identity     Identity // of the server that it really reached
	Capabilities wire.Capability
	// Initial holds the settings that a new session with this connection's profile starts with.
	Initial *Settings
	// Settings holds the current ones. A caller whose statement changes them must update it.
	Settings *Settings
	// End is the OK that ended the latest result. Its slices last until the task next waits.
	End wire.OK
	// InsertID is the value of LAST_INSERT_ID(), unless InsertIDUnknown.
	InsertID        uint64
	InsertIDUnknown bool
	// These are set once its account has turned out to have the grants on _carpool for them.
	MayRecordCommits, MayLockPeriods bool

	stream    stream.Stream
	mode      scan.Mode // of its server, before any setting
	commands  uint64    // the number sent so far
	maxPacket int       // the length of the shortest command that makes the server disconnect
	pending   int       // the replies that have not been read to their end
	pipelined int       // how many of those, which come first, are to statements of Pipeline
	cancel    *cancellation
	// unsentEnd is the statement of EndLater until it has been sent, and endedAt is when that was called.
	unsentEnd string
	endedAt   time.Duration

	defaults map[string]string // the literal that each variable had before it was first changed
	usedAt   time.Duration     // when the latest USE was sent
	// privileged says whether the account can write in spite of read_only, once that has been asked.
	privileged, privilegeKnown bool
	lacksInnoDB                bool // the server has refused a query of InnoDB's variables

	statements     map[statementKey]*statement
	statementBytes int
	scratch        []byte

	pool              *Pool
	profile           Profile
	openedAt          time.Duration
	expiry            *time.Timer // guarded by the pool's lock, and nil once the connection has closed
	generation        uint64      // the server's, when the connection was opened
	account           *account    // nil outside the clients' pool
	accountGeneration uint64
	discardReason     string // unless this is empty, Release closes the connection
}

// Stream gives access to the packets of a reply.
func (c *Conn) Stream() *stream.Stream { return &c.stream }

// InTransaction reports the server's flag, as of the latest OK.
func (c *Conn) InTransaction() bool { return c.End.Status.Has(wire.StatusInTransaction) }

// A CommandMark identifies a connection and the number of commands sent on it. So two are equal only if nothing has run
// on that connection in between.
type CommandMark struct {
	server   *Server
	id       uint32
	commands uint64
}

func (c *Conn) CommandMark() CommandMark { return CommandMark{c.Server, c.ID, c.commands} }

// Busy reports whether a reply or a cancellation is outstanding.
func (c *Conn) Busy() bool { return c.pending > 0 || c.cancel != nil }

// UsedAt is when the server last read the grants of the current database.
func (c *Conn) UsedAt() time.Duration { return c.usedAt }

// NoReuse makes Release close the connection, because it may have state that another client must not see.
func (c *Conn) NoReuse(reason string) { c.discardReason = reason }

// Lost reports that the connection has ended, and with it any transaction.
func (c *Conn) Lost() bool { return c.stream.Err() != nil }

// Abort ends the connection. A task that waits for its reply gets an error.
func (c *Conn) Abort(reason error) { c.stream.Abort(reason) }

// fail ends the connection, and returns the error for its caller.
func (c *Conn) fail(cause error) *wire.Error {
	c.stream.Abort(cause)
	return c.Server.reportFault(wire.Errorf(wire.CodeConnectionLost, "carpool: lost the connection to %s: %v", c.Server, c.stream.Err()))
}

// Check returns the error of a connection that is already known to have ended.
func (c *Conn) Check() error {
	if c.Lost() || c.stream.HungUp() {
		return c.fail(io.EOF)
	}
	return nil
}

// onItsLoop runs fn on the loop that owns c, and follows c if it moves first. Any goroutine may call it.
func (c *Conn) onItsLoop(fn func(*Conn)) {
	loop := c.stream.Loop()
	loop.Post(func() {
		if c.stream.Loop() == loop {
			fn(c)
		} else {
			c.onItsLoop(fn)
		}
	})
}

// checkSize refuses a command that is too long. The server would disconnect, often before its error could be read.
func (c *Conn) checkSize(argument []byte) error {
	if 1+len(argument) < c.maxPacket {
		return nil
	}
	c.endInError()
	c.NoReuse("a new connection may have a higher max_allowed_packet")
	return wire.Errorf(wire.CodePacketTooLarge, "Got a packet bigger than 'max_allowed_packet' bytes (carpool: that is %d on %s)", c.maxPacket, c.Server)
}

// Send writes a command that has a reply.
func (c *Conn) Send(command wire.Command, argument []byte) {
	c.sendEnd()
	c.sendUnanswered(command, argument)
	c.pending++
}

func (c *Conn) sendUnanswered(command wire.Command, argument []byte) {
	out := c.stream.Buffer(wire.FramedSize(len(argument) + 1))
	out, c.stream.Seq = wire.AppendCommand(out, command, argument)
	c.stream.Commit(out)
	c.commands++
}

// Pipeline writes a statement that is not expected to fail, so that the next
// can follow it without a round trip. If it does fail the connection is lost.
func (c *Conn) Pipeline(sql string) {
	c.Send(wire.ComQuery, []byte(sql))
	c.pipelined++
}

// AwaitPipelined reads the replies to what Pipeline wrote.
func (c *Conn) AwaitPipelined(t *netloop.Task) error {
	for ; c.pipelined > 0; c.pipelined-- {
		payload, err := c.ReadPacket(t)
		if err == nil {
			err = c.finish(payload)
		}
		if err != nil {
			return c.fail(err)
		}
	}
	return nil
}

// Await waits for the first byte of a reply.
func (c *Conn) Await(t *netloop.Task) (first byte, err error) {
	if err := c.AwaitPipelined(t); err != nil {
		return 0, err
	}
	_, first, err = c.stream.Head(t)
	if err != nil {
		return 0, c.fail(err)
	}
	return first, nil
}

// ReadReply takes a reply that is one packet, valid until t next waits.
func (c *Conn) ReadReply(t *netloop.Task) ([]byte, error) {
	if _, err := c.Await(t); err != nil {
		return nil, err
	}
	payload, err := c.ReadPacket(t)
	if err != nil {
		return nil, err
	}
	if payload[0] == wire.MarkError {
		return nil, c.finish(payload)
	}
	c.pending--
	return payload, nil
}

// ReadHead reads a result's first packet, and returns the number of columns. If that is 0, the result has ended.
func (c *Conn) ReadHead(t *netloop.Task) (columns int, err error) {
	first, err := c.Await(t)
	if err != nil {
		return 0, err
	}
	payload, err := c.ReadPacket(t)
	if err != nil {
		return 0, err
	}
	if first == wire.MarkOK || first == wire.MarkError || first == wire.MarkEnd {
		return 0, c.finish(payload)
	}
	r := wire.NewReader(payload)
	const maxColumns = 1 << 16
	n := r.Length()
	if r.Len() > 0 || n == 0 || n > maxColumns {
		return 0, c.fail(wire.ErrMalformed)
	}
	return int(n), nil
}

// ReadPacket takes a message, such as a column's definition. It is valid until t next waits.
func (c *Conn) ReadPacket(t *netloop.Task) ([]byte, error) {
	payload, err := c.stream.Read(t, maxMessage)
	if err == nil && len(payload) == 0 {
		err = wire.ErrMalformed
	}
	if err != nil {
		return nil, c.fail(err)
	}
	return payload, nil
}

// NextRow waits for the next row and returns its length, up to wire.MaxChunk,
// without taking it. At the end of the result it returns 0.
func (c *Conn) NextRow(t *netloop.Task) (length int, err error) {
	length, first, err := c.stream.Head(t)
	if err != nil {
		return 0, c.fail(err)
	}
	if length > 0 && !wire.EndsRows(first, length) {
		return length, nil
	}
	payload, err := c.ReadPacket(t)
	if err != nil {
		return 0, err
	}
	return 0, c.finish(payload)
}

// ReadRow takes the next row, valid until t next waits. At the end of the result it returns nil.
func (c *Conn) ReadRow(t *netloop.Task) ([]byte, error) {
	if length, err := c.NextRow(t); length == 0 {
		return nil, err
	}
	return c.ReadPacket(t)
}

func (c *Conn) SkipRows(t *netloop.Task) error {
	for {
		if length, err := c.NextRow(t); length == 0 {
			return err
		}
		if err := c.stream.Skip(t); err != nil {
			return c.fail(err)
		}
	}
}

// endInError clears End, so that an earlier statement's counts and flags are not taken for those of one that failed.
func (c *Conn) endInError() { c.End = wire.OK{Status: c.End.Status & wire.StatusOfSession} }

// finish records the OK or error that ends a result.
func (c *Conn) finish(payload []byte) error {
	if payload[0] == wire.MarkError {
		c.pending--
		c.endInError()
		return c.noteError(wire.ParseError(payload))
	}
	var err error
	c.End, err = wire.ParseOK(payload)
	if err != nil {
		return c.fail(err)
	}
	if !c.End.Status.Has(wire.StatusMoreResults) {
		c.pending--
	}
	return nil
}
