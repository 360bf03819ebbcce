package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/carpooldb/carpool/internal/bounded"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/netloop"
)

var errRowsMoved = wire.Errorf(wire.CodeDeadlock, "carpool: a row of the table moved to another shard while the statement ran, and may have been missed; "+
	"try restarting transaction, and give the shard key a value, or use REPEATABLE READ")

// KnownMoves has the last reading for each set of tables and nodes.
type KnownMoves = bounded.Cache[struct{}, ledger.Moves]

// RepeatIfMoved runs a write or a locking read on several shards, at an isolation level that locks no gaps. Another
// transaction can then move a row into a shard that the statement has passed, from one that it has not reached. So the
// statement stands only if no move has committed since some moment before it began. Otherwise it is undone and run again.
// A statement that names one row and has found it needs no such check.
type RepeatIfMoved struct {
	Plan   *plan.Plan
	Rules  []*shard.Rule
	Nodes  []int
	Ledger Ledger
	Known  *KnownMoves
	Txn    *txn.Transaction
	Budget *reply.Budget
	Next   LateBinding
}

func (op *RepeatIfMoved) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (result state.Result, err error) {
	hasEffects := hasLastingEffects(op.Plan)
	key := fmt.Append(nil, op.Rules, op.Nodes)
	// Any earlier reading will do, and most tables have had no move since.
	before := op.Known.Get(struct{}{}, key)
	unspent := *op.Budget
	deadline := t.Loop().Now() + maxRereading
	for tries := 1; ; tries++ {
		if !before.Whole || hasEffects || tries > 1 {
			before, err = op.readWhole(t)
			if err != nil {
				return result, err
			}
			op.Known.Put(struct{}{}, key, before, 0)
		}
		*op.Budget = unspent
		result, err = op.try(t, servers, before, sink)
		if !errors.Is(err, errRowsMoved) {
			return result, err
		}
		if hasEffects || tries >= minRereads && t.Loop().Now() >= deadline {
			op.Txn.Rollback(t)
			return state.Result{}, err
		}
	}
}

// hasLastingEffects reports whether a statement may do something that no rollback undoes, such as assign a variable,
// use up ids, or write a table that is not InnoDB.
func hasLastingEffects(p *plan.Plan) bool {
	route := p.Sharded
	hasTriggers := func(ref *plan.Ref) bool { return ref.Written && ref.Table != nil && ref.Table.Triggers }
	writesOtherTable := route.Writes && (route.Change == nil || slices.ContainsFunc(route.Refs, func(ref *plan.Ref) bool { return ref.Written && ref.Rule == nil }))
	changesSession := len(p.Pins) > 0 || p.LocksChange || p.AssignsID()
	return changesSession || writesOtherTable || p.Program > schema.NoProgram || slices.ContainsFunc(route.Refs, hasTriggers)
}

// readWhole tries to read the moves at a moment when none has committed on only some of its nodes.
func (op *RepeatIfMoved) readWhole(t *netloop.Task) (moves ledger.Moves, err error) {
	read := func() (err error) {
		moves, err = op.Ledger.ReadMoves(t, op.Rules, op.Nodes)
		return err
	}
	err = read()
	if err == nil && !moves.Whole {
		err = op.Txn.InPause(t, read)
	}
	return moves, err
}

// try fails with errRowsMoved if it may have missed a row. It has then changed no row, and has given the sink nothing.
func (op *RepeatIfMoved) try(t *netloop.Task, servers Servers, before ledger.Moves, sink reply.RowSink) (result state.Result, err error) {
	held := &reply.Spool{Budget: op.Budget.Remainder()}
	defer held.Close()
	runAndCheck := func() (err error) {
		result, err = op.Next.execute(t, servers, held)
		foundAny := held.Count > 0 || result.OK.AffectedRows > 0
		if err != nil || foundAny && op.Plan.Sharded.NamesOneRow() {
			return err
		}
		after, err := op.Ledger.ReadMoves(t, op.Rules, op.Nodes)
		if err == nil && (after.Digest != before.Digest || !before.Whole) {
			return errRowsMoved
		}
		return err
	}
	if op.Plan.Reads {
		err = runAndCheck()
	} else {
		err = servers.Atomically(t, runAndCheck)
	}
	if err != nil {
		return result, err
	}
	return result, held.WriteTo(t, sink)
}

func (op *RepeatIfMoved) Describe(t *netloop.Task) (Description, error) {
	return op.Next.describeUnder(t, "RepeatIfMoved")
}

// withMoveCheck returns what bind does, under a RepeatIfMoved if the statement needs one.
func (b *Binder) withMoveCheck(t *netloop.Task, s Statement, bind LateBinding) (Operator, error) {
	route := s.Plan.Sharded
	// An UPDATE or a DELETE may read all its tables with locks, also those that it only joins.
	mayMiss := func(ref *plan.Ref) bool {
		return ref.Key != nil && (ref.Locked || route.Writes && route.Insert == nil)
	}
	// A row that is moving is locked, so SKIP LOCKED would pass over it on one server too.
	if b.Txn.Isolation() >= plan.RepeatableRead || b.Txn.UnderTableLocks() || route.SkipLocked != nil || !slices.ContainsFunc(route.Refs, mayMiss) {
		return bind()
	}
	to, err := b.findShards(t, s)
	if err != nil {
		return nil, err
	}
	op := &RepeatIfMoved{Plan: s.Plan, Ledger: b.Services.Ledger, Known: &b.Services.knownMoves, Txn: b.Txn, Budget: b.statementBudget(), Next: bind}
	for i, ref := range route.Refs {
		// A move can create a dated shard, on any of the table's nodes.
		mayGainShards := slices.Contains(to.lackShards, i)
		if !mayMiss(ref) || len(to.shards[i]) < 2 && !mayGainShards {
			continue
		}
		op.Rules = append(op.Rules, ref.Rule)
		for _, node := range ref.Rule.On {
			if mayGainShards || slices.ContainsFunc(to.shards[i], func(s shard.Shard) bool { return s.Node == node }) {
				op.Nodes = shard.AddNode(op.Nodes, node)
			}
		}
	}
	if op.Rules == nil {
		return bind()
	}
	return op, nil
}
