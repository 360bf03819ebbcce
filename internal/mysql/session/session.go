package session

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/exec"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// patience is how long a client may stall while it sends a command or reads a result.
	patience = time.Minute
	// A client that has stopped sending may still be reading, so its statement gets this long.
	hangUpGrace = time.Second
	// commandsPerTurn bounds a pipeline's hold on the loop.
	commandsPerTurn = 16
)

var (
	errShuttingDown = wire.Errorf(wire.CodeShuttingDown, "carpool: the proxy is shutting down")
	errQuit         = errors.New("the client quit")
	errInternal     = errors.New("internal error")
)

// A session is one client's connection. While idle it has no task and no buffer.
type session struct {
	exec.Client
	host *Host
	era  *era
	loop *netloop.Loop

	login      wire.Login // without its proof
	scramble   []byte
	statements statements
	room       int          // taken from the host's allowance for the running command
	runner     *exec.Runner // nil while idle
	busy       bool         // a task is running or about to
	closed     bool
	own        bool // it is another door of this process
	timer      netloop.Timer
	commands   atomic.Uint32 // begun so far
}

// Accept greets a new connection.
func (h *Host) Accept(c *netloop.Conn) netloop.Handler { return h.accept(c, false) }

// AcceptOwn is Accept for the process itself, which may be any user without a password, or none to have the nodes' accounts.
func (h *Host) AcceptOwn(c *netloop.Conn) netloop.Handler { return h.accept(c, true) }

func (h *Host) accept(c *netloop.Conn, own bool) netloop.Handler {
	s := &session{host: h, loop: c.Loop(), own: own, statements: statements{shared: &h.statements}}
	s.Out.Conn, s.Out.Patience, s.Active = c, patience, c.Loop().Now()
	s.catchUp()
	s.timer.Fire = s.timeOut
	if err := h.enrol(s); err != nil {
		s.refuse(err)
	} else {
		s.start()
	}
	return s
}

// Feed leaves the reading to a task, which may wait for the rest of a command.
func (s *session) Feed([]byte) (int, error) {
	s.start()
	return 0, nil
}

func (s *session) start() {
	s.busy = true
	s.loop.StopTimer(&s.timer)
	s.Out.Pause()
	s.loop.Go(s)
}

// Run serves the login, or the commands that have arrived.
func (s *session) Run(t *netloop.Task) {
	s.catchUp()
	s.runner = s.era.engines[s.loop.Index()].Take(t, &s.Client)
	returned := false
	defer func() {
		if !returned {
			s.Out.Abort(errInternal)
			s.Lease.Doubt()
		}
		s.runner.Close()
		s.runner, s.busy = nil, false
		s.rest()
	}()
	if s.User == nil {
		if err := s.greet(t); err != nil {
			s.refuse(err)
		}
	} else {
		for n := 0; n < commandsPerTurn && len(s.Out.Buffered()) > 0 && s.Out.Err() == nil && !s.Out.Congested(); n++ {
			s.serve(t)
		}
	}
	returned = true
}

// rest puts an idle session in its proper state.
func (s *session) rest() {
	switch limit := s.era.Config.IdleTransactionTimeout; {
	case s.busy && s.User == nil:
		s.Out.Close(errShuttingDown)
	case s.busy:
	case s.closed:
		s.end()
	case s.host.draining.Load() && !s.Lease.InTransaction() && len(s.Out.Buffered()) == 0:
		s.Out.Close(errShuttingDown)
	case limit > 0 && s.Lease.InTransaction():
		s.loop.SetTimer(&s.timer, limit)
		fallthrough
	default:
		s.Out.Resume()
	}
}

// refuse sends a last error.
func (s *session) refuse(err error) {
	if e, ok := errors.AsType[*wire.Error](err); ok {
		s.Out.Error(e)
	}
	s.Out.Close(err)
}

func (s *session) timeOut() {
	if s.runner != nil {
		s.runner.Abandon()
	} else if limit := s.era.Config.IdleTransactionTimeout; limit > 0 && !s.busy && s.Lease.InTransaction() {
		s.Out.Seq = 1 // the client will read it as the answer to its next command
		s.refuse(wire.Errorf(wire.CodeIdleTimeout, "carpool: the transaction was rolled back after %v idle (idle_transaction_timeout)", limit))
	}
}

// HungUp is told that the client will send no more.
func (s *session) HungUp() {
	// A pipeline that ends in COMMIT must run to its end. COM_QUIT alone is no pipeline.
	if s.busy && len(s.Out.Buffered()) <= wire.HeaderSize+1 {
		s.loop.SetTimer(&s.timer, hangUpGrace)
	}
}

func (s *session) kill(command uint32, queryOnly bool) {
	if s.runner != nil && (!queryOnly || command == s.commands.Load()) {
		s.runner.Interrupt(exec.ErrKilled)
	}
	if !queryOnly {
		s.Out.Close(exec.ErrKilled)
	}
}

// Closed rolls back whatever the client left.
func (s *session) Closed(error) {
	if s.closed = true; s.runner != nil {
		s.runner.Abandon()
	} else if !s.busy {
		s.end()
	}
}

func (s *session) end() {
	s.loop.StopTimer(&s.timer)
	s.statements.clear()
	if !s.Lease.Holds() {
		s.host.remove(s.ID)
		return
	}
	s.busy = true
	s.loop.Go(netloop.JobFunc(func(t *netloop.Task) {
		defer s.host.remove(s.ID)
		s.Lease.End(t)
	}))
}
