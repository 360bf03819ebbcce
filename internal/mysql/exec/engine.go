// Package exec runs a client's statements on shared connections, so that the
// client sees what it would see on a connection of its own.
package exec

import (
	"log/slog"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/lane"
	"github.com/carpooldb/carpool/internal/mysql/lease"
	"github.com/carpooldb/carpool/internal/mysql/meta/catalog"
	"github.com/carpooldb/carpool/internal/mysql/meta/fleet"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/reply"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Limits of the runners that a loop keeps for reuse.
const (
	maxIdleRunners = 512
	maxKeptCommand = 16 << 10
)

// Shared is what the engines of all loops have in common.
type Shared struct {
	Config    *config.MySQL
	Cluster   *lease.Cluster
	Fleet     *fleet.Fleet
	Oversight *Oversight
	Killer    Killer
	Log       *slog.Logger
	Loops     int
}

// A Killer stops the proxy's own clients.
type Killer interface {
	// Kill reports false if id is not in the range of the proxy's clients.
	Kill(by *config.User, id uint64, queryOnly bool) (ours bool, err error)
}

// An Engine serves the clients of one loop.
type Engine struct {
	*Shared
	loop         *netloop.Loop
	catalog      *catalog.Catalog
	lanes        *lane.Lanes
	plans        cache[planKey, *planned]
	descriptions cache[descriptionKey, *described]
	weights      cache[string, []byte]
	inserters    cache[inserter, time.Duration] // until when each is known to have the grant
	idle         []*Runner
	temporaries  uint64 // tables made so far
}

// NewEngine returns the engine of a loop.
func NewEngine(shared *Shared, loop *netloop.Loop) *Engine {
	lanes := lane.New(loop, shared.Loops, &shared.Oversight.Tables[loop.Index()].Batches)
	return &Engine{Shared: shared, loop: loop, catalog: catalog.New(loop, &shared.Fleet.Schema, shared.Log), lanes: lanes}
}

// A Client is what lasts between one client's statements.
type Client struct {
	ID    uint32
	User  *config.User
	Out   reply.Writer
	Lease lease.Lease
	// Database is the one to start in, until the lease has settings.
	Database string
	// Active is when its latest statement began or ended, and TransactionBegan is 0 outside one.
	Active, TransactionBegan time.Duration

	insertID  uint64
	rowCount  int64
	foundRows uint64
	diagnostics
	// lockedShards is set from a LOCK TABLES that no server saw, and madeTemporary by a gather inside the transaction.
	lockedShards, madeTemporary bool
	role                        string // the latest SET ROLE, which outlasts a reset
}

// A Runner serves one command. It holds all that an idle client can do without.
type Runner struct {
	*Engine
	*Client
	// Command is room for the client's message.
	Command []byte

	task     *netloop.Task
	args     plan.Args
	prepared *Prepared // nil for text
	request  wire.Request
	rendered wire.Request
	renames  reply.Renames
	rider    lane.Rider
	outcome  reply.Outcome
	quiet    bool     // the statement is the proxy's, so its answer is not the client's
	burdened bool     // it may point into a long command or value, so it is not reused
	names    []string // of the tables in request
	attempts attempts
	hints    hints
	trace
	flight
	spreading
}

// Take returns a runner for t to serve c with. Close gives it back.
func (e *Engine) Take(t *netloop.Task, c *Client) *Runner {
	var r *Runner
	if n := len(e.idle); n > 0 {
		r, e.idle = e.idle[n-1], e.idle[:n-1]
	} else {
		r = &Runner{Engine: e}
		r.deadline.Fire = r.timeOut
	}
	r.Client, r.task, r.trace = c, t, trace{}
	return r
}

// DropCommand lets go of a long command.
func (r *Runner) DropCommand() { r.Command, r.burdened = nil, true }

// Close ends the runner's use.
func (r *Runner) Close() {
	r.rider.Alight()
	r.loop.StopTimer(&r.deadline)
	r.Client, r.task, r.prepared, r.running, r.spreading = nil, nil, nil, r.running[:0], spreading{}
	if !r.burdened && max(cap(r.Command), len(r.args.Text), cap(r.args.Shape), cap(r.rendered.SQL)) <= maxKeptCommand && len(r.idle) < maxIdleRunners {
		r.idle = append(r.idle, r)
	}
}
