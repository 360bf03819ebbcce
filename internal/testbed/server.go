// Package testbed starts real, throwaway MariaDB and MySQL servers on loopback,
// for tests, the demo and benchmarks. Neither a server nor its data outlives
// the program that started it, however that program ends.
package testbed

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/carpooldb/carpool/internal/sqlclient"
)

// Every server has this account, at any host, with all privileges and GRANT OPTION.
const (
	AdminUser     = "carpool"
	AdminPassword = "secret"
)

const (
	pollInterval = 10 * time.Millisecond
	startTimeout = 2 * time.Minute
	portAttempts = 3
)

var errPortTaken = errors.New("port taken")

type Options struct {
	// Args are extra server flags. They come last, so they override the defaults.
	Args []string
}

// A Server is a running server. Its methods are safe for concurrent use.
type Server struct {
	Flavor Flavor
	Addr   string // 127.0.0.1:port
	Socket string // the path of its Unix socket

	installation installation
	args         []string
	dir          *workDir
	db           *sql.DB

	mu       sync.Mutex
	process  *process
	stopped  bool
	readOnly bool // how it comes up at its next launch
}

// Start returns a new, empty server that accepts logins. ctx bounds the start
// alone: the server runs until Stop or the end of this program.
func Start(ctx context.Context, flavor Flavor, opts Options) (*Server, error) {
	return startServer(ctx, flavor, opts.Args, false)
}

func startServer(ctx context.Context, flavor Flavor, args []string, readOnly bool) (*Server, error) {
	in, err := machineSearchPath().find(flavor)
	if err != nil {
		return nil, err
	}
	dir, err := newWorkDir()
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", flavor, err)
	}
	s := &Server{Flavor: flavor, Socket: dir.join("server.sock"), installation: in, args: args, dir: dir, readOnly: readOnly}
	if err := s.start(ctx); err != nil {
		s.Stop()
		return nil, fmt.Errorf("start %s: %w", flavor, err)
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) (err error) {
	// The pool uses the socket, where unlike on a port no other server can answer.
	admin := sqlclient.Config("unix:"+s.Socket, AdminUser, AdminPassword)
	admin.MaxAllowedPacket = 0 // ask the server
	s.db, err = sqlclient.Open(admin)
	if err != nil {
		return err
	}
	if err := fillDataDir(ctx, s.installation, s.dir, s.args); err != nil {
		return fmt.Errorf("initialise the data directory: %w", err)
	}
	return launchOnFreePort(&s.Addr, func() error { return s.launch(ctx) })
}

// launchOnFreePort sets addr and calls launch. It tries again if another program takes the port before the server binds it.
func launchOnFreePort(addr *string, launch func() error) (err error) {
	for range portAttempts {
		*addr, err = FreeAddr()
		if err == nil {
			err = launch()
		}
		if !errors.Is(err, errPortTaken) {
			break
		}
	}
	return err
}

func (s *Server) launch(ctx context.Context) error {
	_, port, _ := net.SplitHostPort(s.Addr) // a listener gave the address
	flags := serverFlags(s.Flavor, s.dir, s.Socket, port, s.args)
	if s.readOnly {
		flags = append(flags, "--"+dialects[s.Flavor].readOnly+"=ON")
	}
	p, err := startProcess(s.dir, exec.Command(s.installation.server, flags...))
	if err != nil {
		return err
	}
	s.process = p
	// The log's "ready for connections" can be redirected by Args; a login cannot.
	return p.awaitReady(ctx, s.db.PingContext)
}

// PID is the server's process id. Restart changes it.
func (s *Server) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process.cmd.Process.Pid
}

// Stop ends the server and removes its data. It may be called more than once.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return
	}
	s.stopped = true
	if s.process != nil {
		s.process.kill()
	}
	if s.db != nil {
		s.db.Close()
	}
	s.dir.remove()
}

// Kill ends the server as kill -9 does and returns once it is gone. Its data stays.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.process.kill()
}

// Freeze suspends the server, as a hung machine would: connections stay open
// and nothing answers. Kill, Stop and Restart still work.
func (s *Server) Freeze() {
	s.mu.Lock()
	defer s.mu.Unlock()
	process := s.process.cmd.Process
	if s.process.frozen || process.Signal(syscall.SIGSTOP) != nil {
		return
	}
	s.process.frozen = true
	// Threads stop one by one, and the last of them could still answer a query.
	for {
		if _, err := syscall.Wait4(process.Pid, nil, syscall.WUNTRACED, nil); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// Thaw lets a frozen server carry on.
func (s *Server) Thaw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.process.cmd.Process.Signal(syscall.SIGCONT) // fails only if it has exited already
	s.process.frozen = false
}

// running reports whether the server can answer, being neither dead nor frozen.
func (s *Server) running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.process.dead() && !s.process.frozen
}

// revive thaws the server, or restarts it if it is dead.
func (s *Server) revive(ctx context.Context) error {
	s.Thaw()
	if s.running() {
		return nil
	}
	return s.Restart(ctx)
}

func (s *Server) launchReadOnly(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readOnly = on
}

// Restart starts the server again with the same address and data, killing it first if it runs.
func (s *Server) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return fmt.Errorf("restart %s: it was stopped and its data is gone", s.Flavor)
	}
	s.process.kill()
	if err := s.launch(ctx); err != nil {
		return fmt.Errorf("restart %s: %w", s.Flavor, err)
	}
	return nil
}

// DB is a pool of AdminUser's connections. It lasts through Restart, and Stop closes it.
func (s *Server) DB() *sql.DB {
	return s.db
}

// Exec runs statements in order as AdminUser and stops at the first error. They
// share one connection, so a USE or SET holds for the rest of them and no longer.
func (s *Server) Exec(ctx context.Context, statements ...string) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return fmt.Errorf("connect to %s: %w", s.Flavor, err)
	}
	// ErrBadConn is how database/sql is told to close a connection rather than pool it.
	defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }()
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %.200s: %w", s.Flavor, statement, err)
		}
	}
	return nil
}

// Client is the path of a command-line client for this server, or "" if none is installed.
func (s *Server) Client() string {
	return machineSearchPath().client(s.installation)
}

// FreeAddr returns a loopback address whose port was free a moment ago.
func FreeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("find a free port: %w", err)
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}
