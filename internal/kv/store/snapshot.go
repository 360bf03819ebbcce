package store

import (
	"io"
	"iter"
	"sync"
)

// An Encoder appends some keys of one database. It runs under their stripe's lock, on any goroutine.
type Encoder func(dst []byte, db int, keys iter.Seq2[[]byte, Item]) []byte

// A Snapshot is the store as it was at one moment. Go cannot fork, so a write to a segment that is not yet saved saves it first.
type Snapshot struct {
	store  *Store
	encode Encoder
	parts  []part

	mu    sync.Mutex
	saved [][]byte // and not yet written
	ended bool
}

type part struct {
	snapshot   *Snapshot
	segment    *segment
	stripe, db int
	// orphaned is set if its database was flushed, so that its block is the snapshot's to free.
	orphaned bool
}

// Snapshot needs every stripe, and that no other snapshot is unfinished. WriteTo must follow.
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

// preserve must come before any change to the segment or its objects.
func (s *segment) preserve() {
	if s.unsaved != nil {
		s.unsaved.save()
	}
}

func (p *part) save() {
	s, snapshot := p.segment, p.snapshot
	s.unsaved, p.segment = nil, nil
	snapshot.mu.Lock()
	ended := snapshot.ended
	snapshot.mu.Unlock()
	if !ended {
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

// WriteTo writes all that the encoder makes, and finishes the snapshot even if w fails. It holds no lock while it writes.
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
		s.saved, s.ended = nil, err != nil
		s.mu.Unlock()
		for ; len(saved) > 0 && err == nil; saved = saved[1:] {
			var n int
			n, err = w.Write(saved[0])
			written, saved[0] = written+int64(n), nil
		}
	}
	return written, err
}
