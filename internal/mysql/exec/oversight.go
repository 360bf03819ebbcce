package exec

import (
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/observe/querylog"
	"github.com/carpooldb/carpool/internal/mysql/observe/stats"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/status"
)

// Oversight is how operators see and steer statements. It outlasts reloads, and binds every client at once.
type Oversight struct {
	Tables   []stats.Table // by loop
	QueryLog *querylog.Log

	policy  atomic.Pointer[policy]
	console atomic.Pointer[Console]
}

// A Console runs an admin statement. It may block.
type Console func(user string, sql []byte, mode scan.Mode) (status.Table, error)

type policy struct {
	config.QueryLog
	maxShapes int
	blocked   map[uint64]bool
	allowed   []netip.Prefix
}

// SetConsole makes the admin statements work.
func (o *Oversight) SetConsole(c Console) { o.console.Store(&c) }

// Configure applies the rules and the log's settings.
func (o *Oversight) Configure(cfg *config.MySQL) {
	p := &policy{QueryLog: cfg.QueryLog, maxShapes: cfg.MaxShapes, blocked: map[uint64]bool{}}
	for _, sql := range cfg.Block {
		p.blocked[stats.NewShape([]byte(config.BlockedShape(sql))).ID] = true
	}
	for _, text := range cfg.Allow {
		p.allowed = append(p.allowed, config.ClientRange(text))
	}
	o.policy.Store(p)
}

// Allows reports whether a client may connect from an address.
func (o *Oversight) Allows(address netip.Addr) bool {
	allowed, plain := o.policy.Load().allowed, address.Unmap().WithZone("")
	return len(allowed) == 0 || slices.ContainsFunc(allowed, func(block netip.Prefix) bool { return block.Contains(plain) })
}

// A trace is what is learned of a statement for the statistics.
type trace struct {
	shape   stats.Shape
	shards  int
	merging plan.Merging
	tier    plan.Tiers
}

// Shape returns that of the statement which is running, if one is.
func (r *Runner) Shape() string { return r.shape.Text }

func (r *Runner) digest() (shape stats.Shape) {
	work := func() { shape = stats.NewShape(scan.AppendDigest(nil, r.args.Text, r.args.Mode)) }
	if len(r.args.Text) > maxReadOnLoop {
		r.task.Offload(work)
	} else {
		work()
	}
	return shape
}

// checkRules takes a plan that is nil if planning failed. No rule can lock an admin out.
func (r *Runner) checkRules(p *plan.Plan) error {
	blocked := r.Oversight.policy.Load().blocked
	if len(blocked) == 0 || r.quiet || p != nil && p.Kind == plan.Admin {
		return nil
	}
	if blocked[r.shape.ID] || p != nil && slices.ContainsFunc(p.Wraps, func(inner []byte) bool { return blocked[stats.NewShape(inner).ID] }) {
		return wire.Errorf(wire.CodeNotAllowed, "carpool: statements of this shape are on the blocklist: %.300s", r.shape.Text)
	}
	return nil
}

// record counts a statement that has ended, and logs it if it should be.
func (r *Runner) record(err error) {
	p, now := r.Oversight.policy.Load(), r.loop.Now()
	run := stats.Run{Took: now - r.Active, Failed: err != nil, Rows: r.outcome.Rows + r.outcome.AffectedRows, Shards: r.shards, Merging: r.merging, Tier: r.tier}
	run.Slow = run.Took >= p.SlowTime
	r.Oversight.Tables[r.loop.Index()].Record(r.shape, &run, now, p.maxShapes)
	if p.Mode == config.LogAll || run.Slow && p.Mode == config.LogSlow {
		r.Oversight.QueryLog.Add(func() *querylog.Line { return r.line(run, p.Literals, err) })
	}
	r.Active, r.shape = now, stats.Shape{}
}

func (r *Runner) line(run stats.Run, literals bool, err error) *querylog.Line {
	line := &querylog.Line{
		Time: time.Now(), Message: "query", Duration: float64(run.Took.Microseconds()) / 1000, Session: r.ID, User: r.User.Name, Client: r.Address(),
		Database: r.Lease.Settings.Database, Rows: run.Rows, Shards: run.Shards, Merged: run.Merging == plan.Merged, Shape: r.shape.Text,
	}
	if run.Slow {
		line.Message = "slow query"
	}
	if err != nil {
		line.Error = uint16(wire.AsError(err).Code)
	}
	if literals {
		line.SQL = string(r.args.Text[:min(len(r.args.Text), querylog.MaxText)])
	}
	return line
}

// Address says where the client connects from.
func (c *Client) Address() string {
	if address := c.Out.RemoteAddr(); address != nil && address.Network() == "tcp" {
		return address.String()
	}
	return "localhost"
}

// administer needs no server, so it also serves a client that has never had one.
func (r *Runner) administer(sql []byte, mode scan.Mode, binary bool) (err error) {
	console := r.Oversight.console.Load()
	switch {
	case !r.User.Admin:
		return wire.Errorf(wire.CodePrivilegeNeeded, "Access denied; you need admin: true in carpool's configuration for this operation")
	case console == nil:
		return errors.New("the admin statements are not ready yet")
	}
	var table status.Table
	if r.task.Offload(func() { table, err = (*console)(r.User.Name, sql, mode) }); err != nil {
		return err
	}
	if table.Columns == nil {
		return r.ok()
	}
	r.outcome.HadRows, r.outcome.Columns, r.outcome.Rows = true, len(table.Columns), uint64(len(table.Rows))
	r.Out.Table(table.Columns, table.Rows, binary)
	return nil
}
