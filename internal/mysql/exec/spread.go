package exec

import (
	"errors"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/combine"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

const noLimit = "18446744073709551615"

// spreading is the state of a statement that has parts.
type spreading struct {
	parent       *Runner // of a nested statement
	into         sink    // nil if the answer goes straight to the client
	budget       *budget
	noted        []condition
	noteCount    int
	written      *tally
	lastAffected uint64            // by the latest part
	inherited    *backend.Settings // how a nested statement is read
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
		err = wire.Refusef("the statement needs more than %d rows or %d MiB from the shards at once; filter by a shard key, or raise gather_max_rows",
			r.Config.GatherMaxRows, newBudget(r.Config.GatherMaxRows).bytes>>20)
	case wire.HasCode(err, wire.CodeDefinitionChanged) && slices.ContainsFunc(s.Refs, func(ref *plan.Ref) bool { return ref.Rule != nil && ref.Rule.Dated() }):
		err = wire.Refusef("a shard is newer than this transaction's snapshot, so it cannot be read; commit first, or use READ COMMITTED")
	case errors.Is(err, combine.ErrDiskLimit):
		err = wire.Refusef("cannot sort across the shards: %v; add a LIMIT, or raise that", err)
	}
	r.keepNotes(err)
	return err
}
