package command

import (
	"math"
	"strconv"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// scanOptions are the parsed arguments of SCAN, HSCAN, SSCAN or ZSCAN.
type scanOptions struct {
	cursor        uint64
	count         int
	pattern, kind []byte // MATCH and TYPE, or nil if not given
}

func (c *Call) cursorArg(i int) (uint64, error) {
	if n, ok := resp.ParseInt(c.args[i]); ok { // A negative cursor wraps around, as in C's strtoul.
		return uint64(n), nil
	}
	cursor, err := strconv.ParseUint(string(c.args[i]), 10, 64)
	if err != nil && len(c.args[i]) > 0 {
		return 0, errorf("invalid cursor")
	}
	return cursor, nil
}

// scanArgs parses the cursor at argument i and the options after it. Only SCAN, whose cursor is first, takes TYPE.
func (c *Call) scanArgs(i int) (s scanOptions, err error) {
	s.count = 10
	s.cursor, err = c.cursorArg(i)
	for at := i + 1; at < len(c.args) && err == nil; at += 2 {
		switch {
		case at+1 == len(c.args):
			err = errSyntax
		case c.is(at, "match"):
			s.pattern = append([]byte{}, c.args[at+1]...)
		case c.is(at, "type") && i == 1:
			s.kind = append([]byte{}, c.args[at+1]...)
		case c.is(at, "count"):
			var count int64
			count, err = c.intArg(at + 1)
			if err == nil && count < 1 {
				err = errSyntax
			}
			s.count = int(min(count, math.MaxInt32))
		default:
			err = errSyntax
		}
	}
	return s, err
}

func (s *scanOptions) wants(name []byte) bool { return s.pattern == nil || matches(s.pattern, name) }

// scanReply writes a scan's reply. scan writes the values, and returns the next cursor and how many values it wrote.
func (c *Call) scanReply(scan func() (next uint64, values int)) {
	start := len(c.B)
	next, values := scan()
	c.Insert(start, (*resp.Writer).Array, values)
	body := append([]byte(nil), c.B[start:]...)
	c.B = c.B[:start]
	c.Array(2)
	c.Text(strconv.FormatUint(next, 10))
	c.B = append(c.B, body...)
}
