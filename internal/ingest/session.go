package ingest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"net"
	"time"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	parcelEvents = 1000
	parcelBytes  = 64 << 10
	// A connection that is owed acks for this much is not read, so that it cannot take all of a topic's room.
	windowEvents = 4096
	windowBytes  = 2 << 20
)

var (
	errUnauthorized = errors.New("the topic or the token is wrong")
	errNeedsTLS     = errors.New("it must use TLS")
	errTooMany      = errors.New("there are max_clients already")
	errOutOfPlace   = fmt.Errorf("%w: only a first Conn and Submits may be sent", frame.ErrMalformed)
)

// A session is one client's connection. While idle it has no buffer.
type session struct {
	door   *Door
	conn   *netloop.Conn
	topic  *topic       // nil until the first frame
	login  *frame.Login // nil without a Conn
	client string
	idle   netloop.Timer
	// activeAt is when a frame was last read or acknowledged, on the loop's clock.
	activeAt time.Duration

	owed                  []*parcel
	owedEvents, owedBytes int
	// crowdedOut is set while it waits for room in its topic.
	crowdedOut, securing bool
	failure              error // to close with, once nothing is owed
}

func (d *Door) accept(conn *netloop.Conn) netloop.Handler {
	s := &session{door: d, conn: conn, activeAt: conn.Loop().Now()}
	s.idle.Fire, d.sessions[conn.Loop().Index()][s] = s.checkIdle, struct{}{}
	if d.connected.Add(1) > int64(d.config.Load().MaxClients) {
		d.log.Debug("refused a client", "door", "ingest", "cause", errTooMany)
		conn.Abort(errTooMany)
	}
	s.checkIdle()
	return s
}

