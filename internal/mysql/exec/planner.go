package exec

import (
	"errors"
	"unique"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/lease"
	"github.com/carpooldb/carpool/internal/mysql/meta/catalog"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/observe/stats"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// Reading a longer statement would delay the loop's other clients.
const maxReadOnLoop = 64 << 10

type planKey struct {
	reading unique.Handle[string]
	node    int // of its hint
	shape   string
}

// planned is a plan and the descriptions that it was made from.
type planned struct {
	plan    *plan.Plan
	shape   stats.Shape
	refs    []catalog.Ref
	cluster *lease.Cluster
}

// reading returns the settings under which the statement's text is read.
func (r *Runner) reading() *backend.Settings {
	if r.inherited != nil {
		return r.inherited
	}
	if r.prepared != nil {
		return r.prepared.settings
	}
	return r.Lease.Settings
}

// scan fills the runner's args, and reports whether their shape can find a plan.
func (r *Runner) scan(request wire.Request) bool {
	for i := range request.Params {
		r.burdened = r.burdened || len(request.Params[i].Value) > maxKeptCommand
	}
	mode := r.reading().Mode
	if len(request.SQL) > maxReadOnLoop {
		r.scanAside(request)
		return false
	}
	return r.args.Reset(request, mode)
}

func (r *Runner) scanAside(request wire.Request) {
	r.task.Offload(func() { r.args.Reset(request, r.reading().Mode) })
}

// plan returns the plan for the runner's args, and finds their shape and hints.
func (r *Runner) plan(shaped bool) (*plan.Plan, error) {
	reading := r.reading()
	r.readHints()
	if s := r.prepared; s != nil && s.planned != nil && s.planned.cluster == r.Cluster && r.holds(s.planned) {
		r.shape = s.planned.shape
		return s.planned.plan, nil
	}
	if known := r.plans.entries[planKey{reading.ReadingID, r.hints.node, string(r.args.Shape)}].value; shaped && known != nil && r.holds(known) {
		if r.shape = known.shape; r.prepared != nil {
			r.prepared.planned = known
		}
		return known.plan, nil
	}
	r.shape = r.digest()
	made := &planning{Runner: r}
	scope := plan.Scope{Layout: r.Cluster.Layout, Catalog: made, Database: reading.Database, Work: func(fn func()) { fn() }}
	if r.hints.node != noNode {
		scope.Layout = scope.Layout.Bare(r.hints.node)
	}
	if len(r.args.Text) > maxReadOnLoop {
		scope.Work = r.task.Offload
	}
	p, err := plan.Build(r.args.Text, reading.Mode, scope)
	if err == nil && shaped && p.Reusable {
		r.plans.put(planKey{reading.ReadingID, r.hints.node, string(r.args.Shape)}, &planned{p, r.shape, made.refs, r.Cluster}, p.Size+len(r.args.Shape)+len(r.shape.Text))
	}
	return p, err
}

func (e *Engine) holds(p *planned) bool {
	for _, ref := range p.refs {
		if !e.catalog.Holds(ref) {
			return false
		}
	}
	return true
}

// planning is the catalog as one plan sees it.
type planning struct {
	*Runner
	refs []catalog.Ref
}

func (p *planning) node() *cluster.Node { return p.Cluster.Servers[p.tableHome()] }

func (p *planning) Known(database, name string) *schema.Table {
	ref := p.catalog.Peek(catalog.Name{Node: p.node(), Database: database, Table: name})
	p.refs = append(p.refs, ref)
	return ref.Table
}

func (p *planning) get(database, name, shardKey string) (*schema.Table, error) {
	ref, err := p.catalog.Get(p.task, catalog.Name{Node: p.node(), Database: database, Table: name, ShardKey: shardKey})
	p.refs = append(p.refs, ref)
	return ref.Table, err
}

func (p *planning) Table(database, name string) (*schema.Table, error) {
	return p.get(database, name, "")
}

func (p *planning) Sharded(rule *shard.Rule) (*schema.Table, error) {
	book := p.Cluster.Ledger
	for _, node := range rule.On {
		if err := book.Verify(p.task, node); errors.Is(err, ledger.ErrLayoutChanged) {
			return nil, err
		}
	}
	table, err := p.get(rule.Database, rule.Model.Table, rule.Key)
	if table != nil || err != nil || rule.Model.Number >= 0 {
		return table, err
	}
	// Shards that were made without the proxy have no model yet.
	shards, err := book.Shards(p.task, rule, shard.All())
	if err != nil || len(shards) == 0 || book.Clone(p.task, rule, shards[0], rule.Model) != nil {
		return nil, err
	}
	return p.get(rule.Database, rule.Model.Table, rule.Key)
}

func (p *planning) Programs(database string) (*schema.Programs, error) {
	name := catalog.Name{Node: p.node(), Database: database}
	ref, err := p.catalog.Get(p.task, name)
	if p.task.Interrupt != nil || backend.IsGone(err) && (len(p.Cluster.Servers) == 1 || name.Node.Replicated()) {
		return nil, err
	}
	// Otherwise the client's own account, or another node, may work all the same.
	p.refs = append(p.refs, ref)
	return ref.Programs, nil
}
