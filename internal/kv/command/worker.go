package command

import (
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

const errInternal = resp.Error("ERR internal error")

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
	w.turn = turn{Writer: resp.Writer{B: w.B[:0], V3: c.V3}, client: client, cmd: cmd, args: cloneArgs(args), full: c.full}
	w.hasGate, client.detached = flags&exclusive != 0, true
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
	w.tx.DB = w.client.db
	w.run(w.cmd, w.args)
	w.leave()
	w.args = nil
}
