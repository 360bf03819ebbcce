// Package lease decides which server connections a client holds: one for a
// statement, a transaction, or as long as it has state that cannot follow it.
package lease

import (
	"errors"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A Cluster is the servers and what is on them. Every loop shares it.
type Cluster struct {
	*shard.Layout
	*xa.Coordinator
	// LockWait bounds a wait for a row in a transaction across nodes.
	LockWait time.Duration
}

// A Lease is one client's claim on the cluster.
type Lease struct {
	*Cluster
	Profiles []backend.Profile // by node
	Settings *backend.Settings
	// Since is when the client chose its database.
	Since time.Duration

	held []*backend.Conn // by node
	transaction
	routing
	pins   map[plan.Pin]struct{}
	undone bool
}

// Move takes a client that holds no connection to the cluster of another configuration.
func (l *Lease) Move(to *Cluster) {
	l.Cluster, l.withLockWait, l.held = to, derived{}, nil
}

// want describes the connection to a node that the client needs.
func (l *Lease) want(node int) backend.Want {
	return backend.Want{Profile: l.Profiles[node], Settings: l.Settings, Since: l.Since}
}

// Free reports whether the client has nothing but its settings.
func (l *Lease) Free() bool { return !l.Pinned() && !l.InTransaction() && l.next == nil }

// Home returns the node for a statement that names no sharded table.
func (l *Lease) Home(p *plan.Plan) int {
	ofTransaction := p.Savepoint || p.Kind == plan.End || p.Kind == plan.Begin
	anywhere := !p.UsesTables && !l.Pinned() && len(p.Pins) == 0 && !p.LocksChange && p.Kind != plan.Kill
	if ofTransaction || anywhere {
		return l.First()
	}
	return l.Default
}

// Conn returns a connection to a node with the client's settings, and starts
// no transaction on it. It is held until Settle.
func (l *Lease) Conn(t *netloop.Task, node int) (*backend.Conn, error) { return l.conn(t, node, false) }

func (l *Lease) conn(t *netloop.Task, node int, anyDatabase bool) (*backend.Conn, error) {
	if l.held == nil {
		l.held = make([]*backend.Conn, len(l.Servers))
	}
	want := l.want(node)
	want.AnyDatabase = anyDatabase
	if l.open() && !l.loose && (l.Spread() || node != l.First()) {
		want.Settings = l.boundedSettings()
	}
	if c := l.held[node]; c != nil {
		return c, l.reuse(t, node, want)
	}
	if replica := l.replica(t, node); replica != nil {
		want.Settings = l.replicaSettings()
		c, err := replica.Clients.Borrow(t, want)
		l.held[node] = c
		return c, err
	}
	c, err := l.Servers[node].Borrow(t, want)
	if wire.HasCode(err, wire.CodeUnknownDatabase) {
		// A session outlives its database, and not every node has it.
		want.Settings = want.Settings.WithDatabase("")
		c, err = l.Servers[node].Borrow(t, want)
	}
	l.held[node] = c
	return c, err
}

func (l *Lease) reuse(t *netloop.Task, node int, want backend.Want) error {
	c := l.held[node]
	if l.OnReplica(node) {
		want.Settings = l.replicaSettings()
		return c.Restore(t, want)
	}
	err := l.Servers[node].Deposed(c.Server, false)
	if l.Pinned() && !l.open() && !l.Servers[node].Has(c.Server) { // only a transaction may finish there
		err = wire.Errorf(wire.CodeConnectionLost, "carpool: %s is no longer in the configuration", c.Server)
	}
	if err != nil {
		c.Abort(err)
		return err
	}
	err = c.Restore(t, want)
	if wire.HasCode(err, wire.CodeUnknownDatabase) && c.Settings.Database == "" {
		want.Settings = want.Settings.WithDatabase("")
		err = c.Restore(t, want)
	}
	return err
}

// Settle gives back the connections that nothing keeps. It reports false if
// one was lost with a transaction or state on it, so the client cannot go on.
func (l *Lease) Settle() (intact bool) {
	intact = true
	for node, c := range l.held {
		if c == nil {
			continue
		}
		if l.branch(node) != nil || l.Pinned() && node == l.Default {
			intact = intact && !c.Lost()
			continue
		}
		l.held[node] = nil
		c.Release()
	}
	return intact
}

// Held returns the connection to a node that the client has, or nil.
func (l *Lease) Held(node int) *backend.Conn { return l.held[node] }

// Doubt ends the client's connections, whose state is no longer known.
func (l *Lease) Doubt() {
	for _, c := range l.held {
		if c != nil {
			c.Abort(errors.New("its client failed"))
		}
	}
}

// Holds reports whether End has anything to do on a server.
func (l *Lease) Holds() bool {
	for _, c := range l.held {
		if c != nil {
			return true
		}
	}
	return false
}

// End rolls back, and drops all state but the settings.
func (l *Lease) End(t *netloop.Task) {
	const patience = time.Minute
	for node, c := range l.held {
		if c == nil {
			continue
		}
		c.Stream().SetTimeout(patience)
		switch pinned := l.Pinned() && node == l.Default; {
		case c.Busy() || l.has(plan.Pin{Reason: plan.OtherState, Name: "XA"}):
			c.Doubt("its state is unknown") // and a reset would break a prepared branch
		case pinned:
			// The reset frees the locks before the client goes on. It leaves too much for reuse.
			c.Doubt("it had a client's state")
			c.Send(wire.ComResetConnection, nil)
			_, _ = c.ReadAll(t)
		case l.branch(node) != nil:
			l.undo(t, *l.branch(node))
		}
		c.Stream().SetTimeout(0)
		l.held[node] = nil
		c.Release()
	}
	l.transaction, l.pins = transaction{}, nil
}

// Status returns the flags that a server would report between statements.
func (l *Lease) Status() wire.Status {
	s := l.Settings
	if s == nil {
		return wire.StatusAutocommit
	}
	status := l.status
	if s.Autocommit {
		status |= wire.StatusAutocommit
	}
	if s.Mode.NoBackslashEscapes {
		status |= wire.StatusNoBackslashEscapes
	}
	if s.Mode.ANSIQuotes && s.Mode.MariaDB {
		status |= wire.StatusANSIQuotes
	}
	return status
}
