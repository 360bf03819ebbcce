package cluster

import (
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A judge is a member's backend.Judge. It goes by the server that a connection really reached. An address can lead to
// several, as a load balancer's does, and the health checks and the catch-up rounds each see only one of them.
type judge struct {
	node   *Node
	member *member
}

func (j judge) Admit(t *netloop.Task, c *backend.Conn, mark uint64) error {
	n, m := j.node, j.member
	v := n.view.Load()
	switch {
	case len(v.members) == 1 && (v.members[0] == m || mark == 0), // A replica that a reload has removed may lack writes.
		v.primary != nil && v.primary.isCheckedServer(c):
		return nil
	case m == v.primary || m == v.reader:
		if m.isCheckedServer(c) {
			return nil
		}
		n.retireConns(m) // The address may have moved, and then the health check must follow it.
	case !n.awaitReplica(t, m, Need{Mark: mark, brief: true}):
		return wire.Errorf(wire.CodeUnreachable, "carpool: %s has not caught up", m.Server)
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

// A node counts as idle after this many catch-up rounds in a row that found the primary's position unchanged.
const idleRounds = 4

// Presume expects that nothing has been written to an idle node since the last round. The replica had that round's
// position before the read is sent, so the answer is good if the primary still has it after the read arrived.
func (j judge) Presume(t *netloop.Task, c *backend.Conn, mark uint64) (confirm func() bool) {
	n, m := j.node, j.member
	if m.reached.Load() >= mark || m.unchangedRounds.Load() < idleRounds {
		return nil
	}
	had := m.progressOf(c.Identity).latest.Load()
	if had == nil || had.position != n.latestReading.Load().position {
		return nil
	}
	n.startCatchUp(t.Loop(), m, mark)
	return func() bool {
		n.awaitReplica(t, m, Need{Mark: mark, brief: true})
		latest := n.latestReading.Load()
		confirmed := latest.tick >= mark && latest.position == had.position
		if !confirmed {
			m.unchangedRounds.Store(0)
		}
		return confirmed
	}
}
