// Package kv is the kv door: a Redis-compatible store, joined to its listeners and its files.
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
	storage   *persist.Dir // nil without a directory
	desks     []*desk      // by loop
	sessions  *netloop.Roster[*session]
	listeners netloop.Listeners
	addrs     atomic.Pointer[[]string]

	accepted, refused atomic.Int64

	stop   chan struct{}
	upkeep sync.WaitGroup
}

// A desk is what the clients of one loop share.
type desk struct {
	*command.Call
	pipeline pipeline
	feeds    uint
	latency  status.Histogram
}

// Start loads the directory, if there is one, and listens.
func Start(group *netloop.Group, cfg *config.KV, log *slog.Logger) (_ *Door, err error) {
	d := &Door{group: group, sessions: netloop.NewRoster[*session](group), log: log, server: command.NewServer(), stop: make(chan struct{})}
	d.server.Host = d
	d.addrs.Store(new([]string))
	if d.Reload(cfg); cfg.Dir != "" {
		if d.storage, err = persist.Open(cfg.Dir, cfg.Fsync, d.server.NewImage(), log); err != nil {
			return nil, fmt.Errorf("kv.dir: %w", err)
		}
		d.server.Storage = d.storage // only now, or the replay would be logged again
		d.storage.CompactAsNeeded()
	}
	for range group.Loops() {
		d.desks = append(d.desks, &desk{Call: d.server.NewCall()})
	}
	d.upkeep.Go(d.keepUp)
	if d.listeners, err = group.ListenAll(cfg.Listen, d.accept); err != nil {
		_ = d.Shutdown(context.Background()) // nothing has been written
		return nil, err
	}
	addrs := d.listeners.Addrs()
	d.addrs.Store(&addrs)
	return d, nil
}

// Reload applies the password, the certificate and the limits. What CONFIG SET has changed stays, unless the file's value is new.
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

func (d *Door) keepUp() {
	call, heap, ticker := d.server.NewCall(), newHeapKeeper(), time.NewTicker(command.UpkeepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			call.Upkeep()
			heap.follow(d.server.Used())
		case <-d.stop:
			return
		}
	}
}

// Addrs returns the addresses in use, with the chosen ports in place of 0.
func (d *Door) Addrs() []string { return *d.addrs.Load() }

// Parameters returns settings by Redis's names, each followed by its value.
func (d *Door) Parameters() []string {
	cfg, port := d.config.Load(), "0"
	for _, address := range slices.Backward(d.Addrs()) {
		if network, target := config.SplitAddress(address); network == "tcp" {
			_, port, _ = net.SplitHostPort(target)
		}
	}
	logs := map[bool]string{true: "yes", false: "no"}[cfg.Dir != ""]
	return []string{"port", port, "maxclients", strconv.Itoa(cfg.MaxClients), "dir", cfg.Dir, "appendonly", logs, "appendfsync", cfg.Fsync}
}

// Clients counts those connected now, and all that were accepted or refused.
func (d *Door) Clients() (connected, accepted, refused int64) {
	return d.sessions.Len(), d.accepted.Load(), d.refused.Load()
}

// Status is for any goroutine.
func (d *Door) Status(countKeys bool) status.KV {
	kv := d.server.Status(countKeys)
	kv.Clients = d.sessions.Len()
	for _, desk := range d.desks {
		desk.latency.AddTo(&kv.Latency)
	}
	return kv
}

// EachClient visits every client on its loop. A loop must not call it.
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
	d.sessions.Drain(ctx, (*session).leave)
	d.group.Each(func(loop *netloop.Loop) { d.desks[loop.Index()].Close() })
	close(d.stop)
	if d.upkeep.Wait(); d.storage != nil {
		return d.storage.Close()
	}
	return nil
}
