package exec

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/lane"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/reply"
	"github.com/carpooldb/carpool/internal/mysql/txn/xa"
)

var errStateLost = errors.New("its transaction or state was lost")

// pass runs a statement on one server, with the runner's names for its tables.
func (r *Runner) pass(p *plan.Plan, to shard.Shard) error {
	if p.Lookup != nil {
		if answered, err := r.ride(p, to); answered || err != nil {
			return err
		}
	}
	defer r.rider.Alight()
	r.render(p.Rewrite)
	return r.deliver(p, to.Node)
}

// deliver sends the runner's request, and gives the client the server's answer.
func (r *Runner) deliver(p *plan.Plan, node int) error {
	l := &r.Lease
	effect := p.IDEffect(&r.args, l.Pinned())
	if err := r.ready(p, node, effect); err != nil {
		return err
	}
	c := l.Held(node)
	// If a name is wrong the statement itself will say so.
	learned := len(p.Variables) > 0 && c.LearnDefaults(r.task, backend.WithSideEffects(p.Variables)) == nil
	r.Out.Status = l.Status()
	wasOpen := l.InTransaction()
	err := r.send(p, c, node)
	r.follow(p, c, aftermath{node: node, effect: effect, learned: learned, err: err})
	l.Ran(r.task, node, p, err)
	r.last = c.Position()
	switch {
	case backend.IsGone(err) && r.sent:
		return inDoubt(p, wasOpen, err)
	case err != nil:
	case p.Savepoint:
		l.Saved(r.task, p.Saves)
	case p.Kind == plan.End && !l.InTransaction() && (p.Transaction.Release || l.Settings.Text("completion_type") == "RELEASE"):
		c.Doubt("the server is closing it")
		r.Out.Close(errReleased)
	}
	return err
}

// inDoubt words the error of a statement whose server went before it answered.
func inDoubt(p *plan.Plan, inTransaction bool, err error) error {
	switch e := wire.AsError(err); {
	case inTransaction && p.MayCommit():
		return xa.Unknown(err)
	case !inTransaction && p.Writes():
		return wire.Errorf(e.Code, "%.400s; the outcome of the statement is unknown", e.Message)
	}
	return err
}

// ride offers a lookup for merging.
func (r *Runner) ride(p *plan.Plan, to shard.Shard) (answered bool, err error) {
	l := &r.Lease
	key, fits := p.Lookup.Admit(&r.args)
	if r.merging = r.hindrance(fits); r.merging != plan.Alone {
		return false, nil
	}
	server, want, err := l.Route(r.task, to.Node)
	if err != nil {
		return false, err
	}
	r.rider = lane.Rider{
		Lookup: p.Lookup, Args: &r.args, Key: key, Server: server, Want: want,
		Sharded: p.Spread != nil, Shard: to.Number, Names: r.names, Renames: r.renames, Out: &r.Out,
	}
	if answered, err = r.lanes.Ride(r.task, &r.rider); answered {
		r.outcome, r.foundRows, r.last, r.merging = r.rider.Outcome, r.rider.Outcome.Rows, backend.Position{}, plan.Merged
	} else if r.rider.Boarded {
		r.merging = plan.BatchFailed
	}
	return answered, err
}

// hindrance says why a lookup cannot be merged, or Alone if it lacks only company.
func (r *Runner) hindrance(valuesFit bool) plan.Merging {
	switch l := &r.Lease; {
	case !r.Config.MergeReads:
		return plan.MergingOff
	case l.Pinned():
		return plan.Pinned
	case !l.Free() || !l.Settings.Autocommit:
		return plan.InTransaction
	case !l.Settings.PlainLookups || r.reading().ReadingID != l.Settings.ReadingID || r.wantsCursor():
		return plan.OtherSettings
	case !valuesFit:
		return plan.OtherValue
	}
	return plan.Alone
}

// render makes the runner's request: the statement as it is, or else rewritten.
func (r *Runner) render(rewrite *plan.Template) {
	if r.request = r.args.Request(); rewrite == nil {
		return
	}
	r.setFacts()
	r.rendered.Binary = r.args.Binary
	r.rendered.SQL, r.rendered.Params, r.args.Substituted = r.rendered.SQL[:0], r.rendered.Params[:0], r.args.Substituted[:0]
	rewrite.Append(&r.rendered, &r.args, r.names)
	r.request.SQL = r.rendered.SQL
	for _, s := range r.args.Substituted {
		r.renames = append(r.renames, reply.Rename(s))
	}
}

func (r *Runner) setFacts() {
	r.args.Facts = plan.Facts{
		plan.RowCount: r.rowCount, plan.FoundRows: int64(r.foundRows), plan.ConnectionID: int64(r.ID),
		plan.WarningCount: int64(r.warningCount), plan.ErrorCount: int64(r.errorCount()),
	}
}

// lead gives the connection what the statement may read.
func (r *Runner) lead(p *plan.Plan, c *backend.Conn, effect plan.IDEffect) error {
	if p.ReadsDiagnostics && c.Position() != r.last {
		return cmp.Or(c.AwaitBlind(r.task), error(wire.Refusef("the last statement's diagnostics are on another connection; use SHOW WARNINGS, or a transaction")))
	}
	if (p.ReadsInsertID || effect == plan.UnknownID || r.Lease.Settings.AutoIsNull) && (c.InsertID != r.insertID || c.InsertIDUnknown) {
		c.SendBlind(fmt.Sprintf("SET @@SESSION.last_insert_id=%d", r.insertID))
		c.InsertID, c.InsertIDUnknown = r.insertID, false
	}
	return nil
}

// send runs the runner's request and passes on the answer.
func (r *Runner) send(p *plan.Plan, c *backend.Conn, node int) (err error) {
	t := r.task
	defer r.land(t, c)
	if err := r.takeOff(c); err != nil {
		return err
	}
	cursor := r.wantsCursor() && p.Spread == nil && node == r.Cluster.Default
	if cursor {
		err = r.openCursor(c)
	} else {
		err = c.Start(t, &r.request, r.reading())
	}
	if err == nil {
		_, err = c.Await(t)
	}
	r.rider.Alight() // a slow client must not hold up its lane
	if err == nil && p.LocalFile && c.Capabilities.Has(wire.CapLocalFiles) {
		err = r.Out.RelayFile(t, c)
	}
	if err == nil && p.ChangesSchema { // before the client hears of it, and turns to another proxy
		r.Fleet.Announce(t)
	}
	switch {
	case err != nil:
		err = r.renames.Error(err)
	case r.quiet:
		err = r.discard(c)
	default:
		r.Out.Foresee = cursor || p.Calls && r.args.Binary
		r.outcome, err = r.Out.Relay(t, c, r.renames)
	}
	if r.Lease.NoteWrites(); cursor {
		r.keepCursor(c, err == nil && c.End.Status.Has(wire.StatusCursorExists))
	}
	return err
}

// discard reads an answer that is not for the client.
func (r *Runner) discard(c *backend.Conn) error {
	_, err := c.ReadAll(r.task)
	r.outcome.Record(c.End)
	return r.renames.Error(err)
}
