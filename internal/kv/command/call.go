package command

import (
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
)

// An Outcome says what became of a command.
type Outcome uint8

// The outcomes.
const (
	Done    Outcome = iota
	Stalled         // by a script; send it again in a moment
	Away            // its reply comes by Link.Resume, or after Timeout by Unblock
)

// A Call runs commands for one goroutine, and appends their replies to its Writer.
type Call struct {
	turn

	srv      *Server
	counters *counters
	tx       store.Tx
	// locked is set while stripes are held, and hasGate while every other command is kept out.
	locked, hasGate bool

	// These gather while the stripes are held, and leave empties them.
	effects []byte
	ready   []dbKey // whose waiters may now succeed
	answers []answer

	positions []int
	digits    [20]byte
	worker    *worker
}

// A turn is the part of a Call that belongs to the client being served. A waiter that is fed gets one of its own.
type turn struct {
	resp.Writer
	// Position is what Storage must have before the replies so far may go.
	Position uint64
	// Timeout is that of a command that went Away. 0 is none.
	Timeout time.Duration

	client *Client
	cmd    *command
	args   [][]byte

	// mayBlock is unset inside a transaction or a script.
	mayBlock, blocked bool
	// retrying is set for a blocked command that is run again.
	retrying, inScript bool
	// full is set if memory was over its limit when the client's command began.
	full bool
	// dirty is set once the running command has changed something, and wrote once any since the client's own has.
	dirty, wrote, rewritten bool
	// mayHaveWritten is set by a write command, even one that changed nothing, until commit.
	mayHaveWritten bool
}

// NewCall returns a Call with counters of its own.
func (s *Server) NewCall() *Call { return s.newCall(s.newCounters()) }

func (s *Server) newCall(counters *counters) *Call {
	c := &Call{srv: s, counters: counters}
	c.tx.Store, c.tx.Expired = &s.store, c.expired
	return c
}

// Tick reads the clock. Commands that arrive together share one reading.
func (c *Call) Tick() { c.tx.Now = time.Now().UnixMilli() }

// Warm prepares for commands on some keys, which may be a wrong guess.
func (c *Call) Warm(client *Client, keys [][]byte) { c.srv.store.Warm(client.db, keys) }

// Execute runs a client's command, which has at least its name.
func (c *Call) Execute(client *Client, args [][]byte) (outcome Outcome) {
	c.client, c.V3, c.Timeout, c.wrote, client.activeAt = client, client.v3.Load(), 0, false, c.tx.Now
	if client.mail.waiting.Load() { // no reply may overtake a message that was published before its command
		c.B = append(c.B, client.TakeMail()...)
	}
	start := len(c.B)
	cmd, err := c.srv.table.find(args, client.latest)
	if client.latest = cmd; err == nil {
		err = c.admit(cmd, args)
	}
	switch {
	case err != nil:
		c.reject(cmd, err)
	case client.queue != nil && !cmd.is(unqueued):
		c.enqueue(cmd, args)
	case cmd.is(exclusive|aside) || client.queue != nil && client.queue.detaches(cmd):
		outcome = c.detach(cmd, args)
	default:
		outcome = c.runAlone(cmd, args)
	}
	if client.stalled = outcome == Stalled; outcome == Done && client.mutes() {
		c.B = c.B[:start]
	}
	return outcome
}

func (c *Call) runAlone(cmd *command, args [][]byte) Outcome {
	stripes, flags := c.stripes(cmd, args), cmd.flags
	if q := c.client.queue; q != nil && cmd.name == "exec" {
		stripes, flags = q.stripes|c.client.watchedStripes, q.flags
	}
	if !c.enter(stripes, flags&writes != 0) {
		return Stalled
	}
	c.tx.DB, c.mayBlock, c.blocked = c.client.db, true, false
	c.run(cmd, args)
	c.args = nil // they may be millions
	if c.leave(); c.blocked {
		return Away
	}
	return Done
}

// run runs one command, whose stripes are held, and records its effect.
func (c *Call) run(cmd *command, args [][]byte) {
	c.cmd, c.args, c.tx.Writing, c.dirty, c.rewritten = cmd, args, cmd.is(writes), false, false
	start, counters := len(c.B), &c.counters.commands[cmd.id]
	var began time.Time
	// Reading the clock would be a good part of a fast command's cost.
	if limit := c.srv.slowMicros.Load(); !cmd.is(fast) || limit >= 0 && limit < 1000 {
		began = time.Now()
	}
	c.mayHaveWritten = c.mayHaveWritten || c.tx.Writing
	monitored := c.srv.channels.monitors.Load() > 0 && !cmd.is(admin)
	if monitored && cmd.name != "exec" {
		c.monitor(cmd, args)
	}
	if err := cmd.run(c); err != nil {
		c.B = c.B[:start]
		c.Fail(err)
		counters.failed.Add(1)
		c.counters.errors.Add(1)
	}
	if monitored && cmd.name == "exec" { // after its commands
		c.monitor(cmd, args)
	}
	if c.dirty && !c.rewritten {
		c.record(c.tx.DB, c.args)
	}
	if c.dirty = false; !c.retrying {
		counters.calls.Add(1)
	}
	if !began.IsZero() {
		c.timed(cmd, args, time.Since(began))
	}
	c.tx.EndCommand()
}

// runInside runs a command as a step of another: a transaction, a script or a replay.
func (c *Call) runInside(cmd *command, args [][]byte) {
	outer, outerArgs := c.cmd, c.args
	locks := !c.locked && !cmd.is(exclusive|aside)
	if locks {
		c.lock(c.stripes(cmd, args))
	}
	c.mayBlock = false
	if c.run(cmd, args); locks {
		c.unlock()
	}
	c.cmd, c.args, c.rewritten = outer, outerArgs, false
}

// Recover frees what a command that panicked still holds.
func (c *Call) Recover() {
	if len(c.ready) > 0 {
		c.ready = nil
		c.srv.overdue.Store(true)
	}
	c.leave()
}
