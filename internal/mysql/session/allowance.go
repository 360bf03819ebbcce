package session

import (
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/netloop"
)

// ownShare is what a client may have without an allowance, so that usual work never waits for the unusual.
const ownShare = 256 << 10

// sharedLimit is the size of an allowance.
func sharedLimit(cfg *config.MySQL) int { return max(512<<20, 4*cfg.MaxPacket) }

// An allowance bounds the sum of all clients' bytes, since their own limits times max_clients fit no machine.
type allowance struct {
	taken atomic.Int64
	freed netloop.Signal
}

// resize changes one client's part to size, unless that would raise the sum past limit.
func (a *allowance) resize(part *int, size, limit int) bool {
	more := int64(size - *part)
	for more != 0 {
		taken := a.taken.Load()
		if more > 0 && taken+more > int64(limit) {
			return false
		}
		if a.taken.CompareAndSwap(taken, taken+more) {
			break
		}
	}
	if *part = size; more < 0 {
		a.freed.Broadcast()
	}
	return true
}
