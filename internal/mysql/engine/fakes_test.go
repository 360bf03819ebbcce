package engine_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/batch"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/engine/planner"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/meta/layouts"
	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/mysql/txn/snapshot"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

// An answer is what a fake server says to one query. The zero one is a plain OK.
type answer struct {
	types    []wire.Type
	rows     []string
	ok       wire.OK
	warnings []state.Warning
	err      error
	effect   func() // on the session
}

// rows takes each row as its values with spaces between them, and ~ for a space within a value.
// The first row decides which columns are integers.
func rows(all ...string) answer {
	a := answer{rows: all}
	for value := range strings.FieldsSeq(all[0]) {
		if _, err := strconv.Atoi(value); err == nil {
			a.types = append(a.types, wire.TypeLongLong)
		} else {
			a.types = append(a.types, wire.TypeVarString)
		}
	}
	return a
}

// noRowsLike returns an empty result with the columns of a row.
func noRowsLike(row string) answer { return answer{types: rows(row).types} }

func affects(n uint64, info string) answer {
	return answer{ok: wire.OK{AffectedRows: n, Info: []byte(info)}}
}

func failure(code wire.Code) answer { return answer{err: wire.Errorf(code, "the server failed")} }

func (a answer) warning(code string) answer {
	a.warnings = append(a.warnings, state.Warning{Level: state.LevelWarning, Code: code, Message: "the server warned"})
	return a
}

func (a answer) header() *reply.Header {
	header := &reply.Header{}
	for _, columnType := range a.types {
		column := wire.Column{Type: columnType}
		_ = header.Add(column.Append(nil, 0), nil, 0)
	}
	return header
}

func (a answer) writeRows(t *netloop.Task, source int, sink reply.RowSink) error {
	for _, row := range a.rows {
		var values [][]byte
		for value := range strings.FieldsSeq(row) {
			values = append(values, []byte(strings.ReplaceAll(value, "~", " ")))
		}
		if err := sink.Row(t, source, wire.RowFormat{}.Append(nil, values)); err != nil {
			return err
		}
	}
	return nil
}

type scripted struct {
	pattern *regexp.Regexp
	answer  answer
}

// on sets the answer to the queries whose lines in the transcript match a pattern. A later call takes precedence.
func (c *client) on(pattern string, a answer) {
	c.script = slices.Insert(c.script, 0, scripted{regexp.MustCompile(pattern), a})
}

// ask logs a line, and returns its answer.
func (c *client) ask(format string, args ...any) answer {
	c.log(format, args...)
	for _, s := range c.script {
		if s.pattern.MatchString(c.transcript[len(c.transcript)-1]) {
			return s.answer
		}
	}
	return answer{}
}

func textOf(q *gateway.Query) []byte {
	request, _ := new(gateway.Rendering).Render(q)
	text := bytes.TrimSpace(request.SQL)
	for _, param := range request.Params {
		text = fmt.Appendf(slices.Clip(text), " with %q", param.Value)
	}
	return text
}

// fakeServers implements engine.Servers. Its scopes only mark the transcript.
type fakeServers struct{ *client }

func (s fakeServers) Forward(t *netloop.Task, p *plan.Plan, q *gateway.Query, sink reply.RowSink) (state.Result, error) {
	if q.OnResponse != nil {
		s.log("release on response")
	}
	result, err := s.Run(t, p, []gateway.Query{*q}, sink)
	result.FromServer = true
	return result, err
}

func (s fakeServers) Run(t *netloop.Task, p *plan.Plan, queries []gateway.Query, sink reply.RowSink) (state.Result, error) {
	var result state.Result
	begun := false
	for i := range queries {
		a := s.send(t, p, &queries[i])
		err := a.err
		if a.types != nil && !begun {
			begun = true
			err = sink.Begin(a.header())
		}
		if err == nil {
			err = a.writeRows(t, i, sink)
		}
		if errors.Is(err, reply.ErrEnough) {
			break
		}
		if err != nil {
			return result, err
		}
		result.AddOK(a.ok)
		result.PerQuery = append(result.PerQuery, a.ok)
		if !queries[i].Silent {
			result.Warnings.Add(state.Warnings{List: a.warnings, Total: len(a.warnings)})
		}
	}
	return result, nil
}

