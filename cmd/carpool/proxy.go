package main

import (
	"context"
	"log/slog"
	"runtime"

	"github.com/carpooldb/carpool/internal/admin"
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A proxy is the network core and the doors that run on it.
type proxy struct {
	group   *netloop.Group
	mysql   *mysql.Door
	console *admin.Console
	api     *admin.Server
}

// startProxy takes the file that cfg was read from, if any, and the level that log goes by.
func startProxy(cfg *config.Config, path string, log *slog.Logger, level *slog.LevelVar) (*proxy, error) {
	group, err := netloop.Start(netloop.Options{
		Loops:    cfg.Network.Loops,
		Driver:   netloop.Driver(cfg.Network.Driver),
		NoDelay:  cfg.Network.TCPNoDelay,
		BusyPoll: cfg.Network.BusyPoll,
		Log:      log,
	})
	if err != nil {
		return nil, err
	}
	// A loop keeps its processor while it waits. With none spare, the runtime keeps taking them back.
	if wanted := len(group.Loops()) + 2; runtime.GOMAXPROCS(0) < wanted {
		runtime.GOMAXPROCS(wanted)
	}
	door, err := mysql.Start(group, cfg.MySQL, log)
	if err != nil {
		group.Close()
		return nil, err
	}
	p := &proxy{group: group, mysql: door, console: admin.NewConsole(door, cfg, path, log, level)}
	door.SetConsole(p.console.Run)
	if p.api, err = p.console.Serve(); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *proxy) mysqlAddresses() []string { return p.mysql.Addrs() }

// shutdown lets clients finish until ctx ends.
func (p *proxy) shutdown(ctx context.Context) error {
	defer p.group.Close()
	if p.console.Stop(); p.api != nil { // which answers offline meanwhile
		defer p.api.Close()
	}
	return p.mysql.Shutdown(ctx)
}

// close waits for no client.
func (p *proxy) close() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = p.shutdown(ctx) // it can only report the clients that were cut off
}
