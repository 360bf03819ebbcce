package exec

import (
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/combine"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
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
func (rt *routing) scatter() error {
	r := rt.Runner
	m, parts, err := rt.newMerger()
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
	err = r.consistently(parts, func() error { return r.runParts(rt.statement, parts, m) })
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

func (rt *routing) newMerger() (*merger, []part, error) {
	r, s := rt.Runner, rt.Scatter
	m := &merger{Runner: r, shape: combine.Shape{Scatter: s, Spaces: map[string][]byte{}}, parts: len(rt.targets[rt.Anchor]), remain: r.Lease.Settings.Number("sql_select_limit")}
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
	return m, rt.forEachShard(s.Query, func(request *wire.Request) {
		request.SQL = strconv.AppendUint(append(request.SQL, " LIMIT "...), limit, 10)
		s.Lock.Append(request, &r.args, nil)
	}), nil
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
