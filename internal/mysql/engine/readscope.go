package engine

import (
	"errors"
	"hash/maphash"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/mysql/txn"
	"github.com/carpooldb/carpool/internal/netloop"
)

// maxRereading is how long a read is repeated while its rows keep changing. It always gets minRereads tries.
const (
	maxRereading = 3 * time.Second
	minRereads   = 3
)

var errKeepsChanging = wire.Errorf(wire.CodeDeadlock, "carpool: the rows kept changing while they were read from several shards; "+
	"try restarting transaction, and read them before it writes or locks, or use REPEATABLE READ")

// A ReadScope makes the several queries of one read see the data of one moment.
//
// Snapshots do that, except in a READ COMMITTED transaction that has written or locked rows. There each query gets a
// snapshot of its own. So the scope holds back the answer, and asks every query again. If all give the same rows, and
// the nodes showed every commit whole in between, then the answer is the one of that moment.
type ReadScope struct {
	Txn    *txn.Transaction
	Budget *reply.Budget
}

// readSteps must send the queries that read stored rows through the given Servers. They may be run again.
type readSteps func(servers Servers, sink reply.RowSink) (state.Result, error)

func (s ReadScope) run(t *netloop.Task, servers Servers, p *plan.Plan, nodes []int, sink reply.RowSink, steps readSteps) (result state.Result, err error) {
	if s.Txn.LacksSnapshots(p) {
		return s.runUntilSteady(t, servers, p, nodes, sink, steps)
	}
	err = servers.Consistently(t, p, nodes, func() (err error) {
		result, err = steps(servers, sink)
		return err
	})
	return result, err
}

func (s ReadScope) runUntilSteady(t *netloop.Task, servers Servers, p *plan.Plan, nodes []int, sink reply.RowSink, steps readSteps) (result state.Result, err error) {
	unspent := *s.Budget
	var held *reply.Buffer
	steady := false
	try := func() (err error) {
		*s.Budget = unspent
		held = &reply.Buffer{Budget: s.Budget.Remainder()}
		recorder := &readRecorder{Servers: servers}
		result, err = steps(recorder, held)
		if errors.Is(err, errHalfSeen) {
			steady = false
			return nil
		}
		if err == nil {
			steady, err = s.Txn.ShowWholeCommits(t, nodes)
		}
		if steady {
			steady, err = recorder.repeats(t)
		}
		return err
	}
	hasEffects := !p.Reads || len(p.Pins) > 0 || p.LocksChange
	deadline := t.Loop().Now() + maxRereading
	err = try()
	for tries := 1; err == nil && !steady && !hasEffects && (tries < minRereads || t.Loop().Now() < deadline); tries++ {
		err = s.Txn.InPause(t, try)
	}
	switch {
	case err != nil:
		return result, err
	case !steady:
		s.Txn.Rollback(t)
		return result, errKeepsChanging
	}
	return result, held.WriteTo(t, sink)
}

var errHalfSeen = errors.New("the nodes show half of a commit")

// checkMidway is for steps whose last query cannot be asked again. It comes before that query, which then sees every
// commit that the earlier ones saw.
func (s ReadScope) checkMidway(t *netloop.Task, p *plan.Plan, nodes []int) error {
	if !s.Txn.LacksSnapshots(p) {
		return nil
	}
	whole, err := s.Txn.ShowWholeCommits(t, nodes)
	if err == nil && !whole {
		return errHalfSeen
	}
	return err
}

// A readRecorder keeps the queries that read from a snapshot, and a checksum of their rows.
type readRecorder struct {
	Servers
	reads []recordedRead
}

type recordedRead struct {
	plan    *plan.Plan
	queries []gateway.Query
	sums    []uint64
}

func (r *readRecorder) Run(t *netloop.Task, p *plan.Plan, queries []gateway.Query, sink reply.RowSink) (state.Result, error) {
	rows := &checksummer{RowSink: sink, sums: make([]uint64, len(queries))}
	result, err := r.Servers.Run(t, p, queries, rows)
	if err == nil && p.ReadsSnapshot {
		r.reads = append(r.reads, recordedRead{p, queries, rows.sums})
	}
	return result, err
}

// repeats reports whether every query gives the same rows again.
func (r *readRecorder) repeats(t *netloop.Task) (bool, error) {
	for _, read := range r.reads {
		rows := &checksummer{RowSink: reply.Discard, sums: make([]uint64, len(read.queries))}
		if _, err := r.Servers.Run(t, read.plan, read.queries, rows); err != nil || !slices.Equal(rows.sums, read.sums) {
			return false, err
		}
	}
	return true, nil
}

var checksumSeed = maphash.MakeSeed()

// A checksummer passes on rows, and adds up their hashes for each query.
type checksummer struct {
	reply.RowSink
	sums []uint64
}

func (c *checksummer) Row(t *netloop.Task, source int, row []byte) error {
	c.sums[source] += maphash.Bytes(checksumSeed, row)
	return c.RowSink.Row(t, source, row)
}
