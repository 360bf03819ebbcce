package load

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/kv/resp"
)

// keyPrefix begins every key that is touched.
const keyPrefix = "carpool-bench:"

// A kvCommand is a command's words and the type of its reply. In the words, # is the key's number and * is a value.
type kvCommand struct {
	words string
	reply byte
}

var kvCommands = []kvCommand{
	{"GET #", '$'}, {"SET # *", '+'}, {"DEL #", ':'}, {"INCR n:#", ':'}, {"PING", '+'},
	{"LPUSH list *", ':'}, {"RPOP list", '$'}, {"SADD set #", ':'}, {"HSET hash # *", ':'}, {"HGET hash #", '$'}, {"ZADD zset 1 #", ':'},
}

func (c kvCommand) name() string { return strings.ToLower(strings.Fields(c.words)[0]) }

// A request is a command that is encoded in advance, up to its key's number.
type request struct {
	head               []byte
	numbered, hasValue bool
	reply              byte
	upTo               int // the sum of the mix's weights, up to and including this command's
}

func (c kvCommand) compile() request {
	words := strings.Fields(c.words)
	r := request{reply: c.reply}
	w := resp.Writer{}
	w.Array(len(words))
	for i, word := range words {
		if i == 1 {
			word = keyPrefix + word
		}
		if start, numbered := strings.CutSuffix(word, "#"); numbered {
			w.B = append(appendBulkHead(w.B, len(start)+stampSize), start...)
			r.numbered = true
		} else if word == "*" {
			r.hasValue = true
		} else {
			w.Text(word)
		}
	}
	r.head = w.B
	return r
}

// KV is a mix of Redis commands.
type KV struct {
	keys              Keys
	mix               string
	requests          []request
	smallest, largest int
	filler            []byte
}

// NewKV takes a mix such as get=9,set=1, and the range of the values' sizes.
func NewKV(mix string, keys Keys, smallest, largest int) (*KV, error) {
	w := &KV{keys: keys, mix: mix, smallest: smallest, largest: largest, filler: bytes.Repeat([]byte("x"), largest)}
	total := 0
	names := config.Map(kvCommands, kvCommand.name)
	for item := range strings.SplitSeq(mix, ",") {
		name, text, weighted := strings.Cut(strings.ToLower(strings.TrimSpace(item)), "=")
		i := slices.Index(names, name)
		weight, err := strconv.ParseUint(text, 10, 16)
		if i < 0 {
			return nil, fmt.Errorf("%.40q is not one of %s", name, strings.Join(names, ", "))
		} else if !weighted {
			weight = 1
		} else if err != nil {
			return nil, fmt.Errorf("the weight of %s is not a whole number up to 65535", name)
		}
		r := kvCommands[i].compile()
		total += int(weight)
		r.upTo = total
		w.requests = append(w.requests, r)
	}
	if total == 0 {
		return nil, errors.New("every weight is 0")
	}
	return w, nil
}

func (w *KV) String() string {
	size := strconv.Itoa(w.smallest)
	if w.largest > w.smallest {
		size += " to " + strconv.Itoa(w.largest)
	}
	return fmt.Sprintf("%s on %d %s, values of %s bytes", w.mix, w.keys.Count, w.keys, size)
}

// Prepare checks that the target answers. With setup it gives every key a value.
func (w *KV) Prepare(ctx context.Context, target Target, setup bool) (Plan, error) {
	plan := Plan{target: target, open: func(conn *connection, random *rand.Rand) (protocol, error) { return w.open(conn, random) }}
	return plan, withSetupConnection(ctx, target, func(conn *connection) error {
		c, err := w.open(conn, newRandom())
		if err == nil {
			_, err = conn.call("PING")
		}
		if err != nil || !setup {
			return err
		}
		return c.fill()
	})
}

// Clean removes every key with the prefix.
func (w *KV) Clean(ctx context.Context, target Target) error {
	return withSetupConnection(ctx, target, func(conn *connection) error {
		_, err := w.open(conn, newRandom())
		for cursor := ""; err == nil && cursor != "0"; {
			var keys []string
			conn.SetTimeout(setupTimeout)
			cursor, keys, err = conn.scan(cursor)
			if len(keys) > 0 && err == nil {
				_, err = conn.call(append([]string{"UNLINK"}, keys...)...)
			}
		}
		return err
	})
}

func (conn *connection) scan(cursor string) (next string, keys []string, err error) {
	r, err := conn.call("SCAN", cmp.Or(cursor, "0"), "MATCH", keyPrefix+"*", "COUNT", "1000")
	if err == nil {
		r, err = conn.readReply()
		next = string(r.text)
	}
	if err == nil {
		r, err = conn.readReply()
	}
	for n, _ := resp.ParseInt(r.text); n > 0 && err == nil; n-- {
		r, err = conn.readReply()
		if bytes.HasPrefix(r.text, []byte(keyPrefix)) {
			keys = append(keys, string(r.text))
		}
	}
	return next, keys, err
}

