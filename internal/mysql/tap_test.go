package mysql_test

import (
	"bytes"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// A tap stands between the proxy and a server. It records commands, and can hold them back.
type tap struct {
	addr  string
	close func()
	gate  sync.RWMutex
	mute  atomic.Pointer[string]
	drop  atomic.Pointer[string]
	hold  atomic.Pointer[held]
	// streamsStalled is set while binlog streams are held back.
	streamsStalled atomic.Bool
	// latency is added to every command, in nanoseconds.
	latency atomic.Int64

	mu       sync.Mutex
	commands []string // each with its first byte
	own      commands // the proxy's background work
	conns    []net.Conn
	users    map[string]int
}

// newTap sends each connection to the next of the servers in turn, as a load balancer would.
func newTap(t *testing.T, servers ...string) *tap {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	tp := &tap{addr: ln.Addr().String(), users: map[string]int{}}
	tp.close = func() {
		ln.Close()
		tp.stallStreams(false)
		tp.cut()
	}
	t.Cleanup(tp.close)
	go func() {
		for turn := 0; ; turn++ {
			down, err := ln.Accept()
			if err != nil {
				return
			}
			up, err := net.Dial("tcp", servers[turn%len(servers)])
			if err != nil {
				down.Close()
				continue
			}
			tp.mu.Lock()
			tp.conns = append(tp.conns, down, up)
			tp.mu.Unlock()
			replies := &mutable{to: down}
			go tp.forward(down, up, replies)
			go func() {
				_, _ = io.Copy(replies, up)
				down.Close()
			}()
		}
	}()
	return tp
}

// A mutable drops what is written to it once it is muted.
type mutable struct {
	to    io.Writer
	muted atomic.Bool
	// stalled is nil unless it carries a binlog stream.
	stalled atomic.Pointer[atomic.Bool]
}

func (m *mutable) Write(p []byte) (int, error) {
	if m.muted.Load() {
		return len(p), nil
	}
	for stalled := m.stalled.Load(); stalled != nil && stalled.Load(); {
		time.Sleep(time.Millisecond)
	}
	return m.to.Write(p)
}

func (tp *tap) stallStreams(stalled bool) { tp.streamsStalled.Store(stalled) }

// muteAt drops all replies on the next connection that sends these words.
func (tp *tap) muteAt(words string) { tp.mute.Store(&words) }

// dropAt closes the next connection that sends these words, in place of passing them on.
func (tp *tap) dropAt(words string) { tp.drop.Store(&words) }

type held struct {
	words             string
	reached, released chan struct{}
}

// holdAt keeps back the next command that has these words. It returns once send has led to one.
func (tp *tap) holdAt(t *testing.T, words string, send func()) (release func()) {
	h := &held{words, make(chan struct{}), make(chan struct{})}
	tp.hold.Store(h)
	release = sync.OnceFunc(func() { close(h.released) })
	t.Cleanup(release)
	send()
	select {
	case <-h.reached:
	case <-time.After(stallLimit):
		t.Fatalf("no command had %s", words)
	}
	return release
}

func (tp *tap) forward(from, to net.Conn, replies *mutable) {
	defer to.Close()
	for {
		packet := make([]byte, wire.HeaderSize)
		if _, err := io.ReadFull(from, packet); err != nil {
			return
		}
		length, seq := wire.Header(packet)
		packet = append(packet, make([]byte, length)...)
		if _, err := io.ReadFull(from, packet[wire.HeaderSize:]); err != nil {
			return
		}
		tp.mu.Lock()
		if login, err := wire.ParseLogin(packet[wire.HeaderSize:]); seq == 1 && err == nil {
			tp.users[login.User]++
		} else if length > 0 && bytes.HasPrefix(packet[wire.HeaderSize+1:], []byte(backend.BackgroundComment)) {
			tp.own = append(tp.own, string(packet[wire.HeaderSize:]))
		} else if seq == 0 && length > 0 {
			tp.commands = append(tp.commands, string(packet[wire.HeaderSize:]))
		}
		tp.mu.Unlock()
		if seq == 0 && length > 0 && wire.Command(packet[wire.HeaderSize]) == wire.ComBinlogDump {
			replies.stalled.Store(&tp.streamsStalled)
		}
		if words := tp.mute.Load(); words != nil && bytes.Contains(packet, []byte(*words)) && tp.mute.CompareAndSwap(words, nil) {
			replies.muted.Store(true)
		}
		if words := tp.drop.Load(); words != nil && bytes.Contains(packet, []byte(*words)) && tp.drop.CompareAndSwap(words, nil) {
			return
		}
		if h := tp.hold.Load(); h != nil && bytes.Contains(packet, []byte(h.words)) && tp.hold.CompareAndSwap(h, nil) {
			close(h.reached)
			<-h.released
		}
		time.Sleep(time.Duration(tp.latency.Load()))
		tp.gate.RLock()
		_, err := to.Write(packet)
		if tp.gate.RUnlock(); err != nil {
			return
		}
	}
}

// cut ends every connection, as a network failure would.
func (tp *tap) cut() {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	for _, conn := range tp.conns {
		conn.Close()
	}
	tp.conns = nil
}

func (tp *tap) logins(user string) int {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	return tp.users[user]
}

func (tp *tap) background(words string) int {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	return tp.own.count(wire.ComQuery, words)
}

// take returns the commands since it was last called.
func (tp *tap) take() commands {
	tp.mu.Lock()
	defer tp.mu.Unlock()
	taken := tp.commands
	tp.commands = nil
	return taken
}

type commands []string

func (cs commands) count(command wire.Command, words string) (n int) {
	for _, c := range cs {
		if wire.Command(c[0]) == command && strings.Contains(c[1:], words) {
			n++
		}
	}
	return n
}

func (cs commands) merged() int {
	return cs.count(wire.ComQuery, "AS carpool_key") + cs.count(wire.ComPrepare, "AS carpool_key")
}
