package command

import (
	"strings"
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
)

// A queue is counted with the room that its commands take besides their bytes.
const (
	maxQueuedBytes  = 1 << 30
	bytesPerArg     = 24
	bytesPerCommand = 64
)

var transactionCommands = []command{
	{name: "multi", arity: 1, flags: fast | noScript | unqueued | whileBusy, run: multi},
	{name: "exec", arity: 1, flags: noScript | unqueued, run: exec},
	{name: "discard", arity: 1, flags: fast | noScript | unqueued | whileBusy, run: discard},
	{name: "watch", arity: -2, flags: fast | noScript | unqueued, keys: everyArg, run: watch},
	{name: "unwatch", arity: 1, flags: fast | noScript | whileBusy, run: unwatch},
}

type transaction struct {
	queue          *queue // nil outside MULTI
	watched        map[dbKey]bool
	watchedStripes store.Mask
	watchedBytes   int
	// disturbed is set, by any goroutine, when a watched key changes.
	disturbed atomic.Bool
}

type queue struct {
	commands []queued
	flags    flags
	stripes  store.Mask
	bytes    int
	spoiled  bool
}

type queued struct {
	*command
	args [][]byte
}

// detaches reports whether cmd is the EXEC of commands that cannot run on a loop.
func (q *queue) detaches(cmd *command) bool {
	return q.flags&(exclusive|aside) != 0 && cmd.name == "exec"
}

func trimCode(err error) string { return strings.TrimPrefix(err.Error(), "ERR ") }

func (c *Call) enqueue(cmd *command, args [][]byte) {
	q := c.client.queue
	if q.bytes += totalBytes(args) + len(args)*bytesPerArg + bytesPerCommand; q.bytes > maxQueuedBytes {
		c.reject(cmd, errorf("a transaction can queue %d bytes", maxQueuedBytes))
		return
	}
	q.commands, q.flags, q.stripes = append(q.commands, queued{cmd, cloneArgs(args)}), q.flags|cmd.flags, q.stripes|c.stripes(cmd, args)
	c.Status("QUEUED")
}

func multi(c *Call) error {
	if c.client.queue != nil {
		return errorf("MULTI calls can not be nested")
	}
	c.client.queue = &queue{}
	c.OK()
	return nil
}

func discard(c *Call) error {
	if c.client.queue == nil {
		return errorf("DISCARD without MULTI")
	}
	c.client.queue = nil
	return unwatch(c)
}

func exec(c *Call) error {
	q := c.client.queue
	if q == nil {
		return errorf("EXEC without MULTI")
	}
	disturbed := c.endTransaction()
	switch {
	case q.spoiled:
		return resp.Error("EXECABORT Transaction discarded because of previous errors.")
	case disturbed:
		c.NullArray()
		return nil
	}
	return c.runQueue(q.commands)
}

// runQueue finishes a transaction even if its reply has to be dropped, so that it is never half done.
func (c *Call) runQueue(commands []queued) (err error) {
	start := len(c.B)
	c.Array(len(commands))
	for _, one := range commands {
		if onlyReads := one.hasKeys() && !one.is(writes|exclusive); err != nil && onlyReads {
			continue
		}
		if c.runInside(one.command, one.args); err != nil || len(c.B)-start > maxRepeatedBytes {
			c.B, err = c.B[:start], resp.Error("ERR the transaction ran, but its reply would be larger than 1 GiB")
		}
	}
	return err
}

func watch(c *Call) error {
	client := c.client
	switch {
	case client.queue != nil:
		return errorf("WATCH inside MULTI is not allowed")
	case len(client.watched)+len(c.args[1:]) > maxNames || client.watchedBytes+totalBytes(c.args[1:]) > maxNameBytes:
		return errorf("a client can watch %d keys, of %d bytes in all", maxNames, maxNameBytes)
	case client.watched == nil:
		client.watched = map[dbKey]bool{}
		c.srv.interested.Add(1)
	}
	for _, name := range c.args[1:] {
		c.tx.Peek(name) // one that has expired already is no change
		if key := (dbKey{c.tx.DB, string(name)}); !client.watched[key] {
			in := c.srv.interest(key)
			if in.watchers == nil {
				in.watchers = map[*Client]struct{}{}
			}
			client.watched[key], in.watchers[client] = true, struct{}{}
			client.watchedStripes, client.watchedBytes = client.watchedStripes|maskOf(name), client.watchedBytes+len(name)
		}
	}
	c.OK()
	return nil
}

func unwatch(c *Call) error {
	c.endTransaction()
	c.OK()
	return nil
}

// endTransaction drops the queue and the watches, and reports whether a watched key has changed or expired.
// The Call holds either their stripes, as for EXEC, or none.
func (c *Call) endTransaction() (disturbed bool) {
	client := c.client
	if client.queue = nil; client.watched == nil {
		return false
	}
	executing, db := c.cmd != nil && c.cmd.name == "exec" && (c.locked || c.hasGate), c.tx.DB
	if !executing || !c.locked {
		c.tx.Lock(client.watchedStripes)
		defer c.tx.Unlock()
	}
	for key := range client.watched {
		if c.tx.DB = key.db; executing {
			c.tx.Peek([]byte(key.key))
		}
		in := c.srv.interest(key)
		delete(in.watchers, client)
		c.srv.dropIfUnwanted(key, in)
	}
	c.srv.interested.Add(-1)
	c.tx.DB, client.watched, client.watchedStripes, client.watchedBytes = db, nil, 0, 0
	return client.disturbed.Swap(false)
}
