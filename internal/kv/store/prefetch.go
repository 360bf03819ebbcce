package store

import (
	"unsafe"

	"github.com/carpooldb/carpool/internal/kv/offheap"
)

const (
	// MaxPrefetched is the most keys that Prefetch takes.
	MaxPrefetched = 32
	cacheLine     = 64
)

// Prefetch prefetches keys into the processor's cache. A lookup misses the cache twice, for the slot and then for the entry, and that
// is most of its cost. Here the misses of many keys overlap. Keys whose stripe is locked are skipped.
func (s *Store) Prefetch(db int, keys [][]byte) {
	var hashes [MaxPrefetched]uint64
	for i, key := range keys {
		hashes[i] = hashOf(key)
		s.tryVisit(db, hashes[i], (*segment).warmSlot)
	}
	for _, hash := range hashes[:len(keys)] {
		s.tryVisit(db, hash, (*segment).warmEntry)
	}
}

func (s *Store) tryVisit(db int, hash uint64, visit func(*segment, uint64)) {
	if stripe := &s.stripes[stripeOf(hash)]; stripe.TryLock() {
		if t := &stripe.tables[db]; t.directory != nil {
			visit(t.segmentOf(hash), hash)
		}
		stripe.Unlock()
	}
}

func (s *segment) warmSlot(hash uint64) { offheap.Prefetch(unsafe.Pointer(&s.slots[s.home(hash)])) }

// warmEntry prefetches the first entry with the hash's tag, or else the place where a new entry would go.
func (s *segment) warmEntry(hash uint64) {
	at := s.top
	for i := s.home(hash); s.slots[i] != emptySlot; i = (i + 1) & (len(s.slots) - 1) {
		if s.slots[i]&^offsetMask == uint32(hash)<<offsetBits {
			at = int(s.slots[i] & offsetMask * 4)
			break
		}
	}
	if at+cacheLine <= len(s.block.Bytes) {
		offheap.Prefetch(unsafe.Pointer(&s.block.Bytes[at]))
		offheap.Prefetch(unsafe.Pointer(&s.block.Bytes[at+cacheLine-1]))
	}
}
