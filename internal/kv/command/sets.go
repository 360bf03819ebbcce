package command

import (
	"bytes"
	"iter"
	"math"
	"slices"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
	"github.com/carpooldb/carpool/internal/kv/value"
)

var setCommands = []command{
	{name: "sadd", arity: -3, flags: writes | grows | fast, keys: firstArg, run: sadd},
	{name: "srem", arity: -3, flags: writes | fast, keys: firstArg, run: srem},
	{name: "smove", arity: 4, flags: writes | fast, keys: firstTwo, run: smove},
	{name: "spop", arity: -2, flags: writes | fast, keys: firstArg, run: spop},
	{name: "scard", arity: 2, flags: fast, keys: firstArg, run: replyLength[*value.Set]},
	{name: "sismember", arity: 3, flags: fast, keys: firstArg, run: sismember},
	{name: "smismember", arity: -3, flags: fast, keys: firstArg, run: smismember},
	{name: "smembers", arity: 2, keys: firstArg, run: smembers},
	{name: "srandmember", arity: -2, keys: firstArg, run: srandmember},
	{name: "sscan", arity: -3, keys: firstArg, run: sscan},
	{name: "sinter", arity: -2, keys: everyArg, run: sinter},
	{name: "sunion", arity: -2, keys: everyArg, run: setOperation(uniteSets).reply},
	{name: "sdiff", arity: -2, keys: everyArg, run: setOperation(subtractSets).reply},
	{name: "sinterstore", arity: -3, flags: writes | grows, keys: everyArg, run: setOperation(intersectSets).store},
	{name: "sunionstore", arity: -3, flags: writes | grows, keys: everyArg, run: setOperation(uniteSets).store},
	{name: "sdiffstore", arity: -3, flags: writes | grows, keys: everyArg, run: setOperation(subtractSets).store},
	{name: "sintercard", arity: -3, keys: keySpec{}.andCounted(1), run: sintercard},
}

func sadd(c *Call) error {
	set, err := objectOrNew(c, c.args[1], value.NewSet)
	if err == nil {
		c.changeEach(set.Add, setEvents)
	}
	return err
}

func srem(c *Call) error {
	set, err := c.set(c.args[1])
	c.changeEach(set.Remove, setEvents)
	return err
}

func smove(c *Call) error {
	source, err := object[*value.Set](c, c.args[1])
	if source == nil {
		c.Int(0)
		return err
	}
	target, err := object[*value.Set](c, c.args[2])
	if err != nil {
		return err
	}
	member := c.args[3]
	found := source.Has(member)
	c.Flag(found)
	if !found || source == target {
		return nil
	}
	source.Remove(member)
	c.changed(c.args[1], setEvents, "srem")
	if target == nil {
		target = value.NewSet()
		c.put(c.args[2], store.Item{Object: target})
	}
	if target.Add(member) {
		c.changed(c.args[2], setEvents, "sadd")
	}
	return nil
}

func spop(c *Call) error {
	count, counted, err := c.popCountArg()
	if err != nil {
		return err
	}
	key := c.args[1]
	set, err := object[*value.Set](c, key)
	switch {
	case set == nil && !counted:
		c.Null()
	case set == nil || count == 0:
		c.Set(0)
	case counted && count >= int64(set.Len()):
		c.replySet(set)
		c.touched(key, setEvents, "spop")
		c.remove(key)
		c.propagate("del", key)
	default:
		if counted {
			c.Set(int(count))
		}
		c.popMembers(key, set, int(count))
	}
	return err
}

// popMembers pops random members, and logs an SREM of them so that a replay removes the same ones.
func (c *Call) popMembers(key []byte, set *value.Set, count int) {
	var effect []any
	if c.logging() {
		effect = append(make([]any, 0, 2+count), "srem", key)
	}
	var buf [20]byte
	for range count {
		member, _ := set.Random(buf[:])
		c.Bulk(member)
		if effect != nil {
			effect = append(effect, bytes.Clone(member))
		}
		set.Remove(member)
	}
	c.changed(key, setEvents, "spop")
	c.propagate(effect...)
}

func sismember(c *Call) error {
	set, err := c.set(c.args[1])
	c.Flag(set.Has(c.args[2]))
	return err
}

func smismember(c *Call) error {
	set, err := c.set(c.args[1])
	c.Array(len(c.args) - 2)
	for _, member := range c.args[2:] {
		c.Flag(set.Has(member))
	}
	return err
}

func smembers(c *Call) error {
	set, err := c.set(c.args[1])
	c.replySet(set)
	return err
}

func (c *Call) replySet(set *value.Set) {
	c.Set(set.Len())
	for member := range set.All() {
		c.Bulk(member)
	}
}

func srandmember(c *Call) error {
	if len(c.args) == 2 {
		return replyRandomEntry[*value.Set](c)
	} else if len(c.args) > 3 {
		return errSyntax
	}
	count, err := c.rangeArg(2, -math.MaxInt64, math.MaxInt64, nil)
	if err != nil {
		return err
	}
	return replyRandomEntries[*value.Set](c, int(count), false)
}

func sscan(c *Call) error { return scanEntries(c, (*value.Set).Scan, false) }

// A setOperation computes a new set, and leaves its operands unchanged.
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

// setOperands looks up the sets under some keys. A missing key gives an empty set.
func (c *Call) setOperands(keys [][]byte) (sets []*value.Set, err error) {
	sets = make([]*value.Set, len(keys))
	for i, key := range keys {
		sets[i], err = c.set(key)
		if err != nil {
			return nil, err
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

// subtractSets either looks up each member of the first set in the others, or copies the first set and
// removes the others' members. It chooses by their sizes, since the lookups are slow with many small sets.
func subtractSets(sets []*value.Set) *value.Set {
	first, others := sets[0], sets[1:]
	total := 0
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

// commonMembers yields the intersection, by looking up each member of the smallest set in the others.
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
	keys, err := c.rangeArg(1, 1, math.MaxInt64, errNumKeys)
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
		limit, err = c.rangeArg(i+1, 0, math.MaxInt64, resp.Error("ERR LIMIT can't be negative"))
		if err != nil {
			return err
		}
	}
	sets, err := c.setOperands(c.args[2 : 2+keys])
	if err != nil {
		return err
	}
	for range commonMembers(sets) {
		count++
		if count == limit {
			break
		}
	}
	c.Int64(count)
	return nil
}
