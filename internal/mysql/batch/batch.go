package batch

import (
	"cmp"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A larger buffer is not kept for the next batch.
const maxSpareBuffer = 256 << 10

// These flags tell how the server ran the merged query, which says nothing of the lookups.
const flagsOfMergedQuery = wire.StatusNoGoodIndexUsed | wire.StatusNoIndexUsed | wire.StatusMetadataChanged | wire.StatusQueryWasSlow

// A batch is one merged query and the requests that it answers.
type batch struct {
	batcher *Batcher
	lookup  *plan.Lookup
	// members are the requests. One is nil once it has been cancelled or answered.
	members []*Request
	// holders counts those who still need the batch: its members, and its queue while the query runs.
	holders int
	renames reply.Renames
	query   plan.MergedQuery
	conn    *backend.Conn // while the query runs
	rows    splitter
	status  wire.Status
	// headerKept is set if a sink may still point to the header, so that the batch cannot be reused.
	headerKept bool

	planned []plan.Member // room to list the members in
}

func (b *batch) fill(requests []*Request) {
	first := requests[0]
	b.lookup = first.Lookup
	b.members = append(b.members[:0], requests...)
	b.holders = len(requests) + 1
	b.renames = append(b.renames[:0], first.Renames...)
	for i, r := range requests {
		r.phase = inBatch
		r.outcome = plan.BatchFailed // until run succeeds
		r.batch = b
		r.member = i
	}
	byMember := slices.ContainsFunc(requests, first.filtersDifferFrom)
	keys := b.rows.reset(requests, byMember)
	if !byMember {
		b.query.MergeKeys(first.Member, first.Names, keys)
		return
	}
	for _, r := range requests {
		b.planned = append(b.planned, r.Member)
	}
	b.query.MergeMembers(b.planned, first.Names)
	clear(b.planned)
	b.planned = b.planned[:0]
}

// remove takes out a request that was cancelled. The query goes on for as long as it has another.
func (b *batch) remove(member int) {
	b.members[member] = nil
	b.holders--
	if b.holders == 1 && b.conn != nil {
		b.conn.Cancel()
	}
}

// run sends the query, and reads its rows. It returns how long that took, apart from taking samples.
func (b *batch) run(t *netloop.Task, conn *backend.Conn, known *samples) (time.Duration, error) {
	b.conn = conn
	defer conn.AwaitCancel(t)
	defer func() { b.conn = nil }()
	started := t.Loop().Now()
	err := b.runQuery(t, conn)
	took := t.Loop().Now() - started
	if err == nil && needsSamples(b.lookup) {
		err = b.findSamples(t, known)
	}
	return took, err
}

func (b *batch) runQuery(t *netloop.Task, conn *backend.Conn) error {
	if err := conn.Start(t, &b.query.Request, conn.Settings); err != nil {
		return err
	}
	b.rows.header.Reset(b.query.Binary)
	if err := conn.ReadHeader(t, &b.rows.header, b.renames); err != nil {
		return err
	}
	if len(b.rows.header.Columns) == 0 {
		return errInexact
	}
	err := b.readRows(t)
	for i, r := range b.members {
		// After a failure, a key may have more rows than were seen.
		if found := b.rows.answers[i].found; r != nil && (err == nil || found > manyRows) {
			r.noteFound(found)
		}
	}
	if err == nil {
		b.rows.finish()
		b.status = conn.End.Status &^ flagsOfMergedQuery
	}
	return err
}

// answer wakes the members whose rows are known to be good, and counts those that need nothing more.
func (b *batch) answer() (done int) {
	for i, r := range b.members {
		switch {
		case r == nil:
			done++
		case b.rows.answers[i].inexact:
		case b.rows.answers[i].tied:
			r.outcome = plan.TiedRows
		default:
			r.outcome = plan.Merged
			r.wake(answered)
			b.members[i] = nil
			done++
		}
	}
	return done
}

func (b *batch) readRows(t *netloop.Task) error {
	for count := 1; ; count++ {
		length, err := b.conn.NextRow(t)
		switch {
		case err != nil:
			return err
		case length == 0 && b.conn.End.Warnings > 0:
			return errInexact // Nothing says whose warning it is.
		case length == 0:
			return nil
		case length > b.rows.room || count == b.query.Limit:
			return cmp.Or(b.conn.SkipRows(t), errTooLarge)
		}
		row, err := b.conn.ReadPacket(t)
		if err != nil {
			return err
		}
		if err := b.rows.add(row); err != nil {
			return cmp.Or(b.conn.SkipRows(t), err)
		}
	}
}

// requeue has the members wait for another batch.
func (b *batch) requeue(q *queue) {
	for i, r := range b.members {
		if r != nil {
			b.members[i] = nil
			b.holders--
			r.outcome = plan.Alone
			q.add(r)
		}
	}
}

// finish ends the queue's part. Members that have no answer go on to run alone.
func (b *batch) finish() {
	for _, r := range b.members {
		if r != nil {
			b.holders--
			r.queue.limiter.retries.add(r)
		}
	}
	b.release()
}

func (b *batch) release() {
	b.holders--
	isSmall := cap(b.rows.buffer)+rowOverhead*cap(b.rows.links) <= maxSpareBuffer
	if b.holders == 0 && isSmall && !b.headerKept && len(b.batcher.spare) < maxSpareBatches {
		b.batcher.spare = append(b.batcher.spare, b)
	}
}
