package command

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/carpooldb/carpool/internal/kv/store"
)

const (
	evictionSamples = 10
	// A command evicts so many keys, or twice its own size if that is more, and leaves the rest to Upkeep.
	evictionsPerCommand = 128
)

// A policy evicts the sample with the highest score.
type policy struct {
	name           string
	volatile, uses bool
	score          func(store.Sample) int64 // nil evicts nothing
}

func byIdle(s store.Sample) int64   { return int64(s.Idle) }
func byCount(s store.Sample) int64  { return -int64(s.Count) }
func byExpiry(s store.Sample) int64 { return -s.ExpiresAt }
func byChance(store.Sample) int64   { return rand.Int64() }

var policies = []policy{
	{name: "noeviction"},
	{name: "allkeys-lru", score: byIdle},
	{name: "allkeys-lfu", score: byCount, uses: true},
	{name: "allkeys-random", score: byChance},
	{name: "volatile-lru", score: byIdle, volatile: true},
	{name: "volatile-lfu", score: byCount, volatile: true, uses: true},
	{name: "volatile-random", score: byChance, volatile: true},
	{name: "volatile-ttl", score: byExpiry, volatile: true},
}

// SetEviction reports false if there is no such policy.
func (s *Server) SetEviction(name string) bool {
	i := slices.IndexFunc(policies, func(p policy) bool { return p.name == name })
	if i >= 0 {
		s.policy.Store(&policies[i])
		s.store.CountsUses.Store(policies[i].uses)
	}
	return i >= 0
}

// Keep exempts a key of database 0 from eviction.
func (s *Server) Keep(key string) { s.kept.Store(key, true) }

func (s *Server) keeps(key []byte) bool {
	_, kept := s.kept.Load(string(key))
	return kept
}

func (s *Server) overLimit() bool {
	limit := s.MaxMemory.Load()
	return limit > 0 && s.store.Used() > limit
}

// incoming is about how much a command may add.
func (c *Client) incoming(args [][]byte) (bytes int64) {
	if c.queue != nil {
		bytes = int64(c.queue.bytes)
	}
	return bytes + int64(totalBytes(args))
}

// makeRoom reports false if memory is over its limit and nothing can go. The Call must hold no stripe.
func (c *Call) makeRoom(incoming int64) bool {
	target := c.srv.Used() - 2*incoming
	for n := 0; c.srv.overLimit() && (n < evictionsPerCommand || c.srv.Used() > target); n++ {
		db, key, ok := c.chooseVictim(c.srv.policy.Load())
		if !ok {
			return false
		}
		if !c.enter(maskOf(key), true) {
			break // the command itself will stall
		}
		if c.tx.DB = db; c.tx.Delete(key) {
			c.counters.evicted.Add(1)
			c.dropped(db, key, evictedEvents, "evicted")
		}
		c.leave()
	}
	return true
}

func (c *Call) chooseVictim(p *policy) (db int, key []byte, found bool) {
	best, samples, start := int64(math.MinInt64), 0, rand.IntN(store.Stripes)
	for i := 0; i < store.Stripes && samples < evictionSamples && p.score != nil; i++ {
		stripe := (start + i) % store.Stripes
		c.lock(1 << stripe)
		for other := range store.Databases {
			s, ok := c.tx.Sample(stripe, other, p.volatile)
			if !ok || other == 0 && c.srv.keeps(s.Key) {
				continue
			}
			if samples++; !found || p.score(s) > best {
				best, db, key, found = p.score(s), other, append(key[:0], s.Key...), true
			}
		}
		c.unlock()
	}
	return db, key, found
}
