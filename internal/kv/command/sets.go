package command

import (
	"bytes"
	"math"

	"github.com/carpooldb/carpool/internal/kv/store"
	"github.com/carpooldb/carpool/internal/kv/value"
)

var setCommands = []command{
	{name: "sadd", arity: -3, flags: writes | grows | fast, keys: firstArg, run: sadd},
	{name: "srem", arity: -3, flags: writes | fast, keys: firstArg, run: srem},
	{name: "smove", arity: 4, flags: writes | fast, keys: firstTwo, run: smove},
	{name: "spop", arity: -2, flags: writes | fast, keys: firstArg, run: spop},
	{name: "scard", arity: 2, flags: fast, keys: firstArg, run: scard},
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
	if err != nil {
		return err
	}
	added := 0
	for _, member := range c.args[2:] {
		if set.Add(member) {
			added++
		}
	}
	if added > 0 {
		c.changed(c.args[1], setEvents, "sadd")
	}
	c.Int(added)
	return nil
}

func srem(c *Call) error {
	set, err := object[*value.Set](c, c.args[1])
	removed := 0
	for _, member := range c.args[2:] {
		if set != nil && set.Remove(member) {
			removed++
		}
	}
	if removed > 0 {
		c.changed(c.args[1], setEvents, "srem")
	}
	c.Int(removed)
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
	if c.Flag(found); !found || source == target {
		return nil
	}
	source.Remove(member)
	if c.changed(c.args[1], setEvents, "srem"); target == nil {
		target = value.NewSet()
		c.put(c.args[2], store.Item{Object: target})
	}
	if target.Add(member) {
		c.changed(c.args[2], setEvents, "sadd")
	}
	return nil
}

func spop(c *Call) (err error) {
	key, count, counted := c.args[1], int64(1), len(c.args) == 3
	if len(c.args) > 3 {
		return errSyntax
	} else if counted {
		if count, err = c.rangeArg(2, 0, math.MaxInt64, errNegative); err != nil {
			return err
		}
	}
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

func (c *Call) popMembers(key []byte, set *value.Set, count int) {
	var effect []any
	if c.logging() {
		effect = append(make([]any, 0, 2+count), "srem", key)
	}
	var room [20]byte
	for range count {
		member, _ := set.Random(room[:])
		if c.Bulk(member); effect != nil {
			effect = append(effect, bytes.Clone(member))
		}
		set.Remove(member)
	}
	c.changed(key, setEvents, "spop")
	c.propagate(effect...)
}

func scard(c *Call) error {
	set, err := object[*value.Set](c, c.args[1])
	if set == nil {
		c.Int(0)
		return err
	}
	c.Int(set.Len())
	return nil
}

func sismember(c *Call) error {
	set, err := object[*value.Set](c, c.args[1])
	c.Flag(set.Has(c.args[2]))
	return err
}

func smismember(c *Call) error {
	set, err := object[*value.Set](c, c.args[1])
	c.Array(len(c.args) - 2)
	for _, member := range c.args[2:] {
		c.Flag(set.Has(member))
	}
	return err
}

func smembers(c *Call) error {
	set, err := object[*value.Set](c, c.args[1])
	if set == nil {
		c.Set(0)
		return err
	}
	c.replySet(set)
	return nil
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

func sscan(c *Call) error { return scanEntries[*value.Set](c, false) }
