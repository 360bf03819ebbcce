package combine

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// Groups adds up the rows that several shards have for the same group.
type Groups struct {
	layout *RowLayout
	byKey  map[string]*group
	all    []*group // in the order of their first rows

	sum, values [][]byte // scratch space for splitting a group's row and a new one
}

// A group keeps its row encoded, since a row that is split into values can take many times the memory.
type group struct{ row, order []byte }

// NewGroups returns ErrUnsuited unless the totals can be computed exactly, which those of floating-point numbers cannot.
func NewGroups(layout *RowLayout) (*Groups, error) {
	// A server truncates a quotient at a multiple of nine decimals, and then rounds it. If AVG shows all of those
	// decimals, the server's result is truncated where ours would be rounded.
	const digitsPerWord, maxScale = 9, 30
	ok := layout.comparable(layout.Groups...) && layout.comparable(layout.Order...)
	for _, total := range layout.Aggregates {
		c := &layout.Columns[total.Item]
		switch total.Function {
		case "COUNT":
			ok = ok && c.Type == wire.TypeLongLong
		case "SUM":
			ok = ok && isDecimal(c.Type)
		case "AVG":
			ok = ok && isDecimal(c.Type) && c.Decimals%digitsPerWord != 0 && c.Decimals < maxScale
		default:
			ok = ok && layout.comparable(total.Key)
		}
	}
	if !ok {
		return nil, ErrUnsuited
	}
	return &Groups{layout: layout, byKey: map[string]*group{}}, nil
}

// Add takes a shard's row, and reports whether its group is new.
func (gs *Groups) Add(row []byte) (added bool, err error) {
	s := gs.layout
	gs.values, err = s.split(gs.values[:0], row)
	if err != nil {
		return false, err
	}
	key := s.appendKey(nil, s.Groups, gs.values)
	g := gs.byKey[string(key)]
	if g == nil {
		g = &group{row: bytes.Clone(row)}
		gs.byKey[string(key)] = g
		gs.all = append(gs.all, g)
		return true, nil
	}
	if s.Aggregates != nil {
		sum := gs.split(g)
		for _, total := range s.Aggregates {
			s.accumulate(total, sum, gs.values)
		}
		g.row = s.Format.Append(make([]byte, 0, len(g.row)), sum)
	}
	return false, nil
}

// accumulate updates one total in sum with a shard's values.
func (s *RowLayout) accumulate(total plan.Aggregate, sum, values [][]byte) {
	hidden := s.index(total.Key)
	switch total.Function {
	case "COUNT", "SUM":
		s.add(sum, values, total.Item)
	case "AVG":
		s.add(sum, values, hidden)
		s.add(sum, values, hidden+1)
	default: // MIN and MAX keep the value that sorts first.
		if values[total.Item] == nil {
			return
		}
		keys := []plan.SortKey{{Hidden: total.Key.Hidden, WeightsOf: total.Key.WeightsOf, Descending: total.Function == "MAX"}}
		if sum[total.Item] == nil || bytes.Compare(s.appendKey(nil, keys, values), s.appendKey(nil, keys, sum)) < 0 {
			sum[total.Item] = values[total.Item]
			sum[hidden] = values[hidden]
		}
	}
}

// split returns a group's values, which last until the next call.
func (gs *Groups) split(g *group) [][]byte {
	gs.sum, _ = gs.layout.Format.Split(gs.sum[:0], g.row) // Add has checked that it splits.
	return gs.sum
}

func (s *RowLayout) number(values [][]byte, column int) *big.Rat {
	n, ok := new(big.Rat).SetString(string(s.text(nil, column, values[column])))
	if !ok {
		return new(big.Rat)
	}
	return n
}

// set stores n in its column's format. As on a server, halves round away from zero, and zero has no sign.
func (s *RowLayout) set(values [][]byte, column int, n *big.Rat) {
	switch c := &s.Columns[column]; {
	case isDecimal(c.Type):
		text := n.FloatString(int(c.Decimals))
		if len(bytes.Trim([]byte(text), "-0.")) == 0 {
			text = new(big.Rat).FloatString(int(c.Decimals))
		}
		values[column] = []byte(text)
	case s.Format.Binary:
		values[column] = binary.LittleEndian.AppendUint64(nil, n.Num().Uint64())
	default:
		values[column] = strconv.AppendUint(nil, n.Num().Uint64(), 10)
	}
}

func (s *RowLayout) add(sum, more [][]byte, column int) {
	if sum[column] == nil {
		sum[column] = more[column]
	} else if more[column] != nil {
		n := s.number(sum, column)
		s.set(sum, column, n.Add(n, s.number(more, column)))
	}
}

// Each passes on the groups in order, without their hidden columns. It can be called only once.
func (gs *Groups) Each(wait Offload, take func(row []byte) error) error {
	const manyGroups = 1000 // Sorting more would hold up the caller's loop.
	if len(gs.all) > manyGroups {
		wait(gs.finish)
	} else {
		gs.finish()
	}
	for _, g := range gs.all {
		if err := take(g.row); err != nil {
			return err
		}
	}
	return nil
}

// finish computes the averages, drops the hidden columns and sorts the groups.
func (gs *Groups) finish() {
	s := gs.layout
	for _, g := range gs.all {
		sum := gs.split(g)
		for _, total := range s.Aggregates {
			if hidden := s.index(total.Key); total.Function == "AVG" && sum[hidden] != nil {
				s.set(sum, total.Item, new(big.Rat).Quo(s.number(sum, hidden), s.number(sum, hidden+1)))
			}
		}
		g.order = s.appendKey(nil, s.Order, sum)
		g.row = s.Format.Append(make([]byte, 0, len(g.row)), sum[:s.Visible()])
	}
	slices.SortStableFunc(gs.all, func(a, b *group) int { return bytes.Compare(a.order, b.order) })
}
