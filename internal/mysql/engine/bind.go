package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/batch"
	"github.com/carpooldb/carpool/internal/mysql/engine/planner"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/meta/layouts"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A Planner finds the plan for a text. *planner.Planner implements it.
type Planner interface {
	Plan(t *netloop.Task, text *planner.Text, previous *planner.Planned) (*planner.Planned, error)
}

// Services are what the statements of one loop share, under one configuration.
type Services struct {
	Config   *config.MySQL
	Topology shard.Topology
	Layouts  Layouts
	Ledger   Ledger
	Planner  Planner
	Tables   Tables
	Batcher  Batcher
	Sharer   *batch.Sharer
	Cache    Cache // nil while the cache is off
	Writes   WriteBatcher
	Killer   Killer
	Console  func() Console
	Log      *slog.Logger

	Setups          SetupCache
	grants          GrantCache
	knownMoves      KnownMoves
	temporaryTables uint64 // made so far
}

// A Statement is a plan and the values of one run.
type Statement struct {
	Plan *plan.Plan
	Text *planner.Text
	// Cursor is nil unless the client asks for one.
	Cursor *gateway.Cursor
	// isExplained is set if its tree will only be printed.
	isExplained bool
}

// A Binder chooses the operators for one client's statements, and gives them their inputs. A tree lasts until the
// next call of Bind.
type Binder struct {
	Services *Services
	Txn      *txn.Transaction
	Session  *state.Session
	Chooser  ServerChooser
	Placer   Placer
	// Capabilities are the client's.
	Capabilities wire.Capability
	// Memory is charged with the rows that operators hold, unless it is nil.
	Memory *netloop.Claim

	budget  *reply.Budget // of the statement, once it needs one
	rowCost reply.RowCost

	// The operators of the commonest statements are reused, so that those allocate nothing.
	passThrough PassThrough
	route       Route
	batchedRead BatchedRead
	sharedRead  SharedRead
	cachedRead  CachedRead
	readSource  readSource
	shardName   [1]string
	shardRename [1]reply.Rename
}

// Start forgets the previous statement.
func (b *Binder) Start() { b.budget = nil }

// Budget returns that of the statement which was bound last, or nil if it holds no rows.
func (b *Binder) Budget() *reply.Budget { return b.budget }

// Bind returns the tree for a statement, or the reason why the statement is refused.
func (b *Binder) Bind(t *netloop.Task, s Statement) (Operator, error) {
	tree, err := b.bindUnshared(t, s)
	if err != nil {
		return nil, err
	}
	return b.bindCache(s, b.shareIdentical(s, tree)), nil
}

// bindUnshared is Bind for a statement that may be only one step of the client's.
func (b *Binder) bindUnshared(t *netloop.Task, s Statement) (Operator, error) {
	b.Start()
	b.rowCost = reply.WriteCost
	if s.Plan.Reads {
		b.rowCost = reply.ReadCost
	}
	s.Text.SessionValues = b.Session.Values()
	if err := b.checkHint(s); err != nil {
		return nil, err
	}
	if s.Plan.Indirect != nil {
		return b.bindIndirect(t, s)
	}
	return b.bindDirect(t, s)
}

func (b *Binder) bindDirect(t *netloop.Task, s Statement) (Operator, error) {
	if s.Plan.MultiResult && s.Plan.Program >= schema.MayCommit && b.Session.Locks.Tables != nil {
		return nil, wire.Refusef("a procedure or EXECUTE, which may end the table locks on one node, cannot run while a table with a rule is locked")
	}
	commits, err := b.commitsFirst(s)
	if err != nil {
		return nil, err
	}
	if !commits {
		return b.bindAfterCommit(t, s)
	}
	next := func() (Operator, error) { return b.bindAfterCommit(t, s) }
	return &ImplicitCommit{Txn: b.Txn, Statement: b.asSent(s), Next: next}, nil
}

