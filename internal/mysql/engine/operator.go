// Package engine runs a statement as a tree of small operators.
//
// A plan serves every statement of one shape, but which shards a statement needs depends on its values. So for each
// run, a Binder puts the plan and the values together into a tree, such as
//
//	Limit 10
//	  MergeSort
//	    Scatter 8 queries
//
// Execute runs that tree, and EXPLAIN ROUTE prints it. Binding and printing change no data and no session, though they may
// ask a server for the weights of a string or the shards of a dated table.
//
// An operator holds its inputs in its own fields. A subtree that can be chosen only while running is a field too, as a
// LateBinding. An operator reaches servers through Servers, writes
// rows to one reply.RowSink, and returns all else in a state.Result. It never ends the client's answer: the session
// does that, with the Result or the error of the root. To add an operator, give it a file of its own, and have
// bind.go or bindsharded.go choose it.
package engine

import (
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/meta/layouts"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// An Operator is one node of a tree. It is executed at most once.
type Operator interface {
	Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error)
	// Describe says what Execute would do.
	Describe(t *netloop.Task) (Description, error)
}

// Servers is how operators reach the servers, on behalf of one client. *gateway.Gateway implements it, and documents
// each method.
type Servers interface {
	Sender
	Scopes
	Locker
}

// A Sender sends queries on the client's connections.
type Sender interface {
	// Forward runs a statement that one server answers whole, and Run runs the several queries of one statement.
	Forward(t *netloop.Task, p *plan.Plan, q *gateway.Query, sink reply.RowSink) (state.Result, error)
	Run(t *netloop.Task, p *plan.Plan, queries []gateway.Query, sink reply.RowSink) (state.Result, error)
	// Check only prepares a query, and Exec runs a statement of the proxy's outside the transaction.
	Check(t *netloop.Task, q *gateway.Query) error
	Exec(t *netloop.Task, node int, sql string) (*reply.Header, error)
	// ReadLatest runs a query outside the transaction, and finds uncommitted rows too.
	ReadLatest(t *netloop.Task, node int, sql string) ([][][]byte, error)
	// RecordMove tells other clients' statements, once the transaction commits, that a row has left a shard on a node.
	RecordMove(t *netloop.Task, node int, rule *shard.Rule) error
	// Cancel stops the queries that are running.
	Cancel()
	// ReleaseIdle gives back connections early, and UsePrimaries also ends the statement's use of replicas.
	ReleaseIdle()
	UsePrimaries()
}

// Scopes make several steps act as one statement would.
type Scopes interface {
	Atomically(t *netloop.Task, steps func() error) error
	Consistently(t *netloop.Task, p *plan.Plan, nodes []int, steps func() error) error
	BesideTransaction(t *netloop.Task, steps func() error) error
	WithFixedTime(t *netloop.Task, steps func() error) error
	WithVariables(variables []backend.Variable, steps func() error) error
	WithLooseGrouping(steps func() error) error
}

// A Description is an operator as EXPLAIN ROUTE shows it.
type Description struct {
	// Name is the operator's type, perhaps followed by a detail.
	Name string
	// Queries are what it would send, and Tier names the way in which they run.
	Queries []gateway.Query
	Tier    string
	// Reason says why the statement does not take a cheaper way, if that needs saying.
	Reason string
	// OffersMerging is set if it offers the statement for merging, and so has its own Reason if that fails.
	OffersMerging bool
	Inputs        []Description
}

// describeOver returns the description of an operator that has one input, and sends nothing itself.
func describeOver(t *netloop.Task, name string, input Operator) (Description, error) {
	described, err := input.Describe(t)
	return Description{Name: name, Inputs: []Description{described}}, err
}

// A LateBinding returns a subtree that can be chosen only while its parent runs.
type LateBinding func() (Operator, error)

func (bind LateBinding) execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	op, err := bind()
	if err != nil {
		return state.Result{}, err
	}
	return op.Execute(t, servers, sink)
}

// describeUnder is describeOver for the parent, which has the given name.
func (bind LateBinding) describeUnder(t *netloop.Task, name string) (Description, error) {
	op, err := bind()
	if err != nil {
		return Description{}, err
	}
	return describeOver(t, name, op)
}

// These are the plans of statements that the proxy sends for its own purposes, within the client's transaction.
var (
	ownRead        = &plan.Plan{Traits: plan.Traits{Reads: true, UsesTables: true}}
	ownLockingRead = &plan.Plan{Traits: plan.Traits{Reads: true, UsesTables: true, LocksRows: true}}
	ownWrite       = &plan.Plan{Traits: plan.Traits{UsesTables: true}}
)

// runOwn runs one such statement.
func runOwn(t *netloop.Task, servers Servers, p *plan.Plan, node int, sql string) error {
	_, err := servers.Run(t, p, []gateway.Query{gateway.OwnQuery(node, sql)}, reply.Discard)
	return err
}

// withFixedTimeIf gives all of the steps the same NOW(), if they need that.
func withFixedTimeIf(needed bool, t *netloop.Task, servers Servers, steps func() error) error {
	if needed {
		return servers.WithFixedTime(t, steps)
	}
	return steps()
}

// Ledger is what operators need of the records in _carpool. *ledger.Ledger implements it, and documents each method.
type Ledger interface {
	Shards(t *netloop.Task, rule *shard.Rule, set shard.Set) ([]shard.Shard, error)
	CreatePeriods(t *netloop.Task, rule *shard.Rule, numbers []int, underLock func(missing []shard.Shard, create func() error) error) error

	Generate(t *netloop.Task, table ledger.IDTable, n uint64, series ledger.Series, claim *ledger.Claim) (first uint64, err error)
	Observe(t *netloop.Task, table ledger.IDTable, ids []uint64, claim *ledger.Claim) (doubtful []uint64, err error)
	Settle(t *netloop.Task, table ledger.IDTable, ids []uint64, own *ledger.Claim, allExist func(ids []uint64) (bool, error)) error
	Release(t *netloop.Task, claim *ledger.Claim)

	ReadMoves(t *netloop.Task, rules []*shard.Rule, nodes []int) (ledger.Moves, error)
	Emptied(t *netloop.Task, rule *shard.Rule) error
	ForgetShards(rule *shard.Rule)
}

// Layouts is what operators need of the stored layout. *layouts.Resolver implements it, and documents each method.
type Layouts interface {
	InUse() bool
	Create(t *netloop.Task, name layouts.Name, create func() error) error
	Alter(t *netloop.Task, rule *shard.Rule, work func() error) error
	AwaitAlter(t *netloop.Task, rule *shard.Rule, limit time.Duration) (hasWaited bool)
	IsUnchanged(t *netloop.Task, rule *shard.Rule) bool
	Dropped(t *netloop.Task, rules []*shard.Rule)
	Rename(t *netloop.Task, from, to *shard.Rule, rename func() error) error
}

// Tables is what operators need of the tables' definitions. *planner.Planner implements it, and documents each method.
type Tables interface {
	Model(t *netloop.Task, rule *shard.Rule) (*schema.Table, error)
	Verify(t *netloop.Task, ref *plan.Ref, physical shard.Shard) error
	Refresh(t *netloop.Task, rule *shard.Rule)
	Constraints(t *netloop.Task, database string, table shard.Shard) ([]string, error)
	ReferencedColumns(t *netloop.Task, node int, database, table string) ([]string, error)
	Invalidate()
	Announce(t *netloop.Task)
}
