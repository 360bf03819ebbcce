package batch

import (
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

// A splitter works out which members of a batch each row of the merged query belongs to. It goes by the row's extra
// column, which it removes.
type splitter struct {
	header    reply.Header
	byInteger bool
	singleRow bool
	room      int // what is left of maxAnswerBytes

	// slots has an entry for each key of each member, sorted by key. keys has each different key once.
	slots []slot
	keys  []*plan.Key
	// buffer holds the rows. Each member has a linked list of its own, made of links.
	buffer []byte
	links  []link
	lists  []list
	values [][]byte // room to split a row in
}

type slot struct {
	key *plan.Key // valid only within reset, since the member may leave
	// tag is how the extra column names the key: by its value for an integer, and else by its position in keys.
	tag    uint64
	member int
}

// A link is one row in buffer. Links are numbered from 1, so that 0 can end a list.
type link struct{ from, to, next int32 }

type list struct{ first, last int32 }

// reset starts a batch, and returns the keys for its query.
func (s *splitter) reset(requests []*Request) []*plan.Key {
	s.byInteger = requests[0].Lookup.ByInteger()
	s.singleRow = requests[0].Lookup.SingleRow
	s.room = maxAnswerBytes
	s.slots = s.slots[:0]
	s.keys = s.keys[:0]
	s.buffer = s.buffer[:0]
	s.links = append(s.links[:0], link{})
	s.lists = s.lists[:0]
	for member, r := range requests {
		s.lists = append(s.lists, list{})
		for i := range r.Keys {
			s.slots = append(s.slots, slot{key: &r.Keys[i], tag: r.Keys[i].Bits, member: member})
		}
	}
	slices.SortFunc(s.slots, func(a, b slot) int { return a.key.Compare(b.key) })
	for i := range s.slots {
		if i == 0 || s.slots[i].key.Compare(s.slots[i-1].key) != 0 {
			s.keys = append(s.keys, s.slots[i].key)
		}
		if !s.byInteger {
			s.slots[i].tag = uint64(len(s.keys) - 1)
		}
	}
	return s.keys
}

// add takes a row of the merged query.
func (s *splitter) add(row []byte) (err error) {
	s.values, err = s.header.Format.Split(s.values[:0], row)
	if err != nil {
		return err
	}
	last := len(s.values) - 1
	extra, ok := s.readInteger(last)
	if !ok {
		return errInexact
	}
	start := len(s.buffer)
	s.buffer = s.header.Format.Append(s.buffer, s.values[:last])
	kept := link{from: int32(start), to: int32(len(s.buffer))}

	before := len(s.links)
	if s.byInteger {
		err = s.assign(kept, extra)
	} else {
		// A prepared query repeats its last key to fill its list, and those bits mean nothing new.
		for mask := extra & (1<<len(s.keys) - 1); mask != 0 && err == nil; mask &= mask - 1 {
			err = s.assign(kept, uint64(bits.TrailingZeros64(mask)))
		}
	}
	if err == nil && len(s.links) == before {
		return errInexact // Nobody asked for this row, so the key's type has changed.
	}
	return err
}

// assign gives a row to the members that asked for one key.
func (s *splitter) assign(row link, tag uint64) error {
	i, _ := slices.BinarySearchFunc(s.slots, tag, func(s slot, tag uint64) int { return cmp.Compare(s.tag, tag) })
	for ; i < len(s.slots) && s.slots[i].tag == tag; i++ {
		rows := &s.lists[s.slots[i].member]
		next := int32(len(s.links))
		switch {
		case rows.first == 0:
			rows.first = next
		case s.links[rows.last] == row:
			continue // The member's list has two keys that equal this row.
		case s.singleRow:
			return errInexact // The key is no longer unique.
		default:
			s.links[rows.last].next = next
		}
		rows.last = next
		s.links = append(s.links, row)
		s.room -= int(row.to-row.from) + rowOverhead
	}
	if s.room < 0 {
		return errTooLarge
	}
	return nil
}

// readInteger decodes one of the values of the latest row.
func (s *splitter) readInteger(column int) (uint64, bool) {
	value, definition := s.values[column], &s.header.Columns[column]
	unsigned := definition.Flags&wire.FlagUnsigned != 0
	switch {
	case !definition.Type.IsInteger() || value == nil:
		return 0, false
	case s.header.Format.Binary:
		return wire.Integer(value, unsigned), true
	case unsigned:
		return scan.ParseUint(value)
	}
	n, ok := scan.ParseInt(value)
	return uint64(n), ok
}

// finish follows the last row. It takes the extra column out of the header too.
func (s *splitter) finish() { s.header = s.header.First(len(s.header.Columns) - 1) }

// writeTo writes one member's result, and counts its rows.
func (s *splitter) writeTo(t *netloop.Task, member int, sink reply.RowSink) (rows uint64, err error) {
	err = sink.Begin(&s.header)
	for at := s.lists[member].first; at != 0 && err == nil; at = s.links[at].next {
		err = sink.Row(t, 0, s.buffer[s.links[at].from:s.links[at].to])
		rows++
	}
	return rows, reply.UnlessEnough(err)
}
