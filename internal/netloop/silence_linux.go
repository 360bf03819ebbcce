package netloop

import (
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// limitRetransmission ignores errors, since a kernel that lacks an option can still serve.
func limitRetransmission(fd int, limit time.Duration) {
	setUserTimeout(fd, limit)
	// The pauses between probes of a full receive buffer double, up to two minutes. Linux 6.15 lets them be capped.
	const tcpRTOMaxMS = 44
	pause := min(limit/unansweredTries, 2*time.Minute)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, tcpRTOMaxMS, int(pause.Milliseconds()))
}

func setUserTimeout(fd int, timeout time.Duration) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(timeout.Milliseconds()))
}

const (
	// unansweredTries is how many probes or retransmissions in a row show that a peer has gone. The latest may still
	// be on its way, and one more may have been lost.
	unansweredTries = 3
	checksPerLimit  = 6
)

// A sendWatch keeps TCP_USER_TIMEOUT from cutting off a peer that is only slow to read. Linux applies that timeout
// to bytes that wait for room in the peer's buffer, even though the peer answers every probe. So while bytes wait,
// the watch turns the timeout off, and ends the connection itself if the peer stops answering.
//
// A nil *sendWatch does nothing.
type sendWatch struct {
	conn      *Conn
	limit     time.Duration
	timer     Timer
	suspended bool // TCP_USER_TIMEOUT is off
}

func newSendWatch(c *Conn, limit time.Duration) *sendWatch {
	if _, isTCP := c.RemoteAddr().(*net.TCPAddr); !isTCP {
		return nil
	}
	w := &sendWatch{conn: c, limit: limit}
	w.timer.Fire = func() { c.socket.withDescriptor(w.check) }
	return w
}

// start arranges a check, well before the kernel's timeout could pass.
func (w *sendWatch) start() {
	if w != nil && w.timer.place == 0 {
		w.conn.loop.SetTimer(&w.timer, w.limit/checksPerLimit)
	}
}

func (w *sendWatch) stop() {
	if w != nil {
		w.conn.loop.StopTimer(&w.timer)
	}
}

func (w *sendWatch) check(fd int) {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return
	}
	if info.Notsent_bytes == 0 && w.conn.Backlog() == 0 {
		if w.suspended {
			setUserTimeout(fd, w.limit)
			w.suspended = false
		}
		return
	}
	silence := time.Duration(info.Last_ack_recv) * time.Millisecond
	if silence >= w.limit && max(info.Probes, info.Retransmits) >= unansweredTries {
		w.conn.Abort(unix.ETIMEDOUT)
		return
	}
	setUserTimeout(fd, 0)
	w.suspended = true
	w.start()
}

// withDescriptor calls use with the descriptor of a TCP socket of either driver.
func (s *socket) withDescriptor(use func(fd int)) {
	if s.pump == nil {
		use(int(s.fd))
		return
	}
	if raw, err := s.pump.conn.(syscall.Conn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}
