package exec

import (
	"bytes"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// ErrKilled is what KILL does to a statement.
var ErrKilled = wire.Errorf(wire.CodeInterrupted, "Query execution was interrupted")

// A flight is the part of a statement that can be stopped.
type flight struct {
	running  []*backend.Conn // those that have the client's own statement, or a part of it
	departed time.Duration
	sent     bool
	deadline netloop.Timer
	// expendable is set if the statement can have no lasting effect once its client has gone.
	expendable bool
}

// Interrupt stops the command with err, wherever it waits.
func (r *Runner) Interrupt(err error) {
	if r.task.Interrupt == nil {
		r.task.Interrupt = err
	}
	r.task.Wake()
	for _, c := range r.running {
		c.Cancel()
	}
}

// Abandon stops the command of a client that has gone, unless it is a write that a server would finish.
func (r *Runner) Abandon() {
	if r.expendable {
		r.Interrupt(ErrKilled)
	}
}

func (r *Runner) timeOut() {
	r.Interrupt(wire.Errorf(wire.CodeTimeout, "carpool: the statement was stopped after %v (statement_timeout)", r.Config.StatementTimeout))
}

func (r *Runner) takeOff(c *backend.Conn) error {
	if r.task.Interrupt != nil {
		return r.task.Interrupt
	}
	r.running, r.departed, r.sent = append(r.running, c), r.loop.Now(), true
	return nil
}

func (r *Runner) land(t *netloop.Task, c *backend.Conn) {
	r.running = slices.DeleteFunc(r.running, func(other *backend.Conn) bool { return other == c })
	c.AwaitCancel(t)
	_ = c.AwaitBlind(t) // the connection is lost if that fails
}

// kill reports false if the statement is for a server.
func (r *Runner) kill(p *plan.Plan) (done bool, err error) {
	id, ok := r.args.Count(p.Operand)
	if p.Rewrite != nil && !ok { // KILL CONNECTION_ID()
		id, ok = uint64(r.ID), true
	}
	if !ok && !r.User.Admin {
		return true, wire.Refusef("KILL takes the number of a connection")
	}
	if !ok {
		return false, nil
	}
	return r.killID(id, p.KillsQuery)
}

func (r *Runner) killID(id uint64, queryOnly bool) (done bool, err error) {
	switch ours, err := r.Killer.Kill(r.User, id, queryOnly); {
	case err != nil:
		return true, err
	case id == uint64(r.ID):
		return true, ErrKilled
	case ours:
		return true, r.ok()
	case r.User.Admin:
		return false, nil
	}
	// A server's connection may be serving anyone.
	return true, wire.Errorf(wire.CodeUnknownThread, "Unknown thread id: %d", id)
}

// killUnsettled runs KILL for a client that has had no connection yet: the pool may be full of what it must stop.
func (r *Runner) killUnsettled(sql []byte) (done bool, err error) {
	l := scan.NewLexer(sql, scan.Mode{})
	if !l.Next().Is(sql, "KILL") {
		return false, nil
	}
	next := l.Next()
	queryOnly := next.Is(sql, "QUERY")
	if queryOnly || next.Is(sql, "CONNECTION") {
		next = l.Next()
	}
	id, ok := scan.ParseUint(bytes.TrimRight(sql[next.Start:], "; \r\n"))
	if !ok {
		return false, nil
	}
	return r.killID(id, queryOnly)
}
