package session

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/lease"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/status"
)

// Cluster returns that of the present era.
func (h *Host) Cluster() *lease.Cluster { return h.era.Load().Cluster }

// Clients counts the connections.
func (h *Host) Clients() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.sessions)
}

// each visits every client on its own loop, a few at a time so that the loops go on serving. A loop must not call it.
func (h *Host) each(visit func(*session)) {
	const perTurn = 500
	h.mu.Lock()
	all := slices.Collect(maps.Values(h.sessions))
	h.mu.Unlock()
	byLoop := map[*netloop.Loop][]*session{}
	for _, s := range all {
		byLoop[s.loop] = append(byLoop[s.loop], s)
	}
	for loop, sessions := range byLoop {
		for some := range slices.Chunk(sessions, perTurn) {
			loop.Call(func() {
				for _, s := range some {
					visit(s)
				}
			})
		}
	}
}

func (s *session) secondsSince(when time.Duration) float64 {
	return (s.loop.Now() - when).Round(time.Millisecond).Seconds()
}

// Sessions describes the clients, in the order of their numbers.
func (h *Host) Sessions() (rows []status.Session) {
	h.each(func(s *session) {
		row := status.Session{
			ID: s.ID, Address: s.Address(), Database: s.Database, State: "idle", Seconds: s.secondsSince(s.Active),
			InTransaction: s.Lease.InTransaction(), PinnedBy: append([]string{}, s.Lease.Reasons()...),
		}
		if s.Lease.Settings != nil {
			row.Database = s.Lease.Settings.Database
		}
		if s.runner != nil {
			row.State, row.Shape = "running", s.runner.Shape()
		}
		if s.User != nil {
			row.User = s.User.Name
		} else {
			row.State = "login"
		}
		rows = append(rows, row)
	})
	slices.SortFunc(rows, func(a, b status.Session) int { return cmp.Compare(a.ID, b.ID) })
	return rows
}

// Transactions describes the clients' open ones, the oldest first.
func (h *Host) Transactions() (rows []status.Transaction) {
	h.each(func(s *session) {
		if !s.Lease.InTransaction() {
			return
		}
		row := status.Transaction{State: "idle", Session: s.ID, User: s.User.Name, Seconds: s.secondsSince(cmp.Or(s.TransactionBegan, s.Active))}
		if row.Nodes, row.XID = s.Lease.Branches(); s.busy {
			row.State = "running"
		}
		rows = append(rows, row)
	})
	slices.SortFunc(rows, func(a, b status.Transaction) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return rows
}

// Pins counts the clients that each reason pins.
func (h *Host) Pins() map[string]int {
	counts := map[string]int{}
	for _, reason := range plan.Reasons {
		counts[string(reason)] = 0
	}
	h.each(func(s *session) {
		for i := 0; s.Lease.Pinned() && i < len(plan.Reasons); i++ {
			if s.Lease.PinnedBy(plan.Reasons[i]) {
				counts[string(plan.Reasons[i])]++
			}
		}
	})
	return counts
}
