package netloop

import (
	"errors"
	"io"
	"net"
	"time"
)

// An idle reader waits on a small buffer, and changes to a large one while input streams.
const (
	idleReadSize   = 512
	streamReadSize = 64 << 10
)

// portable is the driver for any system: goroutines block on package net and post to the loop.
type portable struct {
	loop    *Loop
	noDelay bool
	woken   chan struct{}
	alarm   *time.Timer
}

// A pump is the socket of a portable connection.
type pump struct {
	conn    net.Conn
	permit  chan struct{} // allows one read
	started bool
	reading bool // a permit is out
}

func newPortable(l *Loop, opts Options) *portable {
	return &portable{loop: l, noDelay: opts.NoDelay, woken: make(chan struct{}, 1), alarm: time.NewTimer(time.Hour)}
}

func (p *portable) accept(ln net.Listener, accepted func(socket)) (func(), error) {
	go func() {
		for {
			nc, err := ln.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				p.loop.log.Warn("cannot accept a connection", "error", err)
				time.Sleep(acceptPause)
				continue
			}
			s, _ := p.wrap(nc)
			if !p.loop.Post(func() { accepted(s) }) {
				p.discard(&s)
			}
		}
	}()
	return func() { _ = ln.Close() }, nil
}

func (p *portable) wrap(nc net.Conn) (socket, error) {
	if tcp, ok := nc.(*net.TCPConn); ok {
		_ = tcp.SetNoDelay(p.noDelay) // fails only if the peer has gone, which the first read reports
	}
	return socket{remote: nc.RemoteAddr(), pump: &pump{conn: nc, permit: make(chan struct{}, 1)}}, nil
}

func (p *portable) attach(c *Conn) {
	if pump := c.socket.pump; !pump.started {
		pump.started = true
		go pump.read(c)
	}
	p.watch(c)
}

func (*portable) detach(*Conn) {}

func (*portable) watch(c *Conn) {
	if pump := c.socket.pump; !pump.reading && c.wantsInput() {
		pump.reading = true
		pump.permit <- struct{}{}
	}
}

func (p *pump) read(c *Conn) {
	buffer := make([]byte, idleReadSize)
	var n int
	var err error
	report := func() {
		switch {
		case n > 0:
			c.received(buffer[:n])
			p.reading = false // only now is buffer free
			c.loop.driver.watch(c)
		case errors.Is(err, io.EOF):
			c.hungUp()
		default:
			c.Abort(err)
		}
	}
	for range p.permit {
		if n == idleReadSize && len(buffer) == idleReadSize {
			buffer = make([]byte, streamReadSize)
		} else if n < idleReadSize && len(buffer) > idleReadSize {
			buffer = make([]byte, idleReadSize)
		}
		n, err = p.conn.Read(buffer)
		c.post(report)
	}
}

// post runs fn on c's loop, following c if it moves meanwhile.
func (c *Conn) post(fn func()) {
	l := c.owner.Load()
	l.Post(func() {
		if c.owner.Load() != l {
			c.post(fn)
		} else if c.state < aborted {
			fn()
		}
	})
}

func (*portable) send(conns []*Conn) {
	for _, c := range conns {
		data := c.unsentBytes()
		nc := c.socket.pump.conn
		go func() {
			n, err := nc.Write(data)
			c.post(func() {
				if err != nil {
					c.Abort(err)
					return
				}
				c.sent(n)
			})
		}()
	}
}

func (*portable) closeWrite(s *socket) {
	if nc, ok := s.pump.conn.(interface{ CloseWrite() error }); ok {
		_ = nc.CloseWrite()
	}
}

func (*portable) discard(s *socket) {
	_ = s.pump.conn.Close()
	close(s.pump.permit)
}

func (p *portable) poll(timeout time.Duration) {
	switch {
	case timeout < 0:
		<-p.woken
	case timeout > 0:
		p.alarm.Reset(timeout)
		select {
		case <-p.woken:
		case <-p.alarm.C:
		}
	}
	p.loop.tick()
}

func (p *portable) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

func (p *portable) close() { p.alarm.Stop() }
