package exec

import (
	"errors"
	"fmt"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/lane"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/reply"
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/mysql/wire"
)

var errStateLost = errors.New("its transaction or state was lost")

// A target is where a statement goes.
type target struct {
	shard.Shard // Table is empty for an unsharded statement
	index       int
}

// pass runs a statement on one server.
func (r *Runner) pass(p *plan.Plan) error {
	to, err := r.target(p)
	if err != nil {
		return err
	}
	if p.Lookup != nil {
		if answered, err := r.ride(p, to); answered || err != nil {
			return err
		}
	}
	defer r.rider.Alight()
	r.render(p.Rewrite, to.Suffix())
	c, err := r.Lease.Join(r.task, to.Node, p)
	if err != nil {
		return err
	}
	r.Out.Status = r.Lease.Status()
	effect := p.IDEffect(&r.args, r.Lease.Pinned())
	learned, err := r.lead(p, c, effect)
	if err == nil {
		err = r.send(p, c, to.Node)
		r.follow(p, c, aftermath{node: to.Node, effect: effect, learned: learned, err: err})
	}
	r.Lease.Ran(r.task, to.Node, p, err != nil)
	r.last = c.Position()
	if err == nil && p.Kind == plan.End && !r.Lease.InTransaction() && (p.Transaction.Release || r.Lease.Settings.Text("completion_type") == "RELEASE") {
		c.Doubt("the server is closing it")
		r.Out.Close(errors.New("released by its client"))
	}
	return err
}

func (r *Runner) target(p *plan.Plan) (target, error) {
	if p.Route == nil {
		return target{Shard: shard.Shard{Node: r.Lease.Home(p)}}, nil
	}
	index, err := p.Route.Shard(&r.args, (*weigher)(r))
	if err != nil {
		return target{}, err
	}
	to := target{p.Route.Shards[index], index}
	if to.Node != r.Cluster.Default && (len(p.Pins) > 0 || p.LocksChange || p.ReadsUserVariables && r.Lease.Pinned()) {
		return to, wire.Refusef("user variables, locks and stored programs live on the default node, and %s is on %s", to.Table, r.Cluster.Nodes[to.Node])
	}
	r.renames = append(r.renames, reply.Rename{Sent: to.Table, Asked: p.Route.Name})
	return to, nil
}

// ride offers a lookup for merging.
func (r *Runner) ride(p *plan.Plan, to target) (answered bool, err error) {
	l := &r.Lease
	if !r.Config.MergeReads || !l.Free() || !l.Settings.PlainLookups || r.reading().ReadingID != l.Settings.ReadingID || r.wantsCursor() {
		return false, nil
	}
	key, ok := p.Lookup.Admit(&r.args)
	if !ok {
		return false, nil
	}
	r.rider = lane.Rider{
		Lookup: p.Lookup, Args: &r.args, Key: key, Server: l.Servers[to.Node], Want: l.Want(to.Node),
		Shard: to.index, Suffix: to.Suffix(), Renames: r.renames, Out: &r.Out,
	}
	if answered, err = r.lanes.Ride(r.task, &r.rider); answered {
		r.outcome, r.foundRows, r.last = r.rider.Outcome, r.rider.Outcome.Rows, backend.Position{}
	}
	return answered, err
}

// render makes the runner's request: the statement as it is, or else rewritten.
func (r *Runner) render(rewrite *plan.Template, suffix string) {
	if r.request = r.args.Request(); rewrite == nil {
		return
	}
	r.args.Facts = plan.Facts{
		plan.RowCount: r.rowCount, plan.FoundRows: int64(r.foundRows), plan.ConnectionID: int64(r.ID),
		plan.WarningCount: int64(r.warningCount), plan.ErrorCount: int64(r.errorCount()),
	}
	r.rendered.SQL, r.rendered.Params, r.args.Substituted = r.rendered.SQL[:0], r.rendered.Params[:0], r.args.Substituted[:0]
	rewrite.Append(&r.rendered, &r.args, suffix)
	r.request.SQL = r.rendered.SQL
	for _, s := range r.args.Substituted {
		r.renames = append(r.renames, reply.Rename(s))
	}
}

// lead gives the connection what the statement may read. It reports whether
// the variables that the statement sets can be put back afterwards.
func (r *Runner) lead(p *plan.Plan, c *backend.Conn, effect plan.IDEffect) (learned bool, err error) {
	if p.ReadsDiagnostics && c.Position() != r.last {
		return false, wire.Refusef("the last statement's diagnostics are on another connection; use SHOW WARNINGS, or a transaction")
	}
	if len(p.Variables) > 0 {
		// If a name is wrong the statement itself will say so.
		learned = c.LearnDefaults(r.task, backend.WithSideEffects(p.Variables)) == nil
	}
	if (p.ReadsInsertID || effect == plan.UnknownID || r.Lease.Settings.AutoIsNull) && (c.InsertID != r.insertID || c.InsertIDUnknown) {
		c.SendBlind(fmt.Sprintf("SET @@SESSION.last_insert_id=%d", r.insertID))
		c.InsertID, c.InsertIDUnknown = r.insertID, false
	}
	return learned, nil
}

// send runs the runner's request and passes on the answer.
func (r *Runner) send(p *plan.Plan, c *backend.Conn, node int) (err error) {
	t := r.task
	defer r.land(c)
	if err := r.takeOff(c); err != nil {
		return err
	}
	cursor := r.wantsCursor() && p.Route == nil && node == r.Cluster.Default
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
	switch {
	case err != nil:
		err = r.renames.Error(err)
	case r.quiet:
		err = r.discard(c)
	default:
		r.Out.Foresee = cursor || p.Calls && r.args.Binary
		r.outcome, err = r.Out.Relay(t, c, r.renames)
	}
	if cursor {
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
