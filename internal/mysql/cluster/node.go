// Package cluster follows the servers of each node: which one is the primary,
// and which replicas may answer a read. It never changes a server's role.
package cluster

import (
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A Node is the servers that hold one part of the data. Every loop shares it.
type Node struct {
	Name string
	slot int // in Marks
	home *netloop.Loop
	log  *slog.Logger

	view       atomic.Pointer[view]
	closed     atomic.Bool
	changed    netloop.Signal
	hurried    netloop.Signal
	troubledAt atomic.Int64 // in Unix nanoseconds
	retiredAt  atomic.Int64
	debts      atomic.Int32
	indebtedAt atomic.Int64  // on the loops' clock
	born       atomic.Uint64 // the mark of its arrival by a reload
	floor      atomic.Uint64 // the mark of the latest commit that recovery made

	// Only the home loop uses these.
	cfg     *config.MySQL
	node    *config.Node
	members []*member
	samples []sample
}

// A view is what was last concluded of a node. It never changes.
type view struct {
	cfg     *config.MySQL
	node    *config.Node
	members []*member
	// primary is nil during an outage, and incumbent is then the last one, if it still answers.
	primary, incumbent *member
	latest             *member // to have been the primary
	// While several servers claim to be the primary, standIn may answer what a replica could.
	disputed bool
	standIn  *member
	// drained is set if the primary takes no new work.
	drained bool
	// deciding is set until every server has been asked once.
	deciding bool
	outage   string        // why there is no primary
	since    time.Duration // when there last was one
	rotation []share
	weight   int // of the rotation and the primary
}

type share struct {
	*member
	weight int
}

var slots atomic.Int32

// NewNode returns a node that is watched from home once it is configured.
func NewNode(name string, home *netloop.Loop, log *slog.Logger) *Node {
	n := &Node{Name: name, slot: int(slots.Add(1)) % markSlots, home: home, log: log.With("node", name)}
	n.view.Store(&view{})
	return n
}

// Configure gives the node its servers. Those that it had keep their connections. A loop must not call it.
func (n *Node) Configure(cfg *config.MySQL, node *config.Node) {
	n.home.Call(func() {
		former := n.members
		n.cfg, n.node, n.members = cfg, node, nil
		for _, listed := range node.Servers() {
			var m *member
			if i := slices.IndexFunc(former, func(m *member) bool { return m.Address == listed.Address }); i >= 0 {
				m = former[i]
				m.Reconfigure(node, cfg.PoolWaitTimeout)
			} else {
				m = &member{}
				m.Server = backend.NewServer(listed.Address, node, cfg.PoolWaitTimeout, func(err error) { n.troubled(m, err) })
			}
			m.weight, n.members = listed.Weight, append(n.members, m)
		}
		for _, m := range former {
			if !slices.Contains(n.members, m) {
				m.Close()
			}
		}
		for _, m := range n.members {
			if len(n.members) > 1 && !m.watched {
				m.watched, m.reading = true, reading{}
				n.home.Go(netloop.JobFunc(func(t *netloop.Task) { n.watch(t, m) }))
			}
		}
		n.decide()
		n.hurried.Broadcast()
	})
}

// Close stops watching. Clients that still use the node find it as it last was. A loop must not call it.
func (n *Node) Close() {
	n.home.Call(func() {
		for _, m := range n.members {
			m.Close()
		}
		n.members = nil
		n.closed.Store(true)
		n.hurried.Broadcast()
	})
}

// Closed reports whether the node is no longer watched.
func (n *Node) Closed() bool { return n.closed.Load() }

// Config returns the node's part of the file.
func (n *Node) Config() *config.Node { return n.view.Load().node }

// Replicated reports whether another server could become the primary.
func (n *Node) Replicated() bool { return len(n.view.Load().members) > 1 }

// Servers lists all the node's servers, whatever their state.
func (n *Node) Servers() (servers []*backend.Server) {
	for _, m := range n.view.Load().members {
		servers = append(servers, m.Server)
	}
	return servers
}

// Has reports whether a server is still one of the configuration's.
func (n *Node) Has(server *backend.Server) bool {
	return !n.Closed() && slices.ContainsFunc(n.view.Load().members, func(m *member) bool { return m.Server == server })
}

// Retire stops the reuse of the connections that are open now.
func (n *Node) Retire() {
	for _, s := range n.Servers() {
		s.Retire()
	}
}

func (n *Node) String() string {
	if servers := n.Servers(); len(servers) == 1 {
		return servers[0].String()
	}
	return "node " + n.Name
}

// TroubledSince reports whether a node that can fail over has shown a sign of doing so.
func (n *Node) TroubledSince(when time.Time) bool {
	return n.Replicated() && n.troubledAt.Load() >= when.UnixNano()
}

func (n *Node) troubled(m *member, err error) {
	if n.Replicated() {
		if !m.down.Load() { // which is no news
			n.hurry()
		}
		return
	}
	// The address may be a service's name, which now leads to another server.
	now := time.Now().UnixNano()
	if last := n.retiredAt.Load(); backend.IsDemoted(err) && now-last > int64(time.Second) && n.retiredAt.CompareAndSwap(last, now) {
		m.Retire()
	}
}

func (n *Node) hurry() {
	if now := time.Now().UnixNano(); now-n.troubledAt.Swap(now) >= int64(hurryTime) {
		n.hurried.Broadcast()
	}
}
