package batch

import (
	"cmp"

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
	keys := b.rows.reset(requests)
	b.lookup.Merge(&b.query, first.Args, first.Names, keys)
}

// remove takes out a request that was cancelled. The query goes on for as long as it has another.
func (b *batch) remove(member int) {
	b.members[member] = nil
	b.holders--
	if b.holders == 1 && b.conn != nil {
		b.conn.Cancel()
	}
}

// run sends the query, and reads its rows.
func (b *batch) run(t *netloop.Task, conn *backend.Conn) error {
	b.conn = conn
	defer conn.AwaitCancel(t)
	defer func() { b.conn = nil }()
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
	return b.readRows(t)
}

// answer wakes the members, whose rows are known to be good.
func (b *batch) answer(status wire.Status) {
	b.rows.finish()
	b.status = status &^ flagsOfMergedQuery
	for i, r := range b.members {
		if r != nil {
			r.outcome = plan.Merged
			r.wake(answered)
			b.members[i] = nil
		}
	}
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
	if b.holders == 0 && cap(b.rows.buffer)+rowOverhead*cap(b.rows.links) <= maxSpareBuffer && len(b.batcher.spare) < maxSpareBatches {
		b.batcher.spare = append(b.batcher.spare, b)
	}
}