// send joins the client's own transaction, if it has one.
func (s fakeServers) send(t *netloop.Task, p *plan.Plan, q *gateway.Query) answer {
	if s.Txn.Open() {
		if err := s.Txn.Join(t, q.Node, p); err != nil {
			return answer{err: err}
		}
		flags := s.Txn.Status() | wire.StatusInTransaction
		if p.Kind == plan.End || p.Commits {
			flags = 0
		}
		defer s.Txn.Observe(t, q.Node, p, flags, nil)
	}
	a := s.ask("n%d: %s", q.Node+1, textOf(q))
	if a.effect != nil {
		a.effect()
	}
	return a
}

func (s fakeServers) Check(_ *netloop.Task, q *gateway.Query) error {
	return s.ask("n%d check: %s", q.Node+1, textOf(q)).err
}

func (s fakeServers) Exec(_ *netloop.Task, node int, sql string) (*reply.Header, error) {
	a := s.ask("n%d exec: %s", node+1, sql)
	return a.header(), a.err
}

func (s fakeServers) ReadLatest(_ *netloop.Task, node int, sql string) (found [][][]byte, err error) {
	a := s.ask("n%d latest: %s", node+1, sql)
	for _, row := range a.rows {
		found = append(found, bytes.Fields([]byte(row)))
	}
	return found, a.err
}

func (s fakeServers) RecordMove(_ *netloop.Task, node int, rule *shard.Rule) error {
	return s.ask("n%d: record a move of %s", node+1, rule.Name).err
}

func (s fakeServers) LockInTurn(_ *netloop.Task, queries []gateway.Query, _ time.Duration) (err error) {
	for i := range queries {
		err = cmp.Or(err, s.ask("n%d: %s", queries[i].Node+1, textOf(&queries[i])).err)
	}
	return err
}

func (s fakeServers) LockServers(t *netloop.Task, queries []gateway.Query) error {
	return s.LockInTurn(t, queries, 0)
}
func (s fakeServers) ReleaseTables(_ *netloop.Task, nodes []int) {
	s.log("release tables on %v", nodes)
}
func (s fakeServers) ReleaseAllLocks(_ *netloop.Task, nodes []int) {
	s.log("release all locks on %v", nodes)
}

func (s fakeServers) LockPeriods(_ *netloop.Task, rule *shard.Rule, exclusive bool) error {
	return s.ask("lock periods of %s, exclusive: %t", rule.Name, exclusive).err
}

func (s fakeServers) BesideTransaction(_ *netloop.Task, steps func() error) error {
	return s.scope("uncommitted", steps)
}

func (s fakeServers) Cancel()       {}
func (s fakeServers) ReleaseIdle()  { s.releases++ }
func (s fakeServers) UsePrimaries() { s.log("use primaries") }

// scope can be scripted to fail at its end, as a commit can.
func (s fakeServers) scope(name string, steps func() error) error {
	end := s.ask("%s {", name)
	err := cmp.Or(steps(), end.err)
	if err != nil {
		s.log("} failed")
	} else {
		s.log("}")
	}
	return err
}

func (s fakeServers) Atomically(_ *netloop.Task, steps func() error) error {
	return s.scope("atomically", steps)
}

func (s fakeServers) Consistently(_ *netloop.Task, _ *plan.Plan, _ []int, steps func() error) error {
	return s.scope("consistently", steps)
}

func (s fakeServers) WithFixedTime(_ *netloop.Task, steps func() error) error {
	return s.scope("at one time", steps)
}

func (s fakeServers) WithVariables(variables []backend.Variable, steps func() error) error {
	var names []string
	for _, v := range variables {
		names = append(names, v.Name)
	}
	return s.scope("with "+strings.Join(names, ","), steps)
}

func (s fakeServers) WithLooseGrouping(steps func() error) error {
	return s.scope("loose grouping", steps)
}

// fakeNodes implements txn.Nodes.
type fakeNodes struct {
	c                  *client
	txn.SnapshotSource // which no test reaches, beyond the methods below
}

func (fakeNodes) MaySpread() bool { return true }
func (fakeNodes) HideFromSnapshots(_ *netloop.Task, _ []int, commit func() error) error {
	return commit()
}
func (fakeNodes) OpenAnyTable(*netloop.Task, int) {}
func (fakeNodes) KeepsDigests() bool              { return false }
func (fakeNodes) Shapes() *snapshot.Shapes        { return &snapshot.Shapes{} }

