package snapshot

import "sync/atomic"

// memory is how many transactions in a row must stay on their first nodes before a shape is forgotten.
const memory = 128

// Shapes remembers which first reads have led a transaction on to further nodes. A snapshot cannot be opened in the
// past, so the next transaction that begins with such a read opens one on every node at once. Every loop shares it.
// Shapes that share an entry only cost each other time.
type Shapes struct{ entries [4096]atomic.Int32 }

func (s *Shapes) entry(shape uint64) *atomic.Int32 { return &s.entries[shape%uint64(len(s.entries))] }

// NoteFurtherNode records that a transaction which began with a shape has read on a further node.
func (s *Shapes) NoteFurtherNode(shape uint64) { s.entry(shape).Store(memory) }

// Begin reports whether a transaction that begins with a shape is likely to read on further nodes.
func (s *Shapes) Begin(shape uint64) bool {
	entry := s.entry(shape)
	return entry.Load() > 0 && entry.Add(-1) >= 0
}
