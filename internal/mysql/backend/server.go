// Package backend holds the connections to MySQL servers: logging in, reading
// replies, restoring a client's settings, and the pools that lend them.
package backend

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// The proxy's own work has its own connections, so that a full pool cannot stop it.
const (
	ownConnections = 4
	ownTimeout     = 10 * time.Second
)

// A Server is one MySQL server. Every loop shares it.
type Server struct {
	Address string
	Clients *Pool

	node       atomic.Pointer[config.Node]
	troubled   func(error)
	own, watch *Pool
	greeting   atomic.Pointer[wire.Greeting]
	generation atomic.Uint64
	conns      sync.Map // all that are open, as keys
	// resultsAssignments remembers what assignResults has found, by collation.
	resultsAssignments sync.Map
}

// A Login is all that a connection takes from its handshake. Only sessions with the same one can share it.
type Login struct {
	User, Password string
	Capabilities   wire.Capability
	Collation      uint16
}

// LoginCapabilities are the client's flags that change what a server does.
const LoginCapabilities = wire.CapFoundRows | wire.CapIgnoreSpace | wire.CapLocalFiles | wire.CapInteractive |
	wire.CapMultiResults | wire.CapPSMultiResults | wire.CapExtendedMetadata

// A Profile is a Login that compares in one step.
type Profile = unique.Handle[Login]

// NewServer makes the pools, which connect only on demand. Any loop may call
// troubled, with an error that suggests the server has gone or changed its role.
func NewServer(address string, node *config.Node, poolWait time.Duration, troubled func(error)) *Server {
	s := &Server{Address: address, troubled: troubled}
	s.node.Store(node)
	s.Clients = &Pool{server: s, limit: node.MaxConnections, wait: poolWait, closed: slices.Contains(node.Drained, address)}
	s.own = &Pool{server: s, limit: ownConnections, wait: ownTimeout}
	s.watch = &Pool{server: s, limit: 1, wait: ownTimeout}
	return s
}

// Reconfigure applies a reloaded file. Connections that are lent finish their work.
func (s *Server) Reconfigure(node *config.Node, poolWait time.Duration) {
	// A certificate may have changed under its old name.
	if before := s.node.Swap(node); before.TLS.Config != node.TLS.Config {
		s.Retire()
	}
	s.Clients.resize(node.MaxConnections, poolWait)
	s.Clients.setClosed(slices.Contains(node.Drained, s.Address))
}

func (s *Server) String() string { return fmt.Sprintf("node %s (%s)", s.node.Load().Name, s.Address) }

// Sever ends every connection, so that nobody goes on waiting for a server that has stopped answering.
func (s *Server) Sever(reason error) {
	for key := range s.conns.Range {
		key.(*Conn).onItsLoop(func(c *Conn) { c.Abort(reason) })
	}
}

// Close ends the idle connections, and the others when they are released.
func (s *Server) Close() {
	for _, p := range []*Pool{s.Clients, s.own, s.watch} {
		p.setClosed(true)
	}
}

// Retire stops the reuse of the connections that are open now, which may have
// outdated defaults or privileges.
func (s *Server) Retire() { s.generation.Add(1) }

// Greeting returns the server's latest greeting, or nil if it has sent none.
func (s *Server) Greeting() *wire.Greeting { return s.greeting.Load() }

var ownSettings = new(Settings).With(
	Variable{varAutocommit, "1"},
	Variable{varSQLMode, "'STRICT_ALL_TABLES'"},
	Variable{varClientCharset, "'utf8mb4'"},
	Variable{varResultsCharset, "'utf8mb4'"},
	Variable{varCollation, "'utf8mb4_general_ci'"},
	Variable{varSelectLimit, "18446744073709551615"},
	Variable{varLockWait, "2"},
)

// Should the proxy vanish without a word, the server soon frees the locks of its watch.
var watchSettings = ownSettings.With(Variable{"wait_timeout", "10"})

// Own runs work on a connection of the proxy's own account, for a bounded time.
func (s *Server) Own(t *netloop.Task, work func(*Conn) error) error {
	return s.own.lend(t, Want{Profile: s.ownProfile(), Settings: ownSettings}, ownTimeout, work)
}

// Watch is Own on one connection that is kept for short checks, which no other work can delay.
func (s *Server) Watch(t *netloop.Task, work func(*Conn) error) error {
	return s.watch.lend(t, Want{Profile: s.ownProfile(), Settings: watchSettings}, s.node.Load().ConnectTimeout, work)
}

func (s *Server) ownProfile() Profile {
	const utf8mb4 = 45
	node := s.node.Load()
	return unique.Make(Login{User: node.User, Password: node.Password, Collation: utf8mb4})
}

func (p *Pool) lend(t *netloop.Task, want Want, timeout time.Duration, work func(*Conn) error) error {
	c, err := p.Get(t, want)
	if err != nil {
		return err
	}
	defer c.Release()
	c.stream.SetTimeout(timeout)
	defer c.stream.SetTimeout(0)
	if err := c.Restore(t, want); err != nil {
		return err
	}
	return work(c)
}

// Query runs sql as the proxy's own account.
func (s *Server) Query(t *netloop.Task, sql string) (rows Rows, err error) {
	err = s.Own(t, func(c *Conn) error {
		rows, err = c.Query(t, sql)
		return err
	})
	return rows, err
}

// modeOf returns how a server that sent g reads statements, before any setting.
func modeOf(g *wire.Greeting) scan.Mode {
	mode := scan.Mode{MariaDB: strings.Contains(g.Version, "MariaDB")}
	var major, minor, patch int32
	// MariaDB 10 puts a false version first, for old replicas.
	_, _ = fmt.Sscanf(strings.TrimPrefix(g.Version, "5.5.5-"), "%d.%d.%d", &major, &minor, &patch)
	mode.Version = major*10000 + minor*100 + patch
	return mode
}

// Background begins the statements that the proxy sends in its own time, so that a server's logs tell them apart.
const Background = "/* carpool */ "

// Generation changes whenever Retire is called.
func (s *Server) Generation() uint64 { return s.generation.Load() }
