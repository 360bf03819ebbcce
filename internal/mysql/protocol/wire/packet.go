// Package wire encodes and decodes the MySQL client/server protocol. It knows
// bytes and no sockets. Encoders append to the caller's buffer, and decoded
// byte slices point into the packet.
package wire

import "errors"

const (
	// HeaderSize is the length of a packet's header: three bytes of length and a sequence number.
	HeaderSize = 4
	// MaxChunk is the longest payload of one packet. A message of this length or more continues in the next.
	MaxChunk = 1<<24 - 1
)

// First bytes of the server's replies.
const (
	MarkOK        = 0x00
	MarkMoreAuth  = 0x01
	MarkLocalFile = 0xFB
	markNull      = 0xFB // in a text row
	MarkEnd       = 0xFE // also an authentication switch
	MarkError     = 0xFF
)

// ErrMalformed reports a packet that does not follow the protocol.
var ErrMalformed = errors.New("malformed packet")

func Header(b []byte) (length int, seq byte) {
	return int(b[0]) | int(b[1])<<8 | int(b[2])<<16, b[3]
}

func AppendHeader(dst []byte, length int, seq byte) []byte {
	return append(dst, byte(length), byte(length>>8), byte(length>>16), seq)
}

// FramedSize is the room that AppendPacket needs for a payload of n bytes.
func FramedSize(n int) int { return n + HeaderSize*(n/MaxChunk+1) }

// AppendPacket frames payload, in several packets if it is long, and returns the next sequence number.
func AppendPacket(dst []byte, seq byte, payload []byte) ([]byte, byte) {
	for {
		n := min(len(payload), MaxChunk)
		dst = append(AppendHeader(dst, n, seq), payload[:n]...)
		payload = payload[n:]
		seq++
		if n < MaxChunk {
			return dst, seq
		}
	}
}

// AppendCommand frames a command and its argument, and returns the sequence number of the reply.
func AppendCommand(dst []byte, command Command, argument []byte) ([]byte, byte) {
	n := min(len(argument), MaxChunk-1)
	dst = append(append(AppendHeader(dst, n+1, 0), byte(command)), argument[:n]...)
	if n+1 < MaxChunk {
		return dst, 1
	}
	return AppendPacket(dst, 1, argument[n:])
}

// EndsRows reports whether a packet in a stream of rows is the closing OK or
// an error. A row can start with 0xFE only if it fills a whole packet.
func EndsRows(first byte, length int) bool {
	return first == MarkError || first == MarkEnd && length < MaxChunk
}
