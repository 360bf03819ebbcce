package netloop

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Short reads share one system call, each with a slot of its own. A long read is handled at once, while it is still in the cache.
const (
	readSize     = 64 << 10
	receiveSlots = 64
	slotSize     = 4<<10 + 64 // so that the slots begin in different sets of the cache
)

// receive reads each connection once. It reorders conns.
func (e *epoll) receive(conns []*Conn) {
	short := conns[:0]
	for _, c := range conns {
		if c.socket.longReads {
			e.receiveOne(c)
		} else {
			short = append(short, c)
		}
	}
	for e.ring != nil && len(short) > 1 {
		results := e.ring.transfer(ringOpReceive, short[:min(len(short), receiveSlots)], func(i int) []byte { return e.slots[i][:] })
		if len(results) == 0 {
			break // the kernel is short of memory for the ring's requests
		}
		for i, result := range results {
			e.recordReceived(short[i], e.slots[i][:], int(result), unix.Errno(max(-result, 0)))
		}
		short = short[len(results):]
	}
	for _, c := range short {
		e.receiveOne(c)
	}
}

// receiveOne makes a raw system call. The socket never blocks, so Go's scheduler need not be told.
func (e *epoll) receiveOne(c *Conn) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(c.socket.fd),
		uintptr(unsafe.Pointer(&e.input[0])), readSize, unix.MSG_DONTWAIT, 0, 0)
	e.recordReceived(c, e.input, int(n), errno)
}

func (e *epoll) recordReceived(c *Conn, buffer []byte, n int, errno unix.Errno) {
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
	case errno != 0:
		c.Abort(errno)
	case n == 0:
		c.hungUp()
	default:
		c.socket.longReads = n >= slotSize
		e.activity.record(c)
		c.received(buffer[:n])
	}
}

func (e *epoll) send(conns []*Conn) {
	for e.ring != nil && len(conns) > 1 {
		results := e.ring.transfer(ringOpSend, conns, func(i int) []byte { return conns[i].unsentBytes() })
		if len(results) == 0 {
			break
		}
		for i, result := range results {
			e.recordSent(conns[i], int(result), unix.Errno(max(-result, 0)))
		}
		conns = conns[len(results):]
	}
	for _, c := range conns {
		e.sendOne(c)
	}
}

func (e *epoll) sendOne(c *Conn) {
	data := c.unsentBytes()
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(c.socket.fd),
		uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	e.recordSent(c, int(n), errno)
}

func (e *epoll) recordSent(c *Conn, n int, errno unix.Errno) {
	switch errno {
	case 0:
		c.sent(n)
	case unix.EAGAIN, unix.EINTR:
	default:
		c.Abort(errno)
	}
	e.watch(c)
}
