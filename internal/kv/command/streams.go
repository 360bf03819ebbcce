package command

import (
	"math"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
	"github.com/carpooldb/carpool/internal/kv/value"
)

var streamCommands = []command{
	{name: "xadd", arity: -5, flags: writes | grows | fast, keys: firstArg, run: xadd},
	{name: "xtrim", arity: -4, flags: writes, keys: firstArg, run: xtrim},
	{name: "xdel", arity: -3, flags: writes | fast, keys: firstArg, run: xdel},
	{name: "xlen", arity: 2, flags: fast, keys: firstArg, run: xlen},
	{name: "xrange", arity: -4, keys: firstArg, run: xrange},
	{name: "xrevrange", arity: -4, keys: firstArg, run: xrevrange},
	{name: "xsetid", arity: -3, flags: writes | grows | fast, keys: firstArg, run: xsetid},
	{name: "xread", arity: -4, flags: blocks, keys: keySpec{find: streamReadKeys}, run: xread},
	{name: "xreadgroup", arity: -7, flags: writes | blocks, keys: keySpec{find: streamReadKeys}, run: xreadgroup},
	{name: "xgroup|create", arity: -5, flags: writes | grows, keys: secondArg, run: xgroupCreate},
	{name: "xgroup|setid", arity: -5, flags: writes, keys: secondArg, run: xgroupSetID},
	{name: "xgroup|destroy", arity: 4, flags: writes, keys: secondArg, run: xgroupDestroy},
	{name: "xgroup|createconsumer", arity: 5, flags: writes | grows, keys: secondArg, run: xgroupCreateConsumer},
	{name: "xgroup|delconsumer", arity: 5, flags: writes, keys: secondArg, run: xgroupDelConsumer},
	{name: "xack", arity: -4, flags: writes | fast, keys: firstArg, run: xack},
	{name: "xpending", arity: -3, keys: firstArg, run: xpending},
	{name: "xclaim", arity: -6, flags: writes | fast, keys: firstArg, run: xclaim},
	{name: "xautoclaim", arity: -6, flags: writes | fast, keys: firstArg, run: xautoclaim},
	{name: "xinfo|stream", arity: -3, keys: secondArg, run: xinfoStream},
	{name: "xinfo|groups", arity: 3, keys: secondArg, run: xinfoGroups},
	{name: "xinfo|consumers", arity: 4, keys: secondArg, run: xinfoConsumers},
}

const (
	errStreamFull     = resp.Error("ERR The stream has exhausted the last possible ID, unable to add more items")
	errStreamIDTooLow = resp.Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
)

// defaultTrimLimit bounds the work of one approximate trim.
const defaultTrimLimit = 10000

// A streamAddition is what XADD is asked for, apart from the fields. XTRIM has only the trim.
type streamAddition struct {
	id                       value.StreamID
	autoMillis, autoSequence bool
	mustExist, trims         bool
	trim                     value.StreamTrim
}

