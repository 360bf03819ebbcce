package load

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/carpooldb/carpool/internal/netloop"
)

// loginsAtOnce limits each thread's concurrent logins. More would overflow a server's listen queue.
const loginsAtOnce = 16

// A Group is the clients of one target.
type Group struct {
	ctx     context.Context
	round   context.Context // ends when the replies of a run are overdue
	plan    Plan
	opts    Options
	loops   *netloop.Group // nil if the clients share a pool
	pool    *goPool
	clients []*client
	threads []*threadStats
	opened  atomic.Int64
	stopped atomic.Bool
	release func() bool
}

// Connect connects the clients, which stop as soon as ctx ends.
func Connect(ctx context.Context, plan Plan, clients int, opts Options) (g *Group, err error) {
	g = &Group{ctx: ctx, plan: plan, opts: opts}
	threads := min(opts.Threads, clients)
	if plan.pool != nil {
		runtime.GOMAXPROCS(opts.Threads)
		g.pool, err = plan.pool(g)
	} else {
		runtime.GOMAXPROCS(opts.Threads + 2) // a loop keeps its processor while it waits
		g.loops, err = netloop.Start(netloop.Options{Loops: threads, NoDelay: true, Dedicated: true})
	}
	if err != nil {
		return nil, err
	}
	g.release = context.AfterFunc(ctx, g.stop)
	for range threads {
		t := &threadStats{Measurement: Measurement{Latency: NewHistogram()}, shared: g.pool != nil}
		g.threads = append(g.threads, t)
	}
	for i := range clients {
		one := &client{Group: g, stats: g.threads[i%threads], random: newRandom(), began: make([]time.Duration, opts.Window)}
		g.clients = append(g.clients, one)
		if g.pool != nil {
			one.protocol = &goClient{goPool: g.pool, generator: newGenerator(g.pool.Keys, one.random)}
		}
	}
	for from := 0; from < clients && g.pool == nil && g.KeepsConnections(); from += loginsAtOnce * threads {
		failures := make([]error, min(loginsAtOnce*threads, clients-from))
		g.each(from, from+len(failures), func(i int) { failures[i-from] = g.clients[i].connect() })
		if err = cmp.Or(ctx.Err(), cmp.Or(failures...)); err != nil {
			g.Close()
			return nil, err
		}
	}
	return g, nil
}

// each runs job concurrently for a range of clients, each on its own loop or goroutine, and waits for all.
func (g *Group) each(from, to int, job func(i int)) {
	var all sync.WaitGroup
	for i := from; i < to; i++ {
		if g.loops == nil {
			all.Go(func() { job(i) })
			continue
		}
		done := g.loops.Loops()[i%len(g.threads)].Spawn(func(t *netloop.Task) {
			g.clients[i].task = t
			job(i)
		})
		defer func() { <-done }()
	}
	all.Wait()
}

// Threads is the most cores that the clients can use.
func (g *Group) Threads() int { return len(g.threads) }

// KeepsConnections reports whether the clients' connections last from one run to the next.
func (g *Group) KeepsConnections() bool { return !g.opts.Reconnect && g.plan.replay == nil }

// Answered counts the replies since Connect. Any goroutine may call it.
func (g *Group) Answered() (n int64) {
	for _, t := range g.threads {
		n += t.live.Load()
	}
	return n
}

// Run sends requests for the duration, and waits for the last replies. Its Connections count since Connect.
func (g *Group) Run(duration time.Duration) Measurement { return g.run(duration, false) }

// WarmUp is Run for load that will not be counted. A replay does not finish its pass over the log.
func (g *Group) WarmUp(duration time.Duration) Measurement { return g.run(duration, true) }

