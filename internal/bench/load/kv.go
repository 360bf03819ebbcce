package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// keyPrefix begins every key that is touched.
const keyPrefix = "carpool-bench:"

// A kvCommand's last words are # for the key's number, and * for a value.
type kvCommand struct {
	words string
	reply byte
}

var kvCommands = []kvCommand{
	{"GET #", '$'}, {"SET # *", '+'}, {"DEL #", ':'}, {"INCR n:#", ':'}, {"PING", '+'},
	{"LPUSH list *", ':'}, {"RPOP list", '$'}, {"SADD set #", ':'}, {"HSET hash # *", ':'}, {"HGET hash #", '$'}, {"ZADD zset 1 #", ':'},
}

func (c kvCommand) name() string { return strings.ToLower(strings.Fields(c.words)[0]) }

// A request is a command, encoded as far as its number.
type request struct {
	head               []byte
	numbered, hasValue bool
	reply              byte
	upTo               int // of the mix's weights
}

func (c kvCommand) compile() request {
	words := strings.Fields(c.words)
	r, w := request{reply: c.reply}, resp.Writer{}
	w.Array(len(words))
	for i, word := range words {
		if i == 1 {
			word = keyPrefix + word
		}
		if start, numbered := strings.CutSuffix(word, "#"); numbered {
			w.B, r.numbered = append(appendBulkHead(w.B, len(start)+stampSize), start...), true
		} else if r.hasValue = word == "*"; !r.hasValue {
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
	w, total := &KV{keys: keys, mix: mix, smallest: smallest, largest: largest, filler: bytes.Repeat([]byte("x"), largest)}, 0
	var names []string
	for _, c := range kvCommands {
		names = append(names, c.name())
	}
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

// Prepare with setup gives every key a value.
func (w *KV) Prepare(ctx context.Context, target Target, setup bool) (Plan, error) {
	plan := Plan{target: target, open: func(l *link, random *rand.Rand) (conversation, error) { return w.open(l, random) }}
	return plan, control(ctx, target, 1, func(l *link) error {
		c, err := w.open(l, newRandom())
		if err == nil {
			_, err = l.call("PING")
		}
		if err != nil || !setup {
			return err
		}
		return c.fill()
	})
}

// Clean removes every key with the prefix.
func (w *KV) Clean(ctx context.Context, target Target) error {
	return control(ctx, target, 1, func(l *link) error {
		_, err := w.open(l, newRandom())
		for cursor := ""; err == nil && cursor != "0"; {
			var keys []string
			l.SetTimeout(controlTimeout)
			if cursor, keys, err = l.scan(cursor); len(keys) > 0 && err == nil {
				_, err = l.call(append([]string{"UNLINK"}, keys...)...)
			}
		}
		return err
	})
}

func (l *link) scan(cursor string) (next string, keys []string, err error) {
	if cursor == "" {
		cursor = "0"
	}
	r, err := l.call("SCAN", cursor, "MATCH", keyPrefix+"*", "COUNT", "1000")
	if err == nil {
		r, err = l.readReply()
		next = string(r.text)
	}
	if err == nil {
		r, err = l.readReply()
	}
	for n, _ := resp.ParseInt(r.text); n > 0 && err == nil; n-- {
		if r, err = l.readReply(); bytes.HasPrefix(r.text, []byte(keyPrefix)) {
			keys = append(keys, string(r.text))
		}
	}
	return next, keys, err
}

type kvClient struct {
	*link
	*KV
	random *rand.Rand
	key    func() int64
	asked  []kvQuestion
}

type kvQuestion struct {
	*request
	key int64
}

func (w *KV) open(l *link, random *rand.Rand) (c *kvClient, err error) {
	if t := l.target; t.User != "" && t.Password != "" {
		_, err = l.call("AUTH", t.User, t.Password)
	} else if t.User != "" || t.Password != "" {
		_, err = l.call("AUTH", t.User+t.Password)
	}
	if isRefusal(err) { // which may quote its arguments
		return nil, errors.New("it refused the user or the password")
	} else if err == nil && l.target.Path != "" {
		_, err = l.call("SELECT", l.target.Path)
	}
	return &kvClient{l, w, random, w.keys.chooser(random), make([]kvQuestion, l.window)}, err
}

func (c *kvClient) fill() error {
	set, batch := kvCommands[1].compile(), max(min(1000, (4<<20)/(c.largest+1)), 1)
	for from := 1; from <= c.keys.Count; from += batch {
		n := min(batch, c.keys.Count-from+1)
		for i := range n {
			c.write(kvQuestion{&set, int64(from + i)})
		}
		c.SetTimeout(controlTimeout)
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
	c.asked[slot] = kvQuestion{&c.requests[i], c.key()}
	c.write(c.asked[slot])
}

func (c *kvClient) write(q kvQuestion) {
	const framing = 64
	size := 0
	if q.hasValue {
		if size = c.smallest; c.largest > size {
			size += c.random.IntN(c.largest - size + 1)
		}
	}
	var room [stampSize]byte
	out, stamp := append(c.Buffer(len(q.head)+size+framing), q.head...), appendStamp(room[:0], q.key)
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
	q := c.asked[slot]
	switch r, err := c.readReply(); {
	case err != nil:
		return err
	case r.kind != q.reply:
		return fmt.Errorf("a reply began with %c, not %c", r.kind, q.reply)
	case r.kind == '$' && r.text == nil:
		return errMiss
	case r.kind == '$' && q.numbered && !hasStamp(r.text, q.key):
		return refused("key %d has the wrong value, %.20q", q.key, r.text)
	}
	return nil
}
