package command

import (
	"context"

	"github.com/carpooldb/carpool/internal/kv/store"
)

func (c *Call) lock(stripes store.Mask) {
	c.tx.Lock(stripes)
	c.locked = true
}

func (c *Call) unlock() {
	c.tx.Unlock()
	c.locked = false
}

// lockWithWaiters also takes the stripes that a write needs to serve whomever it feeds.
func (c *Call) lockWithWaiters(stripes store.Mask) {
	if c.lock(stripes); c.srv.interested.Load() == 0 {
		return
	}
	wider := c.srv.reach(stripes)
	if wider == stripes {
		return
	}
	c.unlock()
	if c.lock(wider); c.srv.reach(wider) != wider { // waiters may feed others in turn
		c.unlock()
		c.lock(store.Everything)
	}
}

// enter takes stripes for a command. It reports false, holding nothing, if a script is taking long.
func (c *Call) enter(stripes store.Mask, writing bool) bool {
	for {
		if writing {
			c.lockWithWaiters(stripes)
		} else {
			c.lock(stripes)
		}
		if stripes == 0 || c.hasGate || !c.srv.gate.held.Load() {
			return true
		}
		c.unlock()
		if c.hasGate = c.srv.gate.take(); !c.hasGate {
			return false
		}
		c.Tick()
	}
}

// enterAlone waits to keep every other command out, until ctx ends. It is not for a loop.
func (c *Call) enterAlone(ctx context.Context) error {
	select {
	case c.srv.gate.token <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	c.srv.gate.held.Store(true)
	c.hasGate = true
	return nil
}

// leave logs the effects and serves the waiters while the keys are still held, so that both keep the order of events.
func (c *Call) leave() {
	if c.commit(); len(c.ready) > 0 {
		c.serveWaiters()
	}
	if c.unlock(); c.hasGate {
		c.hasGate = false
		c.srv.gate.release()
	}
	if len(c.answers) > 0 {
		c.sendAnswers()
	}
}
