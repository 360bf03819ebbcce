package command

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// A slow command is kept with so much of its arguments.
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

// timed also reads the clock again, which a slow command has left behind. Within a transaction or a script it stands still.
func (c *Call) timed(cmd *command, args [][]byte, took time.Duration) {
	c.counters.commands[cmd.id].micros.Add(took.Microseconds())
	if took > time.Millisecond && c.mayBlock {
		c.Tick()
	}
	if limit := c.srv.slowMicros.Load(); limit < 0 || took.Microseconds() < limit || c.client.link == nil || c.retrying || c.inScript || cmd.name == "exec" {
		return
	}
	e := slowEntry{at: time.Now().Unix(), micros: took.Microseconds(), name: c.client.name}
	e.address, _ = c.client.link.Addrs()
	for i, arg := range visibleArgs(cmd, args) {
		if i == maxSlowArgs-1 && len(args) > maxSlowArgs {
			e.args = append(e.args, fmt.Sprintf("... (%d more arguments)", len(args)-i))
			break
		}
		if e.args = append(e.args, string(arg[:min(len(arg), maxSlowBytes)])); len(arg) > maxSlowBytes {
			e.args[i] += fmt.Sprintf("... (%d more bytes)", len(arg)-maxSlowBytes)
		}
	}
	log := &c.srv.slowLog
	log.Lock()
	defer log.Unlock()
	e.id, log.nextID = log.nextID, log.nextID+1
	log.entries = append(log.entries, e)
	log.entries = log.entries[max(len(log.entries)-int(c.srv.slowLength.Load()), 0):]
}

func visibleArgs(cmd *command, args [][]byte) [][]byte {
	if cmd.is(hidesArgs) && len(args) > 1 {
		return [][]byte{args[0], []byte("(redacted)")}
	}
	return args
}

func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		if i := strings.IndexByte("\\\"\n\r\t\a\b", c); i >= 0 {
			dst = append(dst, '\\', `\"nrtab`[i])
		} else if c < ' ' || c > '~' {
			dst = fmt.Appendf(dst, `\x%02x`, c)
		} else {
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// monitor shows a command to the clients that sent MONITOR.
func (c *Call) monitor(cmd *command, args [][]byte) {
	if c.retrying || c.client.link == nil {
		return
	}
	from, _ := c.client.link.Addrs()
	if c.inScript {
		from = "lua"
	}
	now := time.Now()
	line := fmt.Appendf(nil, "%d.%06d [%d %s]", now.Unix(), now.Nanosecond()/1000, c.tx.DB, from)
	for _, arg := range visibleArgs(cmd, args) {
		line = appendQuoted(append(line, ' '), arg)
	}
	var w resp.Writer
	w.Status(string(line))
	ch := &c.srv.channels
	ch.RLock()
	defer ch.RUnlock()
	for client := range ch.subscribers[monitorKind][""] {
		client.deliver(w.B)
	}
}
