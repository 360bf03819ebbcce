package batch

import (
	"bytes"
	"cmp"
	"errors"
	"math/bits"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// maxAnswerBytes bounds the sum of the answers that one batch gives. Larger ones are streamed alone.
	maxAnswerBytes = 4 << 20
	// Besides its own bytes, each row of an answer takes about this many to keep and to send.
	rowOverhead = 16
)

var (
	errTooLarge = errors.New("the rows are too many to hold")
	errInexact  = errors.New("the answer may differ from a lookup's")
)

// A tagKind says how the last column of a merged query names the members whose row it is.
type tagKind uint8

const (
	integerKey tagKind = iota // It is the row's key.
	keyBits                   // It has a bit for each key that the row equals.
	memberBits                // It has a bit for each member.
)

// A splitter works out which members of a batch each row of the merged query belongs to. It goes by the row's tag,
// which it removes together with the hidden columns.
type splitter struct {
	lookup *plan.Lookup
	header reply.Header
	tags   tagKind
	room   int // what is left of maxAnswerBytes

	// slots has an entry for each key of each member, or else for each member, sorted by tag. keys has each different key once.
	slots []slot
	keys  []*plan.Key
	// buffer holds the rows. Each member has a linked list of its own, made of links.
	buffer  []byte
	links   []link
	answers []answer
	rows    int      // of the merged query, so far
	values  [][]byte // room to split a row in
}

type slot struct {
	key    *plan.Key // valid only within reset, since the member may leave
	tag    uint64    // the integer key, or the number of the bit
	member int
}

// A link is one row in buffer, followed up to end by the values that it was sorted by. Links are numbered from 1, so
// that 0 can end a list.
type link struct{ from, to, end, next int32 }

// A foundRow is a row of the merged query, and what its hidden columns say.
type foundRow struct {
	link
	count  uint64 // of the table's rows that it stands for
	misses uint64
}

// An answer is what one member will get.
type answer struct {
	first, last int32
	limit       uint64 // of its rows
	// found counts the rows of its keys, including those that are past the limit or have been aggregated.
	found uint64
	// latest is the number of the last row that was its own.
	latest int
	// tied is set if its rows could have come in another order, had it run alone.
	tied bool
	// inexact is set if it must run alone for another reason.
	inexact bool

	kind answerKind
	// sample is nil if the merged query's own columns are right.
	sample *sample
}

// reset starts a batch. Unless byMember is set, it returns the keys for the query.
func (s *splitter) reset(requests []*Request, byMember bool) []*plan.Key {
	s.lookup = requests[0].Lookup
	s.room = maxAnswerBytes
	s.rows = 0
	s.slots = s.slots[:0]
	s.keys = s.keys[:0]
	s.buffer = s.buffer[:0]
	s.links = append(s.links[:0], link{})
	s.answers = s.answers[:0]
	for _, r := range requests {
		s.answers = append(s.answers, answer{limit: r.Limit})
	}
	if byMember {
		s.tags = memberBits
		for member := range requests {
			s.slots = append(s.slots, slot{tag: uint64(member), member: member})
		}
		return nil
	}
	s.tags = keyBits
	if s.lookup.ByInteger() {
		s.tags = integerKey
	}
	s.sortKeys(requests)
	return s.keys
}

func (s *splitter) sortKeys(requests []*Request) {
	for member, r := range requests {
		for i := range r.Keys {
			s.slots = append(s.slots, slot{key: &r.Keys[i], tag: r.Keys[i].Bits, member: member})
		}
	}
	slices.SortFunc(s.slots, func(a, b slot) int { return a.key.Compare(b.key) })
	for i := range s.slots {
		if i == 0 || s.slots[i].key.Compare(s.slots[i-1].key) != 0 {
			s.keys = append(s.keys, s.slots[i].key)
		}
		if s.tags == keyBits {
			s.slots[i].tag = uint64(len(s.keys) - 1)
		}
	}
}

// ownColumns counts the columns that the lookups asked for.
func (s *splitter) ownColumns() int { return len(s.header.Columns) - s.lookup.HiddenColumns() - 1 }

