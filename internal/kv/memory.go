package kv

import (
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"

	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// A client is not counted against the process's budget while it holds up to uncountedBytes, of which up to
	// uncountedInput are requests that have not run.
	uncountedBytes = 1 << 20
	uncountedInput = 64 << 10
	// Nothing tells a session that its client has read its replies, so it looks this often.
	recountInterval = 10 * time.Millisecond
)

var errNoMemory = resp.Error("OOM the command does not fit in the memory that is left for requests (carpool: memory_limit)")

// A clientMemory is the claim of a client that has large requests or replies.
type clientMemory struct {
	claim netloop.Claim
	timer netloop.Timer
}

// countMemory charges the process's budget with what the client makes it hold: input that has not run, of which there
// are unread bytes, a transaction's queue, and replies that have not been sent. A command checks the budget before it
// adds a large reply or queues more. Input cannot be refused like that, so too much of it closes the connection.
func (s *session) countMemory(unread int) {
	held := unread + s.client.QueuedBytes() + s.conn.OutputHeld()
	for i := range s.held {
		held += len(s.held[i].replies)
	}
	// A congested client may go on sending, and Feed is not called for that.
	if held <= uncountedBytes && unread <= uncountedInput && !s.conn.Congested() || s.closed {
		s.releaseMemory()
		return
	}
	if s.memory == nil {
		s.memory = &clientMemory{claim: netloop.Claim{Budget: s.door.group.Memory}}
		s.memory.timer.Fire = func() { s.countMemory(len(s.conn.Buffered())) }
	}
	claim := &s.memory.claim
	if unread > uncountedInput && held-claim.Used() > claim.Budget.RoomFor(held) {
		s.releaseMemory()
		var w resp.Writer
		w.Fail(errNoMemory)
		if len(s.held) == 0 && !s.pending { // Otherwise it would pass for an earlier command's reply.
			s.conn.Write(w.B)
		}
		s.conn.Close(errNoMemory)
		return
	}
	claim.Set(held)
	s.conn.Loop().SetTimer(&s.memory.timer, recountInterval)
}

func (s *session) releaseMemory() {
	if s.memory != nil {
		s.conn.Loop().StopTimer(&s.memory.timer)
		s.memory.claim.Set(0)
		s.memory = nil
	}
}
