// Package backend holds the connections to MySQL servers: logging in, reading
// replies, restoring a client's settings, and the pools that lend them.
package backend

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"
	"unique"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/scan"
	"github.com/carpooldb/carpool/internal/mysql/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// The proxy's own work has its own connections, so that a full pool cannot stop it.
const (
	ownConnections = 4
	ownTimeout     = 10 * time.Second
)

// A Server is one MySQL server. Every loop shares it.
type Server struct {
	Node    config.Node
	Clients *Pool

	own        *Pool
	greeting   atomic.Pointer[wire.Greeting]
	generation atomic.Uint64
}

// A Login is all that a connection takes from its handshake. Only sessions with the same one can share it.
type Login struct {
	User, Password string
	Capabilities   wire.Capability
	Collation      uint16
}

// LoginCapabilities are the client's flags that change what a server does.
const LoginCapabilities = wire.CapFoundRows | wire.CapIgnoreSpace | wire.CapLocalFiles | wire.CapExtendedMetadata

// A Profile is a Login that compares in one step.
type Profile = unique.Handle[Login]

// NewServer makes the pools. It connects only on demand.
func NewServer(node config.Node, poolWait time.Duration) *Server {
	s := &Server{Node: node}
	s.Clients = &Pool{server: s, limit: node.MaxConnections, wait: poolWait}
	s.own = &Pool{server: s, limit: ownConnections, wait: ownTimeout}
	return s
}

func (s *Server) String() string { return fmt.Sprintf("node %s (%s)", s.Node.Name, s.Node.Primary) }

// Retire stops the reuse of the connections that are open now, which may have
// outdated defaults or privileges.
func (s *Server) Retire() { s.generation.Add(1) }

// CloseIdle says goodbye on the loop's idle connections, so that the server logs no abort.
func (s *Server) CloseIdle(loop *netloop.Loop) {
	s.Clients.closeIdle(loop)
	s.own.closeIdle(loop)
}

// Greeting returns the server's latest greeting, connecting if it has seen none.
func (s *Server) Greeting(t *netloop.Task) (*wire.Greeting, error) {
	if s.greeting.Load() == nil {
		// A refused login will do: the greeting came before it.
		if err := s.Own(t, func(*Conn) error { return nil }); s.greeting.Load() == nil {
			return nil, err
		}
	}
	return s.greeting.Load(), nil
}

var ownSettings = new(Settings).With(
	Variable{varAutocommit, "1"},
	Variable{varSQLMode, "'STRICT_ALL_TABLES'"},
	Variable{varClientCharset, "'utf8mb4'"},
	Variable{varResultsCharset, "'utf8mb4'"},
	Variable{varCollation, "'utf8mb4_general_ci'"},
	Variable{varSelectLimit, "18446744073709551615"},
)

// Own runs work on a connection of the proxy's own account, for a bounded time.
func (s *Server) Own(t *netloop.Task, work func(*Conn) error) error {
	const utf8mb4 = 45
	profile := unique.Make(Login{User: s.Node.User, Password: s.Node.Password, Collation: utf8mb4})
	return s.aside(t, profile, work)
}

// aside runs work outside the clients' pool.
func (s *Server) aside(t *netloop.Task, profile Profile, work func(*Conn) error) error {
	c, err := s.own.Borrow(t, Want{Profile: profile, Settings: ownSettings})
	if err != nil {
		return err
	}
	defer c.Release()
	c.stream.SetTimeout(ownTimeout)
	defer c.stream.SetTimeout(0)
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

// ModeOf returns how a server that sent g reads statements, before any setting.
func ModeOf(g *wire.Greeting) scan.Mode {
	mode := scan.Mode{MariaDB: strings.Contains(g.Version, "MariaDB")}
	var major, minor, patch int32
	// MariaDB 10 puts a false version first, for old replicas.
	_, _ = fmt.Sscanf(strings.TrimPrefix(g.Version, "5.5.5-"), "%d.%d.%d", &major, &minor, &patch)
	mode.Version = major*10000 + minor*100 + patch
	return mode
}
