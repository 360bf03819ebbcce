package batch

import "time"

const (
	// After so many bad batches in a row, the next would be bad too, and only add to the server's work.
	maxFailures = 3
	maxSlower   = 8
	// A batch that has taken this long, and far longer than it should, counts as several.
	verySlow       = 50 * time.Millisecond
	verySlowWeight = 3
	// After so many batches that were not quick, one lookup runs alone, to show what that takes under the present load.
	batchesPerComparison = 4
	// A pause is twice as long as the one before, unless merging has worked well since.
	minPause, maxPause = 2 * time.Second, 5 * time.Minute
	goodStreak         = 64
	// A pause also lasts this many times as long as the batch that caused it.
	pausePerBatchTime = 100
)

// A payoff decides whether merging one queue's lookups is worth it. A server can choose a worse plan for many keys
// than for one. It also reads all the rows of a merged lookup's key, where alone it would stop at the LIMIT.
type payoff struct {
	// alone is about what a lookup has lately taken alone, and staleness counts the slow batches since one did.
	alone     time.Duration
	staleness int

	failures, slower, good int           // batches in a row
	slowerAt               time.Duration // when the latest slower one ended
	pause, pausedUntil     time.Duration
}

func (p *payoff) isPaused(now time.Duration) bool { return now < p.pausedUntil }

// needsComparison reports whether the next lookup should run alone.
func (p *payoff) needsComparison() bool { return p.staleness >= batchesPerComparison }

func (p *payoff) recordAlone(took time.Duration) {
	if p.alone == 0 {
		p.alone = took
	}
	p.alone = (p.alone + took) / 2
	p.staleness = 0
}

// recordBatch takes a batch that has answered its requests.
func (p *payoff) recordBatch(now, took time.Duration, requests int) {
	p.failures = 0
	oneByOne := time.Duration(requests) * p.alone
	if !isQuick(took, requests) {
		p.staleness++
	}
	switch {
	case isQuick(took, requests) || p.alone == 0 || took <= oneByOne*3/2:
		p.slower = 0
		p.good++
		return
	case now-took < p.slowerAt: // It ran beside the last, so one stall may have held up both.
		return
	case took > verySlow && took > 10*oneByOne:
		p.slower += verySlowWeight
		p.staleness = batchesPerComparison
	default:
		p.slower++
	}
	p.slowerAt = now
	if p.slower >= maxSlower {
		p.startPause(now, took)
	}
}

// recordFailure takes a batch after which most of its requests had to run alone.
func (p *payoff) recordFailure(now, took time.Duration) {
	p.failures++
	if p.failures >= maxFailures {
		p.startPause(now, took)
	}
}

func (p *payoff) startPause(now, took time.Duration) {
	if p.isPaused(now) { // This batch was sent before the pause began.
		return
	}
	if p.good >= goodStreak {
		p.pause = 0
	}
	p.pause = min(max(2*p.pause, minPause, pausePerBatchTime*took), maxPause)
	p.pausedUntil = now + p.pause
	p.good = 0
}
