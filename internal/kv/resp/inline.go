package resp

import (
	"bytes"
	"strconv"
	"strings"
)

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
