package backend

import (
	"fmt"
	"time"

	"github.com/carpooldb/carpool/internal/netloop"
)

// A KILL that overtakes its statement does nothing, so it is repeated.
const cancelInterval = 200 * time.Millisecond

// A cancellation is a KILL QUERY on its way.
type cancellation struct {
	task, waiter *netloop.Task
	over         bool
}

// Cancel stops the statement that is running, if one is. Call AwaitCancel before sending another.
func (c *Conn) Cancel() {
	if c.cancel != nil || c.pending == 0 || c.Lost() {
		return
	}
	k := &cancellation{}
	c.cancel = k
	c.stream.Loop().Go(netloop.JobFunc(func(t *netloop.Task) {
		k.task = t
		defer func() {
			c.cancel = nil
			k.waiter.Wake()
		}()
		for !k.over && !c.Lost() {
			if err := c.kill(t); err != nil {
				c.Abort(fmt.Errorf("its statement could not be stopped: %w", err))
			}
			for deadline := t.Loop().Now() + cancelInterval; !k.over && t.ParkUntil(deadline); {
			}
		}
	}))
}

// kill logs in as c's own account, which needs no privilege for it.
func (c *Conn) kill(t *netloop.Task) error {
	return c.Server.own.lend(t, Want{Profile: c.profile, Settings: ownSettings}, ownTimeout, func(other *Conn) error {
		_, err := other.Query(t, fmt.Sprintf("KILL QUERY %d", c.ID))
		return err
	})
}

// AwaitCancel waits until no KILL can hit the next statement.
func (c *Conn) AwaitCancel(t *netloop.Task) {
	for c.cancel != nil {
		c.cancel.over, c.cancel.waiter = true, t
		c.cancel.task.Wake()
		t.Park()
	}
}
