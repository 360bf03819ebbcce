// Package mysql is the MySQL door: it joins the listeners, the clients' sessions and the servers.
package mysql

import (
	"context"
	"errors"
	"log/slog"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/lease"
	"github.com/carpooldb/carpool/internal/mysql/ledger"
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

// Start listens on the configured addresses. It refuses rules that do not match the stored tables.
func Start(group *netloop.Group, cfg *config.MySQL, log *slog.Logger) (*Door, error) {
	cluster := &lease.Cluster{Layout: shard.NewLayout(cfg)}
	for _, node := range cfg.Nodes {
		cluster.Servers = append(cluster.Servers, backend.NewServer(node, cfg.PoolWaitTimeout))
	}
	cluster.Ledger, cluster.Log = ledger.New(cluster.Layout, cluster.Servers), log
	if err := verifyLayout(group.Loops()[0], cluster); err != nil {
		return nil, err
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

// verifyLayout leaves a node that cannot be reached to be verified before its first use.
func verifyLayout(loop *netloop.Loop, cluster *lease.Cluster) error {
	if len(cluster.Rules) == 0 {
		return nil
	}
	results := make(chan error, len(cluster.Servers))
	for node := range cluster.Servers {
		loop.Post(func() {
			loop.Go(netloop.JobFunc(func(t *netloop.Task) {
				var err error
				defer func() { results <- err }()
				err = cluster.Ledger.Verify(t, node)
			}))
		})
	}
	var changed error
	for range cluster.Servers {
		if err := <-results; errors.Is(err, ledger.ErrLayoutChanged) {
			changed = err
		}
	}
	return changed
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
