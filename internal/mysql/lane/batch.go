package lane

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/reply"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// maxAnswers bounds the rows that one batch gives its riders. Larger ones are streamed alone.
	maxAnswers     = 4 << 20
	maxKeptBuffer  = 256 << 10
	maxKeptBatches = 64
)

// These flags tell how the server ran the batch, and would not be set for a lookup.
const statusOfBatch = wire.StatusNoGoodIndexUsed | wire.StatusNoIndexUsed | wire.StatusMetadataChanged | wire.StatusQueryWasSlow

var (
	errTooLarge = errors.New("the rows are too large to hold")
	errInexact  = errors.New("the answer may differ from a lookup's")
)

// A batch is one merged query. Nothing reaches a client until all of it is known to be good.
type batch struct {
	owner   *Lanes
	lookup  *plan.Lookup
	conn    *backend.Conn
	seats   []seat // by key, if that is an integer
	aboard  int
	keys    []*plan.Key
	query   plan.Batch
	renames reply.Renames

	format   wire.RowFormat
	unsigned bool // the extra column
	buffer   []byte
	columns  []extent
	values   [][]byte
}

type seat struct {
	rider *Rider // nil once it has left
	key   uint64
	row   extent // empty if the key has none
}

// An extent is a packet in the batch's buffer.
type extent struct{ from, to int }

func (ls *Lanes) newBatch(riders []*Rider) *batch {
	var b *batch
	if n := len(ls.batches); n > 0 {
		b, ls.batches = ls.batches[n-1], ls.batches[:n-1]
	} else {
		b = &batch{owner: ls}
	}
	first := riders[0]
	b.lookup, b.aboard, b.renames = first.Lookup, len(riders), append(b.renames[:0], first.Renames...)
	b.seats, b.keys, b.buffer, b.columns = b.seats[:0], b.keys[:0], b.buffer[:0], b.columns[:0]
	for _, r := range riders {
		r.state, r.batch, r.Boarded = riding, b, true
		b.seats = append(b.seats, seat{rider: r, key: r.Key.Bits})
	}
	slices.SortFunc(b.seats, func(a, b seat) int { return cmp.Compare(a.key, b.key) })
	for _, s := range b.seats {
		b.keys = append(b.keys, &s.rider.Key)
	}
	return b
}

// close sends those who have no answer to run alone.
func (b *batch) close() {
	for _, s := range b.seats {
		if s.rider != nil {
			s.rider.lane.table.singles.add(s.rider)
		}
	}
	b.conn = nil
	if ls := b.owner; cap(b.buffer) <= maxKeptBuffer && len(ls.batches) < maxKeptBatches {
		ls.batches = append(ls.batches, b)
	}
}

// drop lets a rider leave. The query goes on while it has another.
func (b *batch) drop(r *Rider) {
	b.seats[slices.IndexFunc(b.seats, func(s seat) bool { return s.rider == r })].rider = nil
	if b.aboard--; b.aboard == 0 && b.conn != nil {
		b.conn.Cancel()
	}
}

func (b *batch) run(t *netloop.Task, c *backend.Conn) error {
	first := b.seats[0].rider
	b.lookup.Merge(&b.query, first.Args, first.Names, b.keys)
	b.conn = c
	defer c.AwaitCancel(t)
	if err := c.Start(t, &b.query.Request, c.Settings); err != nil {
		return err
	}
	if err := b.readColumns(t); err != nil {
		return err
	}
	if err := b.readRows(t); err != nil {
		return err
	}
	b.answer(c.End.Status &^ statusOfBatch)
	return nil
}

func (b *batch) readColumns(t *netloop.Task) error {
	c := b.conn
	n, err := c.ReadHead(t)
	if n == 0 {
		return cmp.Or(err, errInexact)
	}
	b.format = wire.RowFormat{Binary: b.query.Binary, Types: b.format.Types[:0]}
	for i := range n {
		definition, err := c.ReadPacket(t)
		if err != nil {
			return err
		}
		column, err := wire.ParseColumn(definition, c.Capabilities)
		if err != nil {
			return err
		}
		b.format.Types, b.unsigned = append(b.format.Types, column.Type), column.Flags&wire.FlagUnsigned != 0
		if i < n-1 {
			b.columns = append(b.columns, b.keep(b.renames.AppendColumn(b.buffer, definition, c.Capabilities)))
		}
	}
	return nil
}

// keep takes the buffer with a packet appended.
func (b *batch) keep(grown []byte) extent {
	e := extent{len(b.buffer), len(grown)}
	b.buffer = grown
	return e
}

func (b *batch) readRows(t *netloop.Task) error {
	c, room := b.conn, maxAnswers
	for rows := 1; ; rows++ {
		length, err := c.NextRow(t)
		if length == 0 {
			if err == nil && c.End.Warnings > 0 {
				return errInexact
			}
			return err
		}
		var takers int
		if err = errTooLarge; length <= room {
			takers, err = b.readRow(t)
		}
		if room -= length * takers; err == nil && room < 0 {
			err = errTooLarge
		} else if err == nil && rows == b.query.Limit {
			err = errInexact
		}
		if err != nil {
			return cmp.Or(c.SkipRows(t), err)
		}
	}
}

// readRow gives the next row to the riders who asked for it, and counts them.
func (b *batch) readRow(t *netloop.Task) (takers int, err error) {
	packet, err := b.conn.ReadPacket(t)
	if err != nil {
		return 0, err
	}
	if b.values, err = b.format.Split(b.values[:0], packet); err != nil {
		return 0, err
	}
	extra := len(b.values) - 1
	tag, ok := b.integer(b.format.Types[extra], b.values[extra])
	if !ok {
		return 0, errInexact
	}
	row := b.keep(b.format.Append(b.buffer, b.values[:extra]))
	give := func(s *seat) {
		ok = ok && s.row == extent{} // a second row means that the key is no longer unique
		s.row = row
		takers++
	}
	if b.lookup.ByInteger() {
		i, _ := slices.BinarySearchFunc(b.seats, tag, func(s seat, key uint64) int { return cmp.Compare(s.key, key) })
		for ; i < len(b.seats) && b.seats[i].key == tag; i++ {
			give(&b.seats[i])
		}
	} else {
		for mask := tag & (1<<len(b.seats) - 1); mask != 0; mask &= mask - 1 {
			give(&b.seats[bits.TrailingZeros64(mask)])
		}
	}
	if !ok || takers == 0 {
		return 0, errInexact
	}
	return takers, nil
}

func (b *batch) integer(t wire.Type, value []byte) (uint64, bool) {
	switch {
	case !t.IsInteger() || value == nil:
		return 0, false
	case b.format.Binary:
		return wire.Integer(value, b.unsigned), true
	case b.unsigned:
		return scan.ParseUint(value)
	}
	n, ok := scan.ParseInt(value)
	return uint64(n), ok
}

func (b *batch) answer(status wire.Status) {
	for i := range b.seats {
		s := &b.seats[i]
		r := s.rider
		if r == nil {
			continue
		}
		r.Outcome = reply.Outcome{HadRows: true, Columns: len(b.columns)}
		r.Out.BeginResult(len(b.columns))
		for _, column := range b.columns {
			r.Out.Send(b.buffer[column.from:column.to])
		}
		r.Out.EndColumns(0)
		if s.row != (extent{}) {
			r.Outcome.Rows = 1
			r.Out.Send(b.buffer[s.row.from:s.row.to])
		}
		r.Out.End(wire.OK{Status: status})
		r.wake(finished, nil)
		s.rider = nil
	}
}
