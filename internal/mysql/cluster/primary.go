package cluster

import (
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// An outage this many times failover_timeout is no switchover, so nobody waits for it.
const patientTimeouts = 3

// RetryPause is the time between attempts while a node may be failing over.
const RetryPause = 20 * time.Millisecond

// A Purpose says what a server is wanted for.
type Purpose uint8

// The purposes.
const (
	// Serving a client needs the primary, with every acknowledged commit finished.
	Serving Purpose = iota
	// Upkeep needs only the primary.
	Upkeep
	// Describing can do with the last primary, while there is no other.
	Describing
)

func (n *Node) serverFor(v *view, purpose Purpose) *backend.Server {
	switch {
	case purpose == Describing && v.incumbent != nil:
		return v.incumbent.Server
	case v.primary == nil || purpose == Serving && (v.drained || n.debts.Load() > 0):
		return nil
	}
	return v.primary.Server
}

// Current returns the server for a purpose, or nil during an outage.
func (n *Node) Current(purpose Purpose) *backend.Server { return n.serverFor(n.view.Load(), purpose) }

// Await is Current that waits out a switchover.
func (n *Node) Await(t *netloop.Task, purpose Purpose) (*backend.Server, error) {
	return n.await(t, purpose, t.Loop().Now())
}

func (n *Node) await(t *netloop.Task, purpose Purpose, began time.Duration) (server *backend.Server, err error) {
	v := n.view.Load()
	if server = n.serverFor(v, purpose); server != nil {
		return server, nil
	}
	since, limit := v.since, v.cfg.FailoverTimeout
	switch {
	case v.drained && len(v.members) == 1:
		limit = 0 // no other can take over
	case v.primary != nil && !v.drained:
		since = time.Duration(n.indebtedAt.Load())
	}
	deadline := min(began+limit, since+patientTimeouts*limit)
	if v.deciding {
		deadline = max(deadline, since+2*v.node.ConnectTimeout)
	}
	n.changed.Await(t, deadline, func() bool {
		v = n.view.Load()
		if server = n.serverFor(v, purpose); server == nil && t.Loop().Now() < deadline {
			n.hurry()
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

// An OutageError says that the wait for a primary is over, so trying again at once is of no use.
type OutageError struct{ cause *wire.Error }

func (e OutageError) Error() string { return e.cause.Error() }
func (e OutageError) Unwrap() error { return e.cause }

// Try runs attempt, which must be safe to repeat, until it finds a server that neither goes nor is demoted.
func (n *Node) Try(t *netloop.Task, purpose Purpose, attempt func(*backend.Server) error) error {
	began := t.Loop().Now()
	for tries := 1; ; tries++ {
		server, err := n.await(t, purpose, began)
		if err != nil {
			return err
		}
		switch err = attempt(server); {
		case err == nil || t.Interrupt != nil:
			return err
		case !slices.Contains(n.Servers(), server): // a reload has replaced it
		case tries == 1 && wire.HasCode(err, wire.CodeConnectionLost) && t.Loop().Now()-began < hurryTime:
		case !backend.IsGone(err) && !backend.IsDemoted(err), !n.Replicated(), t.Loop().Now()-began >= n.view.Load().cfg.FailoverTimeout:
			return err
		default:
			t.Sleep(RetryPause)
		}
	}
}

// Borrow returns a connection to the primary, with a client's settings.
func (n *Node) Borrow(t *netloop.Task, want backend.Want) (c *backend.Conn, err error) {
	err = n.Try(t, Serving, func(server *backend.Server) (err error) {
		if c, err = server.Clients.Borrow(t, want); err == nil && n.Current(Upkeep) != server { // it may have queued for long
			c.Release()
			c, err = nil, wire.Errorf(wire.CodeUnreachable, "carpool: %s is no longer the primary", server)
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
// It succeeds only if the server was still writable afterwards, whatever that account may do.
func (n *Node) Write(t *netloop.Task, work func(*backend.Conn) error) error {
	return n.Try(t, Upkeep, func(server *backend.Server) error {
		return server.Own(t, func(c *backend.Conn) error {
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
			err = server.Own(t, func(*backend.Conn) error { return nil })
		}
		if g = server.Greeting(); g != nil { // a refused login will do: the greeting came before it
			return nil
		}
		return err
	})
	return g, err
}

// Deposed refuses further work on a connection that was taken to the primary, if another server has that role now.
func (n *Node) Deposed(server *backend.Server, writes bool) error {
	switch v := n.view.Load(); {
	case len(v.members) == 1: // a server that a reload has replaced may finish its work
	case v.primary != nil && v.primary.Server != server:
		return wire.Errorf(wire.CodeConnectionLost, "carpool: %s is no longer the primary", server)
	case v.disputed && writes:
		return wire.Errorf(wire.CodeConnectionLost, "carpool: node %s: %s", n.Name, v.outage)
	}
	return nil
}

// Owe keeps clients off the node, which has an acknowledged commit to finish, until settle is called.
func (n *Node) Owe(now time.Duration) (settle func()) {
	if n.debts.Add(1) == 1 {
		n.indebtedAt.Store(int64(now))
	}
	return func() {
		n.debts.Add(-1)
		n.changed.Broadcast()
	}
}
