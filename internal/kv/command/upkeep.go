package command

import (
	"math/rand/v2"
	"time"

	"github.com/carpooldb/carpool/internal/kv/store"
)

const (
	// UpkeepInterval is how often Upkeep should be called. Each call spends up to upkeepTime on expired keys.
	UpkeepInterval = 100 * time.Millisecond
	upkeepTime     = UpkeepInterval / 4
)

// Upkeep does the periodic work, for a bounded time: it updates the statistics,
// deletes expired keys, serves missed waiters, and evicts down to the memory limit.
func (c *Call) Upkeep() {
	c.Tick()
	c.srv.notePeak()
	processed := c.srv.commandsProcessed()
	c.srv.opsPerSecond.Store(max(processed-c.srv.processed, 0) * int64(time.Second/UpkeepInterval))
	c.srv.processed = processed
	deadline := time.Now().Add(upkeepTime)
	c.client = &Client{}
	start := rand.IntN(store.Stripes)
	for due := store.AllStripes; due != 0 && time.Now().Before(deadline); {
		for i := range store.Stripes {
			stripe := (start + i) % store.Stripes
			if due&(1<<stripe) == 0 {
				continue
			}
			if !c.acquire(1<<stripe, false) {
				return
			}
			if !c.tx.Sweep(stripe) {
				due &^= 1 << stripe
			}
			c.release()
		}
	}
	c.serveMissedWaiters()
	deadline = deadline.Add(2 * upkeepTime)
	for c.srv.overLimit() && c.evict(0) && time.Now().Before(deadline) {
	}
}

// Used returns the memory of all keys and values.
func (s *Server) Used() int64 { return s.store.Used() }
