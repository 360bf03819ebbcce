package store

import (
	"math"
	"math/rand/v2"
	"time"
)

// An entry's record of use is the time of the last one. When uses are counted, its low byte is their logarithm.
const (
	tickMillis   = 16
	countMask    = 0xFF
	firstCount   = 5 // so that a new key is not the first to go
	countFactor  = 10
	countDecay   = time.Minute
	clockSkewMax = 1 << 12 // in ticks; loops read the clock at different moments
)

// Usage is what eviction goes by.
type Usage struct {
	Idle  time.Duration
	Count int
	Bytes int
}

// tick reads the real clock during a replay, or its keys would be the first to be evicted.
func (tx *Tx) tick() uint32 {
	if tx.Now == 0 {
		return uint32(time.Now().UnixMilli() / tickMillis)
	}
	return uint32(tx.Now / tickMillis)
}

func (tx *Tx) firstUse() uint32 {
	if tx.CountsUses.Load() {
		return tx.tick()&^countMask | firstCount
	}
	return tx.tick()
}

func (tx *Tx) idle(e entry) time.Duration {
	ticks := tx.tick() - e.use()
	if ticks > math.MaxUint32-clockSkewMax {
		return 0
	}
	return time.Duration(ticks) * tickMillis * time.Millisecond
}

func (tx *Tx) count(e entry) int { return max(int(e.use()&countMask)-int(tx.idle(e)/countDecay), 0) }

func (tx *Tx) touch(e entry) {
	if !tx.CountsUses.Load() {
		e.setUse(tx.tick())
		return
	}
	count := tx.count(e)
	if count < countMask && rand.IntN(max(count-firstCount, 0)*countFactor+1) == 0 {
		count++
	}
	e.setUse(tx.tick()&^countMask | uint32(count))
}

func (tx *Tx) usage(s *segment, e entry) Usage {
	u := Usage{Idle: tx.idle(e), Count: tx.count(e), Bytes: e.size() + 4}
	if e[0]&flagBoxed != 0 {
		u.Bytes += s.boxes[e.box()].bytes
	}
	return u
}

// SetUsage gives a key that exists its Count if uses are counted, and otherwise its Idle.
func (tx *Tx) SetUsage(key []byte, u Usage) {
	var at spot
	if tx.locate(&at, key); tx.CountsUses.Load() {
		at.entry.setUse(tx.tick()&^countMask | uint32(u.Count))
	} else {
		at.entry.setUse(tx.tick() - uint32(min(u.Idle.Milliseconds()/tickMillis, math.MaxUint32-clockSkewMax)))
	}
}

// A Sample is a key that was picked at random. It is valid until the command ends.
type Sample struct {
	Key       []byte
	DB        int
	ExpiresAt int64
	Usage
}

// Sample picks one of a stripe's keys in a database, or one that expires. It may have expired.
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
				return Sample{s.key(e), db, e.expiresAt(), tx.usage(s, e)}, true
			}
		}
	}
	return Sample{}, false
}
