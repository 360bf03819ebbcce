package status

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// buckets reach 2^26, which in microseconds is a minute. The last has all that is more.
const buckets = 28

// A Histogram counts sizes, or else durations. Bucket i has those above the last, up to 2^i or as many microseconds.
type Histogram struct {
	buckets [buckets]atomic.Uint64
	sum     atomic.Uint64
}

func (h *Histogram) add(value, sum, times uint64) {
	h.buckets[min(bits.Len64(max(value, 1)-1), buckets-1)].Add(times)
	h.sum.Add(sum * times)
}

// Size counts one.
func (h *Histogram) Size(n int) { h.add(uint64(n), uint64(n), 1) }

// Time counts a duration so many times.
func (h *Histogram) Time(d time.Duration, times int) {
	d = max(d, 0)
	h.add(uint64((d+time.Microsecond-1)/time.Microsecond), uint64((d+time.Microsecond/2)/time.Microsecond), uint64(times))
}

// AddTo adds its counts to a sum. Any goroutine may call it.
func (h *Histogram) AddTo(c *Counts) {
	for i := range h.buckets {
		c.Buckets[i] += h.buckets[i].Load()
	}
	c.Sum += h.sum.Load()
}

// Counts are a Histogram at one moment.
type Counts struct {
	Buckets [buckets]uint64
	Sum     uint64
}

// UpTo counts the values of at most 2^power.
func (c *Counts) UpTo(power int) (n uint64) {
	for _, count := range c.Buckets[:power+1] {
		n += count
	}
	return n
}

// Count counts all the values.
func (c *Counts) Count() uint64 { return c.UpTo(buckets - 1) }

// Since returns what has been counted after an earlier moment.
func (c *Counts) Since(earlier *Counts) *Counts {
	change := &Counts{Sum: c.Sum - earlier.Sum}
	for i := range c.Buckets {
		change.Buckets[i] = c.Buckets[i] - earlier.Buckets[i]
	}
	return change
}

// Quantile takes the values of a bucket to be spread evenly in proportion.
func (c *Counts) Quantile(share float64) float64 {
	rank := share * float64(c.Count())
	for i, count := range c.Buckets {
		if count > 0 && rank <= float64(count) {
			return math.Exp2(float64(i-1) + rank/float64(count))
		}
		rank -= float64(count)
	}
	return 0
}
