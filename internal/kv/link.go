package kv

import (
	"net"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/kv/command"
)

// The methods in this file implement command.Link, so any goroutine may call them.
var _ command.Link = (*session)(nil)

// Resume delivers the reply to a pending command, and lets the session read further commands.
func (s *session) Resume(reply []byte, position uint64) {
	s.conn.Loop().Post(func() {
		s.conn.Loop().StopTimer(&s.timer)
		if muted := s.client.Resumed(); muted {
			reply = nil
		}
		s.pending = false
		if s.closed {
			s.unregister()
			return
		}
		s.send(reply, position)
		s.sendMessages()
		if s.client.Closing {
			s.failure = errClientLeft
		}
		s.updateFlow()
	})
}

// NotifyMessages asks the session's loop to send the messages that are queued for the client.
func (s *session) NotifyMessages() { s.conn.Loop().Post(s.sendMessages) }

// Kill closes the connection.
func (s *session) Kill() { s.conn.Loop().Post(func() { s.conn.Abort(errKilled) }) }

// Addrs returns the client's address, and the listener's.
func (s *session) Addrs() (remote, local string) {
	client, overTCP := s.conn.RemoteAddr().(*net.TCPAddr)
	if overTCP {
		remote = client.String()
	}
	for _, address := range s.door.Addrs() {
		switch network, target := config.SplitAddress(address); {
		case overTCP && network == "tcp":
			return remote, target
		case !overTCP && network == "unix":
			return target + ":0", target + ":0"
		}
	}
	return remote, ""
}
