// Package resp parses commands and writes replies in the Redis protocol, RESP2 and RESP3. It works on byte slices and does no
// I/O. Parsed arguments point into the input, and every length is checked against a limit before memory is allocated.
package resp

import (
	"bytes"
	"strconv"
	"strings"
)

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

const spaces = " \t\r\n\v\f"

var errQuotes = protocolError("unbalanced quotes in request")

// parseInline reads a line as a person would type it.
func parseInline(in []byte, args [][]byte) (_ [][]byte, used int, err error) {
	end := bytes.IndexByte(in[:min(len(in), maxLine+1)], '\n')
	if end < 0 && len(in) > maxLine {
		return args, 0, protocolError("too big inline request")
	} else if end < 0 {
		return args, 0, nil
	}
	for line := bytes.TrimLeft(in[:end], spaces); len(line) > 0; line = bytes.TrimLeft(line, spaces) {
		n := bytes.IndexAny(line, " \t\r\"'")
		if n < 0 {
			n = len(line)
		}
		word := line[:n:n]
		line = line[n:]
		if len(line) > 0 && (line[0] == '"' || line[0] == '\'') {
			word, line, err = unquote(word, line)
			if err != nil {
				return args, 0, err
			}
		}
		args = append(args, word)
	}
	return args, end + 1, nil
}

// unquote appends to word the quoted text at the start of line, and returns the rest of the line.
func unquote(word, line []byte) (_, rest []byte, err error) {
	quote := line[0]
	for i := 1; i < len(line); i++ {
		c := line[i]
		switch escapes := c == '\\' && i+1 < len(line); {
		case c == quote && i+1 < len(line) && strings.IndexByte(spaces, line[i+1]) < 0:
			return nil, nil, errQuotes
		case c == quote:
			return word, line[i+1:], nil
		case escapes && quote == '"':
			c, i = unescape(line, i+1)
		case escapes && line[i+1] == quote:
			c, i = quote, i+1
		}
		word = append(word, c)
	}
	return nil, nil, errQuotes
}

// unescape decodes the escape whose backslash precedes line[i], and returns the index of its last byte.
func unescape(line []byte, i int) (c byte, last int) {
	if line[i] == 'x' && i+2 < len(line) {
		if n, err := strconv.ParseUint(string(line[i+1:i+3]), 16, 8); err == nil {
			return byte(n), i + 2
		}
	}
	if at := strings.IndexByte("nrtba", line[i]); at >= 0 {
		return "\n\r\t\b\a"[at], i
	}
	return line[i], i
}