func (fakeNodes) Default() int                                 { return 0 }
func (fakeNodes) Count() int                                   { return 2 }
func (fakeNodes) Acquire(*netloop.Task, int, txn.Use) error    { return nil }
func (fakeNodes) NoteWrite(int)                                {}
func (fakeNodes) CheckWritable(*netloop.Task, int, bool) error { return nil }
func (fakeNodes) Identity(*netloop.Task, int) uint64           { return 1 }
func (n fakeNodes) Conn(node int) txn.Conn                     { return fakeConn{n.c, node} }

func (n fakeNodes) CommitInTwoPhases(*netloop.Task, string, int, []xa.Participant) error {
	return n.c.ask("commit in two phases").err
}

type fakeConn struct {
	c    *client
	node int
}

func (f fakeConn) Query(_ *netloop.Task, sql string) (backend.Rows, error) {
	return backend.Rows{}, f.c.ask("n%d: %s", f.node+1, sql).err
}

func (f fakeConn) Pipeline(sql string)              { f.c.log("n%d: %s", f.node+1, sql) }
func (fakeConn) AwaitPipelined(*netloop.Task) error { return nil }
func (fakeConn) EndLater(string)                    {}
func (fakeConn) Busy() bool                         { return false }
func (fakeConn) Lost() bool                         { return false }
func (fakeConn) Check() error                       { return nil }
func (fakeConn) NoReuse(string)                     {}
func (fakeConn) Abort(error)                        {}

func (fakeCatalog) Verify(*netloop.Task, *plan.Ref, shard.Shard) error { return nil }

func (fakeCatalog) Refresh(*netloop.Task, *shard.Rule) {}

// fakeCatalog implements engine.Planner, engine.Tables, plan.Catalog and shard.Weigher.
type fakeCatalog struct{ c *client }

func (f fakeCatalog) Plan(_ *netloop.Task, text *planner.Text, _ *planner.Planned) (*planner.Planned, error) {
	layout := f.c.layout
	if text.Hints.Node != planner.NoNode {
		layout = layout.Unsharded(text.Hints.Node)
	}
	scope := plan.Scope{Layout: layout, Catalog: f, Database: text.Reading.Database, Work: func(fn func()) { fn() }}
	p, err := plan.Build(text.Text, text.Reading.Mode, scope)
	return &planner.Planned{Plan: p}, err
}

func (f fakeCatalog) Known(_, name string) *schema.Table           { return f.c.tables[name] }
func (f fakeCatalog) Table(_, name string) (*schema.Table, error)  { return f.c.tables[name], nil }
func (f fakeCatalog) Sharded(r *shard.Rule) (*schema.Table, error) { return f.c.tables[r.Name], nil }
func (fakeCatalog) Sizes([]*shard.Rule) map[*shard.Rule]plan.Size  { return nil }
func (fakeCatalog) Programs(string) (*schema.Programs, error)      { return &schema.Programs{}, nil }
func (fakeCatalog) TimeZone() string                               { return "" }
func (f fakeCatalog) Invalidate()                                  { f.c.invalidations++ }
func (f fakeCatalog) Announce(*netloop.Task)                       { f.c.log("announce") }

func (fakeCatalog) Weigh(_ *schema.Column, text []byte, _ int) ([]byte, error) { return text, nil }

func (f fakeCatalog) Model(_ *netloop.Task, rule *shard.Rule) (*schema.Table, error) {
	return f.Sharded(rule)
}

func (f fakeCatalog) Constraints(_ *netloop.Task, _ string, table shard.Shard) ([]string, error) {
	return f.c.ask("constraints of %s", table.Table).rows, nil
}

func (f fakeCatalog) ReferencedColumns(_ *netloop.Task, _ int, _, table string) ([]string, error) {
	return f.c.ask("references to %s", table).rows, nil
}

// fakeLedger implements engine.Ledger. All tables share its one series of ids.
type fakeLedger struct {
	moves []ledger.Moves // the next readings
	*client
	next uint64
}

func (l *fakeLedger) Shards(_ *netloop.Task, rule *shard.Rule, set shard.Set) ([]shard.Shard, error) {
	if !rule.Dated() {
		return set.Of(rule.Shards), nil
	}
	january, err := rule.Shard(202601)
	february, _ := rule.Shard(202602)
	return set.Of([]shard.Shard{january, february}), err
}

// CreatePeriods takes the periods of 2026 to exist.
func (l *fakeLedger) CreatePeriods(_ *netloop.Task, rule *shard.Rule, numbers []int, underLock func([]shard.Shard, func() error) error) error {
	create := func() error { return l.ask("ledger: create %v", numbers).err }
	if numbers[0]/100 == 2026 {
		return create()
	}
	missing, _ := rule.Shard(numbers[0])
	return underLock([]shard.Shard{missing}, create)
}

