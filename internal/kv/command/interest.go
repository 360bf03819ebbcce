package command

import (
	"container/list"
	"math/bits"

	"github.com/carpooldb/carpool/internal/kv/store"
)

type dbKey struct {
	db  int
	key string
}

// interests are the watchers and waiters of one stripe's keys. That stripe's lock guards them.
type interests struct {
	byKey map[dbKey]*interest
	// reach has the stripes of the waiters that span several, and is only reset when the last of those leaves.
	reach    store.Mask
	spanning int
}

// An interest is the clients that watch a key, and those that wait for it.
type interest struct {
	watchers map[*Client]struct{}
	lines    []*line
}

// A line is the waiters that wish for the same thing, in the order they came.
type line struct {
	wish
	waiters list.List
}

func (s *Server) interestsOf(key dbKey) *interests {
	return &s.interests[store.StripeOf([]byte(key.key))]
}

// interest makes one if there is none. It needs the key's stripe.
func (s *Server) interest(key dbKey) *interest {
	all := s.interestsOf(key)
	if all.byKey == nil {
		all.byKey = map[dbKey]*interest{}
	}
	if all.byKey[key] == nil {
		all.byKey[key] = &interest{}
	}
	return all.byKey[key]
}

func (s *Server) dropIfUnwanted(key dbKey, in *interest) {
	if len(in.watchers)+len(in.lines) == 0 {
		delete(s.interestsOf(key).byKey, key)
	}
}

func (in *interest) line(w wish) *line {
	for _, l := range in.lines {
		if l.wish == w {
			return l
		}
	}
	in.lines = append(in.lines, &line{wish: w})
	return in.lines[len(in.lines)-1]
}

// span counts a waiter that comes, for a change of 1, or leaves, for -1.
func (s *Server) span(key dbKey, stripes store.Mask, change int) {
	if stripes&(stripes-1) == 0 {
		return
	}
	all := s.interestsOf(key)
	all.reach |= stripes
	if all.spanning += change; all.spanning == 0 {
		all.reach = 0
	}
}

// reach adds to stripes, which must be held, those that their waiters need.
func (s *Server) reach(stripes store.Mask) store.Mask {
	for rest := stripes; rest != 0; rest &= rest - 1 {
		stripes |= s.interests[bits.TrailingZeros64(uint64(rest))].reach
	}
	return stripes
}

// signal tells those with an interest in a key that it has changed.
func (c *Call) signal(db int, key []byte) {
	if c.srv.interested.Load() == 0 {
		return
	}
	if in := c.srv.interests[store.StripeOf(key)].byKey[dbKey{db, string(key)}]; in != nil && len(in.watchers)+len(in.lines) > 0 {
		c.alert(dbKey{db, string(key)}, in)
	}
}

// alert forgets the watchers, to whom a second change is no news.
func (c *Call) alert(key dbKey, in *interest) {
	for client := range in.watchers {
		client.disturbed.Store(true)
	}
	in.watchers = nil
	if len(in.lines) > 0 && (len(c.ready) == 0 || c.ready[len(c.ready)-1] != key) {
		c.ready = append(c.ready, key)
	}
}

// signalExisting signals every key that a database has. It needs every stripe.
func (c *Call) signalExisting(db int) {
	c.inDB(db, func() {
		for i := range c.srv.interests {
			for key, in := range c.srv.interests[i].byKey {
				if key.db == db && c.has([]byte(key.key)) {
					c.alert(key, in)
				}
			}
		}
	})
}
