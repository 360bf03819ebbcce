package load

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/netloop"
)

// loginsAtOnce is for each thread. More would overflow a server's queue of connections.
const loginsAtOnce = 16

// A Crowd is some clients of one target.
type Crowd struct {
	ctx     context.Context
	round   context.Context // ends when the replies of a run are overdue
	plan    Plan
	opts    Options
	group   *netloop.Group // or else
	pool    pool
	clients []*client
	tallies []*tally
	opened  atomic.Int64
	stopped atomic.Bool
	release func() bool
}

// Gather connects the clients. They stop at once when ctx ends.
func Gather(ctx context.Context, plan Plan, clients int, opts Options) (c *Crowd, err error) {
	c = &Crowd{ctx: ctx, plan: plan, opts: opts}
	threads := min(opts.Threads, clients)
	if plan.pool != nil {
		runtime.GOMAXPROCS(opts.Threads)
		c.pool, err = plan.pool(c)
	} else {
		runtime.GOMAXPROCS(opts.Threads + 2) // a loop keeps its processor while it waits
		c.group, err = netloop.Start(netloop.Options{Loops: threads, NoDelay: true, Dedicated: true})
	}
	if err != nil {
		return nil, err
	}
	c.release = context.AfterFunc(ctx, c.stop)
	for range threads {
		t := &tally{Measurement: Measurement{Latency: NewHistogram()}}
		if c.tallies = append(c.tallies, t); c.pool != nil {
			t.shared = new(sync.Mutex)
		}
	}
	for i := range clients {
		one := &client{Crowd: c, tally: c.tallies[i%threads], random: newRandom(), began: make([]time.Duration, opts.Window)}
		if c.clients = append(c.clients, one); c.pool != nil {
			one.talk = c.pool.join(one.random)
		}
	}
	for from := 0; from < clients && c.pool == nil && !opts.Reconnect; from += loginsAtOnce * threads {
		failures := make([]error, min(loginsAtOnce*threads, clients-from))
		c.each(from, from+len(failures), func(i int) { failures[i-from] = c.clients[i].connect() })
		if err = cmp.Or(ctx.Err(), cmp.Or(failures...)); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// each runs a job for some clients at once, each where it lives.
func (c *Crowd) each(from, to int, job func(i int)) {
	var all sync.WaitGroup
	for i := from; i < to; i++ {
		if c.group == nil {
			all.Go(func() { job(i) })
			continue
		}
		done := c.group.Loops()[i%len(c.tallies)].Spawn(func(t *netloop.Task) {
			c.clients[i].task = t
			job(i)
		})
		defer func() { <-done }()
	}
	all.Wait()
}

// Threads is the most cores that the clients can use.
func (c *Crowd) Threads() int { return len(c.tallies) }

// Answered counts replies since the crowd gathered. Any goroutine may call it.
func (c *Crowd) Answered() (n int64) {
	for _, t := range c.tallies {
		n += t.live.Load()
	}
	return n
}

// Run has the clients ask for so long, and waits for their last replies. Connections count since the crowd gathered.
func (c *Crowd) Run(duration time.Duration) Measurement {
	for _, t := range c.tallies {
		t.Latency.Reset()
		t.Measurement = Measurement{Latency: t.Latency}
	}
	var cancel func()
	c.round, cancel = context.WithTimeout(c.ctx, duration+c.opts.Timeout)
	defer cancel()
	start := clock()
	c.each(0, len(c.clients), func(i int) {
		s := schedule{next: start, end: start + duration}
		if c.opts.Rate > 0 {
			gap := float64(time.Second) / c.opts.Rate
			s.next, s.interval = start+time.Duration(float64(i)*gap), time.Duration(float64(len(c.clients))*gap)
		}
		c.clients[i].run(s)
	})
	m := Measurement{Elapsed: max(clock()-start, duration), Connections: c.opened.Load(), Latency: NewHistogram()}
	for _, t := range c.tallies {
		m.add(&t.Measurement)
	}
	return m
}

// Close says goodbye, so that a server logs no aborted connection.
func (c *Crowd) Close() {
	if c.release() && c.group != nil {
		c.each(0, len(c.clients), func(i int) { c.clients[i].hangUp() })
	}
	if c.stop(); c.pool != nil {
		_ = c.pool.Close() // nothing is left to lose
	}
}

func (c *Crowd) stop() {
	if c.stopped.Store(true); c.group != nil {
		c.group.Close()
	}
}
