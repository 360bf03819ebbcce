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
	shape *Shape
	byKey map[string]*group
	all   []*group

	sum, values [][]byte // room to split rows in
}

// A group keeps its row as it came, since a split one can take many times the room.
type group struct{ row, order []byte }

// NewGroups starts with none.
func NewGroups(shape *Shape) (*Groups, error) {
	// A server cuts a quotient at a multiple of nine digits, and rounds only what it has.
	const digitsPerWord, maxScale = 9, 30
	ok := shape.comparable(shape.Groups...) && shape.comparable(shape.Order...)
	for _, total := range shape.Totals {
		switch c := &shape.Columns[total.Item]; total.Function {
		case "COUNT":
			ok = ok && c.Type == wire.TypeLongLong
		case "SUM":
			ok = ok && isDecimal(c.Type)
		case "AVG":
			ok = ok && isDecimal(c.Type) && c.Decimals%digitsPerWord != 0 && c.Decimals < maxScale
		default:
			ok = ok && shape.comparable(total.Key)
		}
	}
	if !ok {
		return nil, ErrUnsuited
	}
	return &Groups{shape: shape, byKey: map[string]*group{}}, nil
}

// Add takes a shard's row, and reports whether its group is new.
func (gs *Groups) Add(row []byte) (added bool, err error) {
	s := gs.shape
	values, err := s.Format.Split(gs.values[:0], row)
	if gs.values = values; err != nil {
		return false, err
	}
	key := s.appendKey(nil, s.Groups, values)
	g := gs.byKey[string(key)]
	if g == nil {
		g = &group{row: bytes.Clone(row)}
		gs.byKey[string(key)], gs.all = g, append(gs.all, g)
		return true, nil
	}
	sum := gs.split(g)
	for _, total := range s.Totals {
		switch at := s.index(total.Key); total.Function {
		case "COUNT", "SUM":
			s.add(sum, values, total.Item)
		case "AVG":
			s.add(sum, values, at)
			s.add(sum, values, at+1)
		default:
			keys := []plan.SortKey{{Hidden: total.Key.Hidden, Weighs: total.Key.Weighs, Descending: total.Function == "MAX"}}
			if values[total.Item] != nil && (sum[total.Item] == nil || bytes.Compare(s.appendKey(nil, keys, values), s.appendKey(nil, keys, sum)) < 0) {
				sum[total.Item], sum[at] = values[total.Item], values[at]
			}
		}
	}
	if s.Totals != nil {
		g.row = s.Format.Append(make([]byte, 0, len(g.row)), sum)
	}
	return false, nil
}

// split returns a group's values, which last until the next call.
func (gs *Groups) split(g *group) [][]byte {
	gs.sum, _ = gs.shape.Format.Split(gs.sum[:0], g.row) // Add has split it once
	return gs.sum
}

func (s *Shape) number(values [][]byte, column int) *big.Rat {
	n, ok := new(big.Rat).SetString(string(s.text(nil, column, values[column])))
	if !ok {
		return new(big.Rat)
	}
	return n
}

// set rounds halves away from zero, as servers do.
func (s *Shape) set(values [][]byte, column int, n *big.Rat) {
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

func (s *Shape) add(sum, more [][]byte, column int) {
	if sum[column] == nil {
		sum[column] = more[column]
	} else if more[column] != nil {
		n := s.number(sum, column)
		s.set(sum, column, n.Add(n, s.number(more, column)))
	}
}

// Each passes on the groups in order, without their hidden columns.
func (gs *Groups) Each(wait Wait, take func(row []byte) error) error {
	const manyGroups = 1000
	s := gs.shape
	finish := func() {
		for _, g := range gs.all {
			sum := gs.split(g)
			for _, total := range s.Totals {
				if at := s.index(total.Key); total.Function == "AVG" && sum[at] != nil {
					s.set(sum, total.Item, new(big.Rat).Quo(s.number(sum, at), s.number(sum, at+1)))
				}
			}
			g.order = s.appendKey(nil, s.Order, sum)
			g.row = s.Format.Append(make([]byte, 0, len(g.row)), sum[:s.Visible()])
		}
		slices.SortStableFunc(gs.all, func(a, b *group) int { return bytes.Compare(a.order, b.order) })
	}
	if len(gs.all) > manyGroups {
		wait(finish)
	} else {
		finish()
	}
	for _, g := range gs.all {
		if err := take(g.row); err != nil {
			return err
		}
	}
	return nil
}