func (l *fakeLedger) Generate(_ *netloop.Task, _ ledger.IDTable, n uint64, series ledger.Series, _ *ledger.Claim) (uint64, error) {
	first := l.next
	l.next += n * series.Step
	return first, l.ask("ledger: generate %d", n).err
}

func (l *fakeLedger) Observe(_ *netloop.Task, _ ledger.IDTable, ids []uint64, _ *ledger.Claim) ([]uint64, error) {
	unused, _ := slices.BinarySearch(ids, l.next)
	l.next = max(l.next, slices.Max(ids)+1)
	return ids[:unused], l.ask("ledger: observe %d", slices.Max(ids)).err
}

func (l *fakeLedger) Settle(_ *netloop.Task, _ ledger.IDTable, ids []uint64, _ *ledger.Claim, _ func([]uint64) (bool, error)) error {
	return l.ask("ledger: settle %v", ids).err
}

func (l *fakeLedger) ReadMoves(*netloop.Task, []*shard.Rule, []int) (ledger.Moves, error) {
	l.log("ledger: read moves")
	moves := ledger.Moves{Whole: true}
	if len(l.moves) > 0 {
		moves, l.moves = l.moves[0], l.moves[1:]
	}
	return moves, nil
}

func (l *fakeLedger) Release(*netloop.Task, *ledger.Claim) {}

func (l *fakeLedger) Emptied(*netloop.Task, *shard.Rule) error { return l.ask("ledger: emptied").err }
func (l *fakeLedger) ForgetShards(*shard.Rule)                 {}

// fakeLayouts implements engine.Layouts.
type fakeLayouts struct{ c *client }

func (fakeLayouts) InUse() bool { return true }

func (fakeLayouts) Alter(_ *netloop.Task, _ *shard.Rule, work func() error) error { return work() }

func (fakeLayouts) AwaitAlter(*netloop.Task, *shard.Rule, time.Duration) bool { return false }

func (fakeLayouts) IsUnchanged(*netloop.Task, *shard.Rule) bool { return true }

func (f fakeLayouts) Create(_ *netloop.Task, name layouts.Name, create func() error) error {
	if err := f.c.ask("layouts: lock %s", name).err; err != nil {
		return err
	}
	return create()
}

func (f fakeLayouts) Dropped(_ *netloop.Task, rules []*shard.Rule) {
	for _, rule := range rules {
		f.c.log("layouts: dropped %s", rule)
	}
}

// fakeBatcher implements engine.Batcher and engine.ServerChooser.
type fakeBatcher struct {
	*client
	outcome plan.MergeStatus
	server  *backend.Server // Nothing connects to it.
}

func (b *fakeBatcher) Choose(_ *netloop.Task, node int) (*backend.Server, backend.Want, error) {
	return b.server, backend.Want{Settings: b.Session.Settings}, b.ask("choose n%d", node+1).err
}

func (b *fakeBatcher) ChoosePrimary(int) (*cluster.Node, backend.Want, *backend.Server) {
	return nil, backend.Want{Settings: b.Session.Settings}, nil
}

func (*fakeBatcher) NoteBatchedWrite(*gateway.Query) {}

// loneWrites is an engine.WriteBatcher at which no other write is ever waiting.
type loneWrites struct{}

func (loneWrites) Submit(_ *netloop.Task, w *batch.Write) (plan.MergeStatus, error) {
	return w.Obstacle, nil
}

func (loneWrites) Release(*batch.Write) {}

func (*fakeBatcher) MayUseReplicas() bool { return false }
func (*fakeBatcher) ReadForOthers()       {}
func (*fakeBatcher) ReadAllWrites()       {}

func (b *fakeBatcher) Submit(_ *netloop.Task, r *batch.Request) (plan.MergeStatus, error) {
	var keys []uint64
	for _, key := range r.Keys {
		keys = append(keys, key.Bits)
	}
	return b.outcome, b.ask("submit %v to %v", keys, r.Names).err
}

func (b *fakeBatcher) Deliver(t *netloop.Task, _ *batch.Request, sink reply.RowSink) (wire.Status, error) {
	a := b.ask("deliver")
	return wire.StatusAutocommit, cmp.Or(sink.Begin(a.header()), a.writeRows(t, 0, sink))
}

func (fakeLayouts) Rename(_ *netloop.Task, _, _ *shard.Rule, rename func() error) error {
	return rename()
}