// submits yields frames that are known to be whole Submits.
func submits(frames []byte) iter.Seq[frame.Frame] {
	return func(yield func(frame.Frame) bool) {
		for rest := frames; len(rest) > 0; {
			size := binary.BigEndian.Uint32(rest)
			if !yield(rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

// Feed takes the first frame, or one parcel of Submits.
func (s *session) Feed(in []byte) (used int, _ error) {
	if s.topic == nil {
		if settings := s.door.config.Load().TLS.Config; settings != nil && s.conn.OffersTLS() {
			s.securing = true
			s.conn.AcceptTLS(settings, func() { s.securing = false; s.settle() })
			return 0, nil
		}
		used, s.failure = s.begin(in)
	}
	if s.topic != nil && used == 0 {
		if used, s.failure = s.take(in); errors.Is(s.failure, frame.ErrTooLarge) {
			s.topic.warn("closed a connection for a frame past max_frame", "client", s.client, "cause", s.failure)
		}
	}
	if used > 0 {
		s.activeAt = s.conn.Loop().Now()
	}
	s.settle()
	return used, nil
}

// begin chooses the topic. It holds no more of a stranger's input than a Conn takes.
func (s *session) begin(in []byte) (used int, err error) {
	cfg := s.door.config.Load()
	first, err := frame.Next(in, cfg.MaxFrame)
	_, overTCP := s.conn.RemoteAddr().(*net.TCPAddr)
	refusal := errUnauthorized
	if cfg.TLS.Required && overTCP && !s.conn.Encrypted() {
		refusal = errNeedsTLS
	}
	switch {
	case err != nil || len(in) < frame.HeaderSize:
		return 0, err
	case frame.Frame(in).Command() == frame.Submit && len(in) >= frame.SubmitOverhead:
		if t := s.door.topicFor(nil); t != nil && !errors.Is(refusal, errNeedsTLS) {
			s.join(t, "")
			return 0, nil
		}
		s.conn.Write(frame.AppendSubmitAck(nil, frame.Frame(in).ID(), frame.Unauthorized))
		return 0, refusal
	case first == nil:
		return 0, nil
	case first.Command() != frame.Conn:
		return 0, errOutOfPlace
	}
	login, err := first.Login()
	if err != nil {
		return 0, err
	}
	s.login = &login
	t := s.door.topicFor(s.login)
	if t == nil || errors.Is(refusal, errNeedsTLS) {
		s.conn.Write(frame.AppendConnAck(nil, frame.Unauthorized))
		return 0, refusal
	}
	s.join(t, login.Name)
	s.conn.Write(frame.AppendConnAck(nil, frame.Stored))
	return len(first), nil
}

func (s *session) join(t *topic, name string) {
	if s.topic, s.client = t, name; name == "" {
		s.client = s.door.anonymousName()
	}
	t.clients.Add(1)
}

// take hands on the whole Submits at the start of in. A bad frame is an error once it comes first.
func (s *session) take(in []byte) (used int, _ error) {
	t, limit, count := s.topic, s.door.config.Load().MaxFrame, 0
	for count < parcelEvents && used < parcelBytes {
		f, err := frame.Next(in[used:], limit)
		if f != nil && f.Command() != frame.Submit {
			f, err = nil, errOutOfPlace
		}
		if f == nil && count == 0 {
			return 0, err
		} else if f == nil {
			break
		}
		used, count = used+len(f), count+1
	}
	if t.sink == nil {
		out := s.conn.Buffer(count * frame.SubmitAckSize)
		for f := range submits(in[:used]) {
			out = frame.AppendSubmitAck(out, f.ID(), frame.Stored)
		}
		s.conn.Commit(out)
		t.requests.Add(int64(count))
		t.responses[frame.Stored].Add(int64(count))
		t.batches.Size(count)
		return used, nil
	}
	if s.crowdedOut = !t.hasRoom(s); s.crowdedOut {
		return 0, nil
	}
	p := &parcel{session: s, frames: bytes.Clone(in[:used]), results: make([]frame.Result, count), receivedAt: time.Now()}
	s.owed, s.owedEvents, s.owedBytes = append(s.owed, p), s.owedEvents+count, s.owedBytes+used
	t.requests.Add(int64(count))
	t.add(p)
	return used, nil
}

// acknowledge takes a parcel back, and answers for it once those before it are answered.
func (s *session) acknowledge(finished *parcel) {
	finished.done = true
	for ; len(s.owed) > 0 && s.owed[0].done && s.conn.Err() == nil; s.owed[0], s.owed = nil, s.owed[1:] {
		p := s.owed[0]
		out, results := s.conn.Buffer(len(p.results)*frame.SubmitAckSize), p.results
		var counts [frame.Unauthorized]int64
		for f := range submits(p.frames) {
			counts[results[0]]++
			out, results = frame.AppendSubmitAck(out, f.ID(), results[0]), results[1:]
		}
		for result, n := range counts {
			s.topic.responses[result].Add(n)
		}
		s.topic.latency.Time(time.Since(p.receivedAt), len(p.results))
		s.conn.Commit(out)
		s.owedEvents, s.owedBytes = s.owedEvents-len(p.results), s.owedBytes-len(p.frames)
	}
	s.activeAt = s.conn.Loop().Now()
	s.settle()
}

func (s *session) tryAgain() {
	s.crowdedOut = false
	s.settle()
}

// settle puts the connection in the state that the session's calls for. One that is
// not paused closes at the end of its input, so a client that has hung up is paused while it is owed acks.
func (s *session) settle() {
	switch {
	case s.failure != nil && len(s.owed) == 0:
		s.door.log.Debug("closed a connection", "door", "ingest", "client", s.client, "cause", s.failure)
		s.conn.Close(s.failure)
	case s.failure != nil, s.securing, s.crowdedOut, s.owedEvents >= windowEvents, s.owedBytes >= windowBytes, len(s.owed) > 0 && s.conn.HungUp():
		s.conn.Pause()
	default:
		s.conn.Resume()
	}
}

// HungUp keeps the connection until its acks are sent.
func (s *session) HungUp() { s.settle() }

func (s *session) checkIdle() {
	limit, loop := s.door.config.Load().IdleTimeout, s.conn.Loop()
	if len(s.owed) > 0 || s.crowdedOut {
		s.activeAt = loop.Now()
	}
	switch left := s.activeAt + limit - loop.Now(); {
	case limit == 0:
	case left > 0:
		loop.SetTimer(&s.idle, left)
	default:
		s.conn.Close(netloop.ErrTimeout)
	}
}

// leave reads no more, and closes once nothing is owed.
func (s *session) leave() {
	s.failure = netloop.ErrStopped
	s.settle()
}

// Closed leaves the session's parcels to be stored all the same.
func (s *session) Closed(error) {
	loop := s.conn.Loop()
	loop.StopTimer(&s.idle)
	delete(s.door.sessions[loop.Index()], s)
	if s.door.connected.Add(-1); s.topic != nil {
		s.topic.clients.Add(-1)
	}
}
