package backend

import (
	"sync/atomic"
	"time"
)

// overdraftDelay is how long a borrower waits for an ordinary slot before it asks for the Overdraft, and then between tries.
const overdraftDelay = 10 * time.Millisecond

// An Overdraft keeps the pools of several nodes from deadlocking. Each pool can fill up with transactions that wait for
// a connection from another, and then none of them could finish. So one client at a time may take one connection beyond
// the limit of any pool. It keeps that right until it has given its connections back, and so it can always finish. The
// slots that it frees go first to the other clients that hold some, and each of those frees more.
type Overdraft struct{ owner atomic.Pointer[Holder] }

// A Holder stands for one client, which has a connection and wants another.
type Holder struct{ Overdraft *Overdraft }

func (h *Holder) takeOverdraft() bool {
	return h.Overdraft.owner.Load() == h || h.Overdraft.owner.CompareAndSwap(nil, h)
}

func (h *Holder) hasOverdraft() bool { return h != nil && h.Overdraft.owner.Load() == h }

// Finished says that the client holds at most one connection now.
func (h *Holder) Finished() {
	if h.hasOverdraft() {
		h.Overdraft.owner.Store(nil)
	}
}

// IsAwaited reports whether a client is waiting for a connection of c's pool.
func (c *Conn) IsAwaited() bool {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return len(c.pool.waiters) > 0
}
