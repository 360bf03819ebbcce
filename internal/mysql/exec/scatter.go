package exec

import (
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/combine"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/shard"
	"github.com/carpooldb/carpool/internal/mysql/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A merger is the sink of a query that each shard answers for itself.
type merger struct {
	*Runner
	shape        combine.Shape
	parts        int
	sorter       *combine.Sorter
	groups       *combine.Groups
	out          sink
	skip, remain uint64
	taken        uint64
}

// scatter returns combine.ErrUnsuited, with nothing sent to the client, if the query needs gathering after all.
func (r *Runner) scatter(p *plan.Plan, shards []shard.Shard) error {
	m, parts, err := r.newMerger(p, shards)
	if err != nil {
		return err
	}
	client, noted := &clientSink{Runner: r}, len(r.top().noted)
	if m.out = r.into; r.into == nil {
		m.out = client
	}
	defer func() {
		if m.sorter != nil {
			m.sorter.Close()
		}
	}()
	err = r.consistently(parts, func() error { return r.runParts(p, parts, m) })
	if errors.Is(err, combine.ErrUnsuited) {
		r.top().noted = r.top().noted[:noted]
	}
	if r.into == nil {
		r.Lease.Settle() // a slow client need hold no connection
	}
	emit := func(row []byte) error { return m.emit(r.task, row) }
	switch {
	case err != nil:
	case m.sorter != nil:
		err = m.sorter.Each(r.task.Offload, emit)
	case m.groups != nil:
		err = m.groups.Each(r.task.Offload, emit)
	}
	if err != nil && !errors.Is(err, errEnough) {
		return err
	}
	if r.into == nil {
		client.end()
		r.foundRows = m.taken
	}
	return nil
}

// consistently spares a transaction where no node has two parts.
func (r *Runner) consistently(parts []part, fn func() error) error {
	for i := 1; i < len(parts); i++ {
		if slices.ContainsFunc(parts[:i], func(earlier part) bool { return earlier.node == parts[i].node }) {
			return r.Lease.Consistently(r.task, fn)
		}
	}
	return fn()
}

func (r *Runner) newMerger(p *plan.Plan, shards []shard.Shard) (*merger, []part, error) {
	s := p.Spread.Scatter
	m := &merger{Runner: r, shape: combine.Shape{Scatter: s, Spaces: map[string][]byte{}}, parts: len(shards), remain: r.Lease.Settings.Number("sql_select_limit")}
	countOK, offsetOK := true, true
	if s.Count.Valid() {
		m.remain, countOK = r.args.Count(s.Count)
	}
	if s.Offset.Valid() {
		m.skip, offsetOK = r.args.Count(s.Offset)
	}
	if !countOK || !offsetOK {
		return nil, nil, combine.ErrUnsuited
	}
	keys := slices.Concat(s.Order, s.Groups)
	for _, total := range s.Totals {
		keys = append(keys, total.Key)
	}
	for _, key := range keys {
		if key.Weighs != nil && key.Weighs.Pads() {
			space, err := (*weigher)(r).Weigh(key.Weighs, []byte(" "), 0)
			if m.shape.Spaces[key.Weighs.Collation] = space; err != nil {
				return nil, nil, err
			}
		}
	}
	// One shard may hold the whole page, and none knows how many of its rows come before it.
	limit := m.remain + min(m.skip, math.MaxUint64-m.remain)
	if s.Combines {
		limit = uint64(r.Config.GatherMaxRows) + 1
	}
	parts := make([]part, len(shards))
	for i, to := range shards {
		parts[i] = r.newPart(to.Node, r.beside(p.Spread, to), s.Query)
		parts[i].SQL = strconv.AppendUint(append(parts[i].SQL, " LIMIT "...), limit, 10)
		s.Lock.Append(&parts[i].Request, &r.args, nil)
	}
	return m, parts, nil
}

func (m *merger) begin(h head) (err error) {
	m.shape.Format, m.shape.Columns = h.format, h.columns
	switch {
	case m.shape.Combines:
		m.groups, err = combine.NewGroups(&m.shape)
	case m.shape.Order != nil:
		m.sorter, err = combine.NewSorter(&m.shape, m.parts, int64(m.Config.SortMaxDisk))
	}
	if err != nil {
		return err
	}
	n := m.shape.Visible()
	h.definitions, h.columns, h.format.Types = h.definitions[:n], h.columns[:n], h.format.Types[:n]
	return m.out.begin(h)
}

func (m *merger) row(t *netloop.Task, part int, row []byte) error {
	switch {
	case m.sorter != nil:
		return m.sorter.Add(part, row, t.Offload)
	case m.groups == nil:
		return m.emit(t, row)
	}
	added, err := m.groups.Add(row)
	if added {
		return m.top().allowance().spend(len(row))
	}
	return err
}

func (m *merger) emit(t *netloop.Task, row []byte) error {
	switch {
	case m.remain == 0:
		return errEnough
	case m.task.Interrupt != nil:
		return m.task.Interrupt
	}
	if m.taken++; m.skip > 0 {
		m.skip--
		return nil
	}
	m.remain--
	return m.out.row(t, 0, row)
}

// A clientSink writes a result that several tasks may feed.
type clientSink struct {
	*Runner
	head    head
	started bool
	pacing  bool
	waiting []*netloop.Task
}

func (c *clientSink) begin(h head) error {
	c.head = h
	return nil
}

// start waits for the first row, so that an early error is the whole answer.
func (c *clientSink) start() {
	if c.started {
		return
	}
	c.started, c.outcome.HadRows, c.outcome.Columns = true, true, len(c.head.definitions)
	c.Out.BeginResult(len(c.head.definitions))
	for _, definition := range c.head.definitions {
		c.Out.Send(definition)
	}
	c.Out.EndColumns(0)
}

func (c *clientSink) row(t *netloop.Task, _ int, row []byte) error {
	c.start()
	c.Out.Send(row)
	c.outcome.Rows++
	for c.pacing { // a connection wakes only one waiter
		c.waiting = append(c.waiting, t)
		t.Park()
	}
	c.pacing = true
	err := c.Out.Pace(t)
	for _, other := range c.waiting {
		other.Wake()
	}
	c.pacing, c.waiting = false, nil
	return err
}

func (c *clientSink) end() {
	c.Out.Status = c.Lease.Status()
	c.start()
	c.outcome.Warnings = c.warningsNoted()
	c.Out.End(wire.OK{Status: c.Out.Status, Warnings: c.outcome.Warnings})
}
