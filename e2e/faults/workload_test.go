package faults

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	proxyCount   = 2
	workerCount  = 8
	soakAccounts = 200
	// Every worker has this many transfers acknowledged between one fault and the next.
	progressStep = 10
	// Every reader has this many answers in that time. The first may be to a read that began before the fault.
	readStep = 3
	// One transfer in so many is a single statement.
	singleOdds = 8
)

// A workload is workers that make transfers and readers that add up the money, each through one of the proxies.
type workload struct {
	workers [workerCount]worker
	readers []*reader
	lastID  atomic.Int64
	working sync.RWMutex // shared by the transfers and reads under way
	stopped atomic.Bool
	done    chan struct{}
}

type worker struct {
	*pacer
	lastFailure atomic.Pointer[attempt]
	attempts    []*attempt // its own until the workload is done
}

func startWorkload(t *testing.T, proxies []*proxy, kinds []readKind) *workload {
	w := &workload{done: make(chan struct{})}
	var running sync.WaitGroup
	for i := range w.workers {
		w.workers[i].pacer = newPacer()
		random := rand.New(rand.NewPCG(*seed, uint64(1+i)))
		running.Go(func() { w.work(t.Context(), &w.workers[i], proxies[i%len(proxies)], random) })
	}
	for _, kind := range kinds {
		for _, p := range proxies {
			r := &reader{readKind: kind, pacer: newPacer(), proxy: p, failures: map[uint16]int{}}
			w.readers = append(w.readers, r)
			running.Go(func() { w.keepReading(t, r) })
		}
	}
	go func() {
		running.Wait()
		close(w.done)
	}()
	t.Cleanup(func() { <-w.done })
	return w
}

func (w *workload) work(ctx context.Context, me *worker, p *proxy, random *rand.Rand) {
	for !w.stopped.Load() && ctx.Err() == nil {
		a := &attempt{transfer: randomTransfer(int(w.lastID.Add(1)), random)}
		w.working.RLock()
		a.answer, a.err = a.run(ctx, p.db)
		w.working.RUnlock()
		if me.attempts = append(me.attempts, a); a.err == nil {
			me.succeeded.Add(1)
			me.rest(ctx, 0, *pace)
			continue
		}
		me.lastFailure.Store(a)
		me.rest(ctx, pollInterval, *pace) // a dead proxy refuses at once, and spinning would starve its restart
	}
}

// rush returns while paced clients are running at full speed. A fault that found them all at rest would hit no commit.
func (w *workload) rush() {
	if *pace <= 0 {
		return
	}
	for i := range w.workers {
		w.workers[i].rush()
	}
	for _, r := range w.readers {
		if !r.dump {
			r.rush()
		}
	}
	time.Sleep(rushTime)
}

func randomTransfer(id int, random *rand.Rand) transfer {
	tr := transfer{id: id, payer: random.IntN(soakAccounts), amount: 1 + random.IntN(100), single: random.IntN(singleOdds) == 0}
	for tr.payee = tr.payer; tr.payee == tr.payer || tr.single && nodeOf(tr.payee) == nodeOf(tr.payer); {
		tr.payee = random.IntN(soakAccounts)
	}
	return tr
}

// awaitProgress waits for every worker and reader, so that neither a stuck session nor a stuck proxy goes unseen.
func (w *workload) awaitProgress(t *testing.T) {
	t.Helper()
	for i := range w.workers {
		w.workers[i].demand(progressStep)
	}
	for _, r := range w.readers {
		if !r.dump {
			r.demand(readStep)
		}
	}
	must(t, poll(t.Context(), func(context.Context) error {
		for i := range w.workers {
			if w.workers[i].isBehind() {
				return fmt.Errorf("worker %d makes no progress; its last failure: %v", i, cmp.Or(w.workers[i].lastFailure.Load(), &attempt{}).err)
			}
		}
		for _, r := range w.readers {
			if r.isBehind() {
				return fmt.Errorf("%s makes no progress; its last failure: %v", r.name, r.lastFailure.Load())
			}
		}
		return nil
	}))
}

// pause returns once no transfer or read is under way.
func (w *workload) pause() (resume func()) {
	w.working.Lock()
	return w.working.Unlock
}

// stop lets the transfers under way finish, and returns all that were tried.
func (w *workload) stop(t *testing.T) (attempts []*attempt) {
	w.stopped.Store(true)
	for _, r := range w.readers {
		r.interrupt() // The reader of dumps may be in a long rest.
	}
	receive(t, "the workers and readers to stop", w.done)
	for i := range w.workers {
		attempts = slices.Concat(attempts, w.workers[i].attempts)
	}
	return attempts
}
