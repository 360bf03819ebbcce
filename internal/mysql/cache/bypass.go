package cache

import "time"

const (
	// A hit waits for its check unless that would take longer than twice its query, and this much more.
	checkAllowance = 2 * time.Millisecond
	// A slowdown is forgotten this long after the latest read that showed it.
	slowdownLifetime = time.Second
)

// A slowdown is how much longer a node's queries take now than when their entries were filled.
//
// Reads that bypass the cache load the server, and a loaded server is slow to answer checks too. If a check were compared only
// with the time that the query took on a quiet server, the bypass would keep itself going for as long as the load lasted.
type slowdown struct {
	average    time.Duration
	measuredAt time.Duration
}

func (s *slowdown) current(now time.Duration) time.Duration {
	if now-s.measuredAt > slowdownLifetime {
		return 0
	}
	return s.average
}

// record bounds the sample, since one read may have waited long for a lock or for its client.
func (s *slowdown) record(now, sample time.Duration) {
	const weight = 8
	sample = min(max(sample, 0), maxCheckWait)
	s.average = s.current(now)
	s.average += (sample - s.average) / weight
	s.measuredAt = now
}

// isSlowerThanQuery reports whether the server would answer an entry's read much sooner than it would answer a check.
func (c *checker) isSlowerThanQuery(entry *Entry) bool {
	query := entry.took + c.slowdown.current(c.loop.Now())
	return c.delay() > 2*query+checkAllowance
}

// A Bypass is a read that goes to the server though the cache has its entry, because checking the binlog is too slow.
// The zero value stands for any other read.
type Bypass struct {
	reader  *Reader
	entry   *Entry
	beganAt time.Duration
}

// End records how long the read took.
func (b Bypass) End(now time.Duration) {
	if b.entry == nil {
		return
	}
	for i := range b.entry.proofs {
		checker := b.reader.checkers[b.entry.proofs[i].node]
		checker.slowdown.record(now, now-b.beganAt-b.entry.took)
	}
}