// streamAdditionArgs also returns the position of XADD's id.
func (c *Call) streamAdditionArgs(adding bool) (a streamAddition, i int, err error) {
	limit := int64(-1)
options:
	for i = 2; i < len(c.args) && err == nil; i++ {
		switch more := i+1 < len(c.args); {
		case adding && c.is(i, "*"):
			a.autoMillis = true
			break options
		case more && (c.is(i, "maxlen") || c.is(i, "minid")):
			if a.trims {
				return a, i, errorf("syntax error, MAXLEN and MINID options at the same time are not compatible")
			}
			a.trims = true
			a.trim, i, err = c.streamTrimArgs(i)
		case more && c.is(i, "limit"):
			i++
			if limit, err = c.intArg(i); limit < 0 {
				err = errorf("The LIMIT argument must be >= 0.")
			}
		case adding && c.is(i, "nomkstream"):
			a.mustExist = true
		case adding:
			a.id, a.autoSequence, err = parseNewStreamID(c.args[i])
			break options
		default:
			err = errSyntax
		}
	}
	switch {
	case err != nil:
	case limit > 0 && !a.trims:
		err = errorf("syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case !adding && !a.trims:
		err = errorf("syntax error, XTRIM must be called with a trimming strategy")
	case limit >= 0 && !a.trim.Roughly:
		err = errorf("syntax error, LIMIT cannot be used without the special ~ option")
	case limit >= 0:
		a.trim.Limit = int(limit)
	case a.trim.Roughly:
		a.trim.Limit = defaultTrimLimit
	}
	return a, i, err
}

// streamTrimArgs reads MAXLEN or MINID at i, and returns the position of its threshold.
func (c *Call) streamTrimArgs(i int) (trim value.StreamTrim, last int, err error) {
	if last = i + 1; last+1 < len(c.args) && (c.is(last, "~") || c.is(last, "=")) {
		trim.Roughly = c.is(last, "~")
		last++
	}
	if c.is(i, "minid") {
		trim.MaxLen = math.MaxInt
		trim.MinID, err = parseStreamID(c.args[last], 0)
		return trim, last, err
	}
	length, err := c.intArg(last)
	if trim.MaxLen = int(length); length < 0 {
		err = errorf("The MAXLEN argument must be >= 0.")
	}
	return trim, last, err
}

func xadd(c *Call) error {
	a, i, err := c.streamAdditionArgs(true)
	switch fields := len(c.args) - i - 1; {
	case err != nil:
		return err
	case fields < 2 || fields%2 != 0:
		return errArity(c.cmd)
	case !a.autoMillis && !a.autoSequence && a.id == value.StreamID{}:
		return errorf("The ID specified in XADD must be greater than 0-0")
	}
	id, added, err := c.addToStream(c.args[1], a, c.args[i+1:])
	if added {
		c.streamID(id)
	} else {
		c.Null()
	}
	return err
}

// addToStream is XADD without its parsing and its reply. It logs its own effect.
func (c *Call) addToStream(key []byte, a streamAddition, fields [][]byte) (id value.StreamID, added bool, err error) {
	s, err := object[*value.Stream](c, key)
	missing := s == nil
	if err != nil || missing && a.mustExist {
		return id, false, err
	}
	if missing {
		s = value.NewStream()
	}
	if id, err = a.idFor(s, c.tx.Now); err != nil {
		return id, false, err
	}
	if s.Append(value.StreamEntry{ID: id, Fields: fields}); missing {
		c.put(key, store.Item{Object: s})
	}
	trimmed := a.trims && s.Trim(a.trim) > 0
	if c.changed(key, streamEvents, "xadd"); c.logging() {
		c.logStreamEntry(key, id, fields)
	}
	if trimmed {
		c.streamTrimmed(key, s)
	}
	return id, true, nil
}

func (a streamAddition) idFor(s *value.Stream, now int64) (value.StreamID, error) {
	id, ok := s.NextID(now)
	switch {
	case !ok:
		return id, errStreamFull
	case a.autoMillis:
		return id, nil
	}
	if id = a.id; a.autoSequence && id.Millis == s.LastID.Millis {
		id.Sequence = s.LastID.Sequence + 1
	}
	if !s.LastID.Before(id) {
		return id, errStreamIDTooLow
	}
	return id, nil
}

func (c *Call) logStreamEntry(key []byte, id value.StreamID, fields [][]byte) {
	var text [maxStreamIDLength]byte
	var args [16][]byte
	c.record(c.tx.DB, append(append(args[:0], []byte("XADD"), key, id.AppendTo(text[:0])), fields...))
	c.rewritten = true
}

// streamTrimmed logs the length that is left, because blocks may end elsewhere once a snapshot is loaded.
func (c *Call) streamTrimmed(key []byte, s *value.Stream) {
	if c.changed(key, streamEvents, "xtrim"); c.logging() {
		c.propagate("XTRIM", key, "MAXLEN", s.Len())
	}
}

func xtrim(c *Call) error {
	a, _, err := c.streamAdditionArgs(false)
	if err != nil {
		return err
	}
	s, err := object[*value.Stream](c, c.args[1])
	if s == nil {
		c.Int(0)
		return err
	}
	removed := s.Trim(a.trim)
	if c.Int(removed); removed > 0 {
		c.streamTrimmed(c.args[1], s)
	}
	return nil
}

func xdel(c *Call) error {
	s, err := object[*value.Stream](c, c.args[1])
	if s == nil {
		c.Int(0)
		return err
	}
	deleted, err := countStreamIDs(c.args[2:], s.Delete)
	if c.Int(deleted); deleted > 0 {
		c.changed(c.args[1], streamEvents, "xdel")
	}
	return err
}

func xlen(c *Call) error {
	s, err := object[*value.Stream](c, c.args[1])
	if s == nil {
		c.Int(0)
		return err
	}
	c.Int(s.Len())
	return nil
}

func xrange(c *Call) error    { return c.streamRange(c.args[2], c.args[3], false) }
func xrevrange(c *Call) error { return c.streamRange(c.args[3], c.args[2], true) }

func (c *Call) streamRange(start, end []byte, backward bool) error {
	from, to, err := parseStreamInterval(start, end)
	count := int64(math.MaxInt64)
	for i := 4; i < len(c.args) && err == nil; i += 2 {
		if !c.is(i, "count") || i+1 == len(c.args) {
			return errSyntax
		}
		count, err = c.intArg(i + 1)
	}
	if err != nil {
		return err
	}
	s, err := object[*value.Stream](c, c.args[1])
	switch {
	case s == nil:
		c.Array(0)
	case count <= 0:
		c.NullArray()
	default:
		c.streamEntries(s, from, to, count, backward)
	}
	return err
}

// streamEntries writes an array of up to count, which is positive, and returns its length.
func (c *Call) streamEntries(s *value.Stream, from, to value.StreamID, count int64, backward bool) (n int) {
	start := len(c.B)
	write := func(entry value.StreamView) bool {
		c.streamEntry(entry)
		n++
		return int64(n) < count
	}
	if backward {
		s.Backward(from, to)(write)
	} else {
		s.Range(from, to)(write)
	}
	c.Insert(start, (*resp.Writer).Array, n)
	return n
}

func (c *Call) streamEntry(entry value.StreamView) {
	c.Array(2)
	c.streamID(entry.ID)
	c.Array(entry.Len())
	for field := range entry.Fields {
		c.Bulk(field)
	}
}

func xsetid(c *Call) error {
	id, err := parseStreamID(c.args[2], 0)
	added, maxDeleted := int64(-1), value.StreamID{}
	for i := 3; i < len(c.args) && err == nil; i += 2 {
		switch more := i+1 < len(c.args); {
		case more && c.is(i, "entriesadded"):
			if added, err = c.intArg(i + 1); added < 0 {
				err = errorf("entries_added must be positive")
			}
		case more && c.is(i, "maxdeletedid"):
			if maxDeleted, err = parseStreamID(c.args[i+1], 0); err == nil && id.Before(maxDeleted) {
				err = errorf("The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
		default:
			err = errSyntax
		}
	}
	if err != nil {
		return err
	}
	s, err := c.existingStream(c.args[1])
	switch {
	case err != nil:
		return err
	case id.Before(s.MaxDeletedID):
		return errorf("The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case id.Before(s.TopID()):
		return errorf("The ID specified in XSETID is smaller than the target stream top item")
	case added >= 0 && added < int64(s.Len()):
		return errorf("The entries_added specified in XSETID is smaller than the target stream length")
	}
	if s.SetLastID(id); added >= 0 {
		s.EntriesAdded = uint64(added)
	}
	if maxDeleted != (value.StreamID{}) {
		s.MaxDeletedID = maxDeleted
	}
	c.streamStateChanged(c.args[1], "xsetid")
	c.OK()
	return nil
}

func (c *Call) existingStream(key []byte) (*value.Stream, error) {
	s, err := object[*value.Stream](c, key)
	if s == nil && err == nil {
		return nil, errNoSuchKey
	}
	return s, err
}

// streamStateChanged is changed for anything but the entries, which in Redis disturbs no WATCH and wakes no reader.
func (c *Call) streamStateChanged(key []byte, event string) {
	c.markDirty()
	if c.tx.Measure(key); event != "" {
		c.notify(streamEvents, event, c.tx.DB, key)
	}
}

// logWithTime logs a command of a consumer, if it changed anything, with the time as one more argument. Given the
// time it is deterministic, and so one short record replays every delivery, count and timestamp exactly.
func (c *Call) logWithTime() {
	if c.dirty && c.logging() {
		c.record(c.tx.DB, append(slices.Clip(c.args), strconv.AppendInt(nil, c.tx.Now, 10)))
		c.rewritten = true
	}
}

// consumerTime returns the time. In a replay, where the clock is stopped, it takes off what logWithTime added.
func (c *Call) consumerTime() int64 {
	if c.tx.Now != 0 {
		return c.tx.Now
	}
	last := len(c.args) - 1
	now, _ := resp.ParseInt(c.args[last])
	c.args = c.args[:last]
	return now
}
