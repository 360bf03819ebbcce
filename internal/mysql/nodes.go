package mysql

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

// configureNodes returns the file's nodes, which are the former ones where the names match.
func (d *Door) configureNodes(cfg *config.MySQL, former []*cluster.Node, log *slog.Logger) []*cluster.Node {
	nodes := make([]*cluster.Node, len(cfg.Nodes))
	for i, node := range cfg.Nodes {
		if at := slices.IndexFunc(former, func(n *cluster.Node) bool { return n.Name == node.Name }); at >= 0 {
			nodes[i] = former[at]
		} else {
			nodes[i] = cluster.NewNode(node.Name, d.home, log)
			if former != nil {
				nodes[i].AssumeWritten()
			}
		}
		nodes[i].Configure(cfg, &cfg.Nodes[i])
	}
	return nodes
}

func closeNodes(nodes, except []*cluster.Node) {
	for _, node := range nodes {
		if !slices.Contains(except, node) {
			node.Close()
		}
	}
}

func (d *Door) newCluster(cfg *config.MySQL, nodes []*cluster.Node) *txn.Cluster {
	layout := shard.NewLayout(cfg)
	return &txn.Cluster{
		Layout: layout, LockWait: cfg.CrossNodeLockWait,
		Coordinator: &xa.Coordinator{Nodes: nodes, Ledger: ledger.New(layout, nodes, d.memory), Log: d.log},
	}
}

// verifyLayout leaves a node that cannot be reached to be verified before its first use.
func (d *Door) verifyLayout(servers *txn.Cluster) error {
	if len(servers.Rules) == 0 {
		return nil
	}
	failures := make([]error, len(servers.Nodes))
	var running []<-chan struct{}
	for node := range servers.Nodes {
		running = append(running, d.home.Spawn(func(t *netloop.Task) { failures[node] = servers.Ledger.Verify(t, node) }))
	}
	for _, ended := range running {
		<-ended
	}
	if i := slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, ledger.ErrLayoutChanged) }); i >= 0 {
		return failures[i]
	}
	return nil
}

// startBackgroundWork points the background work at a cluster. With one node there is no transaction to recover. With
// several there can be even without rules, since a hint sends a write to any node.
func (d *Door) startBackgroundWork(cfg *config.MySQL, servers *txn.Cluster) {
	d.fleet.SetNode(servers.Nodes[servers.Default])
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
