package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Run sends several queries within the client's transaction, and passes all their rows to one sink. A node's queries
// run in turn, on one connection. The nodes work side by side if p only reads and takes no locks. So two statements take
// their locks in the same order, and a transaction waits for a lock on only one node at a time. The first failure stops the rest.
func (g *Gateway) Run(t *netloop.Task, p *plan.Plan, queries []Query, sink reply.RowSink) (state.Result, error) {
	// Connections are taken in the order of the nodes, so that two statements never wait for each other's.
	nodes := NodesOf(queries)
	for _, node := range nodes {
		if _, err := g.join(t, p, node, plan.KeepsID); err != nil {
			return state.Result{}, err
		}
	}

	wasInTransaction := g.Txn.Open()
	r := &run{gateway: g, main: t, plan: p, queries: queries, rows: rowFeed{sink: sink, mayCancel: p.Reads}}
	r.result.PerQuery = make([]wire.OK, len(queries))
	r.result.Widths = make([]uint32, len(queries))
	r.rows.widths = r.result.Widths
	r.sideBySide = p.Reads && !g.mayLockRows(p) && len(nodes) > 1
	r.mayBatch = p.Reads && !g.mayLockRows(p) && len(p.Pins) == 0 && !p.LocksChange && !p.AssignsID()
	for i, node := range nodes {
		if r.sideBySide && i < len(nodes)-1 {
			r.startNode(node)
		} else {
			r.runNode(t, node)
		}
	}
	for r.otherTasks > 0 {
		t.Park()
	}
	for _, node := range nodes {
		g.Txn.Observe(t, node, p, g.Conns.Held(node).End.Status, r.rows.err)
	}
	for _, ok := range r.result.PerQuery {
		r.result.AddOK(ok)
	}
	err := r.rows.finish()
	if backend.IsGone(err) && g.activity.Sent && !wasInTransaction {
		err = describeLoss(p, false, err)
	}
	return r.result, err
}

// mayLockRows is for a statement that only reads.
func (g *Gateway) mayLockRows(p *plan.Plan) bool {
	return p.LocksRows || g.Txn.Isolation() == plan.Serializable
}

// A run is one call of Run.
type run struct {
	gateway    *Gateway
	main       *netloop.Task // the client's, which alone can be interrupted
	otherTasks int           // that are still working
	sideBySide bool
	// mayBatch is set if a query has no effect, and so may be sent before the last has succeeded, or be sent twice.
	mayBatch bool
	plan     *plan.Plan
	queries  []Query
	rows     rowFeed
	result   state.Result
}

// startNode is runNode on a task of its own.
func (r *run) startNode(node int) {
	r.otherTasks++
	r.main.Loop().Go(netloop.JobFunc(func(t *netloop.Task) {
		panicked := true
		defer func() {
			if panicked {
				r.rows.fail(errors.New("internal error"))
			}
			r.otherTasks--
			r.main.Wake()
		}()
		r.runNode(t, node)
		panicked = false
	}))
}

// A node's reads go in batches of up to maxBatch queries and about maxBatchBytes, while each takes less than quickQuery. A
// slower one gains nothing from sharing a round trip, and each that has been sent must be stopped by itself.
const (
	maxBatch      = 32
	maxBatchBytes = 256 << 10
	quickQuery    = 5 * time.Millisecond
)

func (r *run) runNode(t *netloop.Task, node int) {
	conn := r.gateway.Conns.Held(node)
	var rest []int
	for i := range r.queries {
		if r.queries[i].Node == node {
			rest = append(rest, i)
		}
	}
	var rendering Rendering
	for size := 1; len(rest) > 0 && r.rows.err == nil; {
		began := t.Loop().Now()
		done, err := r.runBatch(t, conn, rest[:min(size, len(rest))], &rendering, &r.rows)
		r.rows.fail(err)
		rest = rest[done:]
		if r.mayBatch && t.Loop().Now()-began < time.Duration(done)*quickQuery {
			size = min(size*4, maxBatch)
		} else {
			size = 1
		}
	}
	r.rows.fail(conn.AwaitPipelined(t))
}

// A sentQuery is one whose answer has not been read yet.
type sentQuery struct {
	index   int
	renames reply.Renames
}