func (g *Group) run(duration time.Duration, warmUp bool) Measurement {
	for _, t := range g.threads {
		t.Latency.Reset()
		t.Measurement = Measurement{Latency: t.Latency}
	}
	var cancel func()
	g.round, cancel = context.WithTimeout(g.ctx, duration+g.opts.Timeout)
	defer cancel()
	start := clock()
	var queue *sessionQueue
	if g.plan.replay != nil {
		queue = &sessionQueue{script: g.plan.replay.script, clients: len(g.clients), end: start + duration, warmUp: warmUp}
	}
	g.each(0, len(g.clients), func(i int) {
		if queue != nil {
			g.clients[i].replay(queue)
			return
		}
		s := schedule{next: start, end: start + duration}
		if g.opts.Rate > 0 {
			gap := float64(time.Second) / g.opts.Rate
			s.next = start + time.Duration(float64(i)*gap)
			s.interval = time.Duration(float64(len(g.clients)) * gap)
		}
		g.clients[i].run(s)
	})
	m := Measurement{Elapsed: max(clock()-start, duration), Connections: g.opened.Load(), Latency: NewHistogram()}
	for _, t := range g.threads {
		m.add(&t.Measurement)
	}
	if queue != nil {
		m.Outage = queue.outage
	}
	return m
}

// Close ends each connection as its protocol asks, so that the server logs no aborted ones.
func (g *Group) Close() {
	if g.release() && g.loops != nil {
		g.each(0, len(g.clients), func(i int) { g.clients[i].disconnect() })
	}
	g.stop()
	if g.pool != nil {
		_ = g.pool.Close() // nothing is left to lose
	}
}

func (g *Group) stop() {
	g.stopped.Store(true)
	if g.loops != nil {
		g.loops.Close()
	}
}

const longestLatency = 2 * time.Hour

// NewHistogram returns a histogram of nanoseconds, with three significant digits.
func NewHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(longestLatency), 3) }

// A Measurement is the outcome of one Run.
type Measurement struct {
	Elapsed time.Duration
	// Requests had the right reply. Of them, Misses read a key that has no value.
	Requests, Misses, Errors int64
	// Unsent counts the planned requests that had not been sent when the run ended.
	Unsent      int64
	Connections int64
	// Late sums how far idle clients overslept their planned times.
	Late       time.Duration
	FirstError error
	// Outage is set if a replay gave up within a pass, because the target could no longer be reached.
	Outage  error
	Latency *hdrhistogram.Histogram
}

// A threadStats is one thread's part of a Measurement.
type threadStats struct {
	Measurement
	mu     sync.Mutex
	shared bool // whether mu is needed; the clients of one event loop never run at once
	live   atomic.Int64
}

func (t *threadStats) lock() {
	if t.shared {
		t.mu.Lock()
	}
}

func (t *threadStats) unlock() {
	if t.shared {
		t.mu.Unlock()
	}
}

func (t *threadStats) record(latency time.Duration, times int64) {
	_ = t.Latency.RecordValues(int64(min(max(latency, 0), longestLatency)), times) // it is in range
}

func (t *threadStats) answered(latency time.Duration, err error) {
	if err != nil && err != errMiss { //nolint:errorlint // it is never wrapped, and this is the hot path
		t.failed(err)
		return
	}
	t.lock()
	t.Requests++
	if err != nil {
		t.Misses++
	}
	t.record(latency, 1)
	t.unlock()
}

// lost records a request that got no reply. Its wait counts, or a hang would not show in the latency.
func (t *threadStats) lost(waited time.Duration, err error) {
	t.failed(err)
	t.lock()
	defer t.unlock()
	t.record(waited, 1)
}

func (t *threadStats) failed(err error) {
	t.lock()
	defer t.unlock()
	t.Errors++
	t.FirstError = cmp.Or(t.FirstError, err)
}

func (m *Measurement) add(other *Measurement) {
	m.Requests += other.Requests
	m.Misses += other.Misses
	m.Errors += other.Errors
	m.Unsent += other.Unsent
	m.Late += other.Late
	m.Latency.Merge(other.Latency)
	m.FirstError = cmp.Or(m.FirstError, other.FirstError)
}
