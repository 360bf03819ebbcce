// Package stats sums up statements by their shape, in bounded memory.
package stats

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/status"
)

const (
	maxShapeText = 1024
	// A full table gives up the rarest of so many shapes, picked at random.
	candidates = 8
	// otherShapes stands for those that were given up.
	otherShapes = "(other shapes)"
)

var seed = maphash.MakeSeed()

// A Shape is a statement's digest. Its text is cut short, and its ID is that of the whole.
type Shape struct {
	ID   uint64
	Text string
}

// NewShape copies what it needs of digest.
func NewShape(digest []byte) Shape {
	return Shape{maphash.Bytes(seed, digest), strings.ToValidUTF8(string(digest[:min(len(digest), maxShapeText)]), "?")}
}

// A Run is how one statement went.
type Run struct {
	Took         time.Duration
	Failed, Slow bool
	Rows         uint64
	Shards       int
	Merging      plan.Merging
	Tier         plan.Tiers
}

type entry struct {
	Shape
	count, errors, rows, shards uint64
	total, longest              time.Duration
	merging                     [plan.Mergings]uint64
	latency                     histogram
	tiers                       plan.Tiers
}

func (e *entry) absorb(other *entry) {
	e.count, e.errors, e.rows, e.shards = e.count+other.count, e.errors+other.errors, e.rows+other.rows, e.shards+other.shards
	e.total, e.longest = e.total+other.total, max(e.longest, other.longest)
	e.tiers |= other.tiers
	for i, n := range other.merging {
		e.merging[i] += n
	}
	for i := range other.latency {
		e.latency[i] += other.latency[i]
	}
}

// A Table belongs to one loop. The zero one is empty.
type Table struct {
	// Batches has the number of lookups in each merged query.
	Batches status.Histogram
	latency status.Histogram

	byID    map[uint64]*entry
	entries []*entry
	other   entry

	totals                 status.Totals
	second                 time.Duration
	thisSecond, lastSecond uint64
}

// Begin counts a statement that has arrived.
func (t *Table) Begin() { t.totals.Begun++ }

// Record counts a statement that ended now. The table keeps at most limit shapes.
func (t *Table) Record(shape Shape, run *Run, now time.Duration, limit int) {
	t.advance(now)
	t.thisSecond++
	t.totals.Statements++
	t.latency.Time(run.Took, 1)
	if run.Failed {
		t.totals.Errors++
	}
	if run.Slow {
		t.totals.Slow++
	}
	if limit == 0 {
		return
	}
	e := t.byID[shape.ID]
	if e == nil {
		e = t.admit(shape, limit)
	}
	e.count, e.rows, e.shards = e.count+1, e.rows+run.Rows, e.shards+uint64(run.Shards)
	e.total, e.longest = e.total+run.Took, max(e.longest, run.Took)
	e.merging[run.Merging]++
	e.tiers |= run.Tier
	if e.latency.add(run.Took); run.Failed {
		e.errors++
	}
}

func (t *Table) advance(now time.Duration) {
	if passed := now - t.second; passed >= time.Second {
		if t.lastSecond, t.thisSecond, t.second = t.thisSecond, 0, now.Truncate(time.Second); passed >= 2*time.Second {
			t.lastSecond = 0
		}
	}
}

func (t *Table) admit(shape Shape, limit int) (e *entry) {
	for len(t.entries) >= limit {
		rarest := rand.IntN(len(t.entries))
		for range candidates - 1 {
			if i := rand.IntN(len(t.entries)); t.entries[i].count < t.entries[rarest].count {
				rarest = i
			}
		}
		e = t.entries[rarest]
		t.other.absorb(e)
		delete(t.byID, e.ID)
		last := len(t.entries) - 1
		t.entries[rarest], t.entries[last] = t.entries[last], nil
		t.entries = t.entries[:last]
	}
	if e == nil {
		e = new(entry)
	}
	if *e = (entry{Shape: shape}); t.byID == nil {
		t.byID = map[uint64]*entry{}
	}
	t.byID[shape.ID], t.entries = e, append(t.entries, e)
	return e
}

// Reset forgets the shapes, and keeps the totals.
func (t *Table) Reset() { t.byID, t.entries, t.other = nil, nil, entry{} }

// AddTotals adds the table's to sum.
func (t *Table) AddTotals(sum *status.Totals, now time.Duration) {
	t.advance(now)
	sum.Statements, sum.Errors, sum.Slow = sum.Statements+t.totals.Statements, sum.Errors+t.totals.Errors, sum.Slow+t.totals.Slow
	sum.PerSecond, sum.Begun = sum.PerSecond+t.lastSecond, sum.Begun+t.totals.Begun
	t.latency.AddTo(&sum.Latency)
	t.Batches.AddTo(&sum.Batches)
	sum.Saved = sum.Batches.Sum - sum.Batches.Count()
}

// A Sum is the shapes of several tables.
type Sum map[uint64]*entry

// Add copies a table's counts, on that table's loop.
func (s Sum) Add(t *Table) {
	t.other.Text = otherShapes
	for _, e := range append(slices.Clip(t.entries), &t.other) {
		if e.count == 0 {
			continue
		}
		if s[e.ID] == nil {
			s[e.ID] = &entry{Shape: e.Shape}
		}
		s[e.ID].absorb(e)
	}
}

// Queries lists the shapes, those that took the most time first.
func (s Sum) Queries() []status.Query {
	queries := make([]status.Query, 0, len(s))
	for _, e := range slices.SortedFunc(maps.Values(s), func(a, b *entry) int { return cmp.Or(cmp.Compare(b.total, a.total), cmp.Compare(a.Text, b.Text)) }) {
		queries = append(queries, e.query())
	}
	return queries
}

func (e *entry) query() status.Query {
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	percentile := func(share float64) float64 { return ms(min(e.latency.quantile(share, e.count), e.longest)) }
	mean := func(n uint64) float64 { return math.Round(1000*float64(n)/float64(e.count)) / 1000 }
	q := status.Query{
		Shape: e.Text, Count: e.count, Errors: e.errors, Rows: e.rows, Shards: mean(e.shards), Merged: mean(e.merging[plan.Merged]),
		Total: ms(e.total), P50: percentile(0.5), P95: percentile(0.95), P99: percentile(0.99), Max: ms(e.longest), NotMerged: []string{}, Plans: e.tiers.Names(),
	}
	var reasons []plan.Merging
	for reason := range plan.Mergings {
		if e.merging[reason] > 0 && reason != plan.Merged {
			reasons = append(reasons, reason)
		}
	}
	slices.SortStableFunc(reasons, func(a, b plan.Merging) int { return cmp.Compare(e.merging[b], e.merging[a]) })
	for _, reason := range reasons {
		q.NotMerged = append(q.NotMerged, fmt.Sprintf("%v: %d", reason, e.merging[reason]))
	}
	return q
}
