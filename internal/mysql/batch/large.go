package batch

import (
	"hash/maphash"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/plan"
)

const (
	// A lookup that finds more rows than this gains little from merging, and delays the others in its batch.
	manyRows     = 1000
	maxLargeKeys = 8192
	// A lookup with a LIMIT or an aggregate does not show how many rows its key has, unless it is merged again.
	largeKeyLifetime = 5 * time.Minute
)

// largeKeys remembers the keys of lookups that found very many rows. A key is forgotten when a lookup of it finds few.
type largeKeys struct {
	keys map[largeKey]time.Duration // until when
	seed maphash.Seed
}

type largeKey struct {
	queue *queue
	hash  uint64
}

func (l *largeKeys) key(q *queue, key *plan.Key) largeKey {
	return largeKey{q, key.Bits ^ maphash.Bytes(l.seed, key.Text())}
}

func (l *largeKeys) hasAny(q *queue, keys []plan.Key, now time.Duration) bool {
	for i := 0; i < len(keys) && len(l.keys) > 0; i++ {
		if l.keys[l.key(q, &keys[i])] > now {
			return true
		}
	}
	return false
}

func (l *largeKeys) record(q *queue, keys []plan.Key, rows uint64, now time.Duration) {
	if rows <= manyRows {
		for i := 0; i < len(keys) && len(l.keys) > 0; i++ {
			delete(l.keys, l.key(q, &keys[i]))
		}
		return
	}
	if l.keys == nil || len(l.keys)+len(keys) > maxLargeKeys {
		*l = largeKeys{keys: map[largeKey]time.Duration{}, seed: maphash.MakeSeed()}
	}
	for i := range keys {
		l.keys[l.key(q, &keys[i])] = now + largeKeyLifetime
	}
}
