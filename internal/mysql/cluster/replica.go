package cluster

import (
	"math/rand/v2"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Replica picks, by weight, a replica that has the needed writes, and waits up to replica_wait if none is known to have
// them yet. It returns nil if the primary should answer. Connections to the replica must be borrowed with the need's mark.
func (n *Node) Replica(t *netloop.Task, need Need) *backend.Server {
	m, isReady := n.pickReplica(t.Loop(), need)
	if m == nil || !isReady && !n.awaitReplica(t, m, need) {
		return nil
	}
	return m.Server
}

// LikelyReplica is Replica for a lookup. It leaves a brief wait until a connection is borrowed, so that a batch of
// lookups waits only once. The borrowing fails if the replica then turns out to be slow.
func (n *Node) LikelyReplica(t *netloop.Task, need Need) *backend.Server {
	if !need.brief {
		return n.Replica(t, need)
	}
	if m, _ := n.pickReplica(t.Loop(), need); m != nil {
		return m.Server
	}
	return nil
}

// pickReplica returns one that is ready with the needed writes, or else one that is worth waiting for, or nil.
func (n *Node) pickReplica(loop *netloop.Loop, need Need) (_ *member, isReady bool) {
	v := n.view.Load()
	switch {
	case n.unfinished.Load() > 0, len(v.rotation) == 0 && v.reader == nil:
		return nil, false
	case v.reader != nil:
		return v.reader, true
	}
	i := 0
	lot := rand.IntN(v.weight)
	for ; i < len(v.rotation) && lot >= v.rotation[i].weight; i++ {
		lot -= v.rotation[i].weight
	}
	if i == len(v.rotation) { // the rest of the weight is the primary's
		return nil, false
	}
	var awaited *member
	for turn := range v.rotation {
		m := v.rotation[(i+turn)%len(v.rotation)].member
		switch {
		case m.reached.Load() >= need.Mark:
			return m, true
		case awaited != nil:
		case m.isWorthAwaiting(need):
			awaited = m
		default:
			n.startCatchUp(loop, m, need.Mark) // This finds out when it is quick again.
		}
	}
	return awaited, false
}

func (m *member) isWorthAwaiting(need Need) bool {
	return !m.behind.Load() && (!need.brief || !m.slow.Load())
}

// awaitReplica reports whether a replica gets the needed writes in time.
func (n *Node) awaitReplica(t *netloop.Task, m *member, need Need) bool {
	if m.reached.Load() >= need.Mark {
		return true
	}
	n.startCatchUp(t.Loop(), m, need.Mark)
	decided := func() bool { return m.reached.Load() >= need.Mark || !m.isWorthAwaiting(need) }
	if !m.roundEnded.Await(t, t.Loop().Now()+n.view.Load().cfg.ReplicaWait, decided) && t.Interrupt == nil {
		m.behind.Store(true)
	}
	return m.reached.Load() >= need.Mark
}
