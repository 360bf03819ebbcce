package exec

import (
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// An aftermath is how a statement ended.
type aftermath struct {
	node    int
	effect  plan.IDEffect
	learned bool
	err     error
}

// follow takes from the connection whatever the statement left there that is the client's.
// The answer has gone already, so if this fails all that can be done is to close the client.
func (r *Runner) follow(p *plan.Plan, c *backend.Conn, a aftermath) {
	if p.ChangesSchema {
		r.Fleet.Schema.Add(1)
	}
	if p.ChangesServer {
		r.Cluster.Servers[a.node].Retire()
	}
	if c.Lost() {
		return
	}
	var err error
	if a.err != nil || r.outcome.Warnings > 0 && !p.Diagnostic {
		// After an error this also tells whether the transaction is still open.
		err = r.fetchWarnings(c, a.err)
	}
	if err == nil {
		err = r.readCounters(p, c, a)
	}
	if err == nil {
		err = r.readSettings(p, c, a)
	}
	if err == nil && (len(p.Pins) > 0 || len(p.Unpins) > 0 || p.LocksChange || p.Renames) {
		err = r.readPins(p, c, a.err)
	}
	if err != nil {
		if c.Abort(err); backend.IsGone(err) && (a.err != nil || p.AnyServer && !p.CountsRows) { // as if it had gone before the statement ended
			return
		}
		if a.err != nil {
			r.Out.Error(wire.AsError(a.err))
		}
		r.Out.Close(errStateLost)
	}
}

func (r *Runner) readCounters(p *plan.Plan, c *backend.Conn, a aftermath) error {
	o := &r.outcome
	if a.err == nil && o.HadRows && !p.Diagnostic {
		r.foundRows = o.Rows
	}
	if a.effect == plan.GeneratesID && a.err != nil {
		c.InsertIDUnknown = true
	} else if a.effect == plan.GeneratesID && o.InsertID != 0 {
		r.insertID, c.InsertID, c.InsertIDUnknown = o.InsertID, o.InsertID, false
	}
	counts := a.err == nil && p.CountsRows && (o.HadRows || !p.Calls)
	if !counts && a.effect != plan.UnknownID {
		return nil
	}
	rows, err := c.Query(r.task, "SELECT CAST(LAST_INSERT_ID() AS BINARY),CAST(FOUND_ROWS() AS BINARY) LIMIT 1")
	if err != nil {
		return err
	}
	if c.InsertID, err = strconv.ParseUint(rows.Text(0, 0), 10, 64); err == nil && counts {
		r.foundRows, err = strconv.ParseUint(rows.Text(0, 1), 10, 64)
	}
	if c.InsertIDUnknown = false; a.effect == plan.UnknownID {
		r.insertID = c.InsertID
	}
	return err
}

func (r *Runner) readSettings(p *plan.Plan, c *backend.Conn, a aftermath) error {
	l, o := &r.Lease, &r.outcome
	if l.OnReplica(a.node) {
		if o.StateChanged {
			c.Doubt("its state changed unseen")
		}
		return nil
	}
	var names []string
	if a.err == nil {
		names = p.Variables
	}
	// The tracker is the backstop for what the tokens did not show. After an error it may never report.
	unexplained := o.StateChanged && !p.Tracked || len(names) > 0 && !a.learned ||
		a.err != nil && p.Program >= schema.Sets && !wire.HasCode(a.err, wire.CodeSyntax) && (p.Calls || !backend.IsDemoted(a.err))
	if unexplained {
		r.pinForGood(c, a.node)
	}
	if unexplained || o.StateChanged && p.Program == schema.Keeps {
		names = l.Settings.Names()
	}
	if len(names) > 0 {
		variables, err := r.readVariables(c, backend.WithSideEffects(names))
		if err != nil {
			return err
		}
		l.Settings, c.Settings = l.Settings.With(variables...), c.Settings.With(variables...)
	}
	if a.err == nil && p.ChangesDatabase {
		return r.readDatabase(p, c)
	}
	return nil
}

func (r *Runner) pinForGood(c *backend.Conn, node int) {
	if node == r.Cluster.Default && !r.Lease.OnReplica(node) {
		r.Lease.Pin(plan.Pin{Reason: plan.OtherState})
	} else {
		c.Doubt("its state changed unseen")
	}
}

func (r *Runner) readVariables(c *backend.Conn, names []string) ([]backend.Variable, error) {
	variables, err := c.ReadVariables(r.task, names)
	if i := slices.Index(names, "timestamp"); i >= 0 && err == nil {
		// Unless it is set, it is the time, and differs when read again.
		var again []backend.Variable
		if again, err = c.ReadVariables(r.task, names[i:i+1]); err == nil && again[0] != variables[i] {
			variables[i].Value = ""
		}
	}
	return variables, err
}

func (r *Runner) readDatabase(p *plan.Plan, c *backend.Conn) error {
	name := r.outcome.Database
	if !r.outcome.DatabaseChanged {
		rows, err := c.Query(r.task, "SELECT CAST(DATABASE() AS BINARY) LIMIT 1")
		if err != nil {
			return err
		}
		if name = rows.Text(0, 0); name == c.Settings.Database && !p.IsUse() {
			return nil
		}
	}
	r.Lease.Settings, r.Lease.Since = r.Lease.Settings.WithDatabase(name), r.departed
	c.Used(name, r.departed)
	return nil
}

func (r *Runner) readPins(p *plan.Plan, c *backend.Conn, failure error) error {
	l := &r.Lease
	if wire.HasCode(failure, wire.CodeSyntax) && !p.Calls {
		return nil
	}
	if failure == nil {
		for _, pin := range p.Unpins {
			if l.Unpin(pin); pin.Reason == plan.UserVariable {
				c.Doubt("a variable that is NULL keeps its type")
			}
		}
	}
	for _, pin := range p.Pins {
		missing := pin.Reason == plan.StoredProgram && p.Calls && wire.HasCode(failure, wire.CodeNoSuchRoutine) && !r.outcome.HadRows
		if failure == nil || pin.SurvivesError() && !missing {
			l.Pin(pin)
		}
		if failure == nil && pin.Reason == plan.Role && len(r.args.Text) <= plan.MaxReusable {
			r.role = string(r.args.Text)
		}
	}
	if p.Renames && len(l.Names(plan.TemporaryTable)) > 0 {
		l.Pin(plan.Pin{Reason: plan.TemporaryTable})
	}
	if p.LocksChange {
		return r.readLocks(p, c)
	}
	return nil
}

// readLocks asks which named locks the client holds: a lock can be refused, or taken twice.
func (r *Runner) readLocks(p *plan.Plan, c *backend.Conn) error {
	const maxLockName = 64
	l := &r.Lease
	for _, o := range p.Locks {
		pin := plan.Pin{Reason: plan.NamedLock} // without a name it lasts until RELEASE_ALL_LOCKS()
		if v := r.args.Value(o); (v.Kind == shard.String || v.Kind == shard.Binary) && scan.IsASCII(v.Data) && len(v.Data) <= maxLockName {
			pin.Name = string(v.Data)
		}
		l.Pin(pin)
	}
	names := slices.DeleteFunc(l.Names(plan.NamedLock), func(name string) bool { return name == "" })
	if len(names) == 0 {
		return nil
	}
	tests := make([]string, len(names))
	for i, name := range names {
		tests[i] = "CAST(IS_USED_LOCK(" + scan.QuoteText(name) + ")<=>CONNECTION_ID() AS BINARY)"
	}
	rows, err := c.Query(r.task, "SELECT "+strings.Join(tests, ",")+" LIMIT 1")
	for i, name := range names {
		if rows.Text(0, i) == "0" {
			l.Unpin(plan.Pin{Reason: plan.NamedLock, Name: name})
		}
	}
	return err
}
