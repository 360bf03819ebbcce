package status

import (
	"math"
	"testing"
	"time"
)

func TestEveryPowerOfTwoIsAnInclusiveBound(t *testing.T) {
	for power := range 27 {
		var sizes, times Histogram
		sizes.Size(1 << power)
		sizes.Size(1<<power + 1)
		times.Time(time.Microsecond<<power, 1)
		times.Time(time.Microsecond<<power+time.Nanosecond, 1)
		for _, h := range []*Histogram{&sizes, &times} {
			var c Counts
			h.AddTo(&c)
			if c.UpTo(power) != 1 || c.UpTo(power+1) != 2 {
				t.Errorf("2^%d: %d values are up to it, and %d up to the next", power, c.UpTo(power), c.UpTo(power+1))
			}
		}
	}
}

func TestAQuantileIsWithin13Percent(t *testing.T) {
	for value := int64(1); value < 1<<32; value += value/50 + 1 {
		var c Counts
		c.Time(time.Duration(value) * time.Microsecond)
		if ratio := c.Quantile(0.5) / float64(value); math.Abs(ratio-1) > 0.13 {
			t.Errorf("%d µs is estimated as %v", value, c.Quantile(0.5))
		}
	}
}

func TestBothWaysOfCountingAgree(t *testing.T) {
	var h Histogram
	var direct, collected Counts
	for _, d := range []time.Duration{-time.Second, 0, 1500 * time.Nanosecond, time.Millisecond, 1000 * time.Hour} {
		h.Time(d, 2)
		direct.Time(d)
		direct.Time(d)
	}
	h.AddTo(&collected)
	if wantSum := uint64(2 * (2 + 1000 + 1000*time.Hour/time.Microsecond)); direct != collected || direct.Count() != 10 || direct.Sum != wantSum {
		t.Errorf("got %v and %v", direct, collected)
	}
}

func TestSinceLeavesOutEarlierValues(t *testing.T) {
	var c Counts
	c.Time(time.Second)
	earlier := c
	if got := c.Since(&earlier).Quantile(0.99); got != 0 {
		t.Errorf("the quantile of no values is %v", got)
	}
	c.Time(3 * time.Microsecond)
	if change := c.Since(&earlier); change.Count() != 1 || change.Sum != 3 || change.Quantile(0.99) != 3 {
		t.Errorf("got %v", change)
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	var h Histogram
	var c Counts
	if n := testing.AllocsPerRun(100, func() {
		h.Size(3)
		h.Time(time.Second, 1)
		c.Time(time.Second)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
