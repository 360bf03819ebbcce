package cluster

import (
	"math/rand/v2"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Replica picks, by weight, a replica that has the needed writes, and waits up to replica_wait if none is known to have
// them yet. It returns nil if the primary should answer. Connections to the replica must be borrowed with the need's mark.
func (n *Node) Replica(t *netloop.Task, need Need) *backend.Server {
	v := n.view.Load()
	switch {
	case n.unfinished.Load() > 0, len(v.rotation) == 0 && v.reader == nil:
		return nil
	case v.reader != nil:
		return v.reader.Server
	}
	i := 0
	lot := rand.IntN(v.weight)
	for ; i < len(v.rotation) && lot >= v.rotation[i].weight; i++ {
		lot -= v.rotation[i].weight
	}
	if i == len(v.rotation) { // the rest of the weight is the primary's
		return nil
	}
	var awaited *member
	for turn := range v.rotation {
		m := v.rotation[(i+turn)%len(v.rotation)].member
		if m.reached.Load() >= need.Mark {
			return m.Server
		}
		if awaited == nil {
			n.startCatchUp(t.Loop(), m, need.Mark)
			if m.isWorthAwaiting(need) {
				awaited = m
			}
		}
	}
	if awaited == nil {
		return nil
	}
	return awaited.await(t, v, need)
}

func (m *member) isWorthAwaiting(need Need) bool {
	return !m.behind.Load() && (!need.brief || !m.slow.Load())
}

func (m *member) await(t *netloop.Task, v *view, need Need) *backend.Server {
	decided := func() bool { return m.reached.Load() >= need.Mark || !m.isWorthAwaiting(need) }
	if !m.roundEnded.Await(t, t.Loop().Now()+v.cfg.ReplicaWait, decided) && t.Interrupt == nil {
		m.behind.Store(true)
	}
	if m.reached.Load() >= need.Mark {
		return m.Server
	}
	return nil
}

// admit judges a connection that a client is about to use by the server that it really reached. An address can lead to
// several, as a load balancer's does, and the health checks and the catch-up rounds each see only one of them.
func (n *Node) admit(t *netloop.Task, m *member, c *backend.Conn, mark uint64) error {
	v := n.view.Load()
	switch {
	case len(v.members) == 1 || v.primary != nil && v.primary.isCheckedServer(c):
		return nil
	case m == v.primary || m == v.reader:
		if m.isCheckedServer(c) {
			return nil
		}
		n.retireConns(m) // The address may have moved, and then the health check must follow it.
	case n.hasWrites(t, v, m, c, mark):
		return nil
	}
	c.NoReuse("it reached a server that is not fit to answer")
	return wire.Errorf(wire.CodeUnreachable, "carpool: a connection to %s reached a server that is not fit to answer", m.Server)
}

// hasWrites reports whether the replica that c reached is within max_lag, and has the marked writes.
func (n *Node) hasWrites(t *netloop.Task, v *view, m *member, c *backend.Conn, mark uint64) bool {
	server := m.progressOf(c.Identity)
	now := t.Loop().Now()
	if !m.isCheckedServer(c) && now >= time.Duration(server.withinLagUntil.Load()) {
		if v.oldestPosition == nil || !awaitPosition(t, c, *v.oldestPosition, v.briefWait()) {
			return false
		}
		server.withinLagUntil.Store(int64(now + v.cfg.HealthInterval))
	}
	if server.reached.Load() >= mark {
		return true
	}
	latest := n.primaryPosition(t, mark)
	if latest == nil || !server.has(latest) && !awaitPosition(t, c, latest.position, v.briefWait()) {
		return false
	}
	server.record(latest)
	return true
}
