package command

import (
	"bytes"
	"time"

	"github.com/carpooldb/carpool/internal/kv/store"
	"github.com/carpooldb/carpool/internal/kv/value"
)

// A listSide is one end of a list. Its methods are the commands that have a left and a right form.
type listSide struct {
	end value.End
	// An event's name is also the name of the plain command, such as lpop.
	word, pushEvent, popEvent string
}

var (
	listLeft  = &listSide{value.Front, "left", "lpush", "lpop"}
	listRight = &listSide{value.Back, "right", "rpush", "rpop"}
)

// listSideArg parses argument i as LEFT or RIGHT, and returns nil for any other word.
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

func (s *listSide) pop(c *Call) error {
	if len(c.args) > 3 {
		return errArity(c.cmd)
	}
	count, counted, err := c.popCountArg()
	if err != nil {
		return err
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
	count = min(count, int64(list.Len()))
	if asArray {
		c.Array(int(count))
	}
	for range count {
		c.Bulk(list.Pop(s.end))
	}
	if count > 0 {
		c.changed(key, listEvents, s.popEvent)
	}
}

// takeFirst pops from the first of the keys that holds a list. If none does, a blocking command waits.
func (s *listSide) takeFirst(c *Call, keys [][]byte, count int64, asArray bool, timeout time.Duration) error {
	key, list, err := firstOrBlock[*value.List](c, keys, timeout)
	if list == nil {
		return err
	}
	c.Array(2)
	c.Bulk(key)
	s.take(c, key, list, count, asArray)
	if c.logging() {
		c.propagate(s.popEvent, key, count)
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

func lmpop(c *Call) error {
	p, err := c.multiPopArgs(listLeft.word, listRight.word)
	if err != nil {
		return err
	}
	side := listLeft
	if p.fromEnd {
		side = listRight
	}
	return side.takeFirst(c, p.keys, p.count, true, p.timeout)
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
	timeout, err := c.timeoutArg(len(c.args) - 1)
	if err != nil {
		return err
	}
	source, err := object[*value.List](c, c.args[1])
	if err != nil {
		return err
	}
	if source == nil {
		if !c.block(waitCondition{kind: store.List}, c.args[1:2], timeout) {
			c.Null()
		}
		return nil
	}
	target, err := objectOrNew(c, c.args[2], value.NewList)
	if err != nil {
		return err
	}
	element := source.Pop(from.end)
	c.Bulk(element)
	if source == target {
		element = bytes.Clone(element) // The push may overwrite the popped bytes.
	}
	target.Push(to.end, element)
	c.changed(c.args[2], listEvents, to.pushEvent)
	c.changed(c.args[1], listEvents, from.popEvent)
	if c.cmd.is(blocks) && c.logging() {
		c.propagate("lmove", c.args[1], c.args[2], from.word, to.word)
	}
	return nil
}
