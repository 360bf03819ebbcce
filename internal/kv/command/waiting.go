package command

import (
	"cmp"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
)

type dbKey struct {
	db  int
	key string
}

// An interest is the clients that watch a key, and those that wait for it, in order.
type interest struct {
	watchers []*Client
	waiters  []*waiter
}

// A waiter is a blocked command. Its stripes guard it.
type waiter struct {
	id      int64 // which rises along each key's waiters
	client  *Client
	cmd     *command
	args    [][]byte
	kind    store.Type
	keys    []dbKey
	stripes store.Mask
	done    bool
}

// interest needs the key's stripe.
func (s *Server) interest(key dbKey) *interest {
	all := &s.interests[store.StripeOf([]byte(key.key))]
	if *all == nil {
		*all = map[dbKey]*interest{}
	}
	if (*all)[key] == nil {
		(*all)[key] = &interest{}
	}
	return (*all)[key]
}

func (s *Server) dropIfUnwanted(key dbKey, in *interest) {
	if len(in.watchers)+len(in.waiters) == 0 {
		delete(s.interests[store.StripeOf([]byte(key.key))], key)
	}
}

// signal tells those with an interest in a key that it has changed.
func (c *Call) signal(db int, key []byte) {
	if c.srv.interested.Load() == 0 {
		return
	}
	if in := c.srv.interests[store.StripeOf(key)][dbKey{db, string(key)}]; in != nil {
		c.alert(dbKey{db, string(key)}, in)
	}
}

func (c *Call) alert(key dbKey, in *interest) {
	for _, client := range in.watchers {
		client.disturbed.Store(true)
	}
	if len(in.waiters) > 0 && (len(c.ready) == 0 || c.ready[len(c.ready)-1] != key) {
		c.ready = append(c.ready, key)
	}
}

// signalExisting signals every key that a database has. It needs every stripe.
func (c *Call) signalExisting(db int) {
	before := c.tx.DB
	c.tx.DB = db
	for _, stripe := range &c.srv.interests {
		for key, in := range stripe {
			if key.db != db {
				continue
			}
			if _, _, found := c.tx.Peek([]byte(key.key)); found {
				c.alert(key, in)
			}
		}
	}
	c.tx.DB = before
}

// block is how a command ends that has found nothing: it waits for a value of some type under
// one of its keys, and is then run again with the arguments that it has now. At the timeout, which
// may be 0 for none, its reply is a null array. block reports false where no command may wait.
func (c *Call) block(kind store.Type, keys [][]byte, timeout time.Duration) bool {
	if c.blocked = c.mayBlock; !c.mayBlock || c.retrying {
		return c.blocked
	}
	w := &waiter{id: c.srv.waiterIDs.Add(1), client: c.client, cmd: c.cmd, args: cloneArgs(c.args), kind: kind, stripes: c.stripes(c.cmd, c.args)}
	for _, name := range keys {
		key := dbKey{c.tx.DB, string(name)}
		if in := c.srv.interest(key); len(in.waiters) == 0 || in.waiters[len(in.waiters)-1] != w {
			w.keys, in.waiters = append(w.keys, key), append(in.waiters, w)
		}
	}
	c.srv.interested.Add(1)
	c.counters.blocked.Add(1)
	c.client.waiter, c.Timeout = w, timeout
	return true
}

func (c *Call) dismiss(w *waiter) {
	w.done = true
	for _, key := range w.keys {
		in := c.srv.interest(key)
		if i := slices.Index(in.waiters, w); i == 0 {
			in.waiters[0], in.waiters = nil, in.waiters[1:]
		} else {
			in.waiters = slices.Delete(in.waiters, i, i+1)
		}
		c.srv.dropIfUnwanted(key, in)
	}
	c.srv.interested.Add(-1)
	c.counters.blocked.Add(-1)
}

// Unblock ends a client's wait by Resume, with failure or else as a timeout. It reports false
// if the client is not waiting, or its reply is on the way. Only the client's goroutine may call it.
func (c *Call) Unblock(client *Client, failure error) bool {
	if client.detached || client.waiter == nil {
		return false
	}
	w, tx := client.waiter, store.Tx{Store: &c.srv.store}
	tx.Lock(w.stripes)
	defer tx.Unlock()
	if w.done {
		return false
	}
	c.dismiss(w)
	reply := resp.Writer{V3: client.v3.Load()}
	if failure != nil {
		reply.Fail(failure)
	} else {
		reply.NullArray()
	}
	client.link.Resume(reply.B, 0)
	return true
}

// serveWaiters runs the blocked commands that may now succeed, before the client that fed them goes on.
func (c *Call) serveWaiters() {
	if c.helper == nil {
		c.helper = c.srv.newCall(c.counters)
		c.helper.retrying = true
	}
	h := c.helper
	h.ready, c.ready, h.tx.Now = append(h.ready[:0], c.ready...), c.ready[:0], c.tx.Now
	for i := 0; i < len(h.ready); i++ { // a waiter may feed others
		key := h.ready[i]
		for passed := int64(0); ; {
			w := h.nextWaiter(key, passed)
			if w == nil {
				break
			}
			if !h.enter(w.stripes) {
				c.srv.gate.mu.Lock()
				c.srv.gate.unserved = append(c.srv.gate.unserved, h.ready[i:]...)
				c.srv.gate.mu.Unlock()
				return
			}
			served, exists := h.retry(w, key)
			if !served && !exists && w.kind != store.Stream {
				break
			}
			passed = w.id
		}
	}
}

// nextWaiter goes by number and not by place, since others may leave meanwhile.
func (c *Call) nextWaiter(key dbKey, passed int64) *waiter {
	stripe := store.StripeOf([]byte(key.key))
	c.lock(1 << stripe)
	defer c.unlock()
	if in := c.srv.interests[stripe][key]; in != nil {
		if i, _ := slices.BinarySearchFunc(in.waiters, passed+1, func(w *waiter, id int64) int { return cmp.Compare(w.id, id) }); i < len(in.waiters) {
			return in.waiters[i]
		}
	}
	return nil
}

// retry leaves the stripes that were entered for it. A consumer in a group has to hear that its stream is gone.
func (c *Call) retry(w *waiter, key dbKey) (gone, exists bool) {
	c.tx.DB, c.Position, c.wrote = key.db, 0, false
	item, _, exists := c.tx.Peek([]byte(key.key))
	inGroup := w.kind == store.Stream && w.cmd.is(writes)
	if gone = w.done; gone || !inGroup && (!exists || item.Type() != w.kind) {
		c.leave()
		return gone, exists
	}
	c.client, c.Writer, c.mayBlock, c.blocked = w.client, resp.Writer{V3: w.client.v3.Load()}, true, false
	if c.run(w.cmd, w.args); !c.blocked {
		c.dismiss(w)
	}
	if c.leave(); !c.blocked {
		w.client.link.Resume(c.B, c.Position)
	}
	return !c.blocked, exists
}
