package batch

import (
	"testing"
	"time"
)

const lone = 200 * time.Microsecond

func TestMergingGoesOnWhileItPays(t *testing.T) {
	for name, took := range map[string]time.Duration{"quick": 10 * slowRequest, "as slow as one by one": 20 * lone} {
		var p payoff
		p.recordAlone(lone)
		for range 100 {
			p.recordBatch(0, took, 20)
		}
		expect(t, name, p.isPaused(0), false)
	}
}

func TestSlowBatchesAreComparedWithALookupUnderTheSameLoad(t *testing.T) {
	var p payoff
	p.recordAlone(lone)
	for range 100 { // The server is overloaded, and so everything takes long.
		if p.needsComparison() {
			p.recordAlone(10 * time.Millisecond)
		}
		p.recordBatch(0, 20*time.Millisecond, 20)
	}
	expect(t, "paused", p.isPaused(0), false)
}

func TestMergingPausesForLongerEachTimeThatItIsSlower(t *testing.T) {
	var p payoff
	now := time.Duration(0)
	p.recordAlone(lone)
	for _, pause := range []time.Duration{minPause, 2 * minPause, 4 * minPause} {
		for i := 0; i < maxSlower && !p.isPaused(now); i++ {
			p.recordBatch(now, 60*lone, 20)
		}
		expect(t, "just before the end", p.isPaused(now+pause-1), true)
		now += pause
		expect(t, "at the end", p.isPaused(now), false)
	}
	for range goodStreak {
		p.recordBatch(now, lone, 20)
	}
	for range maxFailures {
		p.recordFailure(now, lone)
	}
	expect(t, "the pause after a good while", p.pausedUntil-now, minPause)
}

func TestAVerySlowBatchIsSeldomRepeated(t *testing.T) {
	var p payoff
	p.recordAlone(lone)
	p.recordBatch(0, time.Second, 20)
	expect(t, "paused after one, which a lock may have held up", p.isPaused(0), false)
	p.recordBatch(0, time.Second, 20)
	expect(t, "the pause", p.pausedUntil, pausePerBatchTime*time.Second)
}
