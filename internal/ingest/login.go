package ingest

import (
	"errors"
	"fmt"
	"net"

	"github.com/carpooldb/carpool/frame"
)

var (
	errUnauthorized = errors.New("the topic or the token is wrong")
	errNeedsTLS     = errors.New("it must use TLS")
	errOutOfPlace   = fmt.Errorf("%w: only a first Conn and Submits may be sent", frame.ErrMalformed)
)

// begin reads the first frame, to choose the topic. It holds no more of a stranger's input than a Conn takes.
func (s *session) begin(in []byte) (used int, _ error) {
	first, err := frame.Next(in, s.door.era.Load().MaxFrame)
	switch {
	case err != nil || len(in) < frame.HeaderSize:
		return 0, err
	case frame.Frame(in).Command() == frame.Submit && len(in) >= frame.SubmitOverhead:
		if err = s.join(nil); err != nil {
			s.conn.Write(frame.AppendSubmitAck(nil, frame.Frame(in).ID(), frame.Unauthorized))
		}
		return 0, err
	case first == nil:
		return 0, nil
	case first.Command() != frame.Conn:
		return 0, errOutOfPlace
	}
	login, err := first.Login()
	if err != nil {
		return 0, err
	} else if err = s.join(&login); err != nil {
		s.conn.Write(frame.AppendConnAck(nil, frame.Unauthorized))
		return 0, err
	}
	s.conn.Write(frame.AppendConnAck(nil, frame.Stored))
	return len(first), nil
}

// join takes nil for a client that sent no Conn.
func (s *session) join(login *frame.Login) error {
	e := s.door.era.Load()
	if _, overTCP := s.conn.RemoteAddr().(*net.TCPAddr); e.TLS.Required && overTCP && !s.conn.Encrypted() {
		return errNeedsTLS
	} else if s.topic = e.topicFor(login); s.topic == nil {
		return errUnauthorized
	}
	if s.login = login; login != nil && login.Name != "" {
		s.client = login.Name
	} else {
		s.client = s.door.anonymousName()
	}
	s.topic.clients.Add(1)
	return nil
}
