package backend

import (
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A transaction that is to end later does so within about twice this time. Until then it keeps its metadata locks.
const maxEndDelay = time.Millisecond

// EndLater treats the connection's transaction as ended, and sends the statement that ends it together with the next
// command. That saves the server a wake-up. The transaction must have written and locked nothing, so that nothing is
// lost if the connection ends first.
func (c *Conn) EndLater(sql string) {
	c.unsentEnd = sql
	c.endedAt = c.stream.Loop().Now()
	c.End.Status &^= wire.StatusInTransaction | wire.StatusInReadOnly
}

func (c *Conn) sendEnd() {
	if sql := c.unsentEnd; sql != "" {
		c.unsentEnd = ""
		c.Pipeline(sql)
	}
}

// watchUnsentEnds makes sure that an idle connection's transaction ends, even if nobody borrows it. The caller holds the lock.
func (p *Pool) watchUnsentEnds(loop *netloop.Loop) {
	if p.watchesEnds {
		return
	}
	p.watchesEnds = true
	loop.Go(netloop.JobFunc(func(t *netloop.Task) {
		for more := true; more; {
			t.Sleep(maxEndDelay)
			var overdue []*Conn
			overdue, more = p.takeOverdueEnds(t.Loop().Now())
			for _, c := range overdue {
				t.Loop().Go(netloop.JobFunc(c.endNow))
			}
		}
	}))
}

// takeOverdueEnds borrows the idle connections whose transactions must end now, and reports whether others are to follow.
func (p *Pool) takeOverdueEnds(now time.Duration) (overdue []*Conn, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *Conn) bool {
		isOverdue := c.unsentEnd != "" && now-c.endedAt >= maxEndDelay
		if isOverdue {
			overdue = append(overdue, c)
		}
		return isOverdue
	})
	p.watchesEnds = slices.ContainsFunc(p.idle, func(c *Conn) bool { return c.unsentEnd != "" })
	return overdue, p.watchesEnds
}

func (c *Conn) endNow(t *netloop.Task) {
	if t.Adopt(c.stream.Conn) != nil { // It has closed.
		c.pool.freeSlot(t.Loop())
		return
	}
	c.stream.Pause()
	c.stream.SetTimeout(ownTimeout)
	c.sendEnd()
	_ = c.AwaitPipelined(t) // If this fails, the connection is closed.
	c.stream.SetTimeout(0)
	c.Release()
}
