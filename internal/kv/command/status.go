package command

import (
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/status"
)

// Status leaves out what only the door knows. Counting keys takes each stripe's lock in turn.
func (s *Server) Status(countKeys bool) status.KV {
	kv := status.KV{
		Errors:  s.total(func(n *counters) *atomic.Int64 { return &n.errors }),
		Hits:    s.total(func(n *counters) *atomic.Int64 { return &n.hits }),
		Misses:  s.total(func(n *counters) *atomic.Int64 { return &n.misses }),
		Expired: s.total(func(n *counters) *atomic.Int64 { return &n.expired }),
		Evicted: s.total(func(n *counters) *atomic.Int64 { return &n.evicted }),
		Memory:  s.Used(), MaxMemory: s.MaxMemory.Load(), ByCommand: map[string]int64{},
	}
	for id, cmd := range s.table.all {
		if calls := s.total(func(n *counters) *atomic.Int64 { return &n.commands[id].calls }); calls > 0 {
			kv.ByCommand[cmd.name], kv.Commands = calls, kv.Commands+calls
		}
	}
	if countKeys {
		kv.Keys, kv.Expiring = s.store.Count()
	}
	if kv.Stores = s.Storage != nil; kv.Stores {
		files := s.Storage.Status()
		kv.DiskBytes, kv.FsyncTime, kv.Fsyncs = files.BaseBytes+files.LogBytes, files.Syncs, files.Syncs.Count()
		if err := s.Storage.Err(); err != nil {
			kv.Failure = err.Error()
		}
	}
	return kv
}
