package store

import (
	"math"
	"math/rand/v2"
	"time"
)

// An entry's usage field is the time of its last use, in ticks. When uses are counted, the low byte is instead a counter that
// grows logarithmically and decays with time, as in Redis's LFU.
const (
	tickMillis   = 16
	countMask    = 0xFF
	firstCount   = 5 // so that a new key is not the first to go
	countFactor  = 10
	countDecay   = time.Minute
	clockSkewMax = 1 << 12 // in ticks; loops read the clock at different moments
)

// Usage is what eviction knows about a key.
type Usage struct {
	Idle  time.Duration
	Count int
	Bytes int
}

// tick returns the time in ticks. Now is 0 during a replay, and the real clock is read instead, or the replayed keys would be the
// first to be evicted.
func (tx *Tx) tick() uint32 {
	if tx.Now == 0 {
		return uint32(time.Now().UnixMilli() / tickMillis)
	}
	return uint32(tx.Now / tickMillis)
}

func (tx *Tx) firstUsage() uint32 {
	if tx.CountsUses.Load() {
		return tx.tick()&^countMask | firstCount
	}
	return tx.tick()
}

func (tx *Tx) idle(e entry) time.Duration {
	ticks := tx.tick() - e.usage()
	if ticks > math.MaxUint32-clockSkewMax {
		return 0
	}
	return time.Duration(ticks) * tickMillis * time.Millisecond
}

func (tx *Tx) count(e entry) int { return max(int(e.usage()&countMask)-int(tx.idle(e)/countDecay), 0) }

func (tx *Tx) touch(e entry) {
	if !tx.CountsUses.Load() {
		e.setUsage(tx.tick())
		return
	}
	count := tx.count(e)
	if count < countMask && rand.IntN(max(count-firstCount, 0)*countFactor+1) == 0 {
		count++
	}
	e.setUsage(tx.tick()&^countMask | uint32(count))
}

func (tx *Tx) usage(s *segment, e entry) Usage {
	u := Usage{Idle: tx.idle(e), Count: tx.count(e), Bytes: e.size() + 4}
	if e[0]&flagBoxed != 0 {
		u.Bytes += s.boxes[e.box()].bytes
	}
	return u
}

// SetUsage sets the Count of a key if uses are counted, and otherwise its Idle. It skips a negative value.
func (tx *Tx) SetUsage(key []byte, u Usage) {
	var at location
	switch counts := tx.CountsUses.Load(); {
	case counts && u.Count >= 0 && tx.locate(&at, key):
		at.entry.setUsage(tx.tick()&^countMask | uint32(u.Count))
	case !counts && u.Idle >= 0 && tx.locate(&at, key):
		at.entry.setUsage(tx.tick() - uint32(min(u.Idle.Milliseconds()/tickMillis, math.MaxUint32-clockSkewMax)))
	}
}

// A Sample is a key that was picked at random. It is valid until the command ends.
type Sample struct {
	Key       []byte
	ExpiresAt int64
	Usage
}

// Sample picks a random key of a stripe in a database. If volatile is set, it picks only among keys with an expiry. The key may
// have expired already.
func (tx *Tx) Sample(stripe, db int, volatile bool) (Sample, bool) {
	directory := tx.stripes[stripe].tables[db].directory
	start := int(rand.Uint32() >> 1)
	for i := range directory {
		s := directory[(start+i)%len(directory)]
		if s.count == 0 || volatile && s.volatile == 0 {
			continue
		}
		// An odd stride visits every slot, and favours no key for the gap before it.
		for at, stride := rand.IntN(len(s.slots)), rand.IntN(len(s.slots))|1; ; at = (at + stride) & (len(s.slots) - 1) {
			if s.slots[at] <= tombstone {
				continue
			}
			if e := s.entry(s.slots[at]); !volatile || e[0]&flagExpires != 0 {
				return Sample{s.key(e), e.expiresAt(), tx.usage(s, e)}, true
			}
		}
	}
	return Sample{}, false
}
