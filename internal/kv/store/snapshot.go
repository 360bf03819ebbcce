package store

import (
	"io"
	"iter"
	"sync"
	"sync/atomic"
)

// An Encoder appends some keys of one database. It runs under their stripe's lock, on any goroutine.
type Encoder func(dst []byte, db int, keys iter.Seq2[[]byte, Item]) []byte

// A Snapshot is the store as it was at one moment. Redis forks to get one, which Go cannot do. Instead, a write to a segment that
// the snapshot has not yet saved encodes that segment first.
type Snapshot struct {
	store  *Store
	encode Encoder
	parts  []part

	ended atomic.Bool // writing has failed, so no more segments are encoded
	mu    sync.Mutex
	saved [][]byte // encoded segments that WriteTo has not yet written
}

// A part is one segment that a snapshot must save. Its segment becomes nil once that is done.
type part struct {
	snapshot   *Snapshot
	segment    *segment
	stripe, db int
	// orphaned is set if the database was flushed meanwhile, which leaves the snapshot to free the segment's block.
	orphaned bool
}

// Snapshot starts a snapshot, on which the caller must then call WriteTo. The Tx must hold every stripe, and no other snapshot
// may be unfinished.
func (tx *Tx) Snapshot(encode Encoder) *Snapshot {
	snapshot := &Snapshot{store: tx.Store, encode: encode}
	for db := range Databases {
		for i := range tx.stripes {
			for s := range tx.stripes[i].tables[db].segments() {
				if s.count > 0 {
					snapshot.parts = append(snapshot.parts, part{snapshot: snapshot, segment: s, stripe: i, db: db})
				}
			}
		}
	}
	for i := range snapshot.parts {
		snapshot.parts[i].segment.unsaved = &snapshot.parts[i]
	}
	return snapshot
}

// saveForSnapshot must be called before any change to the segment or its objects.
func (s *segment) saveForSnapshot() {
	if s.unsaved != nil {
		s.unsaved.save()
	}
}

func (p *part) save() {
	s, snapshot := p.segment, p.snapshot
	s.unsaved, p.segment = nil, nil
	if !snapshot.ended.Load() {
		encoded := snapshot.encode(make([]byte, 0, s.live()), p.db, func(yield func([]byte, Item) bool) {
			for e := range s.entries() {
				if !yield(s.key(e), s.item(e)) {
					return
				}
			}
		})
		snapshot.mu.Lock()
		snapshot.saved = append(snapshot.saved, encoded)
		snapshot.mu.Unlock()
	}
	if p.orphaned {
		s.block.Free()
	}
}

// WriteTo writes every encoded segment, and finishes the snapshot even if w fails. It holds no lock while it writes.
func (s *Snapshot) WriteTo(w io.Writer) (written int64, err error) {
	for i := range s.parts {
		p := &s.parts[i]
		s.store.stripes[p.stripe].Lock()
		if p.segment != nil {
			p.save()
		}
		s.store.stripes[p.stripe].Unlock()

		s.mu.Lock()
		saved := s.saved
		s.saved = nil
		s.mu.Unlock()
		s.ended.Store(err != nil)
		for ; len(saved) > 0 && err == nil; saved = saved[1:] {
			var n int
			n, err = w.Write(saved[0])
			written += int64(n)
			saved[0] = nil
		}
	}
	return written, err
}
