package load

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

const maxReplyLine = 64 << 10

// A reply is one RESP2 value, or the head of an array. A null has no text.
type reply struct {
	kind byte
	text []byte
}

// parseReply returns the reply's size. If that is more than len(in), it needs at least so much.
func parseReply(in []byte) (r reply, size int, _ error) {
	end := bytes.IndexByte(in, '\n')
	if end < 0 && len(in) < maxReplyLine {
		return r, len(in) + 1, nil
	} else if end >= 2 && in[end-1] == '\r' {
		r, size = reply{in[0], in[1 : end-1]}, end+1
	}
	switch r.kind {
	case '+', '-', ':', '*':
		return r, size, nil
	case '$':
		n, ok := resp.ParseInt(r.text)
		if r.text = nil; ok && n == -1 {
			return r, size, nil
		} else if ok && n >= 0 && n <= resp.MaxBulk {
			if size += int(n) + 2; size <= len(in) {
				r.text = in[end+1 : size-2]
			}
			return r, size, nil
		}
	}
	return r, 0, fmt.Errorf("%.20q is not the reply of a Redis server", in)
}

// readReply's text lasts until the task next waits.
func (l *link) readReply() (reply, error) {
	for size := 1; ; {
		in, err := l.Peek(l.task, size)
		if err != nil {
			return reply{}, err
		}
		var r reply
		if r, size, err = parseReply(in); err != nil {
			return r, err
		} else if size > len(in) {
			continue
		}
		if l.Consume(size); r.kind == '-' {
			return r, refused("%.200q", r.text)
		}
		return r, nil
	}
}

func (l *link) call(args ...string) (reply, error) {
	w := resp.Writer{}
	w.Texts(args...)
	l.Write(w.B)
	return l.readReply()
}

func appendBulkHead(dst []byte, size int) []byte {
	return append(strconv.AppendInt(append(dst, '$'), int64(size), 10), '\r', '\n')
}
