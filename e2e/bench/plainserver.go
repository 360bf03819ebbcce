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

// plainServerCommand makes this program the plain server, so that the server has a process of its own.
const plainServerCommand = "serve-plain"

type submit struct {
	id      string
	payload []byte
}

var submitPool = sync.Pool{New: func() any { return new(submit) }}

// servePlain acknowledges Submits as a plain Go server does: a goroutine for each connection, bufio and sync.Pool.
func servePlain(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			in, out := bufio.NewReader(conn), bufio.NewWriter(conn)
			for answerSubmit(in, out) == nil {
			}
		}()
	}
}

func answerSubmit(in *bufio.Reader, out *bufio.Writer) error {
	var length uint32
	if err := binary.Read(in, binary.BigEndian, &length); err != nil {
		return err
	}
	if int(length) < frame.SubmitOverhead || length > frame.DefaultMaxSize {
		return errors.New("a bad length")
	}
	body := make([]byte, length-4)
	if _, err := io.ReadFull(in, body); err != nil {
		return err
	}
	if frame.Command(body[0]) != frame.Submit {
		return errors.New("not a Submit")
	}
	s := submitPool.Get().(*submit)
	defer submitPool.Put(s)
	s.id = string(body[1:9])
	s.payload = body[9:]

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
