package netloop

import (
	"net"
	"time"
)

// A driver moves bytes between one loop's connections and their sockets. It
// reports back, on the loop, through Conn.received, hungUp, sent and Abort.
type driver interface {
	// accept calls accepted, on the loop, for each connection to ln until stop. It owns ln.
	accept(ln net.Listener, accepted func(socket)) (stop func(), err error)
	// wrap takes ownership of nc. Any goroutine may call it.
	wrap(nc net.Conn) (socket, error)
	attach(c *Conn)
	detach(c *Conn)
	// watch makes reading follow c.wantsInput.
	watch(c *Conn)
	// send starts writing each connection's unsent bytes.
	send(conns []*Conn)
	closeWrite(s *socket)
	// discard closes the socket. Any goroutine may call it.
	discard(s *socket)
	// poll waits for sockets, without limit if timeout is negative.
	poll(timeout time.Duration)
	// wake interrupts poll. Any goroutine may call it.
	wake()
	close()
}

// A socket is what a driver keeps for one connection.
type socket struct {
	remote    net.Addr
	pump      *pump  // portable
	fd        int32  // epoll
	events    uint16 // epoll: what the kernel was asked to report
	longReads bool   // epoll: the last read filled a slot, so the next gets a system call of its own
}
