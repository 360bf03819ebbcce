package faults

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// rushTime is how long paced clients run at full speed before a fault, and again after it has struck.
const rushTime = 100 * time.Millisecond

// A pacer counts the successes of one worker or reader, and lets it rest between turns.
// With -pace it rests longer, except while a fault is about to strike or the soak waits for its progress.
type pacer struct {
	succeeded atomic.Int64
	goal      atomic.Int64
	rushUntil atomic.Int64 // in Unix nanoseconds
	wake      chan struct{}
}

func newPacer() *pacer { return &pacer{wake: make(chan struct{}, 1)} }

// demand sets the goal to so many more successes.
func (p *pacer) demand(more int64) {
	p.goal.Store(p.succeeded.Load() + more)
	p.interrupt()
}

func (p *pacer) isBehind() bool { return p.succeeded.Load() < p.goal.Load() }

func (p *pacer) rush() {
	p.rushUntil.Store(time.Now().Add(2 * rushTime).UnixNano())
	p.interrupt()
}

// interrupt ends the rest that is under way, or else the next one.
func (p *pacer) interrupt() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// rest waits for about the paced time, but no less than the shortest. A client that is needed waits only the shortest.
// The wait varies, so that clients do not fall into step.
func (p *pacer) rest(ctx context.Context, shortest, paced time.Duration) {
	average := max(shortest, paced)
	if p.isBehind() || time.Now().UnixNano() < p.rushUntil.Load() {
		average = shortest
	}
	if average <= 0 {
		return
	}
	select {
	case <-time.After(average/2 + rand.N(average)):
	case <-p.wake:
	case <-ctx.Done():
	}
}
