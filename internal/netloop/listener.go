package netloop

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"
)

// acceptPause is how long a listener rests after an error such as running out of descriptors.
const acceptPause = 100 * time.Millisecond

type Listener struct {
	address string
	stops   []func()
}

// Listen accepts connections on host:port or unix:/path. It calls accept, on
// the loop that will own the connection, to get its handler.
func (g *Group) Listen(address string, accept func(*Conn) Handler) (*Listener, error) {
	sockets, err := bind(address, len(g.loops))
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	ln := &Listener{address: address}
	if bound, ok := sockets[0].Addr().(*net.TCPAddr); ok {
		ln.address = bound.String()
	}
	for i, listening := range sockets {
		home := g.loops[i]
		targets := g.loops
		if len(sockets) > 1 { // the kernel spreads the connections
			targets = targets[i : i+1]
		}
		var stop func()
		failure := ErrStopped
		home.Call(func() { stop, failure = home.driver.accept(listening, home.roundRobin(targets, accept)) })
		if failure != nil {
			err = failure
			continue
		}
		ln.stops = append(ln.stops, func() { home.Call(stop) })
	}
	if err != nil {
		ln.Close()
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return ln, nil
}

type Listeners []*Listener

// ListenAll is Listen on every address, or on none.
func (g *Group) ListenAll(addresses []string, accept func(*Conn) Handler) (all Listeners, _ error) {
	for _, address := range addresses {
		ln, err := g.Listen(address, accept)
		if err != nil {
			all.Close()
			return nil, err
		}
		all = append(all, ln)
	}
	return all, nil
}

func (all Listeners) Addrs() (addresses []string) {
	for _, ln := range all {
		addresses = append(addresses, ln.Addr())
	}
	return addresses
}

func (all Listeners) Close() {
	for _, ln := range all {
		ln.Close()
	}
}

// roundRobin returns a function that hands new sockets to the targets in turn.
func (l *Loop) roundRobin(targets []*Loop, accept func(*Conn) Handler) func(socket) {
	turn := 0
	return func(s socket) {
		turn = (turn + 1) % len(targets)
		target := targets[turn]
		if target == l {
			l.serveAccepted(s, accept)
			return
		}
		moved := s
		if !target.Post(func() { target.serveAccepted(moved, accept) }) {
			l.driver.discard(&moved)
		}
	}
}

func (l *Loop) serveAccepted(s socket, accept func(*Conn) Handler) {
	c := l.newConn(s)
	defer c.survivePanic()
	c.handler = accept(c)
}

// Addr is the address in use, with the chosen port in place of 0.
func (ln *Listener) Addr() string { return ln.address }

// Close stops accepting. Open connections stay. A loop must not call it.
func (ln *Listener) Close() {
	for _, stop := range ln.stops {
		stop()
	}
	ln.stops = nil
}

// Bind returns a plain listener on host:port or unix:/path, for a server that does not run on the loops.
func Bind(address string) (net.Listener, error) {
	sockets, err := bind(address, 1)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return sockets[0], nil
}

// bind returns one listening socket, or one for each loop where SO_REUSEPORT balances them.
func bind(address string, loops int) ([]net.Listener, error) {
	network, target := splitAddress(address)
	if network == "unix" {
		removeStaleSocket(target)
	}
	// Bound first without SO_REUSEPORT, which would share a port that is taken.
	first, err := listenPlain(net.ListenConfig{}, network, target)
	if err != nil {
		return nil, err
	}
	if network == "unix" || loops == 1 || !reusePortBalances {
		return []net.Listener{first}, nil
	}
	target = first.Addr().String()
	_ = first.Close()
	var sockets []net.Listener
	for range loops {
		ln, err := listenPlain(net.ListenConfig{Control: reusePort}, network, target)
		if err != nil {
			for _, ln := range sockets {
				_ = ln.Close()
			}
			return nil, err
		}
		sockets = append(sockets, ln)
	}
	return sockets, nil
}

// listenPlain turns off multipath TCP, which is Go's default. On some kernels, such as Linux 5.15, a connection
// to a multipath listener loses TCP_NODELAY, and so its replies can wait 40 ms.
func listenPlain(options net.ListenConfig, network, target string) (net.Listener, error) {
	options.SetMultipathTCP(false)
	return options.Listen(context.Background(), network, target)
}

// removeStaleSocket deletes what a killed process left, and nothing else.
func removeStaleSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	probe, err := (&net.Dialer{Timeout: time.Second}).Dial("unix", path)
	if err == nil {
		_ = probe.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}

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
