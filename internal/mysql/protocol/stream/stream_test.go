package stream

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

type paused struct{}

func (paused) Feed([]byte) (int, error) { return 0, nil }
func (paused) Closed(error)             {}

// converse runs test on one end of a socket pair, whose other end sends input. It returns what test wrote.
func converse(t *testing.T, input []byte, test func(*netloop.Task, *Stream)) []byte {
	t.Helper()
	group, err := netloop.Start(netloop.Options{Loops: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer group.Close()
	finished := make(chan bool, 1)
	peer, err := group.Connect(func(c *netloop.Conn) netloop.Handler {
		c.Pause()
		c.Loop().Go(netloop.JobFunc(func(task *netloop.Task) {
			defer close(finished)
			defer c.Close(io.EOF)
			test(task, &Stream{Conn: c})
			finished <- true
		}))
		return paused{}
	})
	if err != nil {
		t.Fatal(err)
	}
	defer peer.Close()
	go func() { _, _ = peer.Write(input) }() // test need not read it all
	output, _ := io.ReadAll(peer)
	if !<-finished {
		t.Error("the test panicked")
	}
	return output
}

// packets frames messages, numbering their packets from seq.
func packets(seq byte, messages ...string) (framed []byte) {
	for _, message := range messages {
		framed, seq = wire.AppendPacket(framed, seq, []byte(message))
	}
	return framed
}

func TestMessagesOfEverySizeAreReadAndWritten(t *testing.T) {
	for _, size := range []int{0, 1, usualPacket + 1, wire.MaxChunk} {
		message := strings.Repeat("x", size)
		next := byte(size/wire.MaxChunk + 1)
		output := converse(t, packets(0, message), func(task *netloop.Task, s *Stream) {
			got, err := s.Read(task, size)
			if err != nil || string(got) != message || s.Seq != next {
				t.Errorf("%d bytes: read %d, with %v, and the next packet is %d", size, len(got), err, s.Seq)
			}
			s.Build(func(dst []byte) []byte { return append(dst, message...) })
			s.Send([]byte("end"))
		})
		if !bytes.Equal(output, packets(next, message, "end")) {
			t.Errorf("%d bytes were written wrongly", size)
		}
	}
}

func TestATooLargeMessageIsRefusedByItsHeader(t *testing.T) {
	converse(t, wire.AppendHeader(nil, 101, 0), func(task *netloop.Task, s *Stream) {
		if _, err := s.Read(task, 100); !errors.Is(err, ErrTooLarge) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAStalledPeerTimesOut(t *testing.T) {
	converse(t, packets(0, "whole")[:wire.HeaderSize+2], func(task *netloop.Task, s *Stream) {
		s.StallTimeout = 10 * time.Millisecond
		if _, err := s.ReadInto(task, nil, 100); err == nil {
			t.Error("half a message was accepted")
		}
	})
}

func TestHeadSkipAndCopy(t *testing.T) {
	output := converse(t, packets(0, "skipped", "copied"), func(task *netloop.Task, s *Stream) {
		if length, first, err := s.Head(task); length != len("skipped") || first != 's' || err != nil {
			t.Errorf("the head is %d, %c, %v", length, first, err)
		}
		if err := errors.Join(s.Skip(task), s.CopyTo(task, &Stream{Conn: s.Conn, Seq: 9})); err != nil {
			t.Error(err)
		}
	})
	if !bytes.Equal(output, packets(9, "copied")) {
		t.Errorf("got %q", output)
	}
}

func TestCopyRowsStopsAtWhatIsNotAWholeRow(t *testing.T) {
	for name, rest := range map[string][]byte{
		"the end":    packets(3, "\xfe\x00\x00"),
		"an error":   packets(3, "\xffoops"),
		"half a row": packets(3, "\x01c")[:wire.HeaderSize+1],
	} {
		input := slices.Concat(packets(1, "\x01a", "\x01b"), rest)
		output := converse(t, input, func(task *netloop.Task, s *Stream) {
			_, err := s.Peek(task, len(input))
			rows := s.CopyRows(&Stream{Conn: s.Conn, Seq: 255})
			if err != nil || rows != 2 || !bytes.Equal(s.Buffered(), rest) {
				t.Errorf("%s: copied %d rows and left %q, with %v", name, rows, s.Buffered(), err)
			}
		})
		if !bytes.Equal(output, packets(255, "\x01a", "\x01b")) {
			t.Errorf("%s: got %q", name, output)
		}
	}
}

func TestLogIn(t *testing.T) {
	const password, ok, needPassword = "secret", "\x00", "\x01\x04"
	greeting := wire.Greeting{Scramble: wire.NewScramble(), Plugin: wire.PluginSHA2}
	scramble := wire.NewScramble()
	switchTo := func(plugin string) string { return string(wire.AppendAuthSwitch(nil, plugin, scramble)) }
	for _, test := range []struct {
		name, address string
		server        []string
		lastSent, err string
	}{
		{"a cached password", "", []string{"\x01\x03", ok}, wire.PluginSHA2 + "\x00", ""},
		{"another plugin", "", []string{switchTo(wire.PluginNative), ok}, string(wire.Proof(wire.PluginNative, password, scramble)), ""},
		{"a private connection", "unix:/s", []string{needPassword, ok}, password + "\x00", ""},
		{"an open connection", "", []string{needPassword, "\x01not a key"}, "\x02", "no public key"},
		{"an unknown plugin", "", []string{switchTo("mysql_clear_password")}, "", "are supported"},
		{"a refusal", "", []string{"\xff\x15\x04#28000denied"}, "", "denied (error 1045)"},
		{"no end", "", slices.Repeat([]string{"\x01\x03"}, maxAuthSteps), "", "does not end"},
	} {
		output := converse(t, packets(2, test.server...), func(task *netloop.Task, s *Stream) {
			err := s.LogIn(task, &greeting, wire.Login{User: "app"}, Secrets{Password: password, Address: test.address})
			if (err == nil) != (test.err == "") || err != nil && !strings.Contains(err.Error(), test.err) {
				t.Errorf("%s: got %v, want %q", test.name, err, test.err)
			}
		})
		if !bytes.HasSuffix(output, []byte(test.lastSent)) || test.address == "" && bytes.Contains(output, []byte(password)) {
			t.Errorf("%s: sent %q", test.name, output)
		}
	}
}
