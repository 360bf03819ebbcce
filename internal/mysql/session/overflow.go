package session

import "sync/atomic"

const (
	// maxOverflowing bounds the results that are on their way to files at once, so that each soon frees its connection.
	maxOverflowing = 2
	// overflowShares is the part of unread_max_disk that one result may take: a sixteenth.
	overflowShares = 16
)

// overflowUse is what the results of stalled clients take of the process.
type overflowUse struct {
	writing atomic.Int32
	bytes   atomic.Int64
}

// BeginOverflow lets the rest of a result go to a file, if that will free a connection for which another client waits.
// With the next three methods it implements stream.OverflowPolicy.
func (s *session) BeginOverflow() bool {
	if s.executor == nil || !s.executor.borrowsConns || s.generation.config.UnreadMaxDisk == 0 || !s.conns.AnyAwaited() {
		return false
	}
	if s.host.overflow.writing.Add(1) > maxOverflowing {
		s.EndOverflow()
		return false
	}
	return true
}

func (s *session) EndOverflow() { s.host.overflow.writing.Add(-1) }

func (s *session) TakeDisk(size, more int) bool {
	limit := s.generation.config.UnreadMaxDisk
	if s.host.overflow.bytes.Add(int64(more)) > int64(limit) || size+more > limit/overflowShares {
		s.FreeDisk(more)
		return false
	}
	return true
}

func (s *session) FreeDisk(size int) { s.host.overflow.bytes.Add(-int64(size)) }
