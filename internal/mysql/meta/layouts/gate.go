package layouts

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// A hold stops every statement for this long, since any may reach its tables through a view or a routine, or open a snapshot.
	// After that it stops only those that name its tables.
	stopAllTime = time.Second
	// maxDrain is how long a proxy waits for its running statements and transactions, before it acknowledges a hold.
	maxDrain = 400 * time.Millisecond
	// heldPoll is how often a proxy looks for the end of a hold that stops everything.
	heldPoll = 5 * time.Millisecond
	// maxHeld is the longest that a statement waits.
	maxHeld = 30 * time.Second
)

// ErrOldSnapshot is for a transaction that has been open all through a switch. Its snapshot would show the new tables
// as they were while they were being filled. It is also for a read that a switch has cut short.
var ErrOldSnapshot = wire.Errorf(wire.CodeDeadlock, "carpool: a table was resharded during this transaction; try restarting transaction")

// A Gate holds one proxy's clients while carpool reshard switches tables. It only spares them errors. What keeps their writes
// from being lost is that the old tables are renamed.
type Gate struct {
	hold atomic.Pointer[hold] // nil while the gate is open
	// inside counts the clients whose statement or transaction began while it was open.
	inside atomic.Int64
	// unloggedWriters counts the clients that may be writing with sql_log_bin=0.
	unloggedWriters atomic.Int64
	// holds counts the holds so far, and switched lists the jobs that have switched, oldest first.
	holds    atomic.Uint64
	switched atomic.Pointer[[]Job]
	changed  netloop.Signal
}

type hold struct {
	tables  []Name
	began   time.Duration
	drained atomic.Bool // the proxy has acknowledged it, so the tables may be gone
	// isEnding is set once its job has moved on, while the proxy reads the new layout.
	isEnding atomic.Bool
}

// A Ticket is one client's passage through the gate. The zero value is outside.
type Ticket struct {
	isInside bool
	holds    uint64 // the gate's count when the statement passed
	job      uint64 // the latest that had switched when the transaction began

	writesUnlogged    bool   // the client is among the gate's unloggedWriters
	jobBeforeUnlogged uint64 // the latest job that had switched when it joined them
}

// mayName reports whether a statement may name one of some tables. Nothing is planned during a hold, so it goes by the text.
func mayName(sql []byte, tables []Name) (Name, bool) {
	sql = bytes.ToLower(sql)
	i := slices.IndexFunc(tables, func(name Name) bool { return bytes.Contains(sql, []byte(strings.ToLower(name.Table))) })
	if i < 0 {
		return Name{}, false
	}
	return tables[i], true
}

func (g *Gate) stopsAll(now time.Duration) bool {
	h := g.hold.Load()
	return h != nil && now < h.began+stopAllTime
}

func (g *Gate) switchedJobs() []Job {
	if jobs := g.switched.Load(); jobs != nil {
		return *jobs
	}
	return nil
}

// Enter is for a statement whose client has nothing on any server. Leave must follow, once that is so again.
func (g *Gate) Enter(t *netloop.Task, ticket *Ticket, sql []byte) error {
	g.Leave(t.Loop(), ticket)
	for {
		g.inside.Add(1)
		ticket.isInside = true
		ticket.holds = g.holds.Load()
		ticket.job = latestSwitched(g.switchedJobs())
		h := g.hold.Load()
		if h == nil {
			return nil
		}
		g.Leave(t.Loop(), ticket)
		if _, isNamed := mayName(sql, h.tables); !isNamed && !g.await(t, h, h.began+stopAllTime) {
			// The statement goes ahead, and stays outside. It may still meet the switch, so this hold counts as a later one.
			ticket.holds--
			return t.Interrupt
		}
		if err := g.awaitIfNamed(t, h, sql); err != nil {
			return err
		}
	}
}

