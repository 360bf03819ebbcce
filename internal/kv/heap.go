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
	// So it is when the process falls quiet after allocating this much, and a fifth of what is live.
	worthCollecting = 64 << 20
	// A tick is quiet if less than this was deleted, or allocated.
	noise      = 256 << 10
	quietTicks = 5
)

// A heapKeeper makes the process's size follow that of the values on the heap.
type heapKeeper struct {
	samples []metrics.Sample
	percent int

	peak, used                   int64
	allocated, allocatedAtReturn int64
	sinceDeletes, sinceBusy      int // in ticks
}

func newHeapKeeper() *heapKeeper {
	return &heapKeeper{samples: []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}, percent: 100}
}

func (h *heapKeeper) follow(used int64) {
	metrics.Read(h.samples)
	live, allocated := int64(max(h.samples[0].Value.Uint64(), 1)), int64(h.samples[1].Value.Uint64())
	if percent := int(min(max(100*freeGarbage/live, minGCPercent), 100)); percent != h.percent {
		h.percent = percent
		debug.SetGCPercent(percent)
	}
	if h.sinceDeletes++; used < h.used-noise {
		h.sinceDeletes = 0
	}
	if h.sinceBusy++; allocated > h.allocated+noise {
		h.sinceBusy = 0
	}
	h.peak, h.used, h.allocated = max(h.peak, used), used, allocated
	if h.sinceDeletes >= quietTicks && h.peak-used > max(worthReturning, h.peak/5) ||
		h.sinceBusy >= quietTicks && allocated-h.allocatedAtReturn > max(worthCollecting, live/5) {
		h.peak, h.allocatedAtReturn = used, allocated
		debug.FreeOSMemory()
	}
}
