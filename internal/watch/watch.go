// Package watch follows a running proxy: its metrics, its recent history, and profiles of its worst moments.
package watch

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/status"
)

// MySQL is that door. The last three ask its servers.
type MySQL interface {
	Totals() status.Totals
	Pools() []status.Pool
	Pins() map[string]int
	Servers() []status.Server
	Doubtful() []status.Transaction
	ServerCounters() []status.ServerCounters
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
	counters recent[[]status.ServerCounters]
	history  history
	// Profiles are those that were saved.
	Profiles *Profiles
}

// New takes ways to ask for what can change.
func New(doors Doors, version string, online func() bool, settings func() config.Profiles, log *slog.Logger) *Watch {
	w := &Watch{Doors: doors, version: version, online: online, Profiles: &Profiles{settings: settings, log: log}}
	if m := doors.MySQL; m != nil {
		w.servers.ask, w.doubtful.ask, w.counters.ask = m.Servers, m.Doubtful, m.ServerCounters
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
	servers := w.servers.refresh().await(time.Now().Add(patience))
	for _, pool := range w.MySQL.Pools() {
		serves := func(s status.Server) bool {
			return s.Node == pool.Node && s.Role == status.Primary && s.State == status.Up
		}
		if !slices.ContainsFunc(servers, serves) {
			obstacles = append(obstacles, "node "+pool.Node+" has no primary that is up")
		}
	}
	return slices.Compact(obstacles)
}

const (
	// A scrape must not wait for a server that hangs, since that is when it is needed.
	patience = 750 * time.Millisecond
	freshFor = time.Second
)

// A recent is the latest answer to a question that may be slow. It is asked once at a time.
type recent[T any] struct {
	ask func() T

	mu       sync.Mutex
	value    T
	answered time.Time
	asking   chan struct{} // nil unless it is under way
}

func (r *recent[T]) refresh() *recent[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.asking == nil && time.Since(r.answered) > freshFor {
		r.asking = make(chan struct{})
		go func() {
			value := r.ask()
			r.mu.Lock()
			defer r.mu.Unlock()
			close(r.asking)
			r.value, r.answered, r.asking = value, time.Now(), nil
		}()
	}
	return r
}

// await falls back on the last answer.
func (r *recent[T]) await(deadline time.Time) T {
	r.mu.Lock()
	asking := r.asking
	if r.mu.Unlock(); asking != nil {
		select {
		case <-asking:
		case <-time.After(time.Until(deadline)):
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.value
}