// runBatch sends some queries of one node together, and then reads their answers. It returns how many it has sent.
func (r *run) runBatch(t *netloop.Task, conn *backend.Conn, batch []int, rendering *Rendering, rows *rowFeed) (int, error) {
	g := r.gateway
	if err := g.beginQuery(r.main, conn, &r.queries[batch[0]]); err != nil {
		return 0, err
	}
	got := answer{sentAt: t.Loop().Now()}
	if !r.sideBySide {
		g.watchForDeadlock(t, conn)
	}
	sent, failure := r.send(t, conn, batch, rendering)
	var warned []int // all but the last, whose warnings the connection still has
	var last sentQuery
	for n, one := range sent {
		timedOut := wire.HasCode(failure, wire.CodeTimeout) || wire.HasCode(failure, wire.CodeStatementTimeout)
		if n > 0 && (r.main.Interrupt != nil || timedOut) { // A cancellation stops only the query that is running.
			conn.AwaitCancel(t)
			conn.Cancel()
		}
		last = one
		q := &r.queries[one.index]
		err := one.renames.Error(rows.read(t, conn, one.index, q.Binary, one.renames))
		failure = cmp.Or(failure, err)
		got.ok = conn.End
		got.ok.Info = bytes.Clone(conn.End.Info)
		got.ok.Changes = nil
		r.result.PerQuery[one.index] = got.ok
		if n == len(sent)-1 || conn.Lost() {
			break
		}
		rows.fail(err)
		if got.ok.Warnings > 0 && !q.Silent {
			warned = append(warned, one.index)
		}
	}
	got.failure = g.watch.End(t, failure)
	g.endQuery(t, conn)
	q := &r.queries[batch[0]]
	if r.plan.ChangesServer {
		g.Conns.Cluster.Nodes[q.Node].RetireConns()
	}
	if conn.Lost() {
		return len(sent), got.failure
	}
	track := g.newTracker(t, r.plan, q.Node)
	warnings, err := track.followStep(&got, q.Silent, last.renames)
	r.result.Warnings.Add(warnings)
	err = cmp.Or(got.failure, err)
	// The next query has replaced these warnings, so each of their queries runs again.
	for i := 0; i < len(warned) && err == nil; i++ {
		r.mayBatch = false
		_, err = r.runBatch(t, conn, warned[i:i+1], rendering, &rowFeed{sink: reply.Discard})
	}
	return len(sent), err
}

func (r *run) send(t *netloop.Task, conn *backend.Conn, batch []int, rendering *Rendering) (sent []sentQuery, err error) {
	size := 0
	for n, i := range batch {
		q := &r.queries[i]
		if n > 0 && (size > maxBatchBytes || q.MayBeNeedless || q.Binary) { // Preparing needs an answer.
			break
		}
		request, renames := r.gateway.render(rendering, q)
		if err := conn.Start(t, &request, r.gateway.reading); err != nil {
			return sent, renames.Error(err)
		}
		if n > 0 {
			r.gateway.activity.Shards += q.Tables.Shards
		}
		size += len(request.SQL)
		sent = append(sent, sentQuery{i, slices.Clone(renames)})
	}
	return sent, nil
}

// followStep is follow for one of a statement's several queries, which can do much less to a session.
func (tr *tracker) followStep(got *answer, silent bool, renames reply.Renames) (warnings state.Warnings, err error) {
	p := tr.plan
	// DDL is reported as a change of state, though it leaves none.
	if got.ok.Status.Has(wire.StatusStateChanged) && !silent && !p.Commits {
		tr.pinForGood()
	}
	if got.failure != nil || got.ok.Warnings > 0 && !silent {
		// After an error, this also refreshes the flag that says whether the transaction is still open.
		warnings, err = tr.readWarnings(got.ok.Warnings, renames)
		if err != nil {
			tr.conn.Abort(err)
		}
	}
	if !p.Reads {
		tr.conn.InsertIDUnknown = true
	}
	switch {
	case got.failure != nil:
		return state.Warnings{}, nil
	case p.ChangesDatabase:
		return warnings, tr.updateDatabase(got)
	case !p.AssignsID():
		return warnings, nil
	}
	if _, err = tr.readCounters(); err == nil {
		tr.session.InsertID = tr.conn.InsertID
	}
	return warnings, err
}
