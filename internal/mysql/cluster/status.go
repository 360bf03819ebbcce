package cluster

import (
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/status"
)

// Status describes the node's servers. t must be on its home loop. A lone server, which is not watched, is asked now.
func (n *Node) Status(t *netloop.Task) (servers []status.Server) {
	v := n.view.Load()
	for i, m := range v.members {
		r, reason := m.reading, m.unfit
		if len(v.members) == 1 {
			r, reason = probe(t, m.Server), ""
		}
		s := status.Server{Node: n.Name, Address: m.Address, Role: status.Replica, State: status.Up, Weight: m.weight, Reason: reason}
		if s.LagKnown = r.taken && r.failure == nil && r.stopped == "" && !r.writable; s.LagKnown {
			s.Lag = m.lagged.Round(time.Millisecond).Seconds()
		}
		if r.taken {
			s.CheckedAt = time.Now().Add(r.at - t.Loop().Now()).Round(time.Millisecond)
		}
		if m == v.latest || i == 0 && !slices.Contains(v.members, v.latest) {
			s.Role, s.Weight, s.Lag, s.Reason = status.Primary, v.node.PrimaryWeight, 0, v.outage
		}
		switch {
		case backend.IsGone(r.failure):
			s.State, s.Reason = status.Down, r.failure.Error()
		case s.Reason == "" && r.failure != nil && !wire.HasCode(r.failure, wire.CodeTooManyConnections): // a full server still serves the pool
			s.State, s.Reason = status.Unfit, r.failure.Error()
		case s.Reason != "":
			s.State = status.Unfit
		}
		if slices.Contains(v.node.Drained, m.Address) {
			s.State = status.Drained
		}
		servers = append(servers, s)
	}
	return servers
}

// Claims reports whether a server that is not yet a node's would claim to be its primary.
func Claims(t *netloop.Task, node *config.Node, address string) bool {
	server := backend.NewServer(address, node, 0, func(error) {})
	defer server.Close()
	r := probe(t, server)
	return r.writable && (r.groupPrimary || !r.grouped)
}
