package command

import (
	"bytes"
	"math"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/value"
)

var listCommands = []command{
	{name: "lpush", arity: -3, flags: writes | grows | fast, keys: firstArg, run: listLeft.push},
	{name: "rpush", arity: -3, flags: writes | grows | fast, keys: firstArg, run: listRight.push},
	{name: "lpushx", arity: -3, flags: writes | grows | fast, keys: firstArg, run: listLeft.pushx},
	{name: "rpushx", arity: -3, flags: writes | grows | fast, keys: firstArg, run: listRight.pushx},
	{name: "lpop", arity: -2, flags: writes | fast, keys: firstArg, run: listLeft.pop},
	{name: "rpop", arity: -2, flags: writes | fast, keys: firstArg, run: listRight.pop},
	{name: "blpop", arity: -3, flags: writes | blocks, keys: allButLast, run: listLeft.bpop},
	{name: "brpop", arity: -3, flags: writes | blocks, keys: allButLast, run: listRight.bpop},
	{name: "lmpop", arity: -4, flags: writes, keys: keySpec{}.andCounted(1), run: lmpop},
	{name: "blmpop", arity: -5, flags: writes | blocks, keys: keySpec{}.andCounted(2), run: lmpop},
	{name: "lmove", arity: 5, flags: writes | grows, keys: firstTwo, run: lmove},
	{name: "blmove", arity: 6, flags: writes | grows | blocks, keys: firstTwo, run: lmove},
	{name: "rpoplpush", arity: 3, flags: writes | grows, keys: firstTwo, run: rpoplpush},
	{name: "brpoplpush", arity: 4, flags: writes | grows | blocks, keys: firstTwo, run: rpoplpush},
	{name: "llen", arity: 2, flags: fast, keys: firstArg, run: replyLength[*value.List]},
	{name: "lindex", arity: 3, keys: firstArg, run: lindex},
	{name: "lrange", arity: 4, keys: firstArg, run: lrange},
	{name: "lpos", arity: -3, keys: firstArg, run: lpos},
	{name: "lset", arity: 4, flags: writes | grows, keys: firstArg, run: lset},
	{name: "linsert", arity: 5, flags: writes | grows, keys: firstArg, run: linsert},
	{name: "lrem", arity: 4, flags: writes, keys: firstArg, run: lrem},
	{name: "ltrim", arity: 4, flags: writes, keys: firstArg, run: ltrim},
}

// listIndex resolves an index, which counts from the end if it is negative.
func listIndex(list *value.List, index int64) (i int, exists bool) {
	if index < 0 {
		index += int64(list.Len())
	}
	return int(index), index >= 0 && index < int64(list.Len())
}

func lindex(c *Call) error {
	list, err := object[*value.List](c, c.args[1])
	if list == nil {
		c.Null()
		return err
	}
	index, err := c.intArg(2)
	if err != nil {
		return err
	}
	if i, exists := listIndex(list, index); exists {
		c.Bulk(list.At(i))
	} else {
		c.Null()
	}
	return nil
}

func lset(c *Call) error {
	list, err := existing[*value.List](c, c.args[1], errNoSuchKey)
	if err != nil {
		return err
	}
	index, err := c.intArg(2)
	if err != nil {
		return err
	}
	i, exists := listIndex(list, index)
	if !exists {
		return errorf("index out of range")
	}
	list.Set(i, c.args[3])
	c.changed(c.args[1], listEvents, "lset")
	c.OK()
	return nil
}

// listRange parses the arguments of LRANGE and LTRIM, and clamps their range to the list. The list is nil if the key is missing.
func (c *Call) listRange() (list *value.List, first, count int, err error) {
	start, stop, err := c.intArgPair(2)
	if err != nil {
		return nil, 0, 0, err
	}
	list, err = object[*value.List](c, c.args[1])
	if list == nil {
		return nil, 0, 0, err
	}
	first, _ = listIndex(list, start)
	last, _ := listIndex(list, stop)
	first = max(first, 0)
	last = min(last, list.Len()-1)
	if first > last {
		return list, 0, 0, nil
	}
	return list, first, last - first + 1, nil
}

