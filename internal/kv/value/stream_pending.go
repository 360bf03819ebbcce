package value

import (
	"iter"
	"slices"
	"sort"
)

const pendingPerChunk = 256

// A Pending is an entry that was delivered and is not yet acknowledged.
type Pending struct {
	ID          StreamID
	Consumer    *Consumer
	DeliveredAt int64
	Deliveries  uint64
}

// A PendingList is sorted by id. It is cut into chunks, none of them empty, so that a change moves few pointers.
type PendingList struct {
	chunks [][]*Pending
	length int
}

func (l *PendingList) Len() int { return l.length }

// seek finds the first entry that is not before an id. If there is none, chunk is len(l.chunks).
func (l *PendingList) seek(id StreamID) (chunk, at int) {
	chunk = sort.Search(len(l.chunks), func(i int) bool { return !l.chunks[i][len(l.chunks[i])-1].ID.Before(id) })
	if chunk == len(l.chunks) {
		return chunk, 0
	}
	entries := l.chunks[chunk]
	return chunk, sort.Search(len(entries), func(i int) bool { return !entries[i].ID.Before(id) })
}

// First returns the first entry that is not before an id, or nil.
func (l *PendingList) First(from StreamID) *Pending {
	if chunk, at := l.seek(from); chunk < len(l.chunks) {
		return l.chunks[chunk][at]
	}
	return nil
}

// After returns the first entry after an id, or nil.
func (l *PendingList) After(id StreamID) *Pending {
	if next, ok := id.Next(); ok {
		return l.First(next)
	}
	return nil
}

// Last returns the last entry of a list that is not empty.
func (l *PendingList) Last() *Pending {
	entries := l.chunks[len(l.chunks)-1]
	return entries[len(entries)-1]
}

// Get returns nil for an id that is not pending.
func (l *PendingList) Get(id StreamID) *Pending {
	if p := l.First(id); p != nil && p.ID == id {
		return p
	}
	return nil
}

// From yields the entries from an id on. None may be added or removed meanwhile.
func (l *PendingList) From(id StreamID) iter.Seq[*Pending] {
	return func(yield func(*Pending) bool) {
		for chunk, at := l.seek(id); chunk < len(l.chunks); chunk, at = chunk+1, 0 {
			for _, p := range l.chunks[chunk][at:] {
				if !yield(p) {
					return
				}
			}
		}
	}
}

func (l *PendingList) insert(p *Pending) {
	l.length++
	switch chunk, at := l.seek(p.ID); {
	case chunk < len(l.chunks):
		entries := slices.Insert(l.chunks[chunk], at, p)
		l.chunks[chunk] = entries
		if len(entries) > pendingPerChunk {
			l.chunks[chunk] = slices.Clone(entries[:pendingPerChunk/2])
			l.chunks = slices.Insert(l.chunks, chunk+1, slices.Clone(entries[pendingPerChunk/2:]))
		}
	case chunk > 0 && len(l.chunks[chunk-1]) < pendingPerChunk:
		l.chunks[chunk-1] = append(l.chunks[chunk-1], p)
	default:
		l.chunks = append(l.chunks, []*Pending{p})
	}
}

// remove deletes p, which must be in the list.
func (l *PendingList) remove(p *Pending) {
	l.length--
	switch chunk, at := l.seek(p.ID); {
	case len(l.chunks[chunk]) > 1:
		l.chunks[chunk] = slices.Delete(l.chunks[chunk], at, at+1)
	case chunk == 0 && len(l.chunks) > 1:
		l.chunks[0], l.chunks = nil, l.chunks[1:]
	default:
		l.chunks = slices.Delete(l.chunks, chunk, chunk+1)
	}
}
