package exec

import (
	"errors"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/combine"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/reply"
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/mysql/wire"
)

const noLimit = "18446744073709551615"

// spreading is the state of a statement that has parts.
type spreading struct {
	parent       *Runner // of a nested statement
	into         sink    // nil if the answer goes straight to the client
	budget       *budget
	noted        []condition
	noteCount    int
	valueColumns []wire.Column // of the latest query for values
	written      *tally
	lastAffected uint64            // by the latest part
	inherited    *backend.Settings // how a nested statement is read
}

func (r *Runner) allowance() *budget {
	if r.budget == nil {
		r.budget = newBudget(r.Config.GatherMaxRows)
	}
	return r.budget
}

// spread runs the client's statement on tables with rules.
func (r *Runner) spread(p *plan.Plan) error {
	s := p.Spread
	if s.Exact.Valid() && !s.Homebound && (s.Change == nil || !s.Change.SetsKey) && !s.Refs[0].Rule.Dated() {
		ref := s.Refs[0]
		if number, err := ref.Key.Place(r.args.Value(s.Exact), shard.Compared, r.args.Mode, (*weigher)(r)); err == nil {
			to := ref.Rule.Shards[number]
			r.names, r.renames = append(r.names[:0], to.Quoted), append(r.renames, renameOf(ref, to.Table))
			r.shards, r.tier = r.shards+1, plan.OneShard
			return r.pass(p, to)
		}
	}
	r.setFacts()
	err := r.route(p)
	if r.tier == 0 && r.shards > 1 && (s.Insert != nil || s.Change != nil) {
		r.tier = plan.EachShard
	} else if r.tier == 0 && r.shards > 0 {
		r.tier = plan.OneShard
	}
	switch {
	case errors.Is(err, errOverBudget):
		err = wire.Refusef("the statement needs more than %d rows from the shards at once, or very long ones; filter by a shard key, or raise gather_max_rows",
			r.Config.GatherMaxRows)
	case wire.HasCode(err, wire.CodeDefinitionChanged) && slices.ContainsFunc(s.Refs, func(ref *plan.Ref) bool { return ref.Rule != nil && ref.Rule.Dated() }):
		err = wire.Refusef("a shard is newer than this transaction's snapshot, so it cannot be read; commit first, or use READ COMMITTED")
	case errors.Is(err, combine.ErrDiskLimit):
		err = wire.Refusef("cannot sort across the shards: %v; add a LIMIT, or raise that", err)
	}
	r.keepNotes(err)
	return err
}

func renameOf(ref *plan.Ref, table string) reply.Rename { return renameTo(table, ref.Rule.Name) }
func renameTo(sent, asked string) reply.Rename          { return reply.Rename{Sent: sent, Asked: asked} }

// route takes the first tier that fits.
func (r *Runner) route(p *plan.Plan) error {
	s := p.Spread
	if s.Insert != nil {
		return r.write(func() error { return r.insert(p) })
	}
	targets, err := r.targets(s)
	if err != nil {
		return err
	}
	if s.Change != nil {
		return r.write(func() error { return r.change(p, targets) })
	}
	if node, shards, ok := r.oneNode(s, targets); ok {
		return r.runWhole(p, p.Rewrite, node, r.nameAll(s, shards))
	}
	return r.atOneTime(s.Clocked, func() error {
		if r.tier = plan.ShardsMerged; s.Scatter != nil {
			if err := r.scatter(p, targets[s.Anchor]); !errors.Is(err, combine.ErrUnsuited) {
				return err
			}
		}
		r.tier = plan.Gathered
		return r.gather(p, targets)
	})
}

// targets returns, for each ref with a key, the shards that may have its rows.
func (r *Runner) targets(s *plan.Spread) ([][]shard.Shard, error) {
	targets := make([][]shard.Shard, len(s.Refs))
	for i, set := range s.Prune(&r.args, (*weigher)(r)) {
		if ref := s.Refs[i]; ref.Key != nil {
			var err error
			if targets[i], err = r.Cluster.Ledger.Shards(r.task, ref.Rule, set); err != nil {
				return nil, err
			}
		}
	}
	return targets, nil
}

// oneNode finds a node on which one table for each ref has all the rows that it needs.
func (r *Runner) oneNode(s *plan.Spread, targets [][]shard.Shard) (node int, shards []shard.Shard, ok bool) {
	node = r.Cluster.Default
	fixed := s.Homebound || slices.ContainsFunc(s.Refs, func(ref *plan.Ref) bool { return ref.Rule == nil })
	for _, found := range targets {
		if len(found) > 1 || len(found) == 1 && fixed && found[0].Node != node {
			return 0, nil, false
		} else if len(found) == 1 {
			node, fixed = found[0].Node, true
		}
	}
	shards = make([]shard.Shard, len(s.Refs))
	for i, ref := range s.Refs {
		switch {
		case ref.Rule == nil:
		case len(targets[i]) == 1:
			shards[i] = targets[i][0]
		case node == r.Cluster.Default: // it needs no row, or is a copy
			shards[i] = ref.Rule.Model
		default:
			here := slices.IndexFunc(ref.Rule.Shards, func(s shard.Shard) bool { return s.Node == node })
			if here < 0 {
				return 0, nil, false
			}
			shards[i] = ref.Rule.Shards[here]
		}
	}
	return node, shards, true
}

// A naming is what stands for each ref in one part.
type naming struct {
	names   []string
	renames reply.Renames
	shards  int
}

func (r *Runner) nameAll(s *plan.Spread, shards []shard.Shard) *naming {
	n := &naming{}
	for i, ref := range s.Refs {
		if ref.Rule == nil {
			n.names = append(n.names, ref.Quoted())
		} else {
			n.names, n.renames = append(n.names, shards[i].Quoted), append(n.renames, renameOf(ref, shards[i].Table))
			n.shards++
		}
	}
	return n
}

// beside names the shards that go with one of the anchor's.
func (r *Runner) beside(s *plan.Spread, anchor shard.Shard) *naming {
	shards := make([]shard.Shard, len(s.Refs))
	for i, ref := range s.Refs {
		switch {
		case ref.Rule.IsCopy():
			shards[i] = ref.Rule.CopyOn(anchor.Node)
		case i == s.Anchor:
			shards[i] = anchor
		default:
			shards[i] = ref.Rule.Shards[anchor.Number]
		}
	}
	return r.nameAll(s, shards)
}

// newPart starts a part in the client's protocol.
func (r *Runner) newPart(node int, n *naming, sql *plan.Template) part {
	one := part{node: node, Request: wire.Request{Binary: r.args.Binary}}
	if n == nil {
		n = &naming{}
	}
	r.args.Substituted = r.args.Substituted[:0]
	if sql == nil {
		one.Request = r.args.Request()
	} else {
		sql.Append(&one.Request, &r.args, n.names)
	}
	one.renames, one.shards = slices.Clip(n.renames), n.shards
	for _, s := range r.args.Substituted {
		one.renames = append(one.renames, reply.Rename(s))
	}
	return one
}

// runWhole runs a statement whose answer is that of one server.
func (r *Runner) runWhole(p *plan.Plan, sql *plan.Template, node int, n *naming) error {
	one := r.newPart(node, n, sql)
	switch {
	case r.into == nil:
		r.request, r.renames = one.Request, append(r.renames[:0], one.renames...)
		r.shards += one.shards
		return r.deliver(p, node)
	case p.Reads || r.top().written == nil || p.Spread == nil || p.Spread.Change == nil:
		return r.runParts(p, []part{one}, r.into)
	}
	return r.runWrites(p, []part{one})
}
