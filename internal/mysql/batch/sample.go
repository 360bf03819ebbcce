package batch

import (
	"bytes"
	"slices"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// maxSamples bounds the kinds of answer that one queue tells apart.
const maxSamples = 16

// A sample is what a merged query cannot tell of a lookup's answer. The flags of a join's columns depend on the server's plan,
// and a grouping has no row for a key that finds nothing. A sample never changes.
type sample struct {
	header reply.Header
	// emptyRow is the row of aggregates over no rows.
	emptyRow []byte
}

// An answerKind is equal for the answers of one queue that have the same columns when their lookups run alone.
type answerKind struct {
	hasRows bool // of the tables, and not of aggregates
	oneKey  bool
	misses  uint64 // see plan.Lookup.ShowsMatches
}

// samples are those of one queue. They are taken again whenever its merged query has new columns.
type samples struct {
	merged [][]byte // the definitions of those columns
	byKind map[answerKind]*sample
}

func needsSamples(l *plan.Lookup) bool { return l.Joins || l.Aggregates }

// get returns nil if there is no sample for an answer of a merged query with these columns.
func (s *samples) get(merged *reply.Header, kind answerKind) *sample {
	if !slices.EqualFunc(s.merged, merged.Definitions, bytes.Equal) {
		return nil
	}
	return s.byKind[kind]
}

func (s *samples) put(merged *reply.Header, kind answerKind, taken *sample) {
	if len(s.byKind) >= maxSamples || !slices.EqualFunc(s.merged, merged.Definitions, bytes.Equal) {
		*s = samples{merged: config.Map(merged.Definitions, bytes.Clone), byKind: map[answerKind]*sample{}}
	}
	s.byKind[kind] = taken
}

// findSamples gives each member's answer its sample, and takes those that the queue lacks.
func (b *batch) findSamples(t *netloop.Task, known *samples) (err error) {
	for i := 0; i < len(b.members) && err == nil; i++ {
		r, a := b.members[i], &b.rows.answers[i]
		a.inexact = b.lookup.EmptyAnswersVary && !a.kind.hasRows
		if r == nil || a.inexact {
			continue
		}
		a.kind.oneKey = !slices.ContainsFunc(r.Keys, func(key plan.Key) bool { return key.Compare(&r.Keys[0]) != 0 })
		a.sample = known.get(&b.rows.header, a.kind)
		if a.sample == nil {
			a.sample, err = b.takeSample(t, r)
			if err == nil {
				known.put(&b.rows.header, a.kind, a.sample)
			}
		}
	}
	return err
}

func (b *batch) takeSample(t *netloop.Task, r *Request) (*sample, error) {
	b.query.WriteSample(r.Member, r.Names)
	conn, query := b.conn, &b.query.Request
	s := &sample{}
	s.header.Reset(query.Binary)
	if err := conn.Start(t, query, conn.Settings); err != nil {
		return nil, err
	}
	if err := conn.ReadHeader(t, &s.header, b.renames); err != nil {
		return nil, err
	}
	row, err := conn.ReadRow(t)
	if row != nil && b.lookup.Aggregates {
		s.emptyRow = bytes.Clone(row)
	}
	if row != nil {
		err = conn.SkipRows(t)
	}
	if err != nil {
		return nil, err
	}
	lacksRow := b.lookup.Aggregates && s.emptyRow == nil
	if lacksRow || b.lookup.Joins && slices.ContainsFunc(s.header.Columns, isRoundedWhenStored) || conn.End.Warnings > 0 || !slices.EqualFunc(s.header.Columns, b.rows.header.Columns, encodeAlike) {
		return nil, errInexact
	}
	return s, nil
}

// encodeAlike reports whether a value of one column is sent as the same bytes in another.
func encodeAlike(a, b wire.Column) bool {
	const flags = wire.FlagUnsigned | wire.FlagZeroFill
	sameType := a.Type == b.Type || a.Type.IsString() && b.Type.IsString()
	return sameType && a.Flags&flags == b.Flags&flags && a.Collation == b.Collation && (a.Decimals == b.Decimals || a.Type.IsString())
}

// isRoundedWhenStored reports whether a column is an expression of floating-point numbers with a fixed number of decimals.
func isRoundedWhenStored(c wire.Column) bool {
	return len(c.OrgTable) == 0 && (c.Type == wire.TypeFloat || c.Type == wire.TypeDouble) && c.Decimals < wire.UnroundedDecimals
}
