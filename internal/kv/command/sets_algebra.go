package command

import (
	"iter"
	"math"
	"slices"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/value"
)

// A setOperation makes a new set, and leaves its operands as they are.
type setOperation func(sets []*value.Set) *value.Set

func (operate setOperation) reply(c *Call) error {
	sets, err := c.setOperands(c.args[1:])
	if err == nil {
		c.replySet(operate(sets))
	}
	return err
}

func (operate setOperation) store(c *Call) error {
	sets, err := c.setOperands(c.args[2:])
	if err == nil {
		result := operate(sets)
		c.storeResult(c.args[1], result, setEvents, c.cmd.name)
		c.Int(result.Len())
	}
	return err
}

// setOperands has an empty set for a missing key.
func (c *Call) setOperands(keys [][]byte) (sets []*value.Set, err error) {
	sets = make([]*value.Set, len(keys))
	for i, key := range keys {
		if sets[i], err = object[*value.Set](c, key); err != nil {
			return nil, err
		} else if sets[i] == nil {
			sets[i] = value.NewSet()
		}
	}
	return sets, nil
}

func uniteSets(sets []*value.Set) *value.Set {
	result := value.NewSet()
	for _, set := range sets {
		for member := range set.All() {
			result.Add(member)
		}
	}
	return result
}

// subtractSets either looks up each member of the first set in the others, or
// copies that set and removes theirs. The first is slow with many small sets.
func subtractSets(sets []*value.Set) *value.Set {
	first, others, total := sets[0], sets[1:], 0
	for _, set := range sets {
		total += set.Len()
	}
	if first.Len()*len(sets)/2 > total {
		result := uniteSets(sets[:1])
		for _, set := range others {
			for member := range set.All() {
				result.Remove(member)
			}
		}
		return result
	}
	result := value.NewSet()
	for member := range first.All() {
		if !slices.ContainsFunc(others, func(set *value.Set) bool { return set.Has(member) }) {
			result.Add(member)
		}
	}
	return result
}

// commonMembers goes through the smallest set.
func commonMembers(sets []*value.Set) iter.Seq[[]byte] {
	slices.SortStableFunc(sets, func(a, b *value.Set) int { return a.Len() - b.Len() })
	return func(yield func([]byte) bool) {
		for member := range sets[0].All() {
			if !slices.ContainsFunc(sets[1:], func(set *value.Set) bool { return !set.Has(member) }) && !yield(member) {
				return
			}
		}
	}
}

func intersectSets(sets []*value.Set) *value.Set {
	result := value.NewSet()
	for member := range commonMembers(sets) {
		result.Add(member)
	}
	return result
}

func sinter(c *Call) error {
	sets, err := c.setOperands(c.args[1:])
	if err != nil {
		return err
	}
	start, count := len(c.B), 0
	for member := range commonMembers(sets) {
		c.Bulk(member)
		count++
	}
	c.Insert(start, (*resp.Writer).Set, count)
	return nil
}

func sintercard(c *Call) error {
	keys, err := c.rangeArg(1, 1, math.MaxInt64, resp.Error("ERR numkeys should be greater than 0"))
	if err != nil {
		return err
	} else if keys > int64(len(c.args)-2) {
		return errorf("Number of keys can't be greater than number of args")
	}
	var limit, count int64
	for i := 2 + int(keys); i < len(c.args); i += 2 {
		if !c.is(i, "limit") || i+1 == len(c.args) {
			return errSyntax
		}
		if limit, err = c.rangeArg(i+1, 0, math.MaxInt64, resp.Error("ERR LIMIT can't be negative")); err != nil {
			return err
		}
	}
	sets, err := c.setOperands(c.args[2 : 2+keys])
	if err != nil {
		return err
	}
	for range commonMembers(sets) {
		if count++; count == limit {
			break
		}
	}
	c.Int64(count)
	return nil
}
