package batch

import (
	"testing"
	"time"
)

const lone = 200 * time.Microsecond

// A timeline runs batches of 20 lookups one after another.
type timeline struct {
	payoff
	now time.Duration
}

func newTimeline() *timeline {
	l := &timeline{}
	l.recordAlone(lone)
	return l
}

// run stops early at a pause, and reports whether there is one.
func (l *timeline) run(batches int, took time.Duration) bool {
	for i := 0; i < batches && !l.isPaused(l.now); i++ {
		l.now += took
		l.recordBatch(l.now, took, 20)
	}
	return l.isPaused(l.now)
}

func TestMergingGoesOnWhileItPays(t *testing.T) {
	expect(t, "paused when quick", newTimeline().run(100, 10*slowRequest), false)
	expect(t, "paused when as slow as one by one", newTimeline().run(100, 20*lone), false)
}

func TestSlowBatchesAreComparedWithALookupUnderTheSameLoad(t *testing.T) {
	l := newTimeline()
	for range 100 { // The server is overloaded, and so everything takes long.
		if l.needsComparison() {
			l.recordAlone(10 * time.Millisecond)
		}
		expect(t, "paused", l.run(1, 20*time.Millisecond), false)
	}
}

func TestMergingPausesForLongerEachTimeThatItIsSlower(t *testing.T) {
	l := newTimeline()
	for _, pause := range []time.Duration{minPause, 2 * minPause, 4 * minPause} {
		l.run(maxSlower, 60*lone)
		expect(t, "the pause", l.pausedUntil-l.now, pause)
		l.now += pause
	}
	l.run(goodStreak, lone)
	for range maxFailures {
		l.recordFailure(l.now, lone)
	}
	expect(t, "the pause after a good while", l.pausedUntil-l.now, minPause)
}

func TestOneStallPausesNothing(t *testing.T) {
	l := newTimeline()
	for range 2 * maxSlower { // They all end when a table's lock does.
		l.recordBatch(time.Second, time.Second, 20)
	}
	expect(t, "paused", l.isPaused(time.Second), false)
}

func TestAVerySlowBatchIsSeldomRepeated(t *testing.T) {
	l := newTimeline()
	l.run(3, time.Second)
	expect(t, "the pause", l.pausedUntil-l.now, pausePerBatchTime*time.Second)
}
