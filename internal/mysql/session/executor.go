package session

import (
	"cmp"
	"errors"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/engine"
	"github.com/carpooldb/carpool/internal/mysql/engine/planner"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/meta/fleet"
	"github.com/carpooldb/carpool/internal/mysql/meta/layouts"
	"github.com/carpooldb/carpool/internal/mysql/observe"
	"github.com/carpooldb/carpool/internal/mysql/observe/stats"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/netloop"
)

// An executor with a larger buffer than this is not kept for reuse.
const maxSpareBuffer = 16 << 10

// maxReplans is how often a statement is planned again because its tables were altered or resharded meanwhile.
const maxReplans = 4

// An executor takes one client's statements through their steps: scan, plan, bind, execute and finish. It holds all
// that an idle client can do without, and goes back to its loop when the client has no more commands.
type executor struct {
	shared  *loopState
	session *session
	task    *netloop.Task
	// takenAt is when the client got this executor, on the loops' clock.
	takenAt time.Duration

	command []byte // the client's message
	text    planner.Text
	binder  engine.Binder
	gateway gateway.Gateway
	// These place the client's strings, and those that servers gave.
	clientWeigher, utf8Weigher planner.Weigher

	// tokens counts those of a long statement, until it has been charged for its routing.
	tokens int
	// scanBytes is what it has been charged for the rest.
	scanBytes int

	retries  retries
	deadline netloop.Timer
	// ended is the running statement, as the observer will get it.
	ended observe.Statement
	// expendable is set if the running statement can have no lasting effect once its client has gone.
	expendable bool
	// borrowsConns is set while a statement runs whose connections go back to their pools when it ends.
	borrowsConns bool
	// holdsLongValue is set if the executor may point into a long command or value, which reuse would keep alive.
	holdsLongValue bool
}

func takeExecutor(t *netloop.Task, s *session) *executor {
	shared := s.generation.loops[s.loop.Index()]
	e, ok := shared.spare.Take()
	if !ok {
		e = newExecutor(shared, s.host.fleet)
	}
	e.attach(t, s, &s.state, &s.conns, &s.txn)
	e.binder.Memory = &s.memory
	e.takenAt = s.loop.Now()
	return e
}

func newExecutor(shared *loopState, proxies *fleet.Fleet) *executor {
	e := &executor{shared: shared}
	e.deadline.Fire = e.timeOut
	e.gateway.Fleet = proxies
	e.text.BeforeRouting = e.chargeRouting
	e.clientWeigher.Planner = shared.planner
	e.utf8Weigher.Planner = shared.planner
	e.binder = engine.Binder{Services: &shared.services, Chooser: &e.gateway, Placer: engine.Placer{Client: &e.clientWeigher, UTF8: &e.utf8Weigher}}
	return e
}

// attach points the executor's parts at a client, or at none.
func (e *executor) attach(t *netloop.Task, s *session, client *state.Session, conns *txn.Conns, tx *txn.Transaction) {
	e.task = t
	e.session = s
	e.gateway.Session = client
	e.gateway.Conns = conns
	e.gateway.Txn = tx
	e.binder.Session = client
	e.binder.Txn = tx
	for _, weigher := range [...]*planner.Weigher{&e.clientWeigher, &e.utf8Weigher} {
		weigher.Task = t
		weigher.Session = client
	}
}

func (e *executor) close() {
	loop := e.session.loop
	loop.StopTimer(&e.deadline)
	e.attach(nil, nil, nil, nil, nil)
	e.binder.Memory = nil
	e.gateway.Start(nil)
	e.ended = observe.Statement{}
	largest := max(cap(e.command), len(e.text.Text), cap(e.text.Shape), e.gateway.ScratchSize())
	if !e.holdsLongValue && largest <= maxSpareBuffer {
		e.shared.spare.Keep(loop, e)
	}
}

// interrupt stops the command with err, wherever it waits.
func (e *executor) interrupt(err error) {
	if e.task.Interrupt == nil {
		e.task.Interrupt = err
	}
	e.task.Wake()
	e.gateway.Cancel()
}

// abandon stops the command of a client that has gone, unless it is a write that a server would finish.
func (e *executor) abandon() {
	if e.expendable {
		e.interrupt(engine.ErrKilled)
	}
}

