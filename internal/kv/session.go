package kv

import (
	"errors"
	"net"
	"time"

	"github.com/carpooldb/carpool/internal/kv/command"
	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// A pipeline's replies are handed over at this size, so that a slow reader pauses it.
	replyBatch     = 64 << 10
	maxKeptReplies = 1 << 20
	maxReadAhead   = 1 << 30
	// One in so many is timed, since the clock costs as much as a command.
	timedFeeds = 16
)

var (
	errLeft   = errors.New("the client left")
	errKilled = errors.New("killed, or too far behind")
)

// A session is one client's connection. Feed is paused while a command is away or stalled, or replies are held.
type session struct {
	door   *Door
	desk   *desk
	conn   *netloop.Conn
	client *command.Client
	parser resp.Parser
	timer  netloop.Timer

	heard, away, stalled, closed bool
	// held are replies that wait for their writes to be stored, in order. The rest wait behind them.
	held    []heldReplies
	failure error // to close with, after those
}

func (d *Door) accept(conn *netloop.Conn) netloop.Handler {
	s, cfg := &session{door: d, desk: d.desks[conn.Loop().Index()], conn: conn}, d.config.Load()
	s.client, s.timer.Fire = d.server.NewClient(s), s.timeOut
	if d.sessions.Add(s, conn) > cfg.MaxClients {
		d.refused.Add(1)
		conn.Write([]byte("-ERR max number of clients reached\r\n"))
		conn.Close(errLeft)
	} else {
		d.accepted.Add(1)
	}
	return s
}

// secure reports whether the client's first bytes are a command that may run. None begins as TLS does.
func (s *session) secure() bool {
	cfg := s.door.config.Load()
	_, overTCP := s.conn.RemoteAddr().(*net.TCPAddr)
	switch s.heard = true; {
	case cfg.TLS.Config != nil && s.conn.OffersTLS():
		s.conn.AcceptTLS(cfg.TLS.Config, s.settle)
	case cfg.TLS.Required && overTCP:
		s.conn.Write([]byte("-ERR this server takes only TLS connections (carpool: tls.required)\r\n"))
		s.conn.Close(errLeft)
	default:
		return true
	}
	return false
}

// Feed runs the commands that have arrived, until one of them must wait.
func (s *session) Feed(in []byte) (used int, _ error) {
	if !s.heard && !s.secure() {
		return 0, nil
	}
	call, finished := s.desk.Call, false
	defer func() {
		if !finished {
			call.Recover()
		}
	}()
	var began time.Time
	if s.desk.feeds++; s.desk.feeds%timedFeeds == 0 {
		began = time.Now()
	}
	call.Tick()
	call.B, call.Position = call.B[:0], 0
	for used < len(in) && s.goesOn() {
		n := s.serve(in[used:])
		if used += n; n == 0 {
			break
		}
	}
	if !began.IsZero() && used > 0 {
		s.desk.latency.Time(time.Since(began), 1)
	}
	s.send(call.B, call.Position)
	if finished = true; cap(call.B) > maxKeptReplies {
		call.B = nil
	}
	s.settle()
	return used, nil
}

func (s *session) goesOn() bool {
	return len(s.desk.B) < replyBatch && !s.away && !s.stalled && s.failure == nil
}

// serve runs some commands, and returns their length. That is 0 if the first is incomplete or must be tried again.
func (s *session) serve(in []byte) (used int) {
	desk := s.desk
	defer desk.pipeline.release()
	s.parser.Guest = s.client.Guest()
	requests, err := desk.pipeline.read(&s.parser, in)
	if err != nil {
		desk.Fail(err)
		s.failure = err
	}
	if len(desk.pipeline.keys) > 1 {
		desk.Warm(s.client, desk.pipeline.keys)
	}
	for i := 0; i < len(requests) && s.goesOn(); i++ {
		if args := requests[i].args; len(args) > 0 {
			s.execute(args)
		}
		if !s.stalled {
			used += requests[i].size
		}
	}
	return used
}

func (s *session) execute(args [][]byte) {
	switch s.desk.Execute(s.client, args) {
	case command.Stalled:
		s.stalled = true
		s.conn.Loop().SetTimer(&s.timer, command.StallPause)
	case command.Away:
		if s.away = true; s.desk.Timeout > 0 {
			s.conn.Loop().SetTimer(&s.timer, s.desk.Timeout)
		}
	case command.Done:
		if s.client.Leaving {
			s.failure = errLeft
		}
	}
}

// settle puts the connection in the state that the session's calls for. It goes on reading from a client
// that is blocked, to see it leave, and from one that writes a whole pipeline before it reads any reply.
func (s *session) settle() {
	if s.away && !s.client.Detached() || !s.away && s.conn.Congested() && !s.client.Guest() {
		s.conn.SetReadAhead(maxReadAhead)
	} else {
		s.conn.SetReadAhead(0)
	}
	switch {
	case len(s.held) > 0 || s.away || s.stalled:
		if s.conn.Pause(); s.away && s.conn.HungUp() {
			s.HungUp()
		}
	case s.failure != nil:
		s.conn.Close(s.failure)
	default:
		s.conn.Resume()
	}
}

func (s *session) timeOut() {
	if s.stalled {
		s.stalled = false
		s.settle()
	} else {
		s.desk.Unblock(s.client, nil)
	}
}

// HungUp ends a wait at once, so that nothing is popped for a client that has gone.
func (s *session) HungUp() {
	if s.away && s.desk.Unblock(s.client, nil) {
		s.failure = errLeft
	}
}

// leave closes the connection once no command is under way.
func (s *session) leave() {
	s.failure = netloop.ErrStopped
	s.HungUp()
	s.settle()
}

// Closed drops what the server holds for the client, once its command has returned.
func (s *session) Closed(error) {
	s.closed = true
	s.conn.Loop().StopTimer(&s.timer)
	if s.away {
		s.desk.Unblock(s.client, nil)
	} else {
		s.forget()
	}
}

func (s *session) forget() {
	s.desk.Forget(s.client)
	s.door.sessions.Remove(s, s.conn)
}
