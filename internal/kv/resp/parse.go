// Package resp reads and writes the Redis protocol, as bytes.
package resp

import "bytes"

// The limits of a command.
const (
	MaxBulk    = 512 << 20
	maxArgs    = 16 << 20
	maxCommand = 1 << 30
	maxLine    = 64 << 10
	// A client that has not logged in gets much less.
	maxGuestArgs = 10
	maxGuestBulk = 16 << 10
	// ManyArgs is where a command's arguments get room of their own, which is not worth keeping.
	ManyArgs = 1024
)

// An Error is an error reply, which begins with its code, such as ERR.
type Error string

func (e Error) Error() string { return string(e) }

func protocolError(cause string) error { return Error("ERR Protocol error: " + cause) }

// A Parser remembers how much of an incomplete command it has checked, so that a long one costs no more in pieces.
type Parser struct {
	// Guest is set until the client has logged in.
	Guest         bool
	checked, left int
}

// Parse appends the arguments of the first command of in, which are slices of it, to args[:0].
// used is 0 if the command is incomplete. An empty one has no arguments.
func (p *Parser) Parse(in []byte, args [][]byte) (_ [][]byte, used int, err error) {
	if args = args[:0]; len(in) == 0 {
		return args, 0, nil
	}
	if in[0] != '*' {
		return parseInline(in, args)
	}
	if p.checked > 0 {
		if _, used, err = p.bulks(in, nil, p.checked, p.left, false); used == 0 {
			return args, 0, err
		}
	}
	count, at, ok := header(in, 1)
	switch {
	case at == 0 && len(in) > maxLine:
		return args, 0, protocolError("too big mbulk count string")
	case at == 0:
		return args, 0, nil
	case !ok || count > maxArgs:
		return args, 0, protocolError("invalid multibulk length")
	case p.Guest && count > maxGuestArgs:
		return args, 0, protocolError("unauthenticated multibulk length")
	case count > ManyArgs:
		if _, used, err = p.bulks(in, nil, at, int(count), false); used == 0 {
			return args, 0, err
		}
		args = make([][]byte, 0, count)
	}
	return p.bulks(in, args, at, int(count), true)
}

func (p *Parser) bulks(in []byte, args [][]byte, at, left int, collect bool) (_ [][]byte, used int, err error) {
	for ; left > 0 && at < len(in); left-- {
		length, start, ok := header(in, at+1)
		switch {
		case in[at] != '$':
			return args, 0, protocolError("expected '$', got '" + string(in[at:at+1]) + "'")
		case start == 0 && len(in)-at > maxLine:
			return args, 0, protocolError("too big bulk count string")
		case start == 0:
		case !ok || length < 0 || length > MaxBulk:
			return args, 0, protocolError("invalid bulk length")
		case p.Guest && length > maxGuestBulk:
			return args, 0, protocolError("unauthenticated bulk length")
		case start+int(length) > maxCommand:
			return args, 0, protocolError("too big command")
		}
		end := start + int(length)
		if start == 0 || end+2 > len(in) {
			break
		}
		if at = end + 2; collect {
			args = append(args, in[start:end:end])
		}
	}
	if left > 0 {
		p.checked, p.left = at, left
		return args, 0, nil
	}
	p.checked = 0
	return args, at, nil
}

// header reads the number at in[from:]. next is after its line, or 0 if that has not ended.
func header(in []byte, from int) (n int64, next int, ok bool) {
	// Nearly all have one or two digits.
	if rest := in[from:]; len(rest) >= 4 && rest[0]-'1' < 9 {
		if n = int64(rest[0] - '0'); rest[1] == '\r' {
			return n, from + 3, true
		} else if rest[1]-'0' <= 9 && rest[2] == '\r' {
			return 10*n + int64(rest[1]-'0'), from + 4, true
		}
	}
	length := bytes.IndexByte(in[from:min(len(in), from+maxLine)], '\r')
	if length < 0 || from+length+2 > len(in) {
		return 0, 0, false
	}
	n, ok = ParseInt(in[from : from+length])
	return n, from + length + 2, ok
}
