package status

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Values up to 8 have a bucket each, and each doubling after that has four. So the middle of a bucket is within
// 13% of its values, and every power of two is the upper bound of a bucket, as the Prometheus metrics need.
// The last bucket ends at 2^32, which in microseconds is over an hour, and also takes all that is larger.
const (
	stepBits = 2
	buckets  = 31 << stepBits
)

func bucketOf(value uint64) int {
	below := max(value, 1) - 1 // a bucket includes its upper bound
	shift := max(bits.Len64(below)-stepBits-1, 0)
	return min(shift<<stepBits+int(below>>shift), buckets-1)
}

func middleOf(bucket int) uint64 {
	shift := max(bucket>>stepBits-1, 0)
	upperBound := uint64(bucket-shift<<stepBits+1) << shift
	return upperBound - 1<<shift/2
}

// measure returns a duration's bucket, and its length to the nearest microsecond.
func measure(d time.Duration) (bucket int, microseconds uint64) {
	ns := uint64(max(d, 0))
	return bucketOf((ns + 999) / 1000), (ns + 500) / 1000
}

// Counts are a distribution of sizes, or of durations in microseconds. They belong to one goroutine.
type Counts struct {
	Buckets [buckets]uint64
	Sum     uint64
}

func (c *Counts) Time(d time.Duration) {
	bucket, microseconds := measure(d)
	c.Buckets[bucket]++
	c.Sum += microseconds
}

func (c *Counts) AddTo(total *Counts) {
	for i := range c.Buckets {
		total.Buckets[i] += c.Buckets[i]
	}
	total.Sum += c.Sum
}

// UpTo returns the number of values of at most 2^power.
func (c *Counts) UpTo(power int) (n uint64) {
	for _, count := range c.Buckets[:bucketOf(1<<power)+1] {
		n += count
	}
	return n
}

func (c *Counts) Count() uint64 { return c.UpTo(63) }

// Since returns what was counted after an earlier copy of c was taken.
func (c *Counts) Since(earlier *Counts) *Counts {
	change := &Counts{Sum: c.Sum - earlier.Sum}
	for i := range c.Buckets {
		change.Buckets[i] = c.Buckets[i] - earlier.Buckets[i]
	}
	return change
}

// Quantile estimates the value that the given share of values do not exceed. Without values it returns 0.
func (c *Counts) Quantile(share float64) float64 {
	rank := uint64(math.Ceil(share * float64(c.Count())))
	for i, count := range &c.Buckets {
		if count > 0 && rank <= count {
			return float64(middleOf(i))
		}
		rank -= count
	}
	return 0
}

// A Histogram collects Counts from any number of goroutines, without a lock.
type Histogram struct {
	buckets [buckets]atomic.Uint64
	sum     atomic.Uint64
}

func (h *Histogram) Size(n int) {
	h.buckets[bucketOf(uint64(n))].Add(1)
	h.sum.Add(uint64(n))
}

// Time counts a duration the given number of times.
func (h *Histogram) Time(d time.Duration, times int) {
	bucket, microseconds := measure(d)
	h.buckets[bucket].Add(uint64(times))
	h.sum.Add(microseconds * uint64(times))
}

func (h *Histogram) AddTo(total *Counts) {
	for i := range h.buckets {
		total.Buckets[i] += h.buckets[i].Load()
	}
	total.Sum += h.sum.Load()
}
