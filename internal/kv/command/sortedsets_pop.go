package command

import (
	"github.com/carpooldb/carpool/internal/kv/store"
	"github.com/carpooldb/carpool/internal/kv/value"
)

// pop removes count members, which the set must have, and writes them. Every form is logged as ZPOPMIN or ZPOPMAX.
func (order sortedOrder) pop(c *Call, key []byte, z *value.SortedSet, count int, paired bool) {
	from, name := 0, "zpopmin"
	if order == highestFirst {
		from, name = z.Len()-count, "zpopmax"
	}
	for member, score := range z.Range(from, from+count, order == highestFirst) {
		if paired {
			c.Array(2)
		}
		c.Bulk(member)
		c.Float(score)
	}
	z.RemoveRange(from, from+count)
	c.changed(key, sortedSetEvents, name)
	if c.cmd.name != name && c.logging() {
		c.propagate(name, key, count)
	}
}

func (order sortedOrder) zpop(c *Call) error {
	wanted, counted, err := c.popCountArg()
	if err != nil {
		return err
	}
	z, err := c.sortedSet(c.args[1])
	count := int(min(wanted, int64(z.Len())))
	if counted {
		c.pairArray(count, true)
	} else {
		c.Array(2 * count)
	}
	if count > 0 {
		order.pop(c, c.args[1], z, count, counted && c.V3)
	}
	return err
}

// firstSortedSet returns the first of the keys that exists, and its set. The set is nil if none exists.
func (c *Call) firstSortedSet(keys [][]byte) (key []byte, z *value.SortedSet, err error) {
	for _, key := range keys {
		if z, err := object[*value.SortedSet](c, key); z != nil || err != nil {
			return key, z, err
		}
	}
	return nil, nil, nil
}

func (order sortedOrder) bzpop(c *Call) error {
	timeout, err := c.timeoutArg(len(c.args) - 1)
	if err != nil {
		return err
	}
	keys := c.args[1 : len(c.args)-1]
	key, z, err := c.firstSortedSet(keys)
	switch {
	case err != nil:
		return err
	case z != nil:
		c.Array(3)
		c.Bulk(key)
		order.pop(c, key, z, 1, false)
	case !c.block(waitCondition{kind: store.SortedSet}, keys, timeout):
		c.NullArray()
	}
	return nil
}

func zmpop(c *Call) error {
	p, err := c.multiPopArgs("min", "max")
	if err != nil {
		return err
	}
	key, z, err := c.firstSortedSet(p.keys)
	switch {
	case err != nil:
		return err
	case z != nil:
		count := int(min(p.count, int64(z.Len())))
		c.Array(2)
		c.Bulk(key)
		c.Array(count)
		sortedOrder(p.fromEnd).pop(c, key, z, count, true)
	case !c.block(waitCondition{kind: store.SortedSet}, p.keys, p.timeout):
		c.NullArray()
	}
	return nil
}
