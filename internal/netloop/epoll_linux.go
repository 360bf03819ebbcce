package netloop

import (
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	maxEventsPerPass = 256
	readSize         = 64 << 10
	sendFlags        = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
)

// Polling goes on only while two waits in three end within it.
const (
	missPenalty = 2
	maxMisses   = 8
)

// epoll is the Linux driver. It is level-triggered, so one read per pass loses nothing.
type epoll struct {
	loop      *Loop
	noDelay   bool
	busyPoll  time.Duration
	misses    int
	gather    time.Duration
	crowd     crowd
	dedicated bool
	fd        int
	wakeFD    int
	ring      *ring   // nil where io_uring is refused
	conns     []*Conn // by descriptor
	listeners map[int32]func()
	events    [maxEventsPerPass]unix.EpollEvent
	input     []byte
}

func newDriver(l *Loop, opts Options) (driver, error) {
	switch opts.Driver {
	case Portable:
		return newPortable(l, opts), nil
	case Auto, Epoll, "":
	default:
		return nil, fmt.Errorf("unknown driver %q", opts.Driver)
	}
	e := &epoll{loop: l, noDelay: opts.NoDelay, busyPoll: opts.BusyPoll, gather: opts.Gather, dedicated: opts.Dedicated, listeners: map[int32]func(){}, input: make([]byte, readSize)}
	var err error
	if e.fd, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if e.wakeFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err == nil {
		err = e.control(unix.EPOLL_CTL_ADD, int32(e.wakeFD), unix.EPOLLIN)
	}
	if err != nil {
		e.close()
		return nil, os.NewSyscallError("eventfd", err)
	}
	if opts.Driver != Epoll {
		if e.ring, err = newRing(); err != nil && l.index == 0 {
			l.log.Info("io_uring is not available, so replies are sent by plain writes", "cause", err)
		}
	}
	return e, nil
}

func (e *epoll) name() string {
	if e.ring != nil {
		return "epoll+io_uring"
	}
	return "epoll"
}

func (e *epoll) control(op int, fd int32, events uint32) error {
	return unix.EpollCtl(e.fd, op, int(fd), &unix.EpollEvent{Events: events, Fd: fd})
}

func (e *epoll) attach(c *Conn) {
	fd := int(c.socket.fd)
	if fd >= len(e.conns) {
		e.conns = append(e.conns, make([]*Conn, fd+1-len(e.conns))...)
	}
	e.conns[fd] = c
	e.watch(c)
}

func (e *epoll) detach(c *Conn) {
	e.subscribe(c, 0)
	if fd := int(c.socket.fd); fd < len(e.conns) {
		e.conns[fd] = nil
	}
}

func (e *epoll) watch(c *Conn) {
	if c.state >= aborted {
		return
	}
	var events uint32
	if c.wantsInput() {
		events |= unix.EPOLLIN
	}
	if c.sending {
		events |= unix.EPOLLOUT
	}
	e.subscribe(c, events)
}

func (e *epoll) subscribe(c *Conn, events uint32) {
	op := unix.EPOLL_CTL_MOD
	switch {
	case events == c.socket.events:
		return
	case events == 0: // left in the set, a hang-up would be reported without end
		op = unix.EPOLL_CTL_DEL
	case c.socket.events == 0:
		op = unix.EPOLL_CTL_ADD
	}
	c.socket.events = events
	if err := e.control(op, c.socket.fd, events); err != nil {
		c.Abort(os.NewSyscallError("epoll_ctl", err))
	}
}

func (e *epoll) poll(timeout time.Duration) {
	n := e.await(timeout)
	for _, event := range e.events[:n] {
		if int(event.Fd) < len(e.conns) && e.conns[event.Fd] != nil {
			e.serve(e.conns[event.Fd], event.Events)
		} else if accept := e.listeners[event.Fd]; accept != nil {
			accept()
		} else if int(event.Fd) == e.wakeFD {
			_, _ = unix.Read(e.wakeFD, e.input[:8])
		}
	}
}

