package main

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"sync"

	"github.com/carpooldb/carpool/internal/admin"
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/ingest"
	"github.com/carpooldb/carpool/internal/ingest/sink"
	"github.com/carpooldb/carpool/internal/kv"
	"github.com/carpooldb/carpool/internal/mysql"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A proxy is the network core and the doors that run on it.
type proxy struct {
	group   *netloop.Group
	mysql   *mysql.Door
	kv      *kv.Door
	ingest  *ingest.Door
	console *admin.Console
	api     *admin.Server
}

// startProxy takes the file that cfg was read from, if any, and the level that log goes by.
func startProxy(cfg *config.Config, path string, log *slog.Logger, level *slog.LevelVar) (*proxy, error) {
	group, err := netloop.Start(netloop.Options{
		Loops:    loopsFor(cfg, runtime.GOMAXPROCS(0)),
		Driver:   netloop.Driver(cfg.Network.Driver),
		NoDelay:  cfg.Network.TCPNoDelay,
		BusyPoll: cfg.Network.BusyPoll,
		Gather:   cfg.Network.Gather,
		Log:      log,
	})
	if err != nil {
		return nil, err
	}
	// A loop keeps its processor while it waits. With none spare, the runtime keeps taking them back.
	if wanted := len(group.Loops()) + 2; runtime.GOMAXPROCS(0) < wanted {
		runtime.GOMAXPROCS(wanted)
	}
	p := &proxy{group: group}
	if err := p.open(cfg, path, log, level); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// loopsFor leaves half of the cores to others. The MySQL door takes fewer still, since a few busy loops merge
// more than many idle ones, but two where it can: a lone loop stalls everything when it is preempted.
func loopsFor(cfg *config.Config, cores int) int {
	const most = 16
	loops := min(max(cores/2, 1), most)
	if cfg.MySQL != nil {
		loops = min(loops, max(cores/4, 2))
	}
	return cmp.Or(cfg.Network.Loops, loops)
}

func (p *proxy) open(cfg *config.Config, path string, log *slog.Logger, level *slog.LevelVar) (err error) {
	var backends ingest.Backends
	var doors admin.Doors
	if cfg.KV != nil {
		if p.kv, err = kv.Start(p.group, cfg.KV, log); err != nil {
			return err
		}
		doors.KV, backends.KV = p.kv.Status, func() sink.Store { return p.kv.NewCaller() }
	}
	if cfg.MySQL != nil {
		if p.mysql, err = mysql.Start(p.group, cfg.MySQL, log); err != nil {
			return err
		}
		doors.MySQL, backends.MySQL = p.mysql, p.mysql.Connect
	}
	if cfg.Ingest != nil {
		if p.ingest, err = ingest.Start(p.group, cfg.Ingest, backends, log); err != nil {
			return err
		}
		doors.Topics = p.ingest.Topics
	}
	if p.console = admin.NewConsole(doors, cfg, path, log, level); p.mysql != nil {
		p.mysql.SetConsole(p.console.Run)
	}
	p.api, err = p.console.Serve()
	return err
}

// A listener is one address of a door.
type listener struct{ door, address string }

func (p *proxy) listeners() (all []listener) {
	add := func(door string, addresses []string) {
		for _, address := range addresses {
			all = append(all, listener{door, address})
		}
	}
	if p.mysql != nil {
		add("mysql", p.mysql.Addrs())
	}
	if p.kv != nil {
		add("kv", p.kv.Addrs())
	}
	if p.ingest != nil {
		add("ingest", p.ingest.Addrs())
	}
	add("admin", p.api.Addrs)
	return all
}

func (p *proxy) reload(load func() (*config.Config, error)) error {
	var cfg *config.Config
	err := p.console.Reload(func() (_ *config.Config, err error) {
		cfg, err = load()
		return cfg, err
	})
	if err == nil && p.kv != nil {
		p.kv.Reload(cfg.KV)
	}
	if err == nil && p.ingest != nil {
		err = p.ingest.Reload(cfg.Ingest)
	}
	return err
}

// shutdown lets clients finish until ctx ends. It returns only a failure to store.
func (p *proxy) shutdown(ctx context.Context) (err error) {
	defer p.group.Close()
	if p.console != nil {
		p.console.Stop()
	}
	if p.api != nil { // which answers offline meanwhile
		defer p.api.Close()
	}
	if p.ingest != nil { // which writes through the others
		p.ingest.Shutdown(ctx)
	}
	var doors sync.WaitGroup
	if p.mysql != nil {
		doors.Go(func() { _ = p.mysql.Shutdown(ctx) }) // it can only report that ctx ended
	}
	if p.kv != nil {
		doors.Go(func() { err = p.kv.Shutdown(ctx) })
	}
	doors.Wait()
	return err
}

// close waits for no client.
func (p *proxy) close() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = p.shutdown(ctx) // the start has failed, or there is no kv door
}
