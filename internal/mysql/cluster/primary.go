package cluster

import (
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// An outage that has lasted this many times failover_timeout is no switchover, so clients stop waiting for its end.
const outageTimeouts = 3

// RetryPause is the time between attempts while a node may be failing over.
const RetryPause = 20 * time.Millisecond

// A Purpose says what a server is wanted for.
type Purpose uint8

const (
	// Serving a client needs a primary that is not drained, and has finished every acknowledged commit.
	Serving Purpose = iota
	// Maintenance is the proxy's own work, such as recovery. It needs only a primary.
	Maintenance
	// Describing reads definitions of tables or the greeting. During an outage it can use the last primary.
	Describing
)

func (n *Node) serverFor(v *view, purpose Purpose) *backend.Server {
	switch {
	case purpose == Describing && v.describer != nil:
		return v.describer.Server
	case v.primary == nil || purpose == Serving && (v.drained || n.unfinished.Load() > 0):
		return nil
	}
	return v.primary.Server
}

// Current returns the server for a purpose, or nil during an outage.
func (n *Node) Current(purpose Purpose) *backend.Server { return n.serverFor(n.view.Load(), purpose) }

// Await is like Current, but waits for the end of a switchover, for up to failover_timeout.
func (n *Node) Await(t *netloop.Task, purpose Purpose) (*backend.Server, error) {
	return n.await(t, purpose, t.Loop().Now())
}

func (n *Node) await(t *netloop.Task, purpose Purpose, began time.Duration) (*backend.Server, error) {
	v := n.view.Load()
	server := n.serverFor(v, purpose)
	if server != nil {
		return server, nil
	}
	since := v.since
	limit := v.cfg.FailoverTimeout
	switch {
	case v.drained && len(v.members) == 1:
		limit = 0 // no other server can take over
	case v.primary != nil && !v.drained:
		since = time.Duration(n.unfinishedSince.Load())
	}
	deadline := min(began+limit, since+outageTimeouts*limit)
	if v.pending {
		deadline = max(deadline, since+2*v.node.ConnectTimeout)
	}
	n.changed.Await(t, deadline, func() bool {
		v = n.view.Load()
		server = n.serverFor(v, purpose)
		if server == nil && t.Loop().Now() < deadline {
			n.speedUpChecks()
		}
		return server != nil
	})
	switch {
	case server != nil:
		return server, nil
	case t.Interrupt != nil:
		return nil, t.Interrupt
	case v.drained:
		return nil, OutageError{wire.Errorf(wire.CodeUnreachable, "carpool: %s is drained", v.primary.Server)}
	case v.primary != nil:
		return nil, OutageError{wire.Errorf(wire.CodeUnreachable, "carpool: %s has yet to finish a committed transaction", n)}
	}
	return nil, OutageError{wire.Errorf(wire.CodeUnreachable, "carpool: node %s: %s (failover_timeout)", n.Name, v.outage)}
}

// An OutageError says that the wait for a primary has timed out, so trying again at once is of no use.
type OutageError struct{ error }

func (e OutageError) Unwrap() error { return e.error }

// Try runs attempt, which must be safe to repeat, on the server for a purpose. If that server is lost or
// demoted, Try runs it again on whichever server then has the role, for up to failover_timeout.
func (n *Node) Try(t *netloop.Task, purpose Purpose, attempt func(*backend.Server) error) error {
	began := t.Loop().Now()
	for tries := 1; ; tries++ {
		server, err := n.await(t, purpose, began)
		if err != nil {
			return err
		}
		err = attempt(server)
		elapsed := t.Loop().Now() - began
		mayFailOver := n.Replicated() && (backend.IsGone(err) || backend.IsDemoted(err))
		switch {
		case err == nil || t.Interrupt != nil:
			return err
		case !slices.Contains(n.Servers(), server): // a reload has replaced the server
		case tries == 1 && wire.HasCode(err, wire.CodeConnectionLost) && elapsed < fastCheckPeriod: // a pooled connection was dead
		case !mayFailOver || elapsed >= n.view.Load().cfg.FailoverTimeout:
			return err
		default:
			t.Sleep(RetryPause)
		}
	}
}

// Borrow returns a connection to the primary, with a client's settings.
func (n *Node) Borrow(t *netloop.Task, want backend.Want) (c *backend.Conn, err error) {
	err = n.Try(t, Serving, func(server *backend.Server) (err error) {
		c, err = server.Clients.Borrow(t, want)
		if err == nil && n.Current(Maintenance) != server { // the primary changed during the wait for a connection
			c.Release()
			c = nil
			return wire.Errorf(wire.CodeUnreachable, "carpool: %s is no longer the primary", server)
		}
		return err
	})
	return c, err
}

// Query runs a read as the proxy's own account.
func (n *Node) Query(t *netloop.Task, purpose Purpose, sql string) (rows backend.Rows, err error) {
	err = n.Try(t, purpose, func(server *backend.Server) (err error) {
		rows, err = server.Query(t, sql)
		return err
	})
	return rows, err
}

// Write runs work, which must be safe to repeat, on the primary as the proxy's own account.
// That account may be allowed to ignore read_only, so Write itself checks read_only before and after the work.
func (n *Node) Write(t *netloop.Task, work func(*backend.Conn) error) error {
	return n.Try(t, Maintenance, func(server *backend.Server) error {
		return server.WithOwnConn(t, func(c *backend.Conn) error {
			if !n.Replicated() {
				return work(c)
			}
			if err := c.CheckReadOnly(t); err != nil {
				return err
			}
			if err := work(c); err != nil {
				return err
			}
			return c.CheckReadOnly(t)
		})
	})
}

// Greeting returns what a server of the node last said to a new connection.
func (n *Node) Greeting(t *netloop.Task) (g *wire.Greeting, err error) {
	err = n.Try(t, Describing, func(server *backend.Server) (err error) {
		if server.Greeting() == nil {
			err = server.WithOwnConn(t, func(*backend.Conn) error { return nil })
		}
		g = server.Greeting()
		if g != nil { // even a refused login begins with a greeting
			return nil
		}
		return err
	})
	return g, err
}

// CheckStillPrimary returns an error if work must not go on at a server that was the primary when the work began:
// another server is the primary now, or the work writes and several servers claim the role.
func (n *Node) CheckStillPrimary(server *backend.Server, writes bool) error {
	switch v := n.view.Load(); {
	case len(v.members) == 1: // a server that a reload has replaced may finish its work
	case v.primary != nil && v.primary.Server != server:
		return wire.Errorf(wire.CodeConnectionLost, "carpool: %s is no longer the primary", server)
	case v.disputed && writes:
		return wire.Errorf(wire.CodeConnectionLost, "carpool: node %s: %s", n.Name, v.outage)
	}
	return nil
}

// HoldClients records that the node has an acknowledged commit to finish. It serves no client until release is called.
func (n *Node) HoldClients(now time.Duration) (release func()) {
	if n.unfinished.Add(1) == 1 {
		n.unfinishedSince.Store(int64(now))
	}
	return func() {
		n.unfinished.Add(-1)
		n.changed.Broadcast()
	}
}