func lrange(c *Call) error {
	list, first, count, err := c.listRange()
	c.Array(count)
	if count == 0 {
		return err
	}
	for element := range list.From(value.Front, first) {
		c.Bulk(element)
		count--
		if count == 0 {
			break
		}
	}
	return nil
}

func ltrim(c *Call) error {
	list, first, count, err := c.listRange()
	if list != nil {
		list.Drop(value.Front, first)
		list.Drop(value.Back, list.Len()-count)
		c.changed(c.args[1], listEvents, "ltrim")
	}
	c.OK()
	return err
}

func linsert(c *Call) error {
	at := 0
	if c.is(2, "after") {
		at = 1
	} else if !c.is(2, "before") {
		return errSyntax
	}
	list, err := object[*value.List](c, c.args[1])
	if list == nil {
		c.Int(0)
		return err
	}
	for element := range list.All() {
		if bytes.Equal(element, c.args[3]) {
			list.Insert(at, c.args[4])
			c.changed(c.args[1], listEvents, "linsert")
			c.Int(list.Len())
			return nil
		}
		at++
	}
	c.Int(-1)
	return nil
}

func lrem(c *Call) error {
	count, err := c.intArg(2)
	if err != nil {
		return err
	}
	list, err := object[*value.List](c, c.args[1])
	if list == nil {
		c.Int(0)
		return err
	}
	end := value.Front
	if count < 0 {
		end, count = value.Back, -count
	}
	if count <= 0 { // Zero means all. The count is still negative here if it was math.MinInt64.
		count = math.MaxInt64
	}
	removed := list.Remove(end, c.args[3], int(count))
	if removed > 0 {
		c.changed(c.args[1], listEvents, "lrem")
	}
	c.Int(removed)
	return nil
}

// A listSearch holds the options of LPOS. count is -1 if COUNT was not given.
type listSearch struct{ rank, count, maxLen int64 }

func (c *Call) listSearchArgs() (s listSearch, err error) {
	s = listSearch{rank: 1, count: -1}
	for i := 3; i < len(c.args) && err == nil; i += 2 {
		switch {
		case i+1 == len(c.args):
			err = errSyntax
		case c.is(i, "rank"):
			s.rank, err = c.rangeArg(i+1, -math.MaxInt64, math.MaxInt64, nil)
			if err == nil && s.rank == 0 {
				err = errorf("RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use negative to start from the end of the list")
			}
		case c.is(i, "count"):
			s.count, err = c.rangeArg(i+1, 0, math.MaxInt64, resp.Error("ERR COUNT can't be negative"))
		case c.is(i, "maxlen"):
			s.maxLen, err = c.rangeArg(i+1, 0, math.MaxInt64, resp.Error("ERR MAXLEN can't be negative"))
		default:
			err = errSyntax
		}
	}
	return s, err
}

// reply writes the index of each match, and counts the matches.
func (s listSearch) reply(c *Call, list *value.List) (found int) {
	end := value.Front
	index, step := 0, 1
	if s.rank < 0 {
		end = value.Back
		index, step = list.Len()-1, -1
		s.rank = -s.rank
	}
	for element := range list.From(end, 0) {
		if bytes.Equal(element, c.args[2]) {
			s.rank--
			if s.rank <= 0 {
				c.Int(index)
				found++
				if s.count < 0 || int64(found) == s.count {
					break
				}
			}
		}
		index += step
		s.maxLen--
		if s.maxLen == 0 {
			break
		}
	}
	return found
}

func lpos(c *Call) error {
	search, err := c.listSearchArgs()
	if err != nil {
		return err
	}
	start, found := len(c.B), 0
	list, err := object[*value.List](c, c.args[1])
	if list != nil {
		found = search.reply(c, list)
	}
	if search.count >= 0 {
		c.Insert(start, (*resp.Writer).Array, found)
	} else if found == 0 {
		c.Null()
	}
	return err
}
