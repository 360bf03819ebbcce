package ingest

import (
	"bytes"
	"errors"
	"time"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// A connection that is owed acks for this much is not read, so that it cannot take all of a topic's room.
	windowEvents = 4096
	windowBytes  = 2 << 20
)

var errTooMany = errors.New("there are max_clients already")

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
	granted              extent // the room that it was then given
	failure              error  // to close with, once nothing is owed
}

func (d *Door) accept(conn *netloop.Conn) netloop.Handler {
	s := &session{door: d, conn: conn, activeAt: conn.Loop().Now()}
	s.idle.Fire = s.checkIdle
	if d.sessions.Add(s, conn) > d.era.Load().MaxClients {
		d.log.Debug("refused a client", "door", "ingest", "cause", errTooMany)
		conn.Abort(errTooMany)
	}
	s.checkIdle()
	return s
}

// Feed takes the first frame, or one parcel of Submits.
func (s *session) Feed(in []byte) (used int, _ error) {
	if s.topic == nil {
		if settings := s.door.era.Load().TLS.Config; settings != nil && s.conn.OffersTLS() {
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

// take hands on the whole Submits at the start of in.
func (s *session) take(in []byte) (used int, _ error) {
	if s.granted.events > 0 {
		in = in[:s.granted.bytes] // what has come since would not fit
	}
	t := s.topic
	size, err := measure(in, s.door.era.Load().MaxFrame)
	switch {
	case size.events == 0:
		return 0, err
	case t.sink == nil:
		s.discard(in[:size.bytes], size.events)
		return size.bytes, nil
	case s.granted.events > 0:
		t.room.release(s.granted.cost() - size.cost()) // nothing, unless max_frame has fallen
		s.granted = extent{}
	case !t.room.reserve(s, size):
		s.crowdedOut = true
		return 0, nil
	}
	p := &parcel{session: s, frames: bytes.Clone(in[:size.bytes]), results: make([]frame.Result, size.events), receivedAt: time.Now()}
	s.owed, s.owedEvents, s.owedBytes = append(s.owed, p), s.owedEvents+size.events, s.owedBytes+size.bytes
	t.requests.Add(int64(size.events))
	t.add(p)
	return size.bytes, nil
}

func (s *session) discard(frames []byte, count int) {
	out := s.conn.Buffer(count * frame.SubmitAckSize)
	for f := range submits(frames) {
		out = frame.AppendSubmitAck(out, f.ID(), frame.Stored)
	}
	s.conn.Commit(out)
	s.topic.requests.Add(int64(count))
	s.topic.responses[frame.Stored].Add(int64(count))
	s.topic.batches.Size(count)
}

// admit brings the room that the session waited for. It must be used in this pass of
// the loop, or clients that do not read their acks could hold all there is.
func (s *session) admit(size extent) {
	s.crowdedOut, s.granted = false, size
	s.settle()
	s.conn.Loop().Post(s.forfeit)
}

func (s *session) forfeit() {
	if unused := s.granted; unused.events > 0 {
		s.granted = extent{}
		s.topic.room.release(unused.cost())
	}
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
	limit, loop := s.door.era.Load().IdleTimeout, s.conn.Loop()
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
	s.conn.Loop().StopTimer(&s.idle)
	if s.door.sessions.Remove(s, s.conn); s.topic != nil {
		s.topic.clients.Add(-1)
	}
}
