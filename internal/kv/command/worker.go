package command

import (
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

const errInternal = resp.Error("ERR internal error")

// A worker is a goroutine, with a Call of its own, for commands that must not run on an event loop.
// Most scripts are short, so the loop waits up to maxLoopWait and takes the reply itself. If the command
// takes longer, or is a background one, the loop abandons the worker, which replies through Link.Resume and exits.
type worker struct {
	*Call
	jobs chan struct{}
	done chan struct{}
	// decided is set by whichever ends first, the command or the loop's wait. That decides who sends the reply.
	decided atomic.Bool
	timer   *time.Timer
}

func (c *Call) runOnWorker(cmd *command, args [][]byte) Outcome {
	client := c.client
	flags := cmd.flags
	if client.queue != nil {
		flags |= client.queue.flags | exclusive
	}
	if flags&exclusive != 0 {
		yields := !client.stalled && c.srv.globalLock.contended(c.tx.Now)
		if yields || !c.srv.globalLock.tryAcquire() {
			return Stalled
		}
	}
	if c.worker == nil {
		c.worker = &worker{Call: c.srv.newCall(c.counters), jobs: make(chan struct{}), done: make(chan struct{}), timer: time.NewTimer(maxLoopWait)}
		go c.worker.serve()
	}
	w := c.worker
	w.request = request{Writer: resp.Writer{B: w.B[:0], V3: c.V3}, client: client, cmd: cmd, args: cloneArgs(args), outOfMemory: c.outOfMemory}
	w.holdsGlobalLock = flags&exclusive != 0
	client.detached = true
	w.decided.Store(flags&background != 0)
	w.jobs <- struct{}{}
	if flags&background != 0 || !w.await() {
		c.Close()
		return Pending
	}
	c.B = append(c.B, w.B...)
	c.Position = max(c.Position, w.Position)
	client.detached = false
	w.B = reuse(w.B, maxKeptBuffer)
	c.Tick()
	return Done
}

// await waits up to maxLoopWait for the command to end. If it reports false, the worker will send the reply.
func (w *worker) await() bool {
	w.timer.Reset(maxLoopWait)
	defer w.timer.Stop()
	select {
	case <-w.done:
	case <-w.timer.C:
		if w.decided.CompareAndSwap(false, true) {
			return false
		}
		<-w.done
	}
	return true
}

// Close lets the Call's worker exit once it has finished its command.
func (c *Call) Close() {
	if c.worker != nil {
		close(c.worker.jobs)
		c.worker = nil
	}
}

func (w *worker) serve() {
	for range w.jobs {
		w.work()
		if w.decided.CompareAndSwap(false, true) {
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
	w.Tick()
	if w.holdsGlobalLock {
		w.srv.globalLock.since.Store(w.tx.Now)
	}
	w.tx.DB = w.client.db
	w.run(w.cmd, w.args)
	w.release()
	w.args = nil
}
