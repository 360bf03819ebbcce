package cache

import (
	"math/rand/v2"
	"slices"
	"time"
	"unique"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/binlog"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

const (
	// A read whose text and values have more bytes than this is not cached.
	maxReadBytes = 16 << 10
	// One hit in this many is compared with the server's answer.
	compareInterval = 512
	// A miss waits for at most maxFillsAwaited fills of its entry by others, and for this long in all.
	maxFillWait     = 30 * time.Second
	maxFillsAwaited = 2
)

// A Source says where a read gets its rows.
type Source interface {
	// Want describes the connection that the read would get on a node's primary.
	Want(node int) backend.Want
	// Tables appends the physical tables that it reads.
	Tables(t *netloop.Task, tables []Table) ([]Table, error)
}

// A Table is a physical table that a read needs.
type Table struct {
	Node int
	binlog.TableName
	// ByKey is set if the read needs only the rows that have its lookup's keys.
	ByKey bool
}

// A Reader is one loop's way into the cache.
type Reader struct {
	cache    *Cache
	checkers []*checker // by node
	payoffs  map[unique.Handle[string]]*payoff
	buffers  netloop.Spares[[]byte]
	// untilCompared counts down the hits.
	untilCompared int
}

// NewReader returns the reader for a loop.
func (c *Cache) NewReader(loop *netloop.Loop) *Reader {
	r := &Reader{cache: c, payoffs: map[unique.Handle[string]]*payoff{}, untilCompared: compareInterval}
	for _, f := range c.followers {
		r.checkers = append(r.checkers, &checker{loop: loop, follower: f})
	}
	return r
}

// Found is the outcome of Find.
type Found struct {
	Status plan.CacheStatus
	// Entry is set for plan.Hit.
	Entry *Entry
	// Fill is set for plan.Missed and plan.Compared. The caller must run the read into it, and then end it.
	Fill *Fill
	// Bypass must be ended once the read has run, if there is neither an Entry nor a Fill.
	Bypass Bypass
}

// Find returns the answer to a read, or else says what to do.
func (r *Reader) Find(t *netloop.Task, read *Read) Found {
	if !hasCacheableValues(read.Args) {
		return Found{Status: plan.CacheValues}
	}
	read.identify()
	payoff := r.payoffOf(read.key.form)
	deadline := t.Loop().Now() + maxFillWait
	for awaited := 0; ; awaited++ {
		entry, status := r.findEntry(t, read)
		if status == plan.Hit {
			payoff.countHit()
			return r.hit(t, read, entry)
		}
		if status == plan.BinlogBehind {
			return Found{Status: status, Bypass: Bypass{reader: r, entry: entry, beganAt: t.Loop().Now()}}
		}
		if status != plan.Missed {
			return Found{Status: status}
		}
		if !payoff.allowsFill(read.hash, t.Loop().Now()) {
			if entry != nil { // Being asked for would keep it in the cache.
				r.cache.entries.Invalidate(read.hash)
			}
			return Found{Status: plan.RarelyHit}
		}
		fill, status := r.newFill(t, read)
		if status == plan.JustChanged {
			payoff.countMiss(t.Loop().Now())
		}
		if fill == nil {
			return Found{Status: status}
		}
		other := fill.register()
		if other == nil || awaited == maxFillsAwaited || !other.await(t, deadline) {
			payoff.countMiss(t.Loop().Now())
			return Found{Status: plan.Missed, Fill: fill.start(t)}
		}
	}
}

// hasCacheableValues reports false for a TIME too, since a server may add today's date to it.
func hasCacheableValues(args *plan.Args) bool {
	isTime := func(p wire.Param) bool { return p.Type == wire.TypeTime }
	return args.Request().Size() <= maxReadBytes && !slices.ContainsFunc(args.Params, isTime)
}

func (r *Reader) payoffOf(form unique.Handle[string]) *payoff {
	p := r.payoffs[form]
	if p == nil {
		if len(r.payoffs) >= maxShapes {
			clear(r.payoffs)
		}
		p = &payoff{}
		r.payoffs[form] = p
	}
	return p
}

// findEntry may return an entry that is out of date, with the status plan.Missed.
func (r *Reader) findEntry(t *netloop.Task, read *Read) (*Entry, plan.CacheStatus) {
	entry, _ := r.cache.entries.GetIfPresent(read.hash)
	if entry == nil || !entry.answers(read) || !r.cache.hold(entry.proofs) {
		return entry, plan.Missed
	}
	for i := range entry.proofs {
		p := &entry.proofs[i]
		epoch, status := r.epochOn(t, read, p.node)
		if status != plan.Cacheable || epoch != p.epoch {
			return entry, status
		}
		if checker := r.checkers[p.node]; checker.isSlowerThanQuery(entry) {
			checker.probe()
			return entry, plan.BinlogBehind
		}
	}
	switch {
	case !r.catchUp(t, entry.proofs):
		return entry, plan.BinlogBehind
	case !r.cache.hold(entry.proofs):
		return entry, plan.Missed
	}
	return entry, plan.Hit
}

// hold reports whether no event so far has touched any of the proofs.
func (c *Cache) hold(proofs []proof) bool {
	for i := range proofs {
		if !proofs[i].holds(c.followers[proofs[i].node].current()) {
			return false
		}
	}
	return true
}

// epochOn returns that of the read's account on a node's primary.
func (r *Reader) epochOn(t *netloop.Task, read *Read, node int) (backend.Epoch, plan.CacheStatus) {
	h := r.cache.followers[node].current()
	if h == nil {
		return backend.Epoch{}, plan.NoBinlog
	}
	epoch, isKnown := h.server.Clients.Epoch(t, read.Source.Want(node))
	if !isKnown {
		return epoch, plan.AccountUnchecked
	}
	return epoch, plan.Cacheable
}

// catchUp reports whether the histories of the proofs have come to hold every commit that there was before the call.
func (r *Reader) catchUp(t *netloop.Task, proofs []proof) bool {
	const usualNodes = 8
	rounds := make([]uint64, 0, usualNodes)
	for i := range proofs {
		rounds = append(rounds, r.checkers[proofs[i].node].request())
	}
	deadline := t.Loop().Now() + maxCheckWait
	for i := range proofs {
		if !r.checkers[proofs[i].node].await(t, rounds[i], proofs[i].generation, deadline) {
			return false
		}
	}
	return true
}

// hit now and then has the read run after all, to compare its answer with the entry.
func (r *Reader) hit(t *netloop.Task, read *Read, entry *Entry) Found {
	r.untilCompared--
	if r.untilCompared > 0 {
		return Found{Status: plan.Hit, Entry: entry}
	}
	r.untilCompared = compareInterval/2 + rand.IntN(compareInterval) // A fixed interval could always meet the same one of a page's reads.
	fill := &Fill{reader: r, read: read, compared: entry}
	return Found{Status: plan.Compared, Fill: fill.start(t)}
}
