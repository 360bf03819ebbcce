package command

import (
	"bytes"
	"math"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
	"github.com/carpooldb/carpool/internal/kv/value"
)

// A listSide has the commands that come in a left and a right form.
type listSide struct {
	end value.End
	// The events are also the names of the plain commands.
	word, pushEvent, popEvent string
}

var (
	listLeft  = &listSide{value.Front, "left", "lpush", "lpop"}
	listRight = &listSide{value.Back, "right", "rpush", "rpop"}
)

// listSideArg returns nil for any other word than LEFT or RIGHT.
func (c *Call) listSideArg(i int) *listSide {
	switch {
	case c.is(i, listLeft.word):
		return listLeft
	case c.is(i, listRight.word):
		return listRight
	}
	return nil
}

func (s *listSide) push(c *Call) error {
	list, err := objectOrNew(c, c.args[1], value.NewList)
	if err == nil {
		s.pushArgs(c, list)
	}
	return err
}

func (s *listSide) pushx(c *Call) error {
	list, err := object[*value.List](c, c.args[1])
	if list == nil {
		c.Int(0)
		return err
	}
	s.pushArgs(c, list)
	return nil
}

func (s *listSide) pushArgs(c *Call, list *value.List) {
	for _, element := range c.args[2:] {
		list.Push(s.end, element)
	}
	c.changed(c.args[1], listEvents, s.pushEvent)
	c.Int(list.Len())
}

func (s *listSide) pop(c *Call) (err error) {
	count, counted := int64(1), len(c.args) == 3
	if len(c.args) > 3 {
		return errArity(c.cmd)
	} else if counted {
		if count, err = c.rangeArg(2, 0, math.MaxInt64, errNegative); err != nil {
			return err
		}
	}
	list, err := object[*value.List](c, c.args[1])
	switch {
	case list == nil && counted:
		c.NullArray()
	case list == nil:
		c.Null()
	default:
		s.take(c, c.args[1], list, count, counted)
	}
	return err
}

// take pops up to count elements into the reply.
func (s *listSide) take(c *Call, key []byte, list *value.List, count int64, asArray bool) {
	if count = min(count, int64(list.Len())); asArray {
		c.Array(int(count))
	}
	for range count {
		c.Bulk(list.Pop(s.end))
	}
	if count > 0 {
		c.changed(key, listEvents, s.popEvent)
	}
}

// takeFirst pops from the first of the keys that has a list. If none has, a blocking command waits.
func (s *listSide) takeFirst(c *Call, keys [][]byte, count int64, asArray bool, timeout time.Duration) error {
	for _, key := range keys {
		list, err := object[*value.List](c, key)
		if err != nil {
			return err
		} else if list == nil {
			continue
		}
		c.Array(2)
		c.Bulk(key)
		if s.take(c, key, list, count, asArray); c.logging() {
			c.propagate(s.popEvent, key, count)
		}
		return nil
	}
	if !c.cmd.is(blocks) || !c.block(wish{kind: store.List}, keys, timeout) {
		c.NullArray()
	}
	return nil
}

func (s *listSide) bpop(c *Call) error {
	last := len(c.args) - 1
	timeout, err := c.timeoutArg(last)
	if err != nil {
		return err
	}
	return s.takeFirst(c, c.args[1:last], 1, false, timeout)
}

func lmpop(c *Call) error  { return c.popLists(1) }
func blmpop(c *Call) error { return c.popLists(2) }

// popLists has the number of its keys at a position.
func (c *Call) popLists(at int) error {
	keys, err := c.rangeArg(at, 1, math.MaxInt64, resp.Error("ERR numkeys should be greater than 0"))
	if err != nil {
		return err
	}
	sideAt := at + 1 + int(min(keys, int64(len(c.args))))
	side, count, rest := c.listSideArg(sideAt), int64(1), sideAt+1
	if side != nil && c.is(rest, "count") && rest+1 < len(c.args) {
		if count, err = c.rangeArg(rest+1, 1, math.MaxInt64, resp.Error("ERR count should be greater than 0")); err != nil {
			return err
		}
		rest += 2
	}
	if side == nil || rest < len(c.args) {
		return errSyntax
	}
	timeout, err := c.listTimeoutArg(1)
	if err != nil {
		return err
	}
	return side.takeFirst(c, c.args[at+1:sideAt], count, true, timeout)
}

// listTimeoutArg is for a handler that also serves a command which does not block.
func (c *Call) listTimeoutArg(i int) (time.Duration, error) {
	if !c.cmd.is(blocks) {
		return 0, nil
	}
	return c.timeoutArg(i)
}

func rpoplpush(c *Call) error { return c.moveElement(listRight, listLeft) }

func lmove(c *Call) error {
	from, to := c.listSideArg(3), c.listSideArg(4)
	if from == nil || to == nil {
		return errSyntax
	}
	return c.moveElement(from, to)
}

func (c *Call) moveElement(from, to *listSide) error {
	timeout, err := c.listTimeoutArg(len(c.args) - 1)
	if err != nil {
		return err
	}
	source, err := object[*value.List](c, c.args[1])
	if err != nil {
		return err
	}
	if source == nil {
		if !c.cmd.is(blocks) || !c.block(wish{kind: store.List}, c.args[1:2], timeout) {
			c.Null()
		}
		return nil
	}
	target, err := objectOrNew(c, c.args[2], value.NewList)
	if err != nil {
		return err
	}
	element := source.Pop(from.end)
	if c.Bulk(element); source == target {
		element = bytes.Clone(element)
	}
	target.Push(to.end, element)
	c.changed(c.args[2], listEvents, to.pushEvent)
	if c.changed(c.args[1], listEvents, from.popEvent); c.cmd.is(blocks) && c.logging() {
		c.propagate("lmove", c.args[1], c.args[2], from.word, to.word)
	}
	return nil
}
