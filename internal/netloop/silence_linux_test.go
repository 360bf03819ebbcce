package netloop

import (
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// With this connect timeout, a peer may be silent for 3 seconds.
	shortConnect = time.Second
	pastTheLimit = 6 * time.Second
	// This is more than the kernel's buffers hold.
	largeRequest = 16 << 20
)

// silence makes the kernel drop every packet for nc, as if its machine had vanished.
func silence(nc net.Conn) error {
	fd, err := descriptorOf(nc)
	if err != nil {
		return err
	}
	defer unix.Close(int(fd))
	dropAll := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}
	return unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &dropAll})
}

// A peerCase is a request of some size, and what the peer does before and after it is sent.
type peerCase struct {
	name          string
	size          int
	before, after func(net.Conn) error
	want          error
}

// run returns the error of waiting for the peer's answer.
func (p peerCase) run(loop *Loop) error {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer ln.Close()
	ready := make(chan struct{})
	answered := make(chan error, 1)
	request := func(task *Task) error {
		c, err := Dial(task, ln.Addr().String(), shortConnect, &lines{})
		if err != nil {
			return err
		}
		defer c.Abort(ErrClosed)
		c.SetTimeout(40 * time.Second)
		task.Offload(func() { <-ready })
		c.Write(make([]byte, p.size))
		_, err = c.Peek(task, 1)
		return err
	}
	loop.Post(func() { loop.Go(JobFunc(func(task *Task) { answered <- request(task) })) })
	peer, err := ln.Accept()
	if err != nil {
		return err
	}
	defer peer.Close()
	if err := peer.(*net.TCPConn).SetKeepAlive(false); err != nil {
		return err
	}
	err = p.before(peer)
	close(ready)
	if err := errors.Join(err, p.after(peer)); err != nil {
		return err
	}
	return <-answered
}

func TestOnlyASilentPeerIsCutOff(t *testing.T) {
	nothing := func(net.Conn) error { return nil }
	answerLate := func(size int64) func(net.Conn) error {
		return func(nc net.Conn) error {
			time.Sleep(pastTheLimit)
			if _, err := io.CopyN(io.Discard, nc, size); err != nil {
				return err
			}
			_, err := nc.Write([]byte{1})
			return err
		}
	}
	vanishLater := func(nc net.Conn) error {
		time.Sleep(1500 * time.Millisecond)
		return silence(nc)
	}
	cases := []peerCase{
		{"gone before a request", 10, silence, nothing, unix.ETIMEDOUT},
		{"gone before a large request", largeRequest, silence, nothing, unix.ETIMEDOUT},
		{"gone while it works", 10, nothing, vanishLater, unix.ETIMEDOUT},
		{"gone while it is slow to read", largeRequest, nothing, vanishLater, unix.ETIMEDOUT},
		{"slow to answer", 10, nothing, answerLate(10), nil},
		{"slow to read", largeRequest, nothing, answerLate(largeRequest), nil},
		{"slow to read what the kernel has taken", 400 << 10, nothing, answerLate(400 << 10), nil},
	}
	// The cases mostly wait, so they all run at once.
	var running sync.WaitGroup
	for _, driver := range []Driver{Portable, Auto} {
		g, err := Start(Options{Loops: 1, Driver: driver, NoDelay: true})
		must(t, err)
		t.Cleanup(g.Close)
		for _, c := range cases {
			running.Go(func() {
				if err := c.run(g.Loops()[0]); !errors.Is(err, c.want) {
					t.Errorf("%s, %s: got %v, want %v", driver, c.name, err, c.want)
				}
			})
		}
	}
	running.Wait()
}
