package netloop

import (
	"math"
	"sync/atomic"
	"time"
)

// A Budget bounds the memory that all connections' work takes at once. Their own limits, times their number, would fit
// no machine. Any goroutine may use it.
//
// Work gets a third of the memory that stored data leaves. The rest is for garbage, for the copies that exist for a
// moment while a buffer grows, and for what is too small to count.
type Budget struct {
	limit         int // of the process; 0 is none
	stored, taken atomic.Int64
	// waiting counts the tasks in Reserve, and growing those of them that hold memory already.
	waiting, growing atomic.Int32
	freed            Signal
}

const (
	// Only claims of up to smallClaim may use the last eighth of a budget, so that usual work never waits for the unusual.
	smallClaim = 1 << 20
	// Stored data never leaves less than minCapacity, so that some of it can still be read and deleted.
	minCapacity = 16 << 20
	// A claim that is used bit by bit grows by at least minGrowth.
	minGrowth = 16 << 10
)

// SetStored says how much memory the data that the process keeps takes.
func (b *Budget) SetStored(bytes int64) { b.stored.Store(bytes) }

// capacityFor returns what all claims together may take, if one of them is to have the given size.
func (b *Budget) capacityFor(size int) int {
	if b.limit == 0 {
		return math.MaxInt
	}
	capacity := max((b.limit-int(b.stored.Load()))/3, minCapacity)
	if size > smallClaim {
		return capacity - capacity/8
	}
	return capacity
}

// Largest is the most that one claim can ever have.
func (b *Budget) Largest() int { return b.capacityFor(math.MaxInt) }

// Room is the most that a large claim could have now.
func (b *Budget) Room() int { return max(b.Largest()-b.Taken(), 0) }

// Taken is the sum of all claims.
func (b *Budget) Taken() int { return int(b.taken.Load()) }

// A Claim is one connection's part of a Budget. It has a size, of which some is in use. One goroutine at a time may use it.
type Claim struct {
	Budget     *Budget
	size, used int
}

func (c *Claim) Used() int { return c.used }

// Set says how much is in use, whether or not that fits, and gives back the rest.
func (c *Claim) Set(used int) {
	more := used - c.size
	c.size = used
	c.used = used
	if more != 0 {
		c.Budget.taken.Add(int64(more))
	}
	if more < 0 && c.Budget.waiting.Load() > 0 {
		c.Budget.freed.Broadcast()
	}
}

// Use takes n more bytes, and reports false if there is no room now. A large claim does not overtake those that wait.
func (c *Claim) Use(n int) bool {
	if c.used+n > c.size {
		size := max(c.used+n, c.size+minGrowth)
		if size > smallClaim && c.Budget.waiting.Load() > 0 || !c.grow(size) {
			return false
		}
	}
	c.used += n
	return true
}

// Reserve waits until n more bytes can be used. It reports false at the deadline, if the task is interrupted, or at
// once if they could never fit.
func (c *Claim) Reserve(t *Task, deadline time.Duration, n int) bool {
	b, size := c.Budget, c.used+n
	if size > b.capacityFor(size) {
		return false
	}
	// Those who hold memory go first. Otherwise new claims could fill the budget with work that cannot finish.
	holds := c.size > 0
	fits := func() bool {
		return size <= c.size || (holds || size <= smallClaim || b.growing.Load() == 0) && c.grow(size)
	}
	if fits() {
		return true
	}
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	if holds {
		b.growing.Add(1)
		defer b.freed.Broadcast()
		defer b.growing.Add(-1)
	}
	return b.freed.Await(t, deadline, fits)
}

func (c *Claim) grow(size int) bool {
	b, more := c.Budget, int64(size-c.size)
	for {
		taken := b.taken.Load()
		if taken+more > int64(b.capacityFor(size)) {
			return false
		}
		if b.taken.CompareAndSwap(taken, taken+more) {
			c.size = size
			return true
		}
	}
}
