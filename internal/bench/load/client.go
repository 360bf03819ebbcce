package load

import (
	"math/rand/v2"
	"time"

	"github.com/carpooldb/carpool/internal/netloop"
)

// retryPause keeps clients from spinning on a server that is down.
const retryPause = 50 * time.Millisecond

// A client asks and waits. It is a task with a link, or else a goroutine on a pool.
type client struct {
	*Crowd
	tally  *tally
	random *rand.Rand
	task   *netloop.Task
	link   *link
	talk   conversation

	// began is a ring: when each unanswered request was sent, or should have been.
	began           []time.Duration
	oldest, pending int
}

// A schedule is one client's part of a run. Without an interval it has no planned times.
type schedule struct{ next, interval, end time.Duration }

func (s *schedule) over(now time.Duration) bool { return now >= s.end || s.next >= s.end }

// take returns the time from which a request's latency counts.
func (s *schedule) take(now time.Duration) time.Duration {
	if s.interval == 0 {
		return now
	}
	s.next += s.interval
	return s.next - s.interval
}

func (c *client) connect() error {
	l, err := dial(c.task, &c.plan.target, c.opts.Window, c.opts.Timeout)
	if err != nil {
		return err
	}
	c.opened.Add(1)
	talk, err := c.plan.open(l, c.random)
	if err != nil {
		l.Abort(err)
		return err
	}
	l.SetTimeout(0)
	c.link, c.talk = l, talk
	return nil
}

func (c *client) hangUp() {
	if polite, ok := c.talk.(interface{ quit() }); ok && c.pending == 0 {
		polite.quit()
	}
	if c.link != nil {
		c.link.Close(netloop.ErrClosed)
		c.link, c.talk = nil, nil
	}
	c.oldest, c.pending = 0, 0
}

func (c *client) sleep(d time.Duration) {
	if c.task != nil {
		c.task.Sleep(d)
		return
	}
	select {
	case <-time.After(d):
	case <-c.ctx.Done():
	}
}

// watch sets one alarm for the whole run, which costs a request nothing.
func (c *client) watch(s *schedule) {
	if c.link != nil {
		c.link.task = c.task
		c.link.SetTimeout(max(s.end-clock(), 0) + c.opts.Timeout)
	}
}

func (c *client) run(s schedule) {
	c.watch(&s)
	now := clock()
	for !c.stopped.Load() && (c.pending > 0 || !s.over(now)) {
		if c.pending == 0 && s.next > now {
			c.sleep(s.next - now)
			now = clock()
			c.tally.lock()
			c.tally.Late += max(now-s.next, 0)
			c.tally.unlock()
			if now < s.next {
				continue
			}
		}
		now = c.exchange(&s, now)
	}
	if c.link != nil {
		c.link.SetTimeout(0)
	}
	c.countUnsent(s, now)
}

// exchange sends what is due and takes what has come. It returns the time.
func (c *client) exchange(s *schedule, now time.Duration) time.Duration {
	if c.talk == nil {
		if err := c.connect(); err != nil {
			c.tally.lost(clock()-s.take(now), err)
			c.sleep(retryPause)
			return clock()
		}
		c.watch(s)
	}
	for window := len(c.began); c.pending < window && s.next <= now && !s.over(now); c.pending++ {
		slot := c.oldest + c.pending
		if slot >= window {
			slot -= window
		}
		c.began[slot] = s.take(now)
		c.talk.send(slot)
	}
	// With room for the next planned request, no reply may hold it up.
	if s.interval > 0 && c.pending < len(c.began) && !s.over(now) && !c.link.AwaitInput(c.task, c.pass()+s.next-now) {
		return clock()
	}
	answered, slides := 0, c.link != nil && (c.plan.slides || s.interval > 0)
	for ; c.pending > 0 && (answered == 0 || !slides || len(c.link.Buffered()) > 0); answered++ {
		pass := c.pass()
		err := c.talk.receive(c.oldest)
		if answered == 0 || pass != c.pass() { // replies that came together share a reading of the clock
			now = clock()
		}
		if err != nil && err != errMiss && !isRefusal(err) { //nolint:errorlint // it is never wrapped
			for i := range c.pending {
				c.tally.lost(now-c.began[(c.oldest+i)%len(c.began)], err)
			}
			c.hangUp()
			c.sleep(retryPause)
			return clock()
		}
		c.tally.answered(now-c.began[c.oldest], err)
		if c.oldest, c.pending = c.oldest+1, c.pending-1; c.oldest == len(c.began) {
			c.oldest = 0
		}
	}
	if c.tally.live.Add(int64(answered)); c.opts.Reconnect {
		c.hangUp()
	}
	return now
}

func (c *client) pass() time.Duration {
	if c.task == nil {
		return 0
	}
	return c.task.Loop().Now()
}

// countUnsent gives them the wait that they have had so far, or else a stall at the end of a run would not show.
func (c *client) countUnsent(s schedule, now time.Duration) {
	if s.interval == 0 || s.next >= s.end {
		return
	}
	const mostSteps = 1000
	left := int64((s.end-s.next-1)/s.interval) + 1
	c.tally.lock()
	defer c.tally.unlock()
	c.tally.Unsent += left
	for step := left/mostSteps + 1; left > 0; left, s.next = left-step, s.next+time.Duration(step)*s.interval {
		c.tally.record(now-s.next, min(step, left))
	}
}