func (b *Binder) bindAfterCommit(t *netloop.Task, s Statement) (Operator, error) {
	if b.endsLocks(s.Plan) {
		next := func() (Operator, error) { return b.bindByKind(t, s) }
		return &ReleaseLocks{Txn: b.Txn, All: slices.Contains(s.Plan.Unpins, readLock), Statement: b.asSent(s), Next: next}, nil
	}
	if !b.decidesLayout(s) {
		return b.bindByKind(t, s)
	}
	next := func() (Operator, error) {
		planned, err := b.Services.Planner.Plan(t, s.Text, nil)
		if err != nil {
			return nil, err
		}
		return b.bindByKind(t, Statement{Plan: cmp.Or(planned.Plan.Explained, planned.Plan), Text: s.Text})
	}
	return &CreateTable{Layouts: b.Services.Layouts, Name: layouts.Name(*s.Plan.NewTable), Next: next}, nil
}

// decidesLayout reports whether a statement creates a table, for which this or another proxy may have a rule.
func (b *Binder) decidesLayout(s Statement) bool {
	return s.Plan.NewTable != nil && !s.isHinted() && b.Services.Layouts.InUse()
}

func (b *Binder) bindByKind(t *netloop.Task, s Statement) (Operator, error) {
	p, args := s.Plan, &s.Text.Args
	services := b.Services
	switch p.Kind {
	case plan.Begin, plan.End, plan.Autocommit, plan.NextTransaction:
		return b.bindTransactionControl(s), nil
	case plan.LockShards:
		return b.lockTables(p.LockList), nil
	case plan.LoadShards:
		return b.bindLoad(s)
	case plan.RenameShards:
		return &RenameTable{Rename: p.ShardRename, Topology: services.Topology, Layouts: services.Layouts, Ledger: services.Ledger, Tables: services.Tables}, nil
	case plan.Warnings:
		return &ShowWarnings{Warnings: b.Session.Warnings, Listing: p.WarningsRange, Args: args, Node: b.Txn.NodeFor(p)}, nil
	case plan.Kill:
		return b.bindKill(s)
	case plan.FanOut:
		fanOut := &FanOut{Plan: p, Args: args, NodeNames: services.Topology.NodeNames, Layouts: services.Layouts, Ledger: services.Ledger, Tables: services.Tables, Log: services.Log}
		if p.DDL[0].ReturnsRows {
			return &TableReport{Shards: fanOut, Budget: b.statementBudget()}, nil
		}
		return fanOut, nil
	case plan.Explain:
		return b.bindExplain(t, s)
	case plan.ExplainOnShards:
		return b.bindServerExplain(t, s)
	case plan.Admin:
		return &Admin{Console: services.Console(), User: b.Session.User, Request: args.Request(), Mode: args.Mode, Capabilities: b.Capabilities}, nil
	}
	if p.Sharded != nil {
		return b.bindSharded(t, s)
	}
	whole := b.bindPassThrough(s)
	switch {
	case p.Lookup != nil:
		return b.bindLookup(s, whole, &whole.Query), nil
	case p.Write != nil:
		return b.bindWrite(s, whole, &whole.Query), nil
	case b.locksServers(s):
		return b.bindLockServers(s), nil
	case p.Savepoint:
		return &Savepoint{Txn: b.Txn, Command: p.SavepointCommand, Input: whole}, nil
	case p.ShowsModels:
		for _, rule := range p.Layout.Rules {
			whole.Query.Tables.Renames = append(whole.Query.Tables.Renames, reply.Rename{Sent: rule.Model.Table, Asked: rule.Name})
		}
		return &LogicalNames{Input: whole, Rules: p.Layout.Rules, NextID: p.NextID}, nil
	case b.isCacheableSetup(s):
		return &CachedSetup{Cache: &services.Setups, Session: b.Session, Input: whole}, nil
	}
	return whole, nil
}

func (b *Binder) bindPassThrough(s Statement) *PassThrough {
	q := gateway.ClientQuery(b.nodeFor(s), &s.Text.Args, s.Plan.Rewrite, gateway.Tables{})
	if q.Node == b.Services.Topology.Default {
		q.Cursor = s.Cursor
	}
	b.passThrough = PassThrough{Plan: s.Plan, Query: q}
	return &b.passThrough
}

func (b *Binder) isCacheableSetup(s Statement) bool {
	if s.Plan.Setup == nil || s.Text.Binary || s.Text.Hints.Node != planner.NoNode || !b.Txn.Stateless() {
		return false
	}
	isUnknown := func(variable string) bool { return b.Session.Settings.Value(variable) == "" }
	return !slices.ContainsFunc(s.Plan.Setup.Reads, isUnknown)
}

