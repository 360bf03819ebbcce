package lease

import (
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// routing is what decides between a node's primary and its replicas.
type routing struct {
	consistency string
	// Both are always kept, since a reload may change which is needed.
	shared  *cluster.Marks
	own     cluster.Marks
	touched cluster.Touched // and not yet noted for good

	// anyServer is set while a statement may use replicas, and tried once it has.
	anyServer, tried bool
	// routed is where Route sent the statement on routedNode, if to a replica.
	routed     *backend.Server
	routedNode int

	forReplica, withLockWait derived
}

// derived remembers the settings that were made from others.
type derived struct{ from, to *backend.Settings }

// SetConsistency says whose writes the client's reads must see. shared are those of its user.
func (l *Lease) SetConsistency(consistency string, shared *cluster.Marks) {
	l.consistency, l.shared = consistency, shared
}

func (l *Lease) marks() *cluster.Marks {
	switch l.consistency {
	case config.Global:
		return l.shared
	case config.Eventual:
		return nil
	}
	return &l.own
}

// AllowReplicas lets the statement that is starting use them, if it and the client can.
func (l *Lease) AllowReplicas(p *plan.Plan) {
	l.anyServer = p.AnyServer && l.consistency != config.Primary && l.Free() && l.Settings.Autocommit && !l.Settings.Unlogged
}

// LeaveReplicas sends the rest of the statement to the primaries, and reports whether it has used a replica.
func (l *Lease) LeaveReplicas() (tried bool) {
	tried, l.anyServer, l.tried, l.routed = l.tried, false, false, nil
	return tried
}

// OnReplica reports whether the client's connection to a node is to one of its replicas.
func (l *Lease) OnReplica(node int) bool { return l.tried && l.held[node].Settings.ReadOnly }

// Route chooses the server for a lookup. If that runs alone after all, it goes to the same one.
func (l *Lease) Route(t *netloop.Task, node int) (*backend.Server, backend.Want, error) {
	want := l.want(node)
	if l.routed, l.routedNode = l.replica(t, node), node; l.routed != nil {
		want.Settings = l.replicaSettings()
		return l.routed, want, nil
	}
	l.anyServer = false
	server, err := l.Servers[node].Await(t, cluster.Serving)
	return server, want, err
}

func (l *Lease) replica(t *netloop.Task, node int) (server *backend.Server) {
	switch {
	case !l.anyServer:
	case l.routed != nil && l.routedNode == node:
		server = l.routed
	default:
		server = l.Servers[node].Replica(t, l.marks())
	}
	l.tried = l.tried || server != nil
	return server
}

func (l *Lease) replicaSettings() *backend.Settings {
	if d := &l.forReplica; d.from != l.Settings {
		*d = derived{l.Settings, l.Settings.ForReplica()}
	}
	return l.forReplica.to
}

// boundedSettings end the deadlocks across nodes, which no server can see.
func (l *Lease) boundedSettings() *backend.Settings {
	if d := &l.withLockWait; d.from != l.Settings {
		*d = derived{l.Settings, l.Settings.WithLockWait(l.LockWait)}
	}
	return l.withLockWait.to
}

// Touch records that the client may have changed something on a node.
func (l *Lease) Touch(node int) { l.touched.Add(l.Servers[node]) }

// NoteWrites makes later reads see what the client has written. It must come before the client is told.
func (l *Lease) NoteWrites() {
	if l.touched != 0 {
		l.own.Note(l.touched)
		l.shared.Note(l.touched)
	}
}

// EndStatement notes the writes of a statement that has ended, and keeps those that are yet to commit.
func (l *Lease) EndStatement() {
	if l.NoteWrites(); !l.open() && !l.Pinned() {
		l.touched = 0
	}
	l.LeaveReplicas()
}

// mayWrite refuses a write, unsent, on a server that is not its node's one primary.
// A stored program may run as an account that read_only does not bind.
func (l *Lease) mayWrite(t *netloop.Task, node int, program bool) error {
	n, c := l.Servers[node], l.held[node]
	if !n.Replicated() {
		return nil
	}
	if err := n.Deposed(c.Server, true); err != nil {
		c.Abort(err)
		return err
	}
	if program {
		return c.CheckReadOnly(t)
	}
	return c.CheckWritable(t)
}
