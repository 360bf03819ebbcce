package kv

import (
	"net"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/kv/command"
)

// A session is its client's link, so any goroutine may call the methods here.
var _ command.Link = (*session)(nil)

// Resume takes the reply of a command that was away.
func (s *session) Resume(reply []byte, position uint64) {
	s.conn.Loop().Post(func() {
		s.conn.Loop().StopTimer(&s.timer)
		if muted := s.client.Returned(); muted {
			reply = nil
		}
		if s.away = false; s.closed {
			s.forget()
			return
		}
		s.send(reply, position)
		s.takeMail()
		if s.client.Leaving {
			s.failure = errLeft
		}
		s.settle()
	})
}

// HasMail has the client's messages sent.
func (s *session) HasMail() { s.conn.Loop().Post(s.takeMail) }

// Kill closes the connection.
func (s *session) Kill() { s.conn.Loop().Post(func() { s.conn.Abort(errKilled) }) }

// Addrs returns the client's address, and the listener's.
func (s *session) Addrs() (remote, local string) {
	remote, overSocket := "", true
	if address, ok := s.conn.RemoteAddr().(*net.TCPAddr); ok {
		remote, overSocket = address.String(), false
	}
	for _, address := range s.door.Addrs() {
		if network, target := config.SplitAddress(address); overSocket && network == "unix" {
			return target + ":0", target + ":0"
		} else if !overSocket && network == "tcp" {
			return remote, target
		}
	}
	return remote, ""
}
