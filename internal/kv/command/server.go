package command

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/carpooldb/carpool/internal/kv/persist"
	"github.com/carpooldb/carpool/internal/kv/script"
	"github.com/carpooldb/carpool/internal/kv/store"
)

// A Server is what all clients share.
type Server struct {
	settings
	// Host is the door. Storage is nil without a directory. Both are set before the first client comes.
	Host    Host
	Storage Storage

	store     store.Store
	table     table
	gate      gate
	interests [store.Stripes]interests
	// interested counts the clients that watch or wait.
	interested atomic.Int64
	// overdue is set if a command could not serve all whom it fed.
	overdue         atomic.Bool
	channels        channels
	scripts         *script.Engine
	slowLog         slowLog
	kept            sync.Map // the keys of database 0 that are never evicted
	started         time.Time
	peak, perSecond atomic.Int64
	processed       int64 // as of the latest Upkeep
	clientIDs       atomic.Int64

	mu       sync.Mutex
	counters []*counters
}

// A Host has the clients' connections.
type Host interface {
	// EachClient visits every client on that client's own goroutine, and waits. Only an aside command may call it.
	EachClient(visit func(*Client))
	// Clients counts those connected now, and all that ever were accepted or refused.
	Clients() (connected, accepted, refused int64)
	// Parameters returns the names and values, in turn, of those that only the file can set.
	Parameters() []string
	// Panicked reports a panic that was survived.
	Panicked(cause any)
}

// Storage keeps what commands do.
type Storage interface {
	// Append copies a record, which is whole or absent after a crash, and returns its position. It must not wait.
	Append(record []byte) uint64
	// Unstored is the latest position, or 0 if all are stored.
	Unstored() uint64
	// Err is why writes must be refused now, or nil.
	Err() error
	// Save begins to write a dump. frozen is closed once its contents are settled.
	Save() (frozen <-chan struct{}, result <-chan error, err error)
	// Compact begins to shorten the log.
	Compact() error
	Status() persist.Status
}

// settings are what CONFIG SET can change.
type settings struct {
	Password  atomic.Pointer[string]
	MaxMemory atomic.Int64 // 0 is no limit

	policy atomic.Pointer[policy]
	events atomic.Uint32
	// slowMicros is negative if nothing is slow.
	slowMicros, slowLength atomic.Int64
	busyMillis             atomic.Int64
}

// NewServer returns one with no keys.
func NewServer() *Server {
	s := &Server{table: newTable(), scripts: script.New(), started: time.Now()}
	s.gate.token = make(chan struct{}, 1)
	s.Password.Store(new(string))
	s.policy.Store(&policies[0])
	s.slowMicros.Store(10000)
	s.slowLength.Store(128)
	s.busyMillis.Store(5000)
	return s
}

// counters belong to one loop, so that no two cores share them.
type counters struct {
	commands                                []commandCounters // by id
	hits, misses, expired, evicted, changes atomic.Int64
	errors                                  atomic.Int64
	blocked                                 atomic.Int64 // now, once summed
}

type commandCounters struct{ calls, micros, rejected, failed atomic.Int64 }

func (s *Server) newCounters() *counters {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counters = append(s.counters, &counters{commands: make([]commandCounters, len(s.table.all))})
	return s.counters[len(s.counters)-1]
}

// total sums one counter over the loops.
func (s *Server) total(pick func(*counters) *atomic.Int64) (sum int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.counters {
		sum += pick(c).Load()
	}
	return sum
}