func (b *Binder) bindKill(s Statement) (Operator, error) {
	id, isNumber := s.Text.Count(s.Plan.Operand)
	switch {
	case isNumber:
	case s.Plan.Rewrite != nil: // This is KILL CONNECTION_ID().
		id = uint64(b.Session.ID)
	case b.Session.User.Admin:
		return b.bindPassThrough(s), nil
	default:
		return nil, wire.Refusef("KILL takes the number of a connection")
	}
	return &Kill{Killer: b.Services.Killer, By: b.Session, ID: id, QueryOnly: s.Plan.KillsQuery, OnServer: b.bindPassThrough(s)}, nil
}

func (b *Binder) bindExplain(t *netloop.Task, s Statement) (Operator, error) {
	explained := Statement{Plan: s.Plan.Explained, Text: s.Text, isExplained: true}
	input, err := b.Bind(t, explained)
	if err != nil {
		return nil, err
	}
	explain := &Explain{
		Input: input, NotMerged: b.WhyNotMerged(explained), NotCached: b.WhyNotCached(explained),
		NodeNames: b.Services.Topology.NodeNames, MaxBytes: b.statementBudget().MaxBytes,
		Binary: s.Text.Binary, Capabilities: b.Capabilities,
	}
	if explained.Plan.Sharded != nil {
		explain.Check = b.ModelQuery(explained)
	}
	return explain, nil
}

// ModelQuery returns a statement as it is prepared in order to learn its columns: with each rule's model in place of
// the logical table.
func (b *Binder) ModelQuery(s Statement) *gateway.Query {
	p := s.Plan
	if p.Kind == plan.ExplainOnShards {
		p = p.Explained
	}
	q := gateway.ClientQuery(b.nodeFor(s), &s.Text.Args, nil, gateway.Tables{})
	if p.Sharded != nil || p.ShowsModels || p.Indirect != nil {
		q.Template = p.Rewrite
	}
	if p.Sharded != nil {
		models := make([]shard.Shard, len(p.Sharded.Refs))
		for i, ref := range p.Sharded.Refs {
			if ref.Rule != nil {
				models[i] = ref.Rule.Model
			}
		}
		q.Tables = tablesOf(p.Sharded.Refs, models...)
	}
	return &q
}

// newTableName returns a name for a temporary table, without its database.
func (s *Services) newTableName() string {
	s.temporaryTables++
	return fmt.Sprintf("carpool_%d_rows", s.temporaryTables)
}

// statementBudget is shared by all the operators of a statement.
func (b *Binder) statementBudget() *reply.Budget {
	if b.budget == nil {
		b.budget = reply.NewBudget(b.Services.Config.GatherMaxRows)
		b.budget.MaxSpooled = b.Services.Config.GatherMaxBytes
		if b.Memory != nil {
			b.budget.ChargeTo(b.Memory, b.rowCost)
		}
	}
	return b.budget
}

// processMemory returns nil if memory is not counted.
func (b *Binder) processMemory() *netloop.Budget {
	if b.Memory == nil {
		return nil
	}
	return b.Memory.Budget
}

// isHinted reports whether a statement goes where its hint says. A transaction's own statements never do.
func (s Statement) isHinted() bool {
	return s.Text.Hints.Node != planner.NoNode && s.Plan.Kind == plan.Pass && !s.Plan.Savepoint
}

// nodeFor returns the node for a statement that names no table with a rule.
func (b *Binder) nodeFor(s Statement) int {
	if s.isHinted() {
		return s.Text.Hints.Node
	}
	return b.Txn.NodeFor(s.Plan)
}

// checkHint refuses to send to another node what works only on the default one.
func (b *Binder) checkHint(s Statement) error {
	p, node := s.Plan, s.Text.Hints.Node
	switch {
	case !s.isHinted() || node == b.Services.Topology.Default:
	case len(p.Pins) > 0 || p.LocksChange || len(p.Unpins) > 0 && !p.Commits:
		return wire.Refusef("variables, locks, temporary tables and other such state can be kept only on the default node; drop the hint")
	case p.MultiResult && p.Program >= schema.MayCommit && node != b.Txn.FirstNode():
		return wire.Refusef("a procedure or EXECUTE, which may commit, can run only on the default node; drop the hint")
	}
	return nil
}
