package load

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/carpooldb/carpool/internal/netloop"
)

// retryPause keeps clients from spinning on a server that is down.
const retryPause = 50 * time.Millisecond

// A client sends requests and waits for their replies. It is a task with its own connection, or a goroutine that uses a pool.
type client struct {
	*Group
	stats      *threadStats
	random     *rand.Rand
	task       *netloop.Task
	connection *connection
	protocol   protocol

	// began is a ring: when each unanswered request was sent, or should have been.
	began           []time.Duration
	oldest, pending int
}

// A schedule is when one client's requests are due in a run. With no interval, they are due at once.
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
	conn, err := dial(c.task, &c.plan.target, c.opts.Window, c.opts.Timeout)
	if err != nil {
		return err
	}
	c.opened.Add(1)
	protocol, err := c.plan.open(conn, c.random)
	if err != nil {
		conn.Abort(err)
		return err
	}
	conn.SetTimeout(0)
	c.connection, c.protocol = conn, protocol
	return nil
}

func (c *client) disconnect() {
	if quitter, ok := c.protocol.(interface{ quit() }); ok && c.pending == 0 {
		quitter.quit()
	}
	if c.connection != nil {
		c.connection.Close(netloop.ErrClosed)
		c.connection, c.protocol = nil, nil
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

// setRunTimeout sets one timeout for the whole run, so that no request has to set a timer.
func (c *client) setRunTimeout(s *schedule) {
	if c.connection != nil {
		c.connection.task = c.task
		c.connection.SetTimeout(max(s.end-clock(), 0) + c.opts.Timeout)
	}
}

func (c *client) run(s schedule) {
	c.setRunTimeout(&s)
	now := clock()
	for !c.stopped.Load() && (c.pending > 0 || !s.over(now)) {
		if c.pending == 0 && s.next > now {
			c.sleep(s.next - now)
			now = clock()
			c.stats.lock()
			c.stats.Late += max(now-s.next, 0)
			c.stats.unlock()
			if now < s.next {
				continue
			}
		}
		now = c.exchange(&s, now)
	}
	if c.connection != nil {
		c.connection.SetTimeout(0)
	}
	c.countUnsent(s, now)
}

// exchange sends the requests that are due, and reads the replies that have come. It returns the current time.
func (c *client) exchange(s *schedule, now time.Duration) time.Duration {
	if c.protocol == nil {
		if err := c.connect(); err != nil {
			c.stats.lost(clock()-s.take(now), err)
			c.sleep(retryPause)
			return clock()
		}
		c.setRunTimeout(s)
	}
	for window := len(c.began); c.pending < window && s.next <= now && !s.over(now); c.pending++ {
		slot := c.oldest + c.pending
		if slot >= window {
			slot -= window
		}
		c.began[slot] = s.take(now)
		c.protocol.send(slot)
	}
	// If the window has room, waiting for a reply must not delay the next planned request.
	if s.interval > 0 && c.pending < len(c.began) && !s.over(now) && !c.connection.AwaitInput(c.task, c.passTime()+s.next-now) {
		return clock()
	}
	answered := 0
	slidingWindow := c.connection != nil && (c.plan.slidingWindow || s.interval > 0)
	for ; c.pending > 0 && (answered == 0 || !slidingWindow || len(c.connection.Buffered()) > 0); answered++ {
		passTime := c.passTime()
		err := c.protocol.receive(c.oldest)
		if answered == 0 || passTime != c.passTime() { // replies that came together share a reading of the clock
			now = clock()
		}
		if err != nil && err != errMiss && !isBadReply(err) { //nolint:errorlint // it is never wrapped
			for i := range c.pending {
				c.stats.lost(now-c.began[(c.oldest+i)%len(c.began)], err)
			}
			c.disconnect()
			c.sleep(retryPause)
			return clock()
		}
		c.stats.answered(now-c.began[c.oldest], err)
		c.oldest++
		c.pending--
		if c.oldest == len(c.began) {
			c.oldest = 0
		}
	}
	c.stats.live.Add(int64(answered))
	if c.opts.Reconnect {
		c.disconnect()
	}
	return now
}

// passTime returns when the loop's current pass began, so it changes whenever the task has waited.
func (c *client) passTime() time.Duration {
	if c.task == nil {
		return 0
	}
	return c.task.Loop().Now()
}

// countUnsent records the planned requests that were never sent, with their wait so far. Otherwise a stall at the end
// of a run would not show in the latency.
func (c *client) countUnsent(s schedule, now time.Duration) {
	if s.interval == 0 || s.next >= s.end {
		return
	}
	const mostSteps = 1000
	left := int64((s.end-s.next-1)/s.interval) + 1
	c.stats.lock()
	defer c.stats.unlock()
	c.stats.Unsent += left
	for step := left/mostSteps + 1; left > 0; left -= step {
		c.stats.record(now-s.next, min(step, left))
		s.next += time.Duration(step) * s.interval
	}
}

// setupTimeout is how long each step of preparing or cleaning a target may take.
const setupTimeout = 10 * time.Second

var epoch = time.Now()

func clock() time.Duration { return time.Since(epoch) }

// A connection is read by one task, with Peek.
type connection struct {
	*netloop.Conn
	task   *netloop.Task
	target *Target
	window int
}

// Feed is never called, since the connection stays paused.
func (*connection) Feed([]byte) (int, error) { return 0, nil }
func (*connection) Closed(error)             {}

func dial(t *netloop.Task, target *Target, window int, timeout time.Duration) (c *connection, err error) {
	c = &connection{task: t, target: target, window: window}
	c.Conn, err = netloop.Dial(t, target.Address, timeout, c)
	if err != nil {
		return nil, err
	}
	c.SetTimeout(timeout)
	if target.TLS != nil && target.Scheme != "mysql" { // MySQL starts TLS during its login
		if err = c.StartTLS(t, tls.Client, target.TLS); err != nil {
			c.Abort(err)
		}
	}
	return c, err
}

// withSetupConnection runs a step of preparing or cleaning a target, on a connection of its own.
func withSetupConnection(ctx context.Context, target Target, job func(*connection) error) error {
	group, err := netloop.Start(netloop.Options{Loops: 1, NoDelay: true})
	if err != nil {
		return err
	}
	defer group.Close()
	defer context.AfterFunc(ctx, group.Close)()
	err = errors.New("it was cut short")
	<-group.Loops()[0].Spawn(func(t *netloop.Task) {
		var c *connection
		c, err = dial(t, &target, 1, setupTimeout)
		if err == nil {
			err = job(c)
		}
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
