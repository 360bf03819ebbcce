package command

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
)

// patience is how long a loop waits for a script, before it serves its other clients.
const patience = 5 * time.Millisecond

// StallPause is how soon a command that is Stalled should be tried again.
const StallPause = 5 * time.Millisecond

const errInternal = resp.Error("ERR internal error")

// The gate keeps all other commands out while a script runs. A script cannot hold the stripes
// for that, since then no loop would be free to hear SCRIPT KILL. A command looks at the gate
// once it has its stripes, so it runs wholly before the script's first use of them, or not at all.
type gate struct {
	turn chan struct{}
	held atomic.Bool
	// since is when the running script began, in Unix milliseconds, or 0.
	since atomic.Int64
	// missedAt is when a command last gave up waiting for it.
	missedAt atomic.Int64

	mu       sync.Mutex
	unserved []dbKey // became ready while it was held
}

// contested reports whether a command that has waited is about to try again, so that a new script should let it go first.
func (g *gate) contested(now int64) bool { return now-g.missedAt.Load() <= 2*StallPause.Milliseconds() }

func (g *gate) take() (taken bool) {
	defer func() {
		if !taken {
			g.missedAt.Store(time.Now().UnixMilli())
		}
	}()
	select {
	case g.turn <- struct{}{}:
	default:
		if since := g.since.Load(); since != 0 && time.Since(time.UnixMilli(since)) > patience+time.Millisecond {
			return false
		}
		select {
		case g.turn <- struct{}{}:
		case <-time.After(patience):
			return false
		}
	}
	g.held.Store(true)
	return true
}

func (g *gate) release() {
	g.since.Store(0)
	g.held.Store(false)
	<-g.turn
}

func (s *Server) busy() bool {
	since := s.gate.since.Load()
	return since != 0 && time.Now().UnixMilli()-since > s.busyMillis.Load()
}

func (c *Call) lock(stripes store.Mask) {
	c.tx.Lock(stripes)
	c.locked = true
}

func (c *Call) unlock() {
	c.tx.Unlock()
	c.locked = false
}

// enter takes stripes for a command. It reports false, holding nothing, if a script is taking long.
func (c *Call) enter(stripes store.Mask) bool {
	if c.lock(stripes); stripes == 0 || !c.srv.gate.held.Load() {
		return true
	}
	c.unlock()
	if c.hasGate = c.srv.gate.take(); c.hasGate {
		c.Tick()
		c.lock(stripes)
	}
	return c.hasGate
}

// enterAlone waits to keep every other command out, until ctx ends. It is not for a loop.
func (c *Call) enterAlone(ctx context.Context) error {
	select {
	case c.srv.gate.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	c.srv.gate.held.Store(true)
	c.hasGate = true
	return nil
}

// leave stores the effects while their keys are still held, so that the log has them in the order they happened.
func (c *Call) leave() {
	if len(c.effects) > 0 {
		c.store()
	}
	if c.mayHaveWritten && !c.wrote && c.logging() { // its reply vouches for the write that left it nothing to do
		c.Position = max(c.Position, c.srv.Storage.Unstored())
	}
	c.mayHaveWritten = false
	if c.unlock(); c.hasGate {
		c.hasGate = false
		c.srv.gate.release()
		c.ready = append(c.ready, c.srv.gate.takeUnserved()...)
	}
	if len(c.ready) > 0 && !c.retrying {
		c.serveWaiters()
	}
}

func (g *gate) takeUnserved() (keys []dbKey) {
	g.mu.Lock()
	defer g.mu.Unlock()
	keys, g.unserved = g.unserved, nil
	return keys
}

// A worker is a goroutine for the commands that must not run on a loop.
type worker struct {
	*Call
	jobs chan struct{}
	done chan struct{}
	// claimed is set by whichever comes first: the end of the command, or the end of the loop's wait for it.
	claimed atomic.Bool
	timer   *time.Timer
}

func (c *Call) detach(cmd *command, args [][]byte) Outcome {
	flags := cmd.flags
	if c.client.queue != nil {
		flags |= c.client.queue.flags | exclusive
	}
	if flags&exclusive != 0 && (!c.client.stalled && c.srv.gate.contested(c.tx.Now) || !c.srv.gate.take()) {
		return Stalled
	}
	if c.worker == nil {
		c.worker = &worker{Call: c.srv.newCall(c.counters), jobs: make(chan struct{}), done: make(chan struct{}), timer: time.NewTimer(patience)}
		go c.worker.serve()
	}
	w, client := c.worker, c.client
	w.client, w.cmd, w.args, w.full, w.hasGate = client, cmd, cloneArgs(args), c.full, flags&exclusive != 0
	w.Writer, w.Position, w.wrote, client.detached = resp.Writer{B: w.B[:0], V3: c.V3}, 0, false, true
	w.claimed.Store(flags&aside != 0)
	if w.jobs <- struct{}{}; flags&aside == 0 && w.await() {
		c.B, c.Position, client.detached = append(c.B, w.B...), max(c.Position, w.Position), false
		if c.Tick(); cap(w.B) > maxKeptBuffer {
			w.B = nil
		}
		return Done
	}
	c.Close()
	return Away
}

// await reports false if the command is left to finish by itself.
func (w *worker) await() bool {
	w.timer.Reset(patience)
	defer w.timer.Stop()
	select {
	case <-w.done:
	case <-w.timer.C:
		if w.claimed.CompareAndSwap(false, true) {
			return false
		}
		<-w.done
	}
	return true
}

// Close ends the Call's goroutine, once that is idle.
func (c *Call) Close() {
	if c.worker != nil {
		close(c.worker.jobs)
		c.worker = nil
	}
}

func (w *worker) serve() {
	for range w.jobs {
		if w.work(); w.claimed.CompareAndSwap(false, true) {
			w.done <- struct{}{}
		} else {
			w.client.link.Resume(w.B, w.Position)
		}
	}
}

func (w *worker) work() {
	defer func() {
		if cause := recover(); cause != nil {
			w.srv.Host.Panicked(cause)
			w.Recover()
			w.B = w.B[:0]
			w.Fail(errInternal)
		}
	}()
	if w.Tick(); w.hasGate {
		w.srv.gate.since.Store(w.tx.Now)
	}
	w.tx.DB, w.mayBlock = w.client.db, false
	w.run(w.cmd, w.args)
	w.leave()
}