func (e *executor) timeOut() {
	limit := e.shared.services.Config.StatementTimeout
	e.interrupt(wire.Errorf(wire.CodeTimeout, "carpool: the statement was stopped after %v (statement_timeout)", limit))
}

// scan reads a statement's text under the given settings.
func (e *executor) scan(request wire.Request, reading *backend.Settings) error {
	if err := e.chargeStatement(request, reading.Mode); err != nil {
		return err
	}
	e.text.Scan(e.task, request, reading, e.shared.services.Topology.NodeNames)
	e.text.Account = e.session.state.Profiles[e.session.conns.Default()]
	e.clientWeigher.Reading = reading
	e.binder.Placer.Mode = reading.Mode
	e.binder.Capabilities = e.session.out.Capabilities
	return nil
}

// run runs the scanned statement and ends its answer, unless it returns an error for its caller to send. prepared is
// nil for text.
func (e *executor) run(prepared *preparedStatement) (reply.Counts, error) {
	s := e.session
	s.activeAt = s.loop.Now()
	s.host.observer.Tables[s.loop.Index()].Begin()
	p, result, err := e.execute(prepared, &s.out)
	e.clearCachesIfUnlogged(p, &result)
	err = cmp.Or(err, e.reportUnloggedWrite(p))
	disconnect := cmp.Or(result.Disconnect, s.release())
	s.out.CatchUp(e.task)
	withLogicalNames(p, result.Warnings.List)

	var sent reply.Counts
	if err == nil {
		if !result.FromServer {
			result.OK.Status = s.out.Status
			result.OK.Warnings = result.Warnings.Count()
		}
		sent = s.out.Finish(result.OK)
		s.state.RecordSuccess(p, &result, sent)
	} else {
		s.state.RecordFailure(wire.AsError(err), result.Warnings)
	}
	s.disconnect(disconnect, err)
	e.observe(p, &result, sent, err)
	return sent, err
}

// runQuietly runs a statement of the proxy's own as if the client had sent it, and gives the client no answer.
func (e *executor) runQuietly(sql []byte) error {
	s := e.session
	if err := e.scan(wire.Request{SQL: sql}, s.state.Settings); err != nil {
		return err
	}
	_, result, err := e.execute(nil, reply.Discard)
	s.disconnect(cmp.Or(result.Disconnect, s.release()), err)
	return err
}

// execute makes as many attempts at a statement as are safe and useful. The plan is nil if planning failed.
func (e *executor) execute(prepared *preparedStatement, sink reply.RowSink) (*plan.Plan, state.Result, error) {
	s := e.session
	if limit := e.shared.services.Config.StatementTimeout; limit > 0 {
		s.loop.SetTimer(&e.deadline, limit)
		defer s.loop.StopTimer(&e.deadline)
	}
	e.retries.start(s)
	awaitedMemory := false
	replans := 0
	for {
		p, result, err := e.attempt(prepared, sink)
		if err == nil {
			return p, result, nil
		}
		had := e.dropRows()
		if p != nil && !awaitedMemory && e.binder.Budget().RanOutOfMemory() {
			awaitedMemory = true
			if err = e.awaitRowMemory(p, had, err); err == nil {
				continue
			}
		}
		if replans < maxReplans && (errors.Is(err, planner.ErrStalePlan) || e.hasMetSwitch(p, err)) && e.retries.rewind(e.task, s) {
			replans++
			continue
		}
		if e.isCutShortBySwitch(p, err) {
			s.txn.Rollback(e.task)
			return p, result, layouts.ErrOldSnapshot
		}
		if result.Disconnect != nil || !e.retries.again(e.task, s, p, e.gateway.Activity(), err) {
			return p, result, e.clarify(p, err)
		}
	}
}

