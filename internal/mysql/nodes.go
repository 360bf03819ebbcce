package mysql

import (
	"log/slog"
	"slices"
	"sync"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/meta/fleet"
	"github.com/carpooldb/carpool/internal/mysql/meta/layouts"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A nodeSet is the nodes of one configuration, and the watcher of each one's stored layout.
type nodeSet struct {
	nodes    []*cluster.Node
	watchers []*layouts.Watcher
}

// configureNodes returns the file's nodes, which are the former ones where the names match.
func configureNodes(cfg *config.MySQL, former nodeSet, home *netloop.Loop, proxy *layouts.Proxy, log *slog.Logger) (set nodeSet) {
	for i, listed := range cfg.Nodes {
		if at := slices.IndexFunc(former.nodes, func(n *cluster.Node) bool { return n.Name == listed.Name }); at >= 0 {
			set.nodes = append(set.nodes, former.nodes[at])
			set.watchers = append(set.watchers, former.watchers[at])
		} else {
			node := cluster.NewNode(listed.Name, home, log)
			if former.nodes != nil {
				node.AssumeWritten()
			}
			set.nodes = append(set.nodes, node)
			set.watchers = append(set.watchers, proxy.Watch(node))
		}
		set.nodes[i].Configure(cfg, &cfg.Nodes[i])
	}
	return set
}

// close ends the nodes that are not also in kept.
func (set nodeSet) close(kept nodeSet) {
	var leaving sync.WaitGroup
	for _, w := range set.watchers {
		if !slices.Contains(kept.watchers, w) {
			leaving.Go(w.Stop)
		}
	}
	leaving.Wait()
	for _, node := range set.nodes {
		if !slices.Contains(kept.nodes, node) {
			node.Close()
		}
	}
}

func (set nodeSet) newCluster(cfg *config.MySQL, proxy *layouts.Proxy, memory *ledger.Memory, log *slog.Logger) *txn.Cluster {
	wanted := shard.NewLayout(cfg)
	records := ledger.New(set.nodes, memory)
	resolver := proxy.NewResolver(wanted, set.watchers, records, log)
	records.HoldRule = resolver.HoldRule
	return &txn.Cluster{
		Topology:    wanted.Topology,
		Coordinator: &xa.Coordinator{Nodes: set.nodes, Ledger: records, Log: log},
		Layouts:     resolver,
		LockWait:    cfg.CrossNodeLockWait,
	}
}

// ReviewLayout compares a configuration with what is stored on its nodes, as a start or a reload does. It uses
// connections of its own, and changes nothing.
func ReviewLayout(loop *netloop.Loop, cfg *config.MySQL) layouts.Review {
	return reviewLayout(loop, cfg, layouts.NewProxy(&fleet.Fleet{}))
}

func reviewLayout(loop *netloop.Loop, cfg *config.MySQL, proxy *layouts.Proxy) (review layouts.Review) {
	silent := slog.New(slog.DiscardHandler)
	trial := configureNodes(cfg, nodeSet{}, loop, proxy, silent)
	defer trial.close(nodeSet{})
	resolver := trial.newCluster(cfg, proxy, nil, silent).Layouts
	<-loop.Spawn(func(t *netloop.Task) { review = resolver.Review(t) })
	return review
}

// adoptLayout writes the records that a review found wanting, and keeps this proxy's copy of them up to date.
func (d *Door) adoptLayout(servers *txn.Cluster, review layouts.Review) {
	for _, warning := range review.Warnings {
		d.log.Warn("the stored layout is not the configuration's", "detail", warning)
	}
	d.fleet.SetNode(servers.Nodes[servers.Default])
	<-d.home.Spawn(func(t *netloop.Task) { servers.Layouts.Apply(t, review) })
	for _, w := range d.nodes.watchers {
		w.Start(d.home)
	}
}

// startRecovery points the recovery at a cluster. With one node there is no transaction to recover. With several there
// can be even without rules, since a hint sends a write to any node.
func (d *Door) startRecovery(cfg *config.MySQL, servers *txn.Cluster) {
	d.stopRecovery()
	if len(servers.Nodes) > 1 {
		d.recovery = &xa.Recovery{Coordinator: servers.Coordinator, Interval: cfg.RecoveryInterval, Retention: cfg.DecisionRetention}
		d.home.Call(func() { d.recovery.Start(d.home) })
	}
}

func (d *Door) stopRecovery() {
	if d.recovery != nil {
		d.home.Call(d.recovery.Stop)
		d.recovery = nil
	}
}