type kvClient struct {
	*connection
	*KV
	random   *rand.Rand
	key      func() int64
	inFlight []sentCommand
}

type sentCommand struct {
	*request
	key int64
}

func (w *KV) open(conn *connection, random *rand.Rand) (c *kvClient, err error) {
	if t := conn.target; t.User != "" && t.Password != "" {
		_, err = conn.call("AUTH", t.User, t.Password)
	} else if t.User != "" || t.Password != "" {
		_, err = conn.call("AUTH", t.User+t.Password)
	}
	if isBadReply(err) { // the server's message may quote the password
		return nil, errors.New("it refused the user or the password")
	} else if err == nil && conn.target.Path != "" {
		_, err = conn.call("SELECT", conn.target.Path)
	}
	return &kvClient{conn, w, random, w.keys.chooser(random), make([]sentCommand, conn.window)}, err
}

func (c *kvClient) fill() error {
	set := kvCommands[1].compile()
	batch := max(min(1000, (4<<20)/(c.largest+1)), 1)
	for from := 1; from <= c.keys.Count; from += batch {
		n := min(batch, c.keys.Count-from+1)
		for i := range n {
			c.write(sentCommand{&set, int64(from + i)})
		}
		c.SetTimeout(setupTimeout)
		for range n {
			if _, err := c.readReply(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *kvClient) send(slot int) {
	i := 0
	if last := len(c.requests) - 1; last > 0 {
		for n := c.random.IntN(c.requests[last].upTo); n >= c.requests[i].upTo; {
			i++
		}
	}
	c.inFlight[slot] = sentCommand{&c.requests[i], c.key()}
	c.write(c.inFlight[slot])
}

func (c *kvClient) write(q sentCommand) {
	const framing = 64
	size := 0
	if q.hasValue {
		size = c.smallest
		if c.largest > size {
			size += c.random.IntN(c.largest - size + 1)
		}
	}
	var room [stampSize]byte
	out := append(c.Buffer(len(q.head)+size+framing), q.head...)
	stamp := appendStamp(room[:0], q.key)
	if q.numbered {
		out = append(append(out, stamp...), '\r', '\n')
	}
	if q.hasValue {
		stamp = stamp[:min(size, stampSize)]
		out = append(append(append(appendBulkHead(out, size), stamp...), c.filler[len(stamp):size]...), '\r', '\n')
	}
	c.Commit(out)
}

func (c *kvClient) receive(slot int) error {
	q := c.inFlight[slot]
	switch r, err := c.readReply(); {
	case err != nil:
		return err
	case r.kind != q.reply:
		return fmt.Errorf("a reply began with %c, not %c", r.kind, q.reply)
	case r.kind == '$' && r.text == nil:
		return errMiss
	case r.kind == '$' && q.numbered && !hasStamp(r.text, q.key):
		return badReplyf("key %d has the wrong value, %.20q", q.key, r.text)
	}
	return nil
}

const maxReplyLine = 64 << 10

// A reply is one RESP2 value, or the head of an array. A null has no text.
type reply struct {
	kind byte
	text []byte
}

// parseReply returns the first reply and its size. A size above len(in) means that at least so many bytes are needed.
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
		r.text = nil
		if ok && n == -1 {
			return r, size, nil
		} else if ok && n >= 0 && n <= resp.MaxBulk {
			size += int(n) + 2
			if size <= len(in) {
				r.text = in[end+1 : size-2]
			}
			return r, size, nil
		}
	}
	return r, 0, fmt.Errorf("%.20q is not the reply of a Redis server", in)
}

// readReply returns the next reply, whose text is valid until the task next waits.
func (c *connection) readReply() (reply, error) {
	for size := 1; ; {
		in, err := c.Peek(c.task, size)
		if err != nil {
			return reply{}, err
		}
		var r reply
		r, size, err = parseReply(in)
		if err != nil {
			return r, err
		} else if size > len(in) {
			continue
		}
		c.Consume(size)
		if r.kind == '-' {
			return r, badReplyf("%.200q", r.text)
		}
		return r, nil
	}
}

func (c *connection) call(args ...string) (reply, error) {
	w := resp.Writer{}
	w.Texts(args...)
	c.Write(w.B)
	return c.readReply()
}

func appendBulkHead(dst []byte, size int) []byte {
	return append(strconv.AppendInt(append(dst, '$'), int64(size), 10), '\r', '\n')
}
