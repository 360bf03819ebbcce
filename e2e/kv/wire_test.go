package kv

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/carpooldb/carpool/e2e/internal/harness"
)

// A request is a command and its arguments.
type request []string

func (r request) String() string {
	words := slices.Clone(r)
	for i, word := range words {
		if quoted := strconv.Quote(word); word == "" || strings.Contains(word, " ") || len(quoted) != len(word)+2 {
			words[i] = quoted
		}
	}
	return strings.Join(words, " ")
}

// An answer is a reply as it was sent. A client library would hide which type of RESP it had.
type answer struct {
	kind  byte
	text  string
	null  bool // RESP2 has a null string and a null array
	items []answer
}

func (a answer) aggregate() bool { return !a.null && strings.IndexByte("*~>%", a.kind) >= 0 }

func (a answer) String() string {
	switch {
	case a.null:
		return string(a.kind) + "null"
	case a.aggregate():
		return string(a.kind) + fmt.Sprint(a.items)
	case a.kind == '$':
		return strconv.Quote(a.text)
	}
	return string(a.kind) + a.text
}

// A wire is a connection that shares no code with the server under test.
type wire struct {
	conn net.Conn
	in   *bufio.Reader
}

func dialWire(t *testing.T, addr string) *wire {
	conn, err := net.Dial("tcp", addr)
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return &wire{conn, bufio.NewReader(conn)}
}

// send puts all the requests in one write.
func (w *wire) send(requests ...request) error {
	var out []byte
	for _, r := range requests {
		out = fmt.Appendf(out, "*%d\r\n", len(r))
		for _, word := range r {
			out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(word), word)
		}
	}
	if err := w.conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	_, err := w.conn.Write(out)
	return err
}

// exchange reads while it writes, as a server may stop reading from a client that does not.
func (w *wire) exchange(requests ...request) ([]answer, error) {
	sent := make(chan error, 1)
	go func() { sent <- w.send(requests...) }()
	answers := make([]answer, len(requests))
	for i := range answers {
		var err error
		if answers[i], err = w.receive(); err != nil {
			return nil, fmt.Errorf("%.200s: %w", requests[i], err)
		}
	}
	return answers, <-sent
}

func (w *wire) receive() (answer, error) {
	line, err := w.in.ReadString('\n')
	if err != nil {
		return answer{}, err
	}
	if len(line) < 3 || !strings.HasSuffix(line, "\r\n") {
		return answer{}, fmt.Errorf("malformed line %q", line)
	}
	a := answer{kind: line[0], text: line[1 : len(line)-2]}
	if a.kind != '$' && a.kind != '=' && !a.aggregate() {
		return a, nil
	}
	size, err := strconv.Atoi(a.text)
	switch {
	case err != nil || size < -1:
		return a, fmt.Errorf("malformed size %q", line)
	case size == -1:
		return answer{kind: a.kind, null: true}, nil
	case !a.aggregate():
		body := make([]byte, size+2)
		_, err = io.ReadFull(w.in, body)
		return answer{kind: a.kind, text: string(body[:size])}, err
	case a.kind == '%':
		size *= 2
	}
	a.items = make([]answer, size)
	for i := 0; i < size && err == nil; i++ {
		a.items[i], err = w.receive()
	}
	return a, err
}

// expect sends a command of plain words, and wants a reply whose printed form begins with want.
func (w *wire) expect(t *testing.T, command, want string) {
	t.Helper()
	harness.Must(t, w.send(strings.Fields(command)))
	w.expectNext(t, want)
}

func (w *wire) expectNext(t *testing.T, want string) {
	t.Helper()
	got, err := w.receive()
	if err != nil || !strings.HasPrefix(got.String(), want) {
		t.Fatalf("got %s, %v; want %s", got, err, want)
	}
}
