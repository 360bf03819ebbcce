package engine

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// RenameTable gives a table with a rule another name. Its stored rule goes with it. Each node renames its shards at once,
// and if one fails, the others get their names back.
type RenameTable struct {
	Rename   plan.ShardRename
	Topology shard.Topology
	Layouts  Layouts
	Ledger   Ledger
	Tables   Tables
}

var ownDDL = &plan.Plan{Traits: plan.Traits{Commits: true}}

func (op *RenameTable) rules() (from, to *shard.Rule) {
	table := op.Rename.Rule.Table
	table.Name = op.Rename.To
	return op.Rename.Rule, op.Topology.NewRule(table)
}

func (op *RenameTable) Execute(t *netloop.Task, servers Servers, _ reply.RowSink) (state.Result, error) {
	defer op.Tables.Announce(t)
	from, to := op.rules()
	table, err := op.Tables.Model(t, from)
	if err != nil {
		return state.Result{}, err
	}
	return state.Result{Tier: plan.FannedOut}, op.Layouts.Rename(t, from, to, func() error {
		next, err := op.nextID(t, servers, from, table)
		if err != nil {
			return err
		}
		forward, back := op.queries(from, to), op.queries(to, from)
		done := 0
		for err == nil && done < len(forward) {
			if _, err = servers.Run(t, ownDDL, forward[done:done+1], reply.Discard); err == nil {
				done++
			}
		}
		if err == nil && next > 0 {
			err = op.raiseIDs(t, servers, to, table.AutoIncrement(), next-1)
		}
		for i := 0; err != nil && i < done; i++ {
			if _, failure := servers.Exec(t, back[i].Node, textOf(&back[i])); failure != nil {
				err = wire.Errorf(wire.AsError(err).Code, "carpool: the shards on %s keep the name %s, since %.150v, and then %.150v",
					op.Topology.NodeNames[back[i].Node], to.Name, err, failure)
			}
		}
		return err
	})
}

// nextID returns the id that this proxy would generate next, or 0 if the table has none.
func (op *RenameTable) nextID(t *netloop.Task, servers Servers, rule *shard.Rule, table *schema.Table) (uint64, error) {
	if table == nil || table.AutoIncrement() == nil {
		return 0, nil
	}
	claim := &ledger.Claim{Stop: func() {}}
	defer op.Ledger.Release(t, claim)
	return op.Ledger.Generate(t, ledger.IDTable{Rule: rule, Column: table.AutoIncrement(), Read: servers.ReadLatest}, 1, ledger.Series{Step: 1, Offset: 1}, claim)
}

// raiseIDs makes the ids under the new name go on above greatest, and above all that the shards have.
func (op *RenameTable) raiseIDs(t *netloop.Task, servers Servers, rule *shard.Rule, column *schema.Column, greatest uint64) error {
	for _, s := range rule.Shards {
		rows, err := servers.ReadLatest(t, s.Node, "SELECT CAST(MAX("+scan.QuoteName(column.Name)+") AS BINARY) FROM "+s.Quoted+" LIMIT 1")
		if err != nil {
			return err
		}
		for _, row := range rows {
			id, _ := scan.ParseUint(row[0]) // NULL and negative ids count as 0.
			greatest = max(greatest, id)
		}
	}
	if greatest == 0 {
		return nil
	}
	_, err := op.Ledger.Observe(t, ledger.IDTable{Rule: rule, Column: column, Read: servers.ReadLatest}, []uint64{greatest}, nil)
	return err
}

// queries returns one for each node.
func (op *RenameTable) queries(from, to *shard.Rule) (queries []gateway.Query) {
	for node := range op.Topology.NodeNames {
		var pairs []string
		var renames reply.Renames
		add := func(before, after shard.Shard) {
			if before.Node == node {
				pairs = append(pairs, before.Quoted+" TO "+after.Quoted)
				renames = append(renames, reply.Rename{Sent: before.Table, Asked: from.Name}, reply.Rename{Sent: after.Table, Asked: to.Name})
			}
		}
		for i := range from.Shards {
			add(from.Shards[i], to.Shards[i])
		}
		if !slices.Contains(from.Shards, from.Model) {
			add(from.Model, to.Model)
		}
		if pairs != nil {
			q := gateway.OwnQuery(node, "RENAME TABLE "+strings.Join(pairs, ","))
			q.Tables.Renames = renames
			queries = append(queries, q)
		}
	}
	return queries
}

func (op *RenameTable) Describe(*netloop.Task) (Description, error) {
	return Description{Name: "RenameTable", Tier: "fan-out", Queries: op.queries(op.rules())}, nil
}

// RenameInTurn runs RENAME TABLE of several tables, one after another. If one fails, it undoes the others.
type RenameInTurn struct {
	Restater Restater
	Renames  []plan.Rename
}

func (op *RenameInTurn) Execute(t *netloop.Task, servers Servers, _ reply.RowSink) (state.Result, error) {
	rename := func(from, to string) error {
		_, err := op.Restater.run(t, servers, []byte("RENAME TABLE "+from+" TO "+to), reply.Discard)
		return err
	}
	for done, pair := range op.Renames {
		err := rename(pair.From, pair.To)
		if err == nil {
			continue
		}
		for _, earlier := range slices.Backward(op.Renames[:done]) {
			if failure := rename(earlier.To, earlier.From); failure != nil {
				return state.Result{}, wire.Errorf(wire.AsError(err).Code, "carpool: the tables up to %s stay renamed, since %.150v, and then %.150v", earlier.From, err, failure)
			}
		}
		return state.Result{}, err
	}
	return state.Result{Tier: plan.FannedOut}, nil
}

func (op *RenameInTurn) Describe(*netloop.Task) (Description, error) {
	return Description{Name: "RenameInTurn"}, nil
}
