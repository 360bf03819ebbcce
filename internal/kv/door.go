// Package kv is the kv door: a Redis-compatible server. It joins the commands (package command) to the clients' connections
// (netloop) and to the log and snapshots on disk (persist).
//
// A command runs on the event loop that read it. A client gets its replies in the order of its commands, and gets the reply to a
// write only after the log has stored that write.
package kv

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/kv/command"
	"github.com/carpooldb/carpool/internal/kv/persist"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/status"
)

// A Door is a running store. One goroutine at a time may change it.
type Door struct {
	group     *netloop.Group
	log       *slog.Logger
	config    atomic.Pointer[config.KV]
	server    *command.Server
	storage   *persist.Dir // nil unless the door persists
	perLoop   []*loopState // indexed by event loop
	sessions  *netloop.Registry[*session]
	listeners netloop.Listeners
	addrs     atomic.Pointer[[]string]

	accepted, refused atomic.Int64

	stop        chan struct{}
	maintenance sync.WaitGroup
}

// A loopState is what all the clients of one event loop share. Only that loop changes it.
type loopState struct {
	*command.Call
	pipeline pipeline
	feeds    uint // calls of Feed so far
	latency  status.Histogram
}

// Start loads the data directory, if the door persists, and starts listening.
func Start(group *netloop.Group, cfg *config.KV, log *slog.Logger) (_ *Door, err error) {
	d := &Door{group: group, sessions: netloop.NewRegistry[*session](group), log: log, server: command.NewServer(), stop: make(chan struct{})}
	d.server.Host = d
	d.server.Room = group.Memory.Room
	d.addrs.Store(new([]string))
	d.Reload(cfg)
	if cfg.Persist {
		d.storage, err = persist.Open(cfg.Dir, cfg.Fsync, d.server.NewImage(), log)
		if err != nil {
			return nil, fmt.Errorf("kv.dir: %w (kv.dir or --dir chooses the directory; with persist: false or --persist=false nothing is kept)", err)
		}
		d.server.Storage = d.storage // set after loading, or the replayed commands would be logged again
		d.storage.CompactAsNeeded()
	}
	for range group.Loops() {
		d.perLoop = append(d.perLoop, &loopState{Call: d.server.NewCall()})
	}
	d.maintenance.Go(d.maintain)
	d.listeners, err = group.ListenAll(cfg.Listen, d.accept)
	if err != nil {
		_ = d.Shutdown(context.Background()) // nothing has been written
		return nil, err
	}
	addrs := d.listeners.Addrs()
	d.addrs.Store(&addrs)
	return d, nil
}

// Reload applies the password, the certificate and the limits. A value that CONFIG SET has changed is kept, unless the file has
// changed that setting too.
func (d *Door) Reload(cfg *config.KV) {
	before := cmp.Or(d.config.Swap(cfg), &config.KV{})
	if cfg.Password != before.Password {
		d.server.Password.Store(&cfg.Password)
	}
	if cfg.MaxMemory != before.MaxMemory {
		d.server.MaxMemory.Store(int64(cfg.MaxMemory))
	}
	if cfg.Eviction != before.Eviction {
		d.server.SetEviction(cfg.Eviction)
	}
}

// maintain runs the periodic work, such as deleting expired keys, until the door stops.
func (d *Door) maintain() {
	call := d.server.NewCall()
	heap := newHeapTuner()
	ticker := time.NewTicker(command.UpkeepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			call.Upkeep()
			heap.tick(d.server.Used())
			d.group.Memory.SetStored(d.server.Used())
		case <-d.stop:
			return
		}
	}
}

// Addrs returns the addresses in use, with the chosen ports in place of 0.
func (d *Door) Addrs() []string { return *d.addrs.Load() }

// Parameters returns the settings that only the file can change, as Redis's name for each followed by its value.
func (d *Door) Parameters() []string {
	cfg := d.config.Load()
	port := "0"
	for _, address := range slices.Backward(d.Addrs()) {
		if network, target := config.SplitAddress(address); network == "tcp" {
			_, port, _ = net.SplitHostPort(target)
		}
	}
	logs := "no"
	dir := ""
	if cfg.Persist {
		logs = "yes"
		dir = cfg.Dir
	}
	return []string{"port", port, "maxclients", strconv.Itoa(cfg.MaxClients), "dir", dir, "appendonly", logs, "appendfsync", cfg.Fsync}
}

// Clients counts the clients that are connected now, and all that were ever accepted or refused.
func (d *Door) Clients() (connected, accepted, refused int64) {
	return d.sessions.Len(), d.accepted.Load(), d.refused.Load()
}

// Status returns the door's statistics. Any goroutine may call it.
func (d *Door) Status(countKeys bool) status.KV {
	kv := d.server.Status(countKeys)
	kv.Clients = d.sessions.Len()
	for _, shared := range d.perLoop {
		shared.latency.AddTo(&kv.Latency)
	}
	return kv
}

// EachClient calls visit for every client, on that client's loop, and waits. An event loop must not call it.
func (d *Door) EachClient(visit func(*command.Client)) {
	d.sessions.Each(func(s *session) { visit(s.client) })
}

// Panicked logs a panic that ended one command.
func (d *Door) Panicked(cause any) {
	d.log.Error("internal error", "panic", cause, "stack", string(debug.Stack()))
}

// Shutdown lets the commands under way finish, until ctx ends, and then closes the files.
func (d *Door) Shutdown(ctx context.Context) error {
	d.listeners.Close()
	_ = d.sessions.Drain(ctx, (*session).drain) // A client that is cut off loses nothing that was acknowledged.
	d.group.Each(func(loop *netloop.Loop) { d.perLoop[loop.Index()].Close() })
	close(d.stop)
	d.maintenance.Wait()
	if d.storage != nil {
		return d.storage.Close()
	}
	return nil
}
