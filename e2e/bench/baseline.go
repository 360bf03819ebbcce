package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/carpooldb/carpool/frame"
)

// baselineCommand makes this program the plain server, so that it has a process of its own.
const baselineCommand = "serve-baseline"

type submit struct {
	id      string
	payload []byte
}

var submitPool = sync.Pool{New: func() any { return new(submit) }}

// serveBaseline acknowledges Submits as a plain Go server does: a goroutine for each connection, bufio and sync.Pool.
func serveBaseline(addr string) error {
	ln, err := net.Listen("tcp", addr)
	for err == nil {
		var conn net.Conn
		if conn, err = ln.Accept(); err == nil {
			go func() {
				defer conn.Close()
				for in, out := bufio.NewReader(conn), bufio.NewWriter(conn); answerSubmit(in, out) == nil; {
				}
			}()
		}
	}
	return err
}

func answerSubmit(in *bufio.Reader, out *bufio.Writer) error {
	var length uint32
	if err := binary.Read(in, binary.BigEndian, &length); err != nil {
		return err
	} else if int(length) < frame.SubmitOverhead || length > frame.DefaultMaxSize {
		return errors.New("a bad length")
	}
	body := make([]byte, length-4)
	if _, err := io.ReadFull(in, body); err != nil {
		return err
	} else if frame.Command(body[0]) != frame.Submit {
		return errors.New("not a Submit")
	}
	s := submitPool.Get().(*submit)
	defer submitPool.Put(s)
	s.id, s.payload = string(body[1:9]), body[9:]

	ack := append(append([]byte{byte(frame.SubmitAck)}, s.id...), byte(frame.Stored))
	err := binary.Write(out, binary.BigEndian, uint32(4+len(ack)))
	if err == nil {
		_, err = out.Write(ack)
	}
	if err == nil && in.Buffered() == 0 {
		err = out.Flush()
	}
	return err
}
