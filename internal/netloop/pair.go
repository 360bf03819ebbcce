package netloop

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// Connect returns one end of a socket pair. The group serves the other end like a connection from a listener.
func (g *Group) Connect(accept func(*Conn) Handler) (net.Conn, error) {
	syscall.ForkLock.RLock() // no child may inherit them
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	var ends [2]net.Conn
	var errs [2]error
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "pair")
		ends[i], errs[i] = net.FileConn(file)
		file.Close()
	}
	l := g.loops[int(g.connects.Add(1))%len(g.loops)]
	var s socket
	if err = errors.Join(errs[:]...); err == nil {
		s, err = l.driver.wrap(ends[1])
	}
	if err == nil && !l.Post(func() { l.serveAccepted(s, accept) }) {
		l.driver.discard(&s)
		err = ErrStopped
	}
	if err == nil {
		return ends[0], nil
	}
	for _, end := range ends {
		if end != nil {
			end.Close()
		}
	}
	return nil, err
}
