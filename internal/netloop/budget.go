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
	cached        atomic.Int64
	stored, taken atomic.Int64
	// Of what is taken, lasting is that of Lasting claims, and blocked is held by tasks that wait for more.
	lasting, blocked atomic.Int64
	waiting          atomic.Int32 // the tasks in Reserve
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

// Limit is the memory of the whole process, or 0 if there is no limit.
func (b *Budget) Limit() int { return b.limit }

// SetStored says how much memory the data that the process keeps takes.
func (b *Budget) SetStored(bytes int64) { b.stored.Store(bytes) }

// SetCached says how much memory a cache may take, beside that.
func (b *Budget) SetCached(bytes int64) { b.cached.Store(bytes) }

// capacityFor returns what all claims together may take, if one of them is to have the given size.
func (b *Budget) capacityFor(size int) int {
	if b.limit == 0 {
		return math.MaxInt
	}
	capacity := max((b.limit-int(b.stored.Load()+b.cached.Load()))/3, minCapacity)
	if size > smallClaim {
		return capacity - capacity/8
	}
	return capacity
}

// Largest is the most that one claim can wait for. It leaves a margin for the small claims that come and go meanwhile.
func (b *Budget) Largest() int { return b.capacityFor(0)/4*3 - int(b.lasting.Load()) }

// Room is the most that a large claim could have now.
func (b *Budget) Room() int { return b.RoomFor(math.MaxInt) }

// RoomFor is how much a claim could grow now, if it is to have the given size.
func (b *Budget) RoomFor(size int) int { return max(b.capacityFor(size)-b.Taken(), 0) }

// Taken is the sum of all claims.
func (b *Budget) Taken() int { return int(b.taken.Load()) }

// A Claim is one connection's part of a Budget. It has a size, of which some is in use. One goroutine at a time may use it.
type Claim struct {
	Budget *Budget
	// Lasting is set if the memory may be kept while its connection is idle, so that it is no use to wait for it.
	Lasting    bool
	size, used int
}

func (c *Claim) Used() int { return c.used }

// Set says how much is in use, whether or not that fits, and gives back the rest.
func (c *Claim) Set(used int) {
	more := used - c.size
	c.used = used
	if more == 0 {
		return
	}
	c.Budget.taken.Add(int64(more))
	c.setSize(used)
	if more < 0 && c.Budget.waiting.Load() > 0 {
		c.Budget.freed.Broadcast()
	}
}

func (c *Claim) setSize(size int) {
	if c.Lasting {
		c.Budget.lasting.Add(int64(size - c.size))
	}
	c.size = size
}

// Use takes n more bytes, and reports false if there is no room now. A large claim does not overtake those that wait,
// unless it is Lasting, and so could not wait itself.
func (c *Claim) Use(n int) bool {
	if c.used+n > c.size {
		size := max(c.used+n, c.size+minGrowth)
		if size > smallClaim && !c.Lasting && c.Budget.waiting.Load() > 0 || !c.grow(size) {
			return false
		}
	}
	c.used += n
	return true
}

// Reserve waits until more bytes can be used: as many as most if the budget can ever spare those, and no fewer than
// least. It reports false at the deadline, if the task is interrupted, or once waiting is of no use.
//
// A task that holds memory waits only if it could go on without what other waiting tasks hold. So the last to wait can
// always go on, and there is no deadlock.
func (c *Claim) Reserve(t *Task, deadline time.Duration, least, most int) (reserved bool) {
	b := c.Budget
	held := int64(c.size)
	if c.used+most <= c.size || held > 0 && c.grow(c.used+most) {
		return true
	}
	var blockedBefore int
	if held > 0 {
		blockedBefore = int(b.blocked.Add(held) - held)
		defer b.freed.Broadcast()
		defer b.blocked.Add(-held)
	}
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	b.freed.Await(t, deadline, func() bool {
		size := min(c.used+most, max(b.Largest()-blockedBefore, smallClaim))
		// Those who hold memory go first. Otherwise new claims could fill the budget with work that cannot finish.
		hasTurn := held > 0 || size <= smallClaim || b.blocked.Load() == 0
		isFutile := size < c.used+least
		reserved = !isFutile && hasTurn && (size <= c.size || c.grow(size))
		return reserved || isFutile
	})
	return reserved
}

func (c *Claim) grow(size int) bool {
	b := c.Budget
	more := int64(size - c.size)
	for {
		taken := b.taken.Load()
		if taken+more > int64(b.capacityFor(size)) {
			return false
		}
		if b.taken.CompareAndSwap(taken, taken+more) {
			c.setSize(size)
			return true
		}
	}
}
