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

// Status describes the node's servers. t must be on the node's home loop. A lone server has no periodic checks,
// so it is checked now.
func (n *Node) Status(t *netloop.Task) (servers []status.Server) {
	v := n.view.Load()
	for i, m := range v.members {
		h := m.health
		s := status.Server{Node: n.Name, Address: m.Address, Role: status.Replica, State: status.Up, Reason: m.unfit}
		if len(v.members) == 1 {
			h = checkHealth(t, m.Server)
			s.Reason = ""
		}
		if h.checked {
			s.CheckedAt = time.Now().Add(h.checkedAt - t.Loop().Now()).Round(time.Millisecond)
		}
		s.Weight = m.weight
		s.LagKnown = h.checked && h.failure == nil && h.stopped == "" && !h.claim.Writable
		if m == v.lastPrimary || i == 0 && !slices.Contains(v.members, v.lastPrimary) {
			s.Role = status.Primary
			s.Weight = v.node.PrimaryWeight
			s.Reason = v.outage
		} else if s.LagKnown {
			s.Lag = m.lag.Round(time.Millisecond).Seconds()
		}
		switch {
		case backend.IsGone(h.failure):
			s.State, s.Reason = status.Down, h.failure.Error()
		case s.Reason == "" && h.failure != nil && !wire.HasCode(h.failure, wire.CodeTooManyConnections): // a full server still serves the pool
			s.State, s.Reason = status.Unfit, h.failure.Error()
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

// Claims reports whether a server that is about to be added to a node would claim to be its primary.
func Claims(t *netloop.Task, node *config.Node, address string) bool {
	server := backend.NewServer(address, node, 0, func(error) {})
	defer server.Close()
	return checkHealth(t, server).claim.ClaimsPrimary()
}