// Continue is Enter for a later statement of a transaction. That may go on while the proxy waits for it to end.
func (g *Gate) Continue(t *netloop.Task, ticket *Ticket, sql []byte, hasSnapshot bool) error {
	if h := g.hold.Load(); h != nil && h.drained.Load() {
		if err := g.awaitIfNamed(t, h, sql); err != nil {
			return err
		}
	}
	if g.hold.Load() == nil {
		ticket.holds = g.holds.Load()
	}
	for _, job := range slices.Backward(g.switchedJobs()) {
		if job.ID <= ticket.job || !hasSnapshot {
			break
		}
		if _, isNamed := mayName(sql, job.Tables); isNamed {
			return ErrOldSnapshot
		}
	}
	return nil
}

// await reports whether a hold has ended by a deadline.
func (g *Gate) await(t *netloop.Task, h *hold, deadline time.Duration) bool {
	return g.changed.Await(t, deadline, func() bool { return g.hold.Load() != h })
}

func (g *Gate) awaitIfNamed(t *netloop.Task, h *hold, sql []byte) error {
	if name, isNamed := mayName(sql, h.tables); isNamed && !g.await(t, h, t.Loop().Now()+maxHeld) {
		return cmp.Or(t.Interrupt, errSwitching(name))
	}
	return nil
}

// Leave may also be called for a client that is outside.
func (g *Gate) Leave(loop *netloop.Loop, ticket *Ticket) {
	g.endUnlogged(ticket)
	if !ticket.isInside {
		return
	}
	ticket.isInside = false
	if g.inside.Add(-1) == 0 && g.hold.Load() != nil {
		g.changed.BroadcastFrom(loop)
	}
}

// HasClosedSince reports whether there has been a hold since a statement passed. Its table may then have been missing for a moment.
func (g *Gate) HasClosedSince(ticket *Ticket) bool {
	return g.holds.Load() != ticket.holds
}

// HasSwitchedSince reports whether some tables have been switched since a client's transaction began.
func (g *Gate) HasSwitchedSince(ticket *Ticket) bool {
	return latestSwitched(g.switchedJobs()) > ticket.job
}

// AwaitOpen waits for the end of the present hold, if there is one. It reports false if that takes too long.
func (g *Gate) AwaitOpen(t *netloop.Task) bool {
	h := g.hold.Load()
	return h == nil || g.await(t, h, t.Loop().Now()+maxHeld)
}

// drain waits briefly for the clients that are inside, if there is a hold.
func (g *Gate) drain(t *netloop.Task) {
	if h := g.hold.Load(); h != nil {
		g.changed.Await(t, h.began+maxDrain, func() bool { return g.inside.Load() == 0 })
		h.drained.Store(true)
	}
}

// followJobs closes the gate for a job that is switching. When none is, it opens the gate, once the proxy has read the new layout.
// A proxy that has missed a whole switch closes it for that reading.
func (p *Proxy) followJobs(loop *netloop.Loop, jobs []Job) {
	g := &p.Gate
	var switched []Job
	var tables []Name
	for _, job := range jobs {
		if job.State == Done || job.State == Dropped {
			switched = append(switched, job)
		} else if job.IsSwitching() {
			tables = job.Tables
		}
	}
	h := g.hold.Load()
	isNews := len(switched) > len(g.switchedJobs())
	switch {
	case tables != nil && (h == nil || h.isEnding.Load()):
		g.close(&hold{tables: tables, began: loop.Now()})
		return
	case tables != nil || h == nil && !isNews:
		return
	case h == nil:
		h = &hold{tables: switched[len(switched)-1].Tables, began: loop.Now()}
		g.close(h)
	}
	h.drained.Store(true)
	h.isEnding.Store(true)
	loop.Go(netloop.JobFunc(func(t *netloop.Task) {
		r := p.resolver.Load()
		r.readAll(t)
		for _, w := range r.watchers {
			w.node.NoteSwitch()
		}
		p.fleet.Schema.Add(1)
		if isNews {
			g.switched.Store(&switched)
		}
		g.hold.CompareAndSwap(h, nil)
		g.changed.Broadcast()
	}))
}

func (g *Gate) close(h *hold) {
	g.hold.Store(h)
	g.holds.Add(1)
	g.changed.Broadcast()
}
