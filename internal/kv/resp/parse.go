// Package resp parses commands and writes replies in the Redis protocol, RESP2 and RESP3. It works on byte slices and does no
// I/O. Parsed arguments point into the input, and every length is checked against a limit before memory is allocated.
package resp

import "bytes"

// The limits of a command.
const (
	MaxBulk    = 512 << 20
	maxArgs    = 16 << 20
	maxCommand = 1 << 30
	maxLine    = 64 << 10
	// A client that has not logged in has much lower limits.
	maxGuestArgs = 10
	maxGuestBulk = 16 << 10
	// A command with more than ManyArgs arguments gets its own slice for them, which is too large to keep for reuse.
	ManyArgs = 1024
)

// An Error is an error reply, which begins with its code, such as ERR.
type Error string

func (e Error) Error() string { return string(e) }

func protocolError(cause string) error { return Error("ERR Protocol error: " + cause) }

// A Parser remembers how much of an incomplete command it has checked, so that a long command that arrives in pieces is not
// scanned from its start each time.
type Parser struct {
	// NeedsAuth is set until the client has logged in.
	NeedsAuth     bool
	checked, left int // the offset reached, and the arguments still to come
}

// Parse appends the arguments of the first command in the input to args[:0], as slices of in. used is 0 if the command is
// incomplete. An empty command has no arguments.
func (p *Parser) Parse(in []byte, args [][]byte) (_ [][]byte, used int, err error) {
	args = args[:0]
	if len(in) == 0 {
		return args, 0, nil
	}
	if in[0] != '*' {
		return parseInline(in, args)
	}
	if p.checked > 0 {
		_, used, err = p.bulks(in, nil, p.checked, p.left, false)
		if used == 0 {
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
	case p.NeedsAuth && count > maxGuestArgs:
		return args, 0, protocolError("unauthenticated multibulk length")
	case count > ManyArgs:
		_, used, err = p.bulks(in, nil, at, int(count), false)
		if used == 0 {
			return args, 0, err
		}
		args = make([][]byte, 0, count)
	}
	return p.bulks(in, args, at, int(count), true)
}

// bulks reads left bulk strings from in[at:], and appends them to args if collect is set.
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
		case p.NeedsAuth && length > maxGuestBulk:
			return args, 0, protocolError("unauthenticated bulk length")
		case start+int(length) > maxCommand:
			return args, 0, protocolError("too big command")
		}
		end := start + int(length)
		if start == 0 || end+2 > len(in) {
			break
		}
		at = end + 2
		if collect {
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

// header reads the number at in[from:]. next is the offset after its line, or 0 if the line is incomplete.
func header(in []byte, from int) (n int64, next int, ok bool) {
	// Nearly all lengths have one or two digits.
	if rest := in[from:]; len(rest) >= 4 && rest[0]-'1' < 9 {
		n = int64(rest[0] - '0')
		if rest[1] == '\r' {
			return n, from + 3, true
		}
		if rest[1]-'0' <= 9 && rest[2] == '\r' {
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