// attempt plans, binds and executes the scanned statement, once.
func (e *executor) attempt(prepared *preparedStatement, sink reply.RowSink) (*plan.Plan, state.Result, error) {
	s := e.session
	e.expendable = false
	p, err := e.plan(prepared, sink != reply.Discard)
	if err = cmp.Or(err, e.task.Interrupt); err != nil {
		return p, state.Result{}, err
	}
	if err := e.beginUnloggedWrite(p); err != nil {
		return p, state.Result{}, err
	}
	inTransaction := s.txn.Open() || !s.state.Settings.Autocommit
	e.expendable = !s.out.More && (p.Reads || inTransaction && p.UsesTables && !p.Commits && !p.MultiResult)

	statement := engine.Statement{Plan: p, Text: &e.text}
	if prepared != nil && prepared.Cursor {
		statement.Cursor = &prepared.cursor
	}
	mayUseReplicas := p.AnyServer && !inTransaction && s.txn.Stateless() && !s.state.Settings.Unlogged
	if mayUseReplicas && !e.retries.primaryOnly && !e.text.Hints.Primary && statement.Cursor == nil {
		s.conns.Router.AllowReplicas()
	}
	if statement.Cursor != nil || !s.txn.MayReadOutside(p) {
		result, err := e.bindAndExecute(statement, sink)
		return p, result, err
	}
	s.txn.StepOutside()
	result, err := e.bindAndExecute(statement, sink)
	result.OK.Status = s.txn.StepBack(result.OK.Status, err)
	return p, result, err
}

func (e *executor) bindAndExecute(statement engine.Statement, sink reply.RowSink) (state.Result, error) {
	s := e.session
	tree, err := e.binder.Bind(e.task, statement)
	if err != nil {
		return state.Result{}, err
	}
	whyNotCached := e.binder.WhyNotCached(statement)
	e.borrowsConns = !s.txn.Open() && s.state.Settings.Autocommit && !s.state.Pins.Any()
	result, err := tree.Execute(e.task, &e.gateway, sink)
	e.borrowsConns = false
	if result.Merging == plan.NotQuery {
		result.Merging = e.binder.WhyNotMerged(statement)
	}
	if result.Caching == plan.CacheUnused {
		result.Caching = whyNotCached
	}
	return result, err
}

// plan starts an attempt, and returns the scanned statement's plan. The blocklist applies only to a client's own.
func (e *executor) plan(prepared *preparedStatement, isClients bool) (*plan.Plan, error) {
	e.gateway.Start(e.text.Reading)
	e.binder.Start()
	if err := e.passGate(); err != nil {
		return nil, err
	}
	var previous *planner.Planned
	if prepared != nil {
		previous = prepared.planned
	}
	planned, err := e.shared.planner.Plan(e.task, &e.text, previous)
	if errors.Is(err, errNoMemoryToRoute) {
		if err = e.awaitRoutingMemory(); err == nil {
			planned, err = e.shared.planner.Plan(e.task, &e.text, nil)
		}
	}
	e.ended.Shape = planned.Shape
	e.session.txn.Shape = planned.Shape.ID
	if prepared != nil && planned.Cached() {
		prepared.planned = planned
	}
	if isClients {
		err = cmp.Or(e.session.host.observer.CheckBlocklist(planned.Shape, planned.Plan), err)
	}
	if err == nil {
		err = e.checkHiddenTables(planned.Plan)
	}
	if err != nil {
		return nil, err
	}
	return planned.Plan, nil
}

// observe hands a statement that has ended to the statistics and the log.
func (e *executor) observe(p *plan.Plan, result *state.Result, sent reply.Counts, err error) {
	s := e.session
	run := stats.Run{
		Took: s.loop.Now() - s.activeAt, Rows: sent.Rows + result.OK.AffectedRows,
		Shards: e.gateway.Activity().Shards + result.Shards, Merging: result.Merging, Caching: result.Caching, Tier: result.Tier,
	}
	if p != nil {
		run.Merging = cmp.Or(run.Merging, p.Unmerged)
	}
	if run.Tier == 0 && run.Shards > 1 {
		run.Tier = plan.EachShard
	} else if run.Tier == 0 && run.Shards == 1 {
		run.Tier = plan.OneShard
	}
	if err != nil && txn.IsSnapshotConflict(err) {
		s.conns.Cluster.SnapshotConflicts.Add(1)
	}
	e.ended.Run = run
	e.ended.SQL = e.text.Text
	e.ended.Err = err
	s.host.observer.Record(s.loop, &e.ended, s)
	e.ended.Shape = stats.Shape{}

	if !s.txn.Open() {
		s.transactionAt = 0
	} else if s.transactionAt == 0 {
		s.transactionAt = s.activeAt
	}
	s.activeAt = s.loop.Now()
}
