package load

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const longestLatency = 2 * time.Hour

// NewHistogram is for nanoseconds, to three digits.
func NewHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(longestLatency), 3) }

// A Measurement is one run of a crowd.
type Measurement struct {
	Elapsed time.Duration
	// Requests had the right reply. Of them, Misses read a key that has no value.
	Requests, Misses, Errors int64
	// Unsent were planned, and still waited for their client at the end.
	Unsent      int64
	Connections int64
	// Late sums how far idle clients overslept their planned times.
	Late       time.Duration
	FirstError error
	Latency    *hdrhistogram.Histogram
}

// A tally is one thread's part of a Measurement.
type tally struct {
	Measurement
	shared *sync.Mutex // nil on a loop
	live   atomic.Int64
}

func (t *tally) lock() {
	if t.shared != nil {
		t.shared.Lock()
	}
}

func (t *tally) unlock() {
	if t.shared != nil {
		t.shared.Unlock()
	}
}

func (t *tally) record(latency time.Duration, times int64) {
	_ = t.Latency.RecordValues(int64(min(max(latency, 0), longestLatency)), times) // it is in range
}

func (t *tally) answered(latency time.Duration, err error) {
	if err != nil && err != errMiss { //nolint:errorlint // it is never wrapped, and this is the hot path
		t.failed(err)
		return
	}
	t.lock()
	if t.Requests++; err != nil {
		t.Misses++
	}
	t.record(latency, 1)
	t.unlock()
}

// lost counts the wait of a request that got no reply, or else a hang would not show in the latency.
func (t *tally) lost(waited time.Duration, err error) {
	t.failed(err)
	t.lock()
	defer t.unlock()
	t.record(waited, 1)
}

func (t *tally) failed(err error) {
	t.lock()
	defer t.unlock()
	if t.Errors++; t.FirstError == nil {
		t.FirstError = err
	}
}

func (m *Measurement) add(other *Measurement) {
	m.Requests, m.Misses, m.Errors = m.Requests+other.Requests, m.Misses+other.Misses, m.Errors+other.Errors
	m.Unsent, m.Late = m.Unsent+other.Unsent, m.Late+other.Late
	if m.Latency.Merge(other.Latency); m.FirstError == nil {
		m.FirstError = other.FirstError
	}
}
