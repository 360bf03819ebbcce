package gateway

import (
	"cmp"
	"errors"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
	"github.com/carpooldb/carpool/internal/netloop"
)

// These are the reasons for closing a client after its answer.
var (
	ErrStateLost = errors.New("its transaction or state was lost")
	ErrReleased  = errors.New("released by its client")
)

// Forward runs a statement on one server, passes on its rows, and keeps the session in step with it.
func (g *Gateway) Forward(t *netloop.Task, p *plan.Plan, q *Query, sink reply.RowSink) (state.Result, error) {
	idEffect := p.IDEffect(q.Args, g.Session.Pins.Any())
	conn, err := g.join(t, p, q.Node, idEffect)
	if err != nil {
		return state.Result{}, err
	}
	// The connection must know the variables' present values, to restore them for other clients. If a name is
	// wrong, the statement itself will say so.
	knowsDefaults := len(p.Variables) > 0 && conn.LearnDefaults(t, backend.WithSideEffects(p.Variables)) == nil
	wasInTransaction := g.Txn.Open()

	request, renames := g.render(&g.rendering, q)
	got := g.exchange(t, conn, p, q, request, renames, sink)
	g.noteServerChanges(t, p, q.Node, got.failure)
	track := g.newTracker(t, p, q.Node)
	track.args = q.Args
	track.idEffect = idEffect
	track.knowsDefaults = knowsDefaults
	result := track.follow(&got, renames)
	g.Txn.Observe(t, q.Node, p, conn.End.Status, got.failure)
	g.Session.LastCommand = conn.CommandMark()
	result.OK.Status = g.Txn.HideOwn(result.OK.Status)

	if backend.IsGone(got.failure) && got.sent {
		return result, describeLoss(p, wasInTransaction, got.failure)
	}
	if got.failure == nil && p.Kind == plan.End && !g.Txn.Open() && (p.Transaction.Release || g.Session.Settings.Text("completion_type") == "RELEASE") {
		conn.NoReuse("the server is closing it")
		result.Disconnect = ErrReleased
	}
	return result, got.failure
}

// exchange sends a request and passes on its answer, all but the packet that ends it.
func (g *Gateway) exchange(t *netloop.Task, conn *backend.Conn, p *plan.Plan, q *Query, request wire.Request, renames reply.Renames, sink reply.RowSink) (got answer) {
	defer g.endQuery(t, conn)
	err := g.beginQuery(t, conn, q)
	if err != nil {
		return answer{failure: err}
	}
	got = answer{sent: true, sentAt: t.Loop().Now()}
	g.watchForDeadlock(t, conn)
	if q.Cursor != nil {
		err = q.Cursor.open(t, conn, request, g.reading)
	} else {
		err = conn.Start(t, &request, g.reading)
	}
	if err == nil {
		_, err = conn.Await(t)
	}
	if q.OnResponse != nil {
		q.OnResponse.Release()
	}

	client, isClient := sink.(*reply.Writer)
	switch {
	case err != nil:
	case isClient:
		client.Status = g.Txn.Status()
		r := relay{from: conn, to: client, renames: renames, flagsComeLate: q.Cursor != nil || p.MultiResult && q.Binary}
		err = r.all(t, &got, p.LocalFile)
	default:
		err = decode(t, conn, q.Binary, renames, sink, &got)
	}
	got.failure = renames.Error(err)
	if q.Cursor != nil {
		q.Cursor.keepIf(err == nil && conn.End.Status.Has(wire.StatusCursorExists), conn, &g.Session.Pins)
	}
	// The connection's buffer is reused as soon as the task waits.
	g.okBytes = append(append(g.okBytes[:0], got.ok.Info...), got.ok.Changes...)
	got.ok.Changes = g.okBytes[len(got.ok.Info):]
	got.ok.Info = g.okBytes[:len(got.ok.Info)]
	got.failure = g.watch.End(t, got.failure)
	return got
}

// decode reads an answer of one result into a sink that is not the client.
func decode(t *netloop.Task, conn *backend.Conn, binary bool, renames reply.Renames, sink reply.RowSink, got *answer) error {
	rows := &rowFeed{sink: sink}
	err := rows.read(t, conn, 0, binary, renames)
	got.record(conn.End)
	got.hadRows = rows.header != nil
	got.rows = rows.count
	return cmp.Or(err, rows.finish())
}

// noteServerChanges outdates what the proxies know, after a statement that may have changed definitions or defaults.
func (g *Gateway) noteServerChanges(t *netloop.Task, p *plan.Plan, node int, failure error) {
	if p.ChangesServer {
		g.Conns.Cluster.Nodes[node].RetireConns()
	}
	if p.ChangesSchema && backend.IsGone(failure) {
		g.Fleet.Schema.Add(1)
	} else if p.ChangesSchema {
		g.Conns.Cluster.Layouts.Announce(t) // This comes before the client hears of the change, and turns to another proxy.
	}
}

// describeLoss words the error of a statement whose server went away before it answered.
func describeLoss(p *plan.Plan, inTransaction bool, err error) error {
	if inTransaction && p.MayCommit() {
		return xa.Unknown(err)
	}
	if !inTransaction && p.Writes() {
		e := wire.AsError(err)
		return wire.Errorf(e.Code, "%.400s; the outcome of the statement is unknown", e.Message)
	}
	return err
}
