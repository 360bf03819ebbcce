package backend

import (
	"fmt"
	"time"

	"github.com/carpooldb/carpool/internal/netloop"
)

// A KILL that reaches the server before its statement does nothing, so it is repeated at this interval.
const cancelInterval = 200 * time.Millisecond

// A cancellation is a task that sends KILL QUERY until the statement has ended.
type cancellation struct {
	task   *netloop.Task
	waiter *netloop.Task // the caller of AwaitCancel
	over   bool          // the statement has ended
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
			deadline := t.Loop().Now() + cancelInterval
			for !k.over && t.ParkUntil(deadline) {
			}
		}
	}))
}

// kill uses a second connection with c's account, since an account needs no privilege to kill its own statements.
func (c *Conn) kill(t *netloop.Task) error {
	return c.Server.own.withConn(t, Want{Profile: c.profile, Settings: ownSettings}, ownTimeout, func(other *Conn) error {
		_, err := other.Query(t, fmt.Sprintf("KILL QUERY %d", c.ID))
		return err
	})
}

// AwaitCancel waits until no KILL can hit the next statement.
func (c *Conn) AwaitCancel(t *netloop.Task) {
	for c.cancel != nil {
		c.cancel.over = true
		c.cancel.waiter = t
		c.cancel.task.Wake()
		t.Park()
	}
}
