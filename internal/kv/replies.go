package kv

import (
	"bytes"

	"github.com/carpooldb/carpool/internal/kv/command"
	"github.com/carpooldb/carpool/internal/kv/resp"
)

type heldReplies struct {
	replies  []byte
	position uint64
}

// send writes replies, or keeps a copy until storage has their position and those before them have gone.
func (s *session) send(replies []byte, position uint64) {
	if position == 0 && len(s.held) == 0 {
		s.conn.Write(replies)
		return
	}
	if s.held = append(s.held, heldReplies{bytes.Clone(replies), position}); len(s.held) == 1 {
		s.awaitStorage()
	}
}

func (s *session) awaitStorage() {
	s.door.storage.Await(s.held[0].position, func(err error) { s.conn.Loop().Post(func() { s.release(err) }) })
}

// release sends the first held replies. If their writes are not stored it acknowledges none, and so cannot go on.
func (s *session) release(failure error) {
	if failure != nil {
		var w resp.Writer
		w.Fail(command.Unstored(failure))
		s.conn.Write(w.B)
		s.conn.Close(failure)
		return
	}
	s.conn.Write(s.held[0].replies)
	if s.held = s.held[1:]; len(s.held) > 0 {
		s.awaitStorage()
		return
	}
	s.held = nil
	s.takeMail()
	s.settle()
}

// takeMail lets no message overtake the reply that confirms its subscription.
func (s *session) takeMail() {
	if len(s.held) > 0 || s.away && s.client.Detached() {
		return
	}
	if s.conn.Write(s.client.TakeMail()); s.conn.Backlog() > command.MaxBacklog && s.client.Subscribed() {
		s.conn.Abort(errKilled)
	}
}
