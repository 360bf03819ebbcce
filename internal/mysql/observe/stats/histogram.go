package stats

import (
	"math"
	"math/bits"
	"time"
)

// Each doubling from 1 µs to over an hour has four buckets, so a bucket's middle is within 13% of its values.
const (
	fineBits  = 2
	doublings = 31
)

type histogram [doublings << fineBits]uint64

func (h *histogram) add(d time.Duration) {
	us := uint64(max(d, 0) / time.Microsecond)
	shift := max(bits.Len64(us)-fineBits-1, 0)
	h[min(shift<<fineBits+int(us>>shift), len(h)-1)]++
}

// quantile takes the number of values in h.
func (h *histogram) quantile(share float64, count uint64) time.Duration {
	rank, i := uint64(math.Ceil(share*float64(count))), 0
	for seen := h[0]; seen < rank && i < len(h)-1; seen += h[i] {
		i++
	}
	shift := max(i>>fineBits-1, 0)
	least := (i - shift<<fineBits) << shift
	return time.Duration(least+1<<shift/2) * time.Microsecond
}
