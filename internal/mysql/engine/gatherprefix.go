package engine

import (
	"errors"

	"github.com/carpooldb/carpool/internal/mysql/engine/combine"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A prefix grows by prefixGrowth while it gives too few rows, and is given up past maxPrefixRows.
const (
	prefixGrowth  = 16
	maxPrefixRows = 100000
)

var errPrefixTooShort = errors.New("the first rows of the sorted table did not fill the page")

// A PrefixFetch reads only the first rows of the table by which a query is sorted. See plan.Prefix.
type PrefixFetch struct {
	// Rows is how many to read. Wanted is how many the client gets, if there are enough.
	Rows, Wanted uint64
	Layout       combine.RowLayout
	MaxDisk      int64
}

// firstRows merges the shards' first rows.
func (p *PrefixFetch) firstRows(shards *SendQueries, budget *reply.Budget) Operator {
	var sorted Operator = shards
	if p.Layout.Order != nil {
		sorted = &MergeSort{Input: shards, Layout: p.Layout, Sources: len(shards.Queries), MaxDisk: p.MaxDisk, Budget: budget}
	}
	return &Limit{Input: sorted, Count: p.Rows}
}

// longer returns nil if that would be too long.
func (p *PrefixFetch) longer() *PrefixFetch {
	longer := *p
	longer.Rows *= prefixGrowth
	if longer.Rows > maxPrefixRows {
		return nil
	}
	return &longer
}

// runIfFull holds back the rows of the gather's last statement, and fails with errPrefixTooShort unless they fill the page.
func (p *PrefixFetch) runIfFull(t *netloop.Task, servers Servers, last Operator, budget *reply.Budget, sink reply.RowSink) (state.Result, error) {
	page := &reply.Spool{Budget: budget}
	defer page.Close()
	result, err := last.Execute(t, servers, page)
	if err != nil {
		return result, err
	}
	if page.Count < p.Wanted {
		return result, errPrefixTooShort
	}
	if err := sink.Begin(page.Header); err != nil {
		return result, reply.UnlessEnough(err)
	}
	return result, reply.UnlessEnough(page.Each(t, func(row []byte) error { return sink.Row(t, 0, row) }))
}

// bindPrefix returns nil if a query has none, or its page ends too late.
func (b *Binder) bindPrefix(s Statement) (*PrefixFetch, error) {
	const spare = 10 // rows, for those that a join drops
	prefix := s.Plan.Sharded.Prefix
	if prefix == nil {
		return nil, nil
	}
	end, ok := pageEnd(&s.Text.Args, prefix.Count, prefix.Offset)
	if !ok || end > maxPrefixRows/2 {
		return nil, nil
	}
	wanted, _ := s.Text.Count(prefix.Count)
	layout, err := b.newRowLayout(prefix.Sorting)
	return &PrefixFetch{Rows: 2*end + spare, Wanted: wanted, Layout: layout, MaxDisk: int64(b.Services.Config.SortMaxDisk)}, err
}
