package engine

import (
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Ledger is what operators need of the records in _carpool. *ledger.Ledger implements it, and documents each method.
type Ledger interface {
	Shards(t *netloop.Task, rule *shard.Rule, set shard.Set) ([]shard.Shard, error)
	CreatePeriods(t *netloop.Task, rule *shard.Rule, numbers []int) error

	Generate(t *netloop.Task, rule *shard.Rule, column *schema.Column, n uint64, series ledger.Series) (first uint64, err error)
	Observe(t *netloop.Task, rule *shard.Rule, column *schema.Column, id uint64) (unusedFrom uint64, err error)

	Created(t *netloop.Task, rule *shard.Rule) error
	Emptied(t *netloop.Task, rule *shard.Rule) error
	ForgetShards(rule *shard.Rule)
}

// Tables is what operators need of the tables' definitions. *planner.Planner implements it, and documents each method.
type Tables interface {
	Model(t *netloop.Task, rule *shard.Rule) (*schema.Table, error)
	ReferencedColumns(t *netloop.Task, node int, database, table string) ([]string, error)
	Invalidate()
	Announce(t *netloop.Task)
}