// add takes a row of the merged query.
func (s *splitter) add(data []byte) (err error) {
	s.values, err = s.header.Format.Split(s.values[:0], data)
	if err != nil {
		return err
	}
	s.rows++
	own, last := s.ownColumns(), len(s.values)-1
	tag, ok := readInteger(&s.header, last, s.values[last])
	row := foundRow{count: 1}
	if ok && s.lookup.Aggregates {
		row.count, ok = readInteger(&s.header, own, s.values[own])
	} else if ok && s.lookup.ShowsMatches {
		row.misses, ok = readInteger(&s.header, own, s.values[own])
	}
	if !ok {
		return errInexact
	}
	row.from = int32(len(s.buffer))
	s.buffer = s.header.Format.Append(s.buffer, s.values[:own])
	row.to = int32(len(s.buffer))
	for _, value := range s.values[last-s.lookup.SortColumns : last] {
		s.buffer = wire.AppendCounted(s.buffer, value)
	}
	row.end = int32(len(s.buffer))

	links := len(s.links)
	if err := s.assignByTag(row, tag); err != nil {
		return err
	}
	if len(s.links) == links { // It is past the limit of everyone who asked for it.
		s.buffer = s.buffer[:row.from]
	}
	return nil
}

func (s *splitter) assignByTag(row foundRow, tag uint64) error {
	if s.tags == integerKey {
		return s.assign(row, tag)
	}
	// A prepared query repeats its last key or member to fill its list, and those bits mean nothing new.
	highest := s.slots[len(s.slots)-1].tag
	mask := tag & (2<<highest - 1)
	if mask == 0 {
		return errInexact
	}
	for ; mask != 0; mask &= mask - 1 {
		if err := s.assign(row, uint64(bits.TrailingZeros64(mask))); err != nil {
			return err
		}
	}
	return nil
}

// assign gives a row to the members of one tag.
func (s *splitter) assign(row foundRow, tag uint64) error {
	i, found := slices.BinarySearchFunc(s.slots, tag, func(s slot, tag uint64) int { return cmp.Compare(s.tag, tag) })
	if !found {
		return errInexact // Nobody asked for this row, so the key's type has changed.
	}
	for ; i < len(s.slots) && s.slots[i].tag == tag; i++ {
		a := &s.answers[s.slots[i].member]
		if a.latest == s.rows {
			continue // The member's list has two keys that equal this row.
		}
		if a.first != 0 && (s.lookup.SingleRow || s.lookup.Aggregates) {
			return errInexact // The key is no longer unique, or its groups are not those of equal keys.
		}
		a.latest = s.rows
		a.tied = a.tied || a.first != 0 && s.areTied(s.links[a.last], row.link)
		if a.found < a.limit {
			s.link(a, row)
		}
		a.found += row.count
	}
	if s.room < 0 {
		return errTooLarge
	}
	return nil
}

func (s *splitter) link(a *answer, row foundRow) {
	next := int32(len(s.links))
	if a.first == 0 {
		a.first = next
		a.kind.hasRows = !s.lookup.Aggregates
		a.kind.misses = row.misses
	} else {
		s.links[a.last].next = next
	}
	a.last = next
	s.links = append(s.links, row.link)
	s.room -= int(row.end-row.from) + rowOverhead
}

// areTied reports whether two rows sort alike, and yet a client could tell them apart.
func (s *splitter) areTied(a, b link) bool {
	return s.lookup.SortColumns > 0 && bytes.Equal(s.buffer[a.to:a.end], s.buffer[b.to:b.end]) &&
		!bytes.Equal(s.buffer[a.from:a.to], s.buffer[b.from:b.to])
}

// readInteger decodes a value of one of a result's columns.
func readInteger(header *reply.Header, column int, value []byte) (uint64, bool) {
	definition := &header.Columns[column]
	unsigned := definition.Flags&wire.FlagUnsigned != 0
	switch {
	case !definition.Type.IsInteger() || value == nil:
		return 0, false
	case header.Format.Binary:
		return wire.Integer(value, unsigned), true
	case unsigned:
		return scan.ParseUint(value)
	}
	n, ok := scan.ParseInt(value)
	return uint64(n), ok
}

// finish follows the last row. It leaves only the lookups' own columns in the header.
func (s *splitter) finish() { s.header = s.header.First(s.ownColumns()) }

// writeTo writes one member's result.
func (s *splitter) writeTo(t *netloop.Task, member int, sink reply.RowSink) error {
	header, sample, at := &s.header, s.answers[member].sample, s.answers[member].first
	if sample != nil {
		header = &sample.header
	}
	err := sink.Begin(header)
	if err == nil && at == 0 && s.lookup.Aggregates {
		err = sink.Row(t, 0, sample.emptyRow)
	}
	for ; at != 0 && err == nil; at = s.links[at].next {
		err = sink.Row(t, 0, s.buffer[s.links[at].from:s.links[at].to])
	}
	return reply.UnlessEnough(err)
}
