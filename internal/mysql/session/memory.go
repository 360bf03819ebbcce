package session

import (
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/netloop"
)

// ownShare is what each client may use without counting against a memoryLimit, so that usual work never waits for
// the unusual.
const ownShare = 256 << 10

// sharedLimit is the size of a memoryLimit.
func sharedLimit(cfg *config.MySQL) int { return max(512<<20, 4*cfg.MaxPacket) }

// A memoryLimit bounds the sum of all clients' bytes, since their own limits times max_clients fit no machine.
type memoryLimit struct {
	taken atomic.Int64
	freed netloop.Signal
}

// resize changes one client's part to size, unless that would raise the sum past limit.
func (m *memoryLimit) resize(part *int, size, limit int) bool {
	more := int64(size - *part)
	for more != 0 {
		taken := m.taken.Load()
		if more > 0 && taken+more > int64(limit) {
			return false
		}
		if m.taken.CompareAndSwap(taken, taken+more) {
			break
		}
	}
	*part = size
	if more < 0 {
		m.freed.Broadcast()
	}
	return true
}
