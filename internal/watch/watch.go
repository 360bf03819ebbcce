// Package watch follows a running proxy: its metrics, its recent history, and profiles of its worst moments.
package watch

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/status"
)

// MySQL is that door. The last three ask its servers.
type MySQL interface {
	Totals() status.Totals
	Pools() []status.Pool
	Pins() map[string]int
	ServersOf(node string) []status.Server
	DoubtfulOn(node string) []status.Transaction
	CountersOf(node, address string) map[string]float64
}

// Doors are nil where they are not open.
type Doors struct {
	MySQL  MySQL
	KV     func(countKeys bool) status.KV
	Topics func() []status.Topic
}

// A Watch is safe for any goroutine.
type Watch struct {
	Doors
	version string
	online  func() bool

	servers  recent[[]status.Server]
	doubtful recent[[]status.Transaction]
	counters recent[map[string]float64]
	history  history
	// Profiles are those that were saved.
	Profiles *Profiles
}

// New takes ways to ask for what can change.
func New(doors Doors, version string, online func() bool, settings func() config.Profiles, log *slog.Logger) *Watch {
	w := &Watch{Doors: doors, version: version, online: online, Profiles: &Profiles{settings: settings, log: log}}
	if m := doors.MySQL; m != nil {
		w.servers.ask = func(p place) []status.Server { return m.ServersOf(p.node) }
		w.doubtful.ask = func(p place) []status.Transaction { return m.DoubtfulOn(p.node) }
		w.counters.ask = func(p place) map[string]float64 { return m.CountersOf(p.node, p.server) }
	}
	return w
}

// Run takes a sample every second until ctx ends.
func (w *Watch) Run(ctx context.Context) {
	defer w.Profiles.saving.Wait()
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for before := w.read(); ; {
		select {
		case <-ticker.C:
			now := w.read()
			w.Profiles.consider(ctx, w.history.add(now.since(before)))
			before = now
		case <-ctx.Done():
			return
		}
	}
}

// Obstacles says why the proxy cannot do all its work, if it cannot.
func (w *Watch) Obstacles() (obstacles []string) {
	if !w.online() {
		obstacles = append(obstacles, "it is offline or stopping")
	}
	if w.KV != nil && w.KV(false).Failure != "" {
		obstacles = append(obstacles, "the kv door cannot write to its directory")
	}
	if w.MySQL == nil {
		return obstacles
	}
	nodes, _ := w.places()
	answers := w.servers.refresh(nodes).await(time.Now().Add(patience), readyFor)
	for _, p := range nodes {
		if !slices.ContainsFunc(answers[p], func(s status.Server) bool { return s.Role == status.Primary && s.State == status.Up }) {
			obstacles = append(obstacles, "node "+p.node+" has no primary that is known to be up")
		}
	}
	return obstacles
}

func (w *Watch) places() (nodes, servers []place) {
	for _, pool := range w.MySQL.Pools() {
		nodes, servers = append(nodes, place{node: pool.Node}), append(servers, place{pool.Node, pool.Address})
	}
	return slices.Compact(nodes), servers
}
