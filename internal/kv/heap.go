package kv

import (
	"runtime/debug"
	"runtime/metrics"
)

const (
	// The collector lets garbage grow to the size of what is live. Past this much, it is held to a quarter.
	freeGarbage  = 16 << 20
	minGCPercent = 25
	// Memory is handed back once the keys take this much less, and a fifth less, than at their peak.
	worthReturning = 4 << 20
	quietTicks     = 5
)

// A heapKeeper makes the process's size follow that of the values on the heap.
type heapKeeper struct {
	live       []metrics.Sample
	percent    int
	peak, last int64
	quiet      int
}

func newHeapKeeper() *heapKeeper {
	return &heapKeeper{live: []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, percent: 100}
}

func (h *heapKeeper) follow(used int64) {
	metrics.Read(h.live)
	live := int64(max(h.live[0].Value.Uint64(), 1))
	if percent := int(min(max(100*freeGarbage/live, minGCPercent), 100)); percent != h.percent {
		h.percent = percent
		debug.SetGCPercent(percent)
	}
	if h.quiet++; used < h.last-worthReturning/16 { // deletes are still under way
		h.quiet = 0
	}
	h.peak, h.last = max(h.peak, used), used
	if h.peak-used > max(worthReturning, h.peak/5) && h.quiet >= quietTicks {
		h.peak = used
		debug.FreeOSMemory()
	}
}
