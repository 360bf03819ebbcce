package command

import (
	"container/list"
	"maps"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
)

// A wish is what a blocked command waits for: a value of some type, or a stream's next entry for a group.
type wish struct {
	kind    store.Type
	grouped bool
	group   string
}

// A waiter is a blocked command. Its stripes guard it.
type waiter struct {
	wish
	client  *Client
	cmd     *command
	args    [][]byte
	places  []place
	stripes store.Mask
	done    bool
}

// A place is a waiter's in the line of one of its keys.
type place struct {
	key     dbKey
	line    *line
	element *list.Element
}

// An answer is a served waiter's reply, which goes once the stripes are free.
type answer struct {
	link     Link
	reply    []byte
	position uint64
}

// block is how a command ends that has found nothing: it waits for its wish to come true under
// one of its keys, and is then run again with the arguments that it has now. At the timeout, which
// may be 0 for none, its reply is a null array. block reports false where no command may wait.
func (c *Call) block(wished wish, keys [][]byte, timeout time.Duration) bool {
	if c.blocked = c.mayBlock; !c.mayBlock || c.retrying {
		return c.blocked
	}
	w := &waiter{wish: wished, client: c.client, cmd: c.cmd, args: cloneArgs(c.args), stripes: c.stripes(c.cmd, c.args)}
	for _, name := range keys {
		key := dbKey{c.tx.DB, string(name)}
		if l := c.srv.interest(key).line(wished); l.waiters.Len() == 0 || l.waiters.Back().Value != w {
			w.places = append(w.places, place{key, l, l.waiters.PushBack(w)})
			c.srv.span(key, w.stripes, 1)
		}
	}
	c.srv.interested.Add(1)
	c.counters.blocked.Add(1)
	c.client.waiter, c.Timeout = w, timeout
	return true
}

func (c *Call) dismiss(w *waiter) {
	w.done = true
	for _, p := range w.places {
		c.srv.span(p.key, w.stripes, -1)
		if p.line.waiters.Remove(p.element); p.line.waiters.Len() == 0 {
			in := c.srv.interest(p.key)
			in.lines = slices.DeleteFunc(in.lines, func(l *line) bool { return l == p.line })
			c.srv.dropIfUnwanted(p.key, in)
		}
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

// serveWaiters runs the blocked commands that may now succeed. The stripes of the
// write that fed them are still held, so no other command can come between.
func (c *Call) serveWaiters() {
	own := c.turn
	defer func() { c.turn = own }()
	if !c.locked { // after a script, which still has the gate
		c.lock(store.Everything)
	}
	for i := 0; i < len(c.ready); i++ { // a waiter may feed others
		key := c.ready[i]
		if in := c.srv.interestsOf(key).byKey[key]; in != nil {
			for _, l := range slices.Backward(in.lines) { // since a line that empties is deleted
				c.serveLine(key, l)
			}
		}
	}
	c.commit() // the keys that were found to have expired
	if c.ready = c.ready[:0]; cap(c.ready) > maxKeptItems {
		c.ready = nil
	}
}

// serveLine stops at a waiter that finds nothing, except among those of XREAD, who each have their own id.
func (c *Call) serveLine(key dbKey, l *line) {
	for element := l.waiters.Front(); element != nil; {
		w := element.Value.(*waiter)
		element, c.tx.DB = element.Next(), key.db
		// A consumer in a group has to hear that its stream is gone.
		if item, found := c.peek([]byte(key.key)); !l.grouped && (!found || item.Type() != l.kind) {
			return
		}
		if w.stripes&^c.tx.Held() != 0 { // only a write holds them, and the key may have just expired
			c.srv.overdue.Store(true)
		} else if !c.retry(w) && l.grouped {
			return
		}
	}
}

func (c *Call) retry(w *waiter) (served bool) {
	c.turn = turn{Writer: resp.Writer{V3: w.client.v3.Load()}, client: w.client, mayBlock: true, retrying: true}
	c.run(w.cmd, w.args)
	if c.commit(); !c.blocked {
		c.dismiss(w)
		c.answers = append(c.answers, answer{w.client.link, c.B, c.Position})
	}
	return !c.blocked
}

func (c *Call) sendAnswers() {
	for _, a := range c.answers {
		a.link.Resume(a.reply, a.position)
	}
	c.answers = slices.Delete(c.answers, 0, len(c.answers))
}

// serveOverdue tries every waiter, if a command could not serve some.
func (c *Call) serveOverdue() {
	if !c.srv.overdue.Load() || !c.enter(store.Everything, true) {
		return
	}
	c.srv.overdue.Store(false)
	for i := range c.srv.interests {
		c.ready = slices.AppendSeq(c.ready, maps.Keys(c.srv.interests[i].byKey))
	}
	c.leave()
}
