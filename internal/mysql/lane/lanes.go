// Package lane merges key lookups that are waiting together into one query.
//
// There is no timer. A lane has a query in flight, or a few, and a batch is whatever
// gathered meanwhile. A lookup joins only a batch that has not been sent, so it
// sees every commit that finished before it arrived.
package lane

import (
	"maps"
	"slices"
	"time"
	"unique"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/reply"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/status"
)

const (
	// A locked table can hold this share of a pool.
	tableShare = 4
	// Idle lanes are dropped when there are this many.
	maxIdleLanes = 4096
	// A lookup with more than this in its other values is not merged.
	maxShared = 1024
)

// Lanes belong to one loop.
type Lanes struct {
	loop    *netloop.Loop
	loops   int
	lanes   map[laneKey]*lane
	tables  map[tableKey]*table
	sweepAt int
	shared  []byte
	batches []*batch // free
	sizes   *status.Histogram
}

// Riders of one lane differ only in their key.
type laneKey struct {
	lookup   *plan.Lookup
	server   *backend.Server
	profile  backend.Profile
	settings unique.Handle[string]
	shard    int32
	binary   bool
	shared   string
}

type tableKey struct {
	server *backend.Server
	name   string
}

// New returns the lanes of one loop, out of so many. It counts its batches in sizes.
func New(loop *netloop.Loop, loops int, sizes *status.Histogram) *Lanes {
	return &Lanes{loop: loop, loops: loops, sizes: sizes, lanes: map[laneKey]*lane{}, tables: map[tableKey]*table{}, sweepAt: maxIdleLanes}
}

// A Rider is one client's lookup.
type Rider struct {
	Lookup  *plan.Lookup
	Args    *plan.Args
	Key     plan.Key
	Server  *backend.Server
	Want    backend.Want
	Sharded bool
	Shard   int
	Names   []string
	Renames reply.Renames
	Out     *reply.Writer
	// Boarded is set once it has been in a batch.
	Boarded bool
	// Outcome is set once the rider is answered.
	Outcome reply.Outcome

	task              *netloop.Task
	arrived, departed time.Duration
	state             state
	err               error
	lane              *lane
	batch             *batch
}

type state uint8

const (
	finished state = iota
	waiting
	riding
	alone // and holding a place in its lane
)

// Ride waits for the lookup's turn, and answers the client if it was merged.
// Otherwise the caller runs it unchanged, and calls Alight once the server responds.
func (ls *Lanes) Ride(t *netloop.Task, r *Rider) (answered bool, err error) {
	if ls.shared = r.Lookup.AppendShared(ls.shared[:0], r.Args, &r.Key); len(ls.shared) > maxShared {
		ls.shared = nil
		return false, nil
	}
	l := ls.lanes[laneKey{r.Lookup, r.Server, r.Want.Profile, r.Want.Settings.ID, int32(r.Shard), r.Args.Binary, string(ls.shared)}]
	if l == nil {
		l = ls.open(r)
	}
	r.task, r.arrived, r.err = t, ls.loop.Now(), nil
	l.add(r)
	for r.state == waiting || r.state == riding {
		if t.Interrupt != nil {
			r.leave()
			return false, t.Interrupt
		}
		t.Park()
	}
	return r.state == finished && r.err == nil, r.err
}

// Alight frees the place of a rider that went alone. It does nothing for any other.
func (r *Rider) Alight() {
	if r.state == alone {
		r.state = finished
		r.lane.observe(r.task.Loop().Now()-r.departed, 1)
		r.lane.land()
	}
}

func (r *Rider) leave() {
	if r.state == waiting {
		i := slices.Index(r.lane.waiting, r)
		r.lane.waiting = slices.Delete(r.lane.waiting, i, i+1)
	} else {
		r.batch.drop(r)
	}
	r.state = finished
}

func (r *Rider) wake(s state, err error) {
	r.state, r.err = s, err
	r.task.Wake()
}

func (ls *Lanes) open(r *Rider) *lane {
	if len(ls.lanes) >= ls.sweepAt {
		ls.sweep()
	}
	name := tableKey{r.Server, r.Lookup.Table}
	tb := ls.tables[name]
	if tb == nil {
		tb = newTable(ls, max(r.Server.Clients.Limit()/tableShare/ls.loops, 1), r.Sharded)
		ls.tables[name] = tb
	}
	l := &lane{owner: ls, table: tb, limit: 1, maxRiders: r.Lookup.MaxKeys()}
	ls.lanes[laneKey{r.Lookup, r.Server, r.Want.Profile, r.Want.Settings.ID, int32(r.Shard), r.Args.Binary, string(ls.shared)}] = l
	return l
}

func (ls *Lanes) sweep() {
	maps.DeleteFunc(ls.lanes, func(_ laneKey, l *lane) bool { return l.inFlight == 0 && !l.called })
	maps.DeleteFunc(ls.tables, func(_ tableKey, tb *table) bool { return tb.inFlight == 0 })
	ls.sweepAt = len(ls.lanes) + maxIdleLanes
}
