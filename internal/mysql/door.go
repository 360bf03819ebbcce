// Package mysql is the MySQL door: it joins the listeners, the clients' sessions and the servers.
package mysql

import (
	"context"
	"log/slog"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/lease"
	"github.com/carpooldb/carpool/internal/mysql/session"
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A Door is a running MySQL proxy.
type Door struct {
	group     *netloop.Group
	host      *session.Host
	listeners []*netloop.Listener
}

// Start listens on the configured addresses. It connects to the servers only when a client needs them.
func Start(group *netloop.Group, cfg *config.MySQL, log *slog.Logger) (*Door, error) {
	cluster := &lease.Cluster{Layout: shard.NewLayout(cfg)}
	for _, node := range cfg.Nodes {
		cluster.Servers = append(cluster.Servers, backend.NewServer(node, cfg.PoolWaitTimeout))
	}
	d := &Door{group: group, host: session.NewHost(cfg, cluster, group.Loops(), log)}
	for _, address := range cfg.Listen {
		ln, err := group.Listen(address, d.host.Accept)
		if err != nil {
			d.stopListening()
			return nil, err
		}
		d.listeners = append(d.listeners, ln)
	}
	return d, nil
}

// Addrs returns the addresses in use, with the chosen ports in place of 0.
func (d *Door) Addrs() []string {
	addresses := make([]string, len(d.listeners))
	for i, ln := range d.listeners {
		addresses[i] = ln.Addr()
	}
	return addresses
}

func (d *Door) stopListening() {
	for _, ln := range d.listeners {
		ln.Close()
	}
}

// Shutdown lets statements and transactions finish, until ctx ends. Closing the group cuts off the rest.
func (d *Door) Shutdown(ctx context.Context) (err error) {
	d.stopListening()
	select {
	case <-d.host.Drain():
	case <-ctx.Done():
		err = ctx.Err()
	}
	d.group.Each(func(loop *netloop.Loop) {
		for _, server := range d.host.Cluster.Servers {
			server.CloseIdle(loop)
		}
	})
	return err
}
