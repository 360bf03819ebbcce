package command

import (
	"math"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
	"github.com/carpooldb/carpool/internal/kv/value"
)

// pop removes and writes members that the set has. It is logged as the plain pop of that key.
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
	if c.changed(key, sortedSetEvents, name); c.cmd.name != name && c.logging() {
		c.propagate(name, key, count)
	}
}

func (order sortedOrder) zpop(c *Call) (err error) {
	wanted, counted := int64(1), len(c.args) == 3
	if len(c.args) > 3 {
		return errSyntax
	} else if counted {
		if wanted, err = c.rangeArg(2, 0, math.MaxInt64, errNegative); err != nil {
			return err
		}
	}
	z, err := c.sortedSet(c.args[1])
	count := int(min(wanted, int64(z.Len())))
	if counted {
		c.scoredArray(count, true)
	} else {
		c.Array(2 * count)
	}
	if count > 0 {
		order.pop(c, c.args[1], z, count, counted && c.V3)
	}
	return err
}

// firstSortedSet returns nil if none of the keys exists.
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
	case !c.block(wish{kind: store.SortedSet}, keys, timeout):
		c.NullArray()
	}
	return nil
}

// A sortedPop is a call of ZMPOP or BZMPOP.
type sortedPop struct {
	keys    [][]byte
	order   sortedOrder
	count   int64
	timeout time.Duration
}

// sortedPopArgs reads from the number of keys on.
func (c *Call) sortedPopArgs(at int) (p sortedPop, err error) {
	keys, err := c.rangeArg(at, 1, math.MaxInt64, resp.Error("ERR numkeys should be greater than 0"))
	if err != nil {
		return p, err
	}
	end := at + 1 + int(min(keys, int64(len(c.args))))
	if !c.is(end, "min") && !c.is(end, "max") {
		return p, errSyntax
	}
	p = sortedPop{keys: c.args[at+1 : end], order: sortedOrder(c.is(end, "max")), count: 1}
	if c.is(end+1, "count") && end+2 < len(c.args) {
		end += 2
		p.count, err = c.rangeArg(end, 1, math.MaxInt64, resp.Error("ERR count should be greater than 0"))
	}
	if err == nil && end+1 < len(c.args) {
		return p, errSyntax
	}
	return p, err
}

func (p *sortedPop) run(c *Call) error {
	key, z, err := c.firstSortedSet(p.keys)
	switch {
	case err != nil:
		return err
	case z != nil:
		count := int(min(p.count, int64(z.Len())))
		c.Array(2)
		c.Bulk(key)
		c.Array(count)
		p.order.pop(c, key, z, count, true)
	case !c.cmd.is(blocks) || !c.block(wish{kind: store.SortedSet}, p.keys, p.timeout):
		c.NullArray()
	}
	return nil
}

func zmpop(c *Call) error {
	p, err := c.sortedPopArgs(1)
	if err != nil {
		return err
	}
	return p.run(c)
}

func bzmpop(c *Call) error {
	p, err := c.sortedPopArgs(2)
	if err != nil {
		return err
	}
	if p.timeout, err = c.timeoutArg(1); err != nil {
		return err
	}
	return p.run(c)
}
