package gateway

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Run sends several queries within the client's transaction, and passes all their rows to one sink. A node's queries
// go in turn, on one connection. The nodes work side by side if p only reads and takes no locks. So two statements take
// their locks in the same order, and a transaction waits for a lock on only one node at a time. The first failure stops the rest.
func (g *Gateway) Run(t *netloop.Task, p *plan.Plan, queries []Query, sink reply.RowSink) (state.Result, error) {
	// Connections are taken in the order of the nodes, so that two statements never wait for each other's.
	nodes := NodesOf(queries)
	for _, node := range nodes {
		if _, err := g.join(t, p, node, plan.KeepsID); err != nil {
			return state.Result{}, err
		}
	}

	r := &run{gateway: g, main: t, plan: p, queries: queries, rows: rowFeed{sink: sink, mayCancel: p.Reads}}
	r.result.PerQuery = make([]wire.OK, len(queries))
	r.result.Widths = make([]uint32, len(queries))
	r.rows.widths = r.result.Widths
	r.sideBySide = p.Reads && !g.mayLockRows(p) && len(nodes) > 1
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
	return r.result, r.rows.finish()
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
	plan       *plan.Plan
	queries    []Query
	rows       rowFeed
	result     state.Result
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

func (r *run) runNode(t *netloop.Task, node int) {
	conn := r.gateway.Conns.Held(node)
	var rendering Rendering
	for i := range r.queries {
		if r.queries[i].Node == node && r.rows.err == nil {
			r.rows.fail(r.runQuery(t, conn, i, &rendering))
		}
	}
	r.rows.fail(conn.AwaitPipelined(t))
}

func (r *run) runQuery(t *netloop.Task, conn *backend.Conn, i int, rendering *Rendering) error {
	g, q := r.gateway, &r.queries[i]
	if err := g.beginQuery(r.main, conn, q); err != nil {
		return err
	}
	request, renames := g.render(rendering, q)
	got := answer{sentAt: t.Loop().Now()}
	if !r.sideBySide {
		g.watchForDeadlock(t, conn)
	}
	got.failure = conn.Start(t, &request, g.reading)
	if got.failure == nil {
		got.failure = r.rows.read(t, conn, i, q.Binary, renames)
	}
	got.ok = conn.End
	got.ok.Info = bytes.Clone(conn.End.Info)
	got.ok.Changes = nil
	r.result.PerQuery[i] = got.ok
	got.failure = g.watch.End(t, got.failure)
	g.endQuery(t, conn)
	if r.plan.ChangesServer {
		g.Conns.Cluster.Nodes[q.Node].RetireConns()
	}
	if conn.Lost() {
		return got.failure
	}
	track := g.newTracker(t, r.plan, q.Node)
	warnings, err := track.followStep(&got, q.Silent, renames)
	r.result.Warnings.Add(warnings)
	return cmp.Or(renames.Error(got.failure), err)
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