// await polls before it sleeps, while events come close together: waking a
// sleeping core can cost more than the request that wakes it.
func (e *epoll) await(timeout time.Duration) (n int) {
	l := e.loop
	if e.dedicated && timeout > 0 {
		n = e.sleepExactly(timeout)
		l.tick()
		return n
	}
	if n = e.peek(); n > 0 || timeout == 0 {
		l.tick()
		return n
	}
	if l.tick(); e.gather > 0 && e.crowd.present(l.now) {
		pause := unix.NsecToTimespec(int64(e.gather))
		_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&pause)), 0, 0)
		n = e.peek()
		l.tick()
		return n
	}
	idleSince := l.now
	for n == 0 && e.misses < maxMisses && l.now-idleSince < e.busyPoll {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // any other work for this core comes first
		n = e.peek()
		l.tick()
	}
	if n == 0 {
		n = e.sleep(timeout)
		l.tick()
	}
	if l.now-idleSince < e.busyPoll {
		e.misses = max(e.misses-1, 0)
	} else {
		e.misses = min(e.misses+missPenalty, 2*maxMisses)
	}
	return n
}

func (e *epoll) peek() int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(e.fd), uintptr(unsafe.Pointer(&e.events[0])), maxEventsPerPass, 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

// sleepExactly does not tell the scheduler, whose signal ends the call when it wants the processor.
func (e *epoll) sleepExactly(timeout time.Duration) int {
	limit := unix.NsecToTimespec(int64(timeout))
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT2, uintptr(e.fd), uintptr(unsafe.Pointer(&e.events[0])), maxEventsPerPass, uintptr(unsafe.Pointer(&limit)), 0, 0)
	if errno != 0 {
		e.dedicated = errno == unix.EINTR // Linux has the call since 5.11
		return 0
	}
	return int(n)
}

func (e *epoll) sleep(timeout time.Duration) int {
	milliseconds := -1
	if timeout >= 0 {
		milliseconds = int((min(timeout, time.Hour) + time.Millisecond - 1) / time.Millisecond)
	}
	n, err := unix.EpollWait(e.fd, e.events[:], milliseconds)
	if err != nil && !errors.Is(err, unix.EINTR) {
		panic(os.NewSyscallError("epoll_wait", err)) // only a bug can cause the others
	}
	return max(n, 0)
}

func (e *epoll) serve(c *Conn, events uint32) {
	const trouble = unix.EPOLLHUP | unix.EPOLLERR
	if events&(unix.EPOLLOUT|trouble) != 0 && c.sending && c.state < aborted {
		e.sendOne(c)
	}
	if events&(unix.EPOLLIN|trouble) == 0 || !c.wantsInput() {
		e.watch(c)
		return
	}
	// The socket never blocks, so the scheduler need not be told of these calls.
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(c.socket.fd),
		uintptr(unsafe.Pointer(&e.input[0])), readSize, unix.MSG_DONTWAIT, 0, 0)
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
	case errno != 0:
		c.Abort(errno)
	case n == 0:
		c.hungUp()
	default:
		e.crowd.heard(c)
		c.received(e.input[:n])
	}
}

func (e *epoll) send(conns []*Conn) {
	for e.ring != nil && len(conns) > 1 {
		results := e.ring.send(conns)
		if len(results) == 0 {
			break // the kernel is short of memory for the ring's requests
		}
		for i, result := range results {
			e.record(conns[i], int(max(result, 0)), unix.Errno(max(-result, 0)))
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
		uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), sendFlags, 0, 0)
	e.record(c, int(n), errno)
}

func (e *epoll) record(c *Conn, n int, errno unix.Errno) {
	switch errno {
	case 0:
		c.sent(n)
	case unix.EAGAIN, unix.EINTR:
	default:
		c.Abort(errno)
	}
	e.watch(c)
}

func (*epoll) closeWrite(s *socket) { _ = unix.Shutdown(int(s.fd), unix.SHUT_WR) }
func (*epoll) discard(s *socket)    { _ = unix.Close(int(s.fd)) }

func (e *epoll) wake() {
	_, _ = unix.Write(e.wakeFD, []byte{1, 0, 0, 0, 0, 0, 0, 0})
}

func (e *epoll) close() {
	if e.ring != nil {
		e.ring.close()
	}
	_ = unix.Close(e.wakeFD)
	_ = unix.Close(e.fd)
}
