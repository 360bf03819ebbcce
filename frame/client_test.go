package frame

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"
	"time"
)

// Beyond the results, a scripted server can do these.
const (
	hangUp Result = 100 + iota
	silence
)

// serve answers each Submit as a script says. The script is called for one at a time.
func serve(t *testing.T, script func(Frame) Result) string {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { ln.Close() })
	var mu sync.Mutex
	converse := func(conn net.Conn) {
		defer conn.Close()
		for in, result := bufio.NewReader(conn), Stored; result != hangUp; {
			header, err := in.Peek(4)
			if err != nil {
				return
			}
			f := make(Frame, binary.BigEndian.Uint32(header))
			if _, err := io.ReadFull(in, f); err != nil {
				return
			}
			if login, _ := f.Login(); f.Command() == Conn {
				_, _ = conn.Write(AppendConnAck(nil, map[string]Result{"wrong": Unauthorized}[login.Token]))
			} else if result != silence {
				mu.Lock()
				result = script(f)
				if mu.Unlock(); result < hangUp {
					_, _ = conn.Write(AppendSubmitAck(nil, f.ID(), result))
				}
			}
		}
	}
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			go converse(conn)
		}
	}()
	return ln.Addr().String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dial(t *testing.T, address string, opts Options) *Client {
	opts.Topic, opts.MaxBackoff = "t", time.Millisecond
	c, err := Dial(t.Context(), address, opts)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func TestEveryEventGetsThroughWithOneID(t *testing.T) {
	r, ids, stored := rand.New(rand.NewPCG(1, 1)), map[string]ID{}, sync.Map{}
	address := serve(t, func(f Frame) Result {
		if id, seen := ids[string(f.Payload())]; seen && id != f.ID() {
			t.Errorf("%s changed its id", f.Payload())
		}
		ids[string(f.Payload())] = f.ID()
		result := map[int]Result{0: hangUp, 1: Resend, 2: Resend, 3: Resend}[r.IntN(100)]
		if result == Stored {
			stored.Store(f.ID(), true)
		}
		return result
	})
	const runs, senders, each = 2, 4, 500
	for run := range runs { // as after a restart
		c := dial(t, address, Options{Name: "same", Window: 50})
		var sending sync.WaitGroup
		for sender := range senders {
			sending.Go(func() {
				for i := range each {
					if err := c.Send(t.Context(), fmt.Append(nil, run, sender, i)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		sending.Wait()
		must(t, c.Flush(t.Context()))
		must(t, c.Close())
	}
	count := 0
	for range stored.Range {
		count++
	}
	if count != runs*senders*each {
		t.Errorf("%d ids were stored", count)
	}
}

func TestOutcomes(t *testing.T) {
	address := serve(t, func(f Frame) Result { return Result(f.Payload()[0]) })
	c := dial(t, address, Options{MaxSize: 100})
	expect := func(got, want error) {
		t.Helper()
		if !errors.Is(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	expect(c.Submit(t.Context(), []byte{0}), nil)
	expect(c.Submit(t.Context(), []byte{2}), ErrRejected)
	expect(c.Submit(t.Context(), make([]byte, 88)), ErrTooLarge)
	expect(c.Send(t.Context(), []byte{2}), nil)
	expect(c.Flush(t.Context()), ErrRejected)
	expect(c.Flush(t.Context()), nil)
	expect(c.Submit(t.Context(), []byte{3}), ErrUnauthorized)
	expect(c.Send(t.Context(), []byte{0}), ErrUnauthorized)

	_, err := Dial(t.Context(), address, Options{Topic: "t", Token: "wrong"})
	expect(err, ErrUnauthorized)
}

func TestAFullWindowWaitsAndCloseOwnsUp(t *testing.T) {
	for _, opts := range []Options{{Window: 2}, {WindowBytes: 2 * (SubmitOverhead + 1)}} {
		c := dial(t, serve(t, func(Frame) Result { return silence }), opts)
		var outcome error
		must(t, c.Send(t.Context(), []byte("a")))
		must(t, c.SendFunc(t.Context(), []byte("b"), func(err error) { outcome = err }))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		if err := c.Send(ctx, []byte("c")); !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
		cancel()
		if err := c.Close(); !strings.Contains(fmt.Sprint(err), "2 events") || !errors.Is(outcome, ErrClosed) {
			t.Error(err, outcome)
		}
	}
}

func TestASilentServerIsLeft(t *testing.T) {
	next := silence
	c, err := NewClient(serve(t, func(Frame) Result {
		defer func() { next = Stored }()
		return next
	}), Options{Topic: "t", Timeout: 50 * time.Millisecond})
	must(t, err)
	must(t, c.Submit(t.Context(), nil))
	must(t, c.Close())
}
