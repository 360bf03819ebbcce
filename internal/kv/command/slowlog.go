package command

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

// The slow log keeps at most maxSlowArgs arguments of a command, and maxSlowBytes of each.
const (
	maxSlowArgs  = 32
	maxSlowBytes = 128
)

type slowLog struct {
	sync.Mutex
	entries []slowEntry // the oldest first
	nextID  int64
}

type slowEntry struct {
	id, at, micros int64
	args           []string
	address, name  string
}

// recordDuration adds a command's time to the statistics and, if it was slow, to the slow log. After a
// slow command it also refreshes the clock, except in a transaction or a script, where time stands still.
func (c *Call) recordDuration(cmd *command, args [][]byte, took time.Duration) {
	c.counters.commands[cmd.id].micros.Add(took.Microseconds())
	if took > time.Millisecond && c.mayBlock {
		c.Tick()
	}
	limit := c.srv.slowMicros.Load()
	if limit < 0 || took.Microseconds() < limit || c.client.link == nil || c.retrying || c.inScript || cmd.name == "exec" {
		return
	}
	e := slowEntry{at: time.Now().Unix(), micros: took.Microseconds(), name: c.client.name}
	e.address, _ = c.client.link.Addrs()
	for i, arg := range visibleArgs(cmd, args) {
		if i == maxSlowArgs-1 && len(args) > maxSlowArgs {
			e.args = append(e.args, fmt.Sprintf("... (%d more arguments)", len(args)-i))
			break
		}
		e.args = append(e.args, string(arg[:min(len(arg), maxSlowBytes)]))
		if len(arg) > maxSlowBytes {
			e.args[i] += fmt.Sprintf("... (%d more bytes)", len(arg)-maxSlowBytes)
		}
	}
	log := &c.srv.slowLog
	log.Lock()
	defer log.Unlock()
	e.id = log.nextID
	log.nextID++
	log.entries = append(log.entries, e)
	log.entries = log.entries[max(len(log.entries)-int(c.srv.slowLength.Load()), 0):]
}

func visibleArgs(cmd *command, args [][]byte) [][]byte {
	if cmd.is(hidesArgs) && len(args) > 1 {
		return [][]byte{args[0], []byte("(redacted)")}
	}
	return args
}

func slowlogLen(c *Call) error {
	c.srv.slowLog.Lock()
	defer c.srv.slowLog.Unlock()
	c.Int(len(c.srv.slowLog.entries))
	return nil
}

func slowlogGet(c *Call) (err error) {
	n := int64(10)
	if len(c.args) > 3 {
		return errSubcommand(c)
	} else if len(c.args) == 3 {
		n, err = c.rangeArg(2, -1, math.MaxInt64, errorf("count should be greater than or equal to -1"))
	}
	c.srv.slowLog.Lock()
	defer c.srv.slowLog.Unlock()
	entries := c.srv.slowLog.entries
	if n >= 0 { // -1 asks for all.
		entries = entries[max(len(entries)-int(n), 0):]
	}
	c.Array(len(entries))
	for _, e := range slices.Backward(entries) {
		c.write(replyArray{e.id, e.at, e.micros, e.args, e.address, e.name})
	}
	return err
}

func slowlogReset(c *Call) error {
	c.srv.slowLog.Lock()
	defer c.srv.slowLog.Unlock()
	c.srv.slowLog.entries = nil
	c.OK()
	return nil
}
