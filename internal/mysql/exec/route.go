package exec

import (
	"errors"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/combine"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// A way is how a query, an UPDATE or a DELETE is run.
type way uint8

const (
	onOneNode way = iota
	byMerging
	byGathering
	onEachShard
	byFinding // its rows first, and then changing them by key
	onEveryCopy
)

// A routing is one run of such a statement: the shards that its values leave, and the first way that fits them.
type routing struct {
	*Runner
	*plan.Spread
	statement *plan.Plan
	way       way
	// targets holds, for each ref with a key, the shards that may have its rows.
	targets [][]shard.Shard
	// whole is the statement for a node that has all those rows, or nil.
	whole *part
	// newHome is the shard of the key that an UPDATE sets, or -1.
	newHome int
	deal    plan.Deal
}

func (r *Runner) route(p *plan.Plan) error {
	if p.Spread.Insert != nil {
		return r.write(func() error { return r.insert(p) })
	}
	rt, err := r.newRouting(p)
	switch {
	case err != nil:
		return err
	case rt.Change != nil:
		return r.write(rt.change)
	case rt.way == onOneNode:
		return r.runWhole(p, *rt.whole)
	}
	return r.atOneTime(rt.Clocked, func() error {
		if r.tier = plan.ShardsMerged; rt.way == byMerging {
			if err := rt.scatter(); !errors.Is(err, combine.ErrUnsuited) {
				return err
			}
		}
		r.tier = plan.Gathered
		return rt.gather()
	})
}

func (r *Runner) newRouting(p *plan.Plan) (rt *routing, err error) {
	rt = &routing{Runner: r, Spread: p.Spread, statement: p, targets: make([][]shard.Shard, len(p.Spread.Refs)), newHome: -1}
	for i, set := range rt.Prune(&r.args, (*weigher)(r)) {
		if ref := rt.Refs[i]; ref.Key != nil {
			if rt.targets[i], err = r.Cluster.Ledger.Shards(r.task, ref.Rule, set); err != nil {
				return nil, err
			}
		}
	}
	if rt.whole = rt.forOneNode(); rt.whole == nil {
		rt.deal = rt.Deal(&r.args, (*weigher)(r))
	}
	switch {
	case rt.Change != nil:
		rt.way, err = rt.wayToChange()
	case rt.whole != nil:
		rt.way = onOneNode
	case rt.Scatter != nil:
		rt.way = byMerging
	default:
		rt.way = byGathering
	}
	return rt, err
}

func (rt *routing) wayToChange() (_ way, err error) {
	c, ref := rt.Change, rt.Refs[rt.Change.Target]
	if ref.Key == nil {
		return onEveryCopy, nil
	}
	if c.SetsKey && rt.parent == nil { // a parent has checked the rows
		if rt.newHome, err = ref.Key.Place(rt.args.Value(c.NewKey), shard.Stored, rt.args.Mode, (*weigher)(rt.Runner)); err != nil {
			return 0, ref.ErrKeyChange()
		}
	}
	mayMove := rt.newHome >= 0 && slices.ContainsFunc(rt.targets[c.Target], func(s shard.Shard) bool { return s.Number != rt.newHome })
	switch {
	case !mayMove && rt.whole != nil:
		return onOneNode, nil
	case !mayMove && rt.Anchor >= 0 && !c.Limited:
		return onEachShard, nil
	case c.Find == nil || ref.Table.Identity() == nil || rt.parent != nil:
		return 0, wire.Refusef("this change of %s needs a primary key, and new values that come from the row itself; or give the shard key one value", ref.Rule)
	}
	return byFinding, nil
}

// forOneNode looks for a node on which one table for each ref has all the rows that it needs.
func (rt *routing) forOneNode() *part {
	node := rt.Cluster.Default
	fixed := rt.Homebound || slices.ContainsFunc(rt.Refs, func(ref *plan.Ref) bool { return ref.Rule == nil })
	for _, found := range rt.targets {
		if len(found) > 1 || len(found) == 1 && fixed && found[0].Node != node {
			return nil
		} else if len(found) == 1 {
			node, fixed = found[0].Node, true
		}
	}
	shards := make([]shard.Shard, len(rt.Refs))
	for i, ref := range rt.Refs {
		switch {
		case ref.Rule == nil:
		case len(rt.targets[i]) == 1:
			shards[i] = rt.targets[i][0]
		case node == rt.Cluster.Default: // it needs no row, or is a copy
			shards[i] = ref.Rule.Model
		default:
			here := slices.IndexFunc(ref.Rule.Shards, func(s shard.Shard) bool { return s.Node == node })
			if here < 0 {
				return nil
			}
			shards[i] = ref.Rule.Shards[here]
		}
	}
	whole := rt.newPart(node, nameAll(rt.Refs, shards...), rt.statement.Rewrite)
	return &whole
}

// beside names the shards that go with one of the anchor's.
func (rt *routing) beside(anchor shard.Shard) naming {
	shards := make([]shard.Shard, len(rt.Refs))
	for i, ref := range rt.Refs {
		switch {
		case ref.Rule.IsCopy():
			shards[i] = ref.Rule.CopyOn(anchor.Node)
		case i == rt.Anchor:
			shards[i] = anchor
		default:
			shards[i] = ref.Rule.Shards[anchor.Number]
		}
	}
	return nameAll(rt.Refs, shards...)
}

// forEachShard returns a part for each of the anchor's shards. end, if there is one, appends what follows sql.
func (rt *routing) forEachShard(sql *plan.Template, end func(*wire.Request)) []part {
	parts := make([]part, len(rt.targets[rt.Anchor]))
	for i, to := range rt.targets[rt.Anchor] {
		n := rt.beside(to)
		parts[i] = part{node: to.Node, naming: n, binary: rt.args.Binary, write: func(request *wire.Request) {
			if sql.AppendFor(request, &rt.args, n.names, plan.Hand{Deal: rt.deal, Shard: to.Number}); end != nil {
				end(request)
			}
		}}
	}
	return parts
}
