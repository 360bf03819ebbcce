package planner

import (
	"errors"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/meta/catalog"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A tableSource is the plan.Catalog of one plan. It notes each description that it gives out.
type tableSource struct {
	task    *netloop.Task
	catalog *catalog.Catalog
	cluster *txn.Cluster
	node    *cluster.Node // which has the tables without a rule
	used    []catalog.Snapshot
}

func (p *Planner) newTableSource(t *netloop.Task, node int) *tableSource {
	return &tableSource{task: t, catalog: p.catalog, cluster: p.cluster, node: p.cluster.Servers[node]}
}

func (s *tableSource) Known(database, name string) *schema.Table {
	ref := s.catalog.Peek(catalog.Name{Node: s.node, Database: database, Table: name})
	s.used = append(s.used, ref)
	return ref.Table
}

func (s *tableSource) Table(database, name string) (*schema.Table, error) {
	return s.await(database, name, "")
}

func (s *tableSource) await(database, name, shardKey string) (*schema.Table, error) {
	ref, err := s.catalog.Get(s.task, catalog.Name{Node: s.node, Database: database, Table: name, ShardKey: shardKey})
	s.used = append(s.used, ref)
	return ref.Table, err
}

func (s *tableSource) Sharded(rule *shard.Rule) (*schema.Table, error) {
	records := s.cluster.Ledger
	for _, node := range rule.On {
		if err := records.Verify(s.task, node); errors.Is(err, ledger.ErrLayoutChanged) {
			return nil, err
		}
	}
	table, err := s.await(rule.Database, rule.Model.Table, rule.Key)
	if table != nil || err != nil || rule.Model.Number >= 0 {
		return table, err
	}
	// Shards that were made without the proxy have no model yet.
	shards, err := records.Shards(s.task, rule, shard.All())
	if err != nil || len(shards) == 0 || records.Clone(s.task, rule, shards[0], rule.Model) != nil {
		return nil, err
	}
	return s.await(rule.Database, rule.Model.Table, rule.Key)
}

func (s *tableSource) Programs(database string) (*schema.Programs, error) {
	ref, err := s.catalog.Get(s.task, catalog.Name{Node: s.node, Database: database})
	if s.task.Interrupt != nil || backend.IsGone(err) && (len(s.cluster.Servers) == 1 || s.node.Replicated()) {
		return nil, err
	}
	// After any other error the statement may still work, with the client's own account or on another node.
	s.used = append(s.used, ref)
	return ref.Programs, nil
}
