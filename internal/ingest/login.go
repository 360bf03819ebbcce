package ingest

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/carpooldb/carpool/frame"
)

var (
	errUnauthorized = errors.New("the topic or the token is wrong")
	errNeedsTLS     = errors.New("it must use TLS")
	errOutOfPlace   = fmt.Errorf("%w: only a first Conn and Submits may be sent", frame.ErrMalformed)
)

// readFirstFrame reads the first frame, which chooses the topic. A client that is not yet authorized can make the door buffer
// no more than a Conn, because an anonymous Submit is judged by its header.
func (s *session) readFirstFrame(in []byte) (used int, _ error) {
	first, err := frame.Next(in, s.door.generation.Load().MaxFrame)
	switch {
	case err != nil || len(in) < frame.HeaderSize:
		return 0, err
	case frame.Frame(in).Command() == frame.Submit && len(in) >= frame.SubmitOverhead:
		if err = s.authorize(nil); err != nil {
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
	} else if err = s.authorize(&login); err != nil {
		s.conn.Write(frame.AppendConnAck(nil, frame.Unauthorized))
		return 0, err
	}
	s.conn.Write(frame.AppendConnAck(nil, frame.Stored))
	return len(first), nil
}

// authorize gives the session its topic and client name. login is nil for a client that sent no Conn.
func (s *session) authorize(login *frame.Login) error {
	gen := s.door.generation.Load()
	if _, overTCP := s.conn.RemoteAddr().(*net.TCPAddr); gen.TLS.Required && overTCP && !s.conn.Encrypted() {
		return errNeedsTLS
	}
	s.topic = gen.topicFor(login)
	if s.topic == nil {
		return errUnauthorized
	}
	s.login = login
	if login != nil && login.Name != "" {
		s.client = login.Name
	} else {
		s.client = s.door.namePrefix + strconv.FormatUint(s.door.anonymousCount.Add(1), 10)
	}
	s.topic.clients.Add(1)
	return nil
}
