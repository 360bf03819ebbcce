package faults

import (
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
	workerCount  = 8
	soakAccounts = 200
	// Every worker has this many transfers acknowledged between one fault and the next.
	progressStep = 10
	// One transfer in so many is a single statement.
	singleOdds = 8
)

// A workload is workers that make transfers, each through one of the proxies.
type workload struct {
	workers [workerCount]worker
	lastID  atomic.Int64
	working sync.RWMutex // shared by the transfers under way
	stopped atomic.Bool
	done    chan struct{}
}

type worker struct {
	acknowledged atomic.Int64
	lastFailure  atomic.Pointer[attempt]
	attempts     []*attempt // its own until the workload is done
}

func startWorkload(t *testing.T, proxies []*proxy) *workload {
	w := &workload{done: make(chan struct{})}
	var running sync.WaitGroup
	for i := range w.workers {
		random := rand.New(rand.NewPCG(*seed, uint64(1+i)))
		running.Go(func() { w.work(t.Context(), &w.workers[i], proxies[i%len(proxies)], random) })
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
			me.acknowledged.Add(1)
			continue
		}
		me.lastFailure.Store(a)
		time.Sleep(pollInterval) // a dead proxy refuses at once, and spinning would starve its restart
	}
}

func randomTransfer(id int, random *rand.Rand) transfer {
	tr := transfer{id: id, payer: random.IntN(soakAccounts), amount: 1 + random.IntN(100), single: random.IntN(singleOdds) == 0}
	for tr.payee = tr.payer; tr.payee == tr.payer || tr.single && nodeOf(tr.payee) == nodeOf(tr.payer); {
		tr.payee = random.IntN(soakAccounts)
	}
	return tr
}

// awaitProgress waits for every worker, so that neither a stuck session nor a stuck proxy goes unseen.
func (w *workload) awaitProgress(t *testing.T) {
	t.Helper()
	var goals [workerCount]int64
	for i := range goals {
		goals[i] = w.workers[i].acknowledged.Load() + progressStep
	}
	must(t, poll(t.Context(), func(context.Context) error {
		for i, goal := range goals {
			if w.workers[i].acknowledged.Load() < goal {
				return fmt.Errorf("worker %d makes no progress; its last failure: %+v", i, w.workers[i].lastFailure.Load())
			}
		}
		return nil
	}))
}

// pause returns once no transfer is under way.
func (w *workload) pause() (resume func()) {
	w.working.Lock()
	return w.working.Unlock
}

// stop lets the transfers under way finish, and returns all that were tried.
func (w *workload) stop(t *testing.T) (attempts []*attempt) {
	w.stopped.Store(true)
	receive(t, "the workers to stop", w.done)
	for i := range w.workers {
		attempts = slices.Concat(attempts, w.workers[i].attempts)
	}
	return attempts
}
