// Package stream carries MySQL messages over a connection, on either side of the proxy. A message is one packet, or
// several if it has 16 MiB or more. The package keeps the sequence numbers, and never holds more of a message
// than the reader's limit: one that is only passed on or skipped is handled piece by piece.
package stream

import (
	"bytes"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// usualPacket is the room made for a packet whose size is not known in advance.
const usualPacket = 256

// ErrTooLarge reports a message past the reader's limit. None of the excess has been read.
var ErrTooLarge = wire.Errorf(wire.CodePacketTooLarge, "Got a packet bigger than the limit")

// A Stream is a connection that a task reads, and its sequence number. The connection must be paused.
type Stream struct {
	*netloop.Conn
	// Seq numbers the next packet written. Reading a packet sets it.
	Seq byte
	// StallTimeout is how long the peer may stall within a message or a result. Zero is no limit.
	StallTimeout time.Duration
	// Overflow is nil if output never goes to a file.
	Overflow OverflowPolicy
	overflow *overflow
}

// Head waits for the next packet, and returns its length and first byte without taking it.
func (s *Stream) Head(t *netloop.Task) (length int, first byte, err error) {
	in, err := s.Peek(t, wire.HeaderSize)
	if err != nil {
		return 0, 0, err
	}
	length, _ = wire.Header(in)
	if length == 0 {
		return 0, 0, nil
	}
	in, err = s.Peek(t, wire.HeaderSize+1)
	if err != nil {
		return 0, 0, err
	}
	return length, in[wire.HeaderSize], nil
}

// Read takes the next message, which is valid until t next waits.
func (s *Stream) Read(t *netloop.Task, limit int) ([]byte, error) {
	in, err := s.Peek(t, wire.HeaderSize)
	if err != nil {
		return nil, err
	}
	length, seq := wire.Header(in)
	if length > limit || length == wire.MaxChunk {
		return s.ReadInto(t, nil, limit)
	}
	end := wire.HeaderSize + length
	in, err = s.Peek(t, end)
	if err != nil {
		return nil, err
	}
	s.Consume(end)
	s.Seq = seq + 1
	return in[wire.HeaderSize:end:end], nil
}

// ReadInto takes the next message into room, which grows only as bytes arrive.
func (s *Stream) ReadInto(t *netloop.Task, room []byte, limit int) ([]byte, error) {
	dst := room[:0]
	announced := 0
	err := s.eachPiece(t, func(length int) error {
		announced += length
		if announced > limit {
			return ErrTooLarge
		}
		return nil
	}, func(piece []byte) error {
		if len(piece) > cap(dst)-len(dst) { // append alone would copy a long message four times over
			dst = slices.Grow(dst, min(2*len(dst)+len(piece), announced-len(dst)))
		}
		dst = append(dst, piece...)
		return nil
	})
	return dst, err
}

// Skip drops the next message, of any size.
func (s *Stream) Skip(t *netloop.Task) error {
	return s.eachPiece(t, func(int) error { return nil }, func([]byte) error { return nil })
}

// CopyTo passes on the next message, of any size, at the pace of the slower side.
func (s *Stream) CopyTo(t *netloop.Task, to *Stream) error {
	return s.eachPiece(t, func(length int) error {
		to.Commit(wire.AppendHeader(to.Buffer(wire.HeaderSize), length, to.Seq))
		to.Seq++
		return nil
	}, func(piece []byte) error {
		to.Write(piece)
		return to.Pace(t)
	})
}

// CopyRows passes on the whole rows that have arrived, in one copy, and counts them.
func (s *Stream) CopyRows(to *Stream) (rows uint64) {
	in := s.Buffered()
	size := 0
	for ; len(in)-size > wire.HeaderSize; rows++ {
		length, _ := wire.Header(in[size:])
		if length == 0 || length == wire.MaxChunk || wire.HeaderSize+length > len(in)-size || wire.EndsRows(in[size+wire.HeaderSize], length) {
			break
		}
		in[size+wire.HeaderSize-1] = to.Seq // renumber the packet in place
		to.Seq++
		size += wire.HeaderSize + length
	}
	if size > 0 {
		to.Write(in[:size])
		s.Consume(size)
	}
	return rows
}

// eachPiece takes one message as it arrives, reporting each packet's length and then its bytes.
func (s *Stream) eachPiece(t *netloop.Task, packet func(length int) error, piece func([]byte) error) error {
	for length := wire.MaxChunk; length == wire.MaxChunk; {
		in, err := s.Await(t, wire.HeaderSize)
		if err != nil {
			return err
		}
		length, s.Seq = wire.Header(in)
		s.Seq++
		s.Consume(wire.HeaderSize)
		if err := packet(length); err != nil {
			return err
		}
		for left := length; left > 0; {
			in, err := s.Await(t, 1)
			if err != nil {
				return err
			}
			in = in[:min(len(in), left)]
			s.Consume(len(in))
			left -= len(in)
			if err := piece(in); err != nil {
				return err
			}
		}
	}
	return nil
}

// Await is like Peek, but fails if the peer stalls for longer than StallTimeout.
func (s *Stream) Await(t *netloop.Task, n int) ([]byte, error) {
	if len(s.Buffered()) < n && s.StallTimeout > 0 {
		s.SetTimeout(s.StallTimeout)
		defer s.SetTimeout(0)
	}
	return s.Peek(t, n)
}

// Send writes one message.
func (s *Stream) Send(payload []byte) {
	var out []byte
	out, s.Seq = wire.AppendPacket(s.Buffer(wire.FramedSize(len(payload))), s.Seq, payload)
	s.Commit(out)
}

// Build writes the message that encode appends.
func (s *Stream) Build(encode func(dst []byte) []byte) {
	out := s.Buffer(usualPacket)
	start := len(out)
	out = encode(wire.AppendHeader(out, 0, 0))
	payload := out[start+wire.HeaderSize:]
	if len(payload) >= wire.MaxChunk {
		s.Send(bytes.Clone(payload))
		return
	}
	wire.AppendHeader(out[:start], len(payload), s.Seq)
	s.Seq++
	s.Commit(out)
}
