package rdb

import (
	"bytes"
	"encoding/binary"

	"github.com/carpooldb/carpool/internal/kv/value"
)

// A stream is stored in nodes. A node is an id and a listpack, which holds the counts of live and deleted entries, the first
// entry's field names, a zero, and the entries. Their ids are relative to the node's id.
const (
	entryDeleted    = 1
	entrySameFields = 2

	nodeEntries = 100
	nodeBytes   = 4096
	idSize      = 16
)

type node struct {
	id         value.StreamID
	names      [][]byte
	entries    listpack
	entryCount int
}

func (n *node) add(entry value.StreamEntry) {
	pairs := len(entry.Fields) / 2
	n.entryCount++
	if n.entryCount == 1 {
		n.id = entry.ID
		for i := range pairs {
			n.names = append(n.names, bytes.Clone(entry.Fields[2*i]))
		}
	}
	same := pairs == len(n.names)
	for i := 0; same && i < pairs; i++ {
		same = bytes.Equal(n.names[i], entry.Fields[2*i])
	}
	l := &n.entries
	before := n.entries.count
	var flags int64
	if same {
		flags = entrySameFields
	}
	l.addInt(flags)
	l.addInt(int64(entry.ID.Millis - n.id.Millis))
	l.addInt(int64(entry.ID.Sequence - n.id.Sequence))
	if !same {
		l.addInt(int64(pairs))
	}
	for i, field := range entry.Fields {
		if !same || i%2 == 1 {
			l.add(field)
		}
	}
	l.addInt(int64(l.count - before))
}

// flush appends the node to dst, and empties it.
func (n *node) flush(dst []byte) []byte {
	var head listpack
	head.addInt(int64(n.entryCount))
	head.addInt(0)
	head.addInt(int64(len(n.names)))
	for _, name := range n.names {
		head.add(name)
	}
	head.addInt(0)
	dst = appendListpack(appendRawID(appendLength(dst, idSize), n.id), &head, &n.entries)
	*n = node{names: n.names[:0], entries: listpack{elements: n.entries.elements[:0]}}
	return dst
}

func appendStream(dst []byte, stream *value.Stream) []byte {
	// The number of nodes is not yet known, so it is written in the fixed-size form and filled in afterwards.
	dst = append(dst, length32, 0, 0, 0, 0)
	countAt := len(dst) - 4
	nodes, left := uint32(0), stream.Len()
	var n node
	for entry := range stream.All() {
		n.add(entry)
		left--
		if left == 0 || n.entryCount == nodeEntries || len(n.entries.elements) >= nodeBytes {
			dst = n.flush(dst)
			nodes++
		}
	}
	binary.BigEndian.PutUint32(dst[countAt:], nodes)
	state := stream.State()
	dst = appendID(appendID(appendID(appendLength(dst, stream.Len()), state.LastID), stream.FirstID()), state.MaxDeletedID)
	dst = appendLength(appendLength(dst, state.EntriesAdded), len(state.Groups))
	for _, group := range state.Groups {
		dst = appendGroup(dst, group)
	}
	return dst
}

func appendGroup(dst []byte, group value.GroupState) []byte {
	dst = appendLength(appendID(appendString(dst, []byte(group.Name)), group.LastID), group.EntriesRead)
	dst = appendLength(dst, len(group.Pending))
	owned := map[string][]byte{}
	for _, p := range group.Pending {
		dst = appendLength(appendMillis(appendRawID(dst, p.ID), p.DeliveredAt), p.Deliveries)
		owned[p.Consumer] = appendRawID(owned[p.Consumer], p.ID)
	}
	dst = appendLength(dst, len(group.Consumers))
	for _, c := range group.Consumers {
		dst = appendMillis(appendMillis(appendString(dst, []byte(c.Name)), c.SeenAt), c.ActiveAt)
		dst = append(appendLength(dst, len(owned[c.Name])/idSize), owned[c.Name]...)
	}
	return dst
}

func appendID(dst []byte, id value.StreamID) []byte {
	return appendLength(appendLength(dst, id.Millis), id.Sequence)
}

func appendRawID(dst []byte, id value.StreamID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, id.Millis), id.Sequence)
}

func (d *decoder) id() value.StreamID {
	return value.StreamID{Millis: d.length(), Sequence: d.length()}
}

func (d *decoder) rawID() value.StreamID {
	return value.StreamID{Millis: d.bigEndian(8), Sequence: d.bigEndian(8)}
}

func (d *decoder) stream(kind byte) *value.Stream {
	stream := value.NewStream()
	var last value.StreamID
	d.repeat(func() {
		d.node(func(entry value.StreamEntry) {
			d.require(last.Before(entry.ID))
			if d.err == nil {
				stream.Append(entry)
				last = entry.ID
			}
		})
	})
	d.require(d.length() == uint64(stream.Len()))
	state := value.StreamState{LastID: d.id(), EntriesAdded: uint64(stream.Len())}
	if kind != typeStream1 {
		d.id() // the first entry's id, which is known already
		state.MaxDeletedID, state.EntriesAdded = d.id(), d.length()
	}
	d.repeat(func() { state.Groups = append(state.Groups, d.group(kind)) })
	if d.err == nil {
		d.fail(stream.Restore(state))
	}
	return stream
}

func (d *decoder) node(add func(value.StreamEntry)) {
	key := d.inner()
	base := key.rawID()
	d.require(key.err == nil && key.left() == 0)
	p := d.listpack()
	live, deleted := p.integer(), p.integer()
	names := p.appendElements(nil, p.integer())
	nameBytes := 0
	for _, name := range names {
		nameBytes += len(name)
	}
	p.require(p.integer() == 0)
	var fields [][]byte
	for p.more() {
		flags := p.integer()
		id := value.StreamID{Millis: base.Millis + uint64(p.integer()), Sequence: base.Sequence + uint64(p.integer())}
		fields = fields[:0]
		if flags&entrySameFields == 0 {
			fields = p.appendElements(fields, 2*p.integer())
		} else {
			d.expand(nameBytes)
			for _, name := range names {
				fields = append(fields, name, p.next())
			}
		}
		p.integer() // the entry's element count, which serves for walking backwards
		p.require(len(fields) > 0)
		if flags&entryDeleted != 0 {
			deleted--
			continue
		}
		live--
		if p.err == nil {
			add(value.StreamEntry{ID: id, Fields: fields})
		}
	}
	d.require(live == 0 && deleted == 0)
}

func (p *elementReader) appendElements(elements [][]byte, n int64) [][]byte {
	p.require(n >= 0 && n <= p.left())
	for ; n > 0 && p.err == nil; n-- {
		elements = append(elements, p.next())
	}
	return elements
}

func (d *decoder) group(kind byte) value.GroupState {
	group := value.GroupState{Name: string(d.string()), LastID: d.id(), EntriesRead: -1}
	if kind != typeStream1 {
		group.EntriesRead = int64(d.length())
	}
	// unowned maps each pending id that no consumer has claimed yet to its index in group.Pending.
	unowned := map[value.StreamID]int{}
	d.repeat(func() {
		p := value.PendingState{ID: d.rawID(), DeliveredAt: d.signed(8), Deliveries: d.length()}
		unowned[p.ID] = len(group.Pending)
		group.Pending = append(group.Pending, p)
	})
	d.require(len(unowned) == len(group.Pending))
	d.repeat(func() {
		c := value.ConsumerState{Name: string(d.string()), SeenAt: d.signed(8)}
		c.ActiveAt = c.SeenAt
		if kind == typeStream3 {
			c.ActiveAt = d.signed(8)
		}
		group.Consumers = append(group.Consumers, c)
		d.repeat(func() {
			id := d.rawID()
			i, ok := unowned[id]
			d.require(ok)
			if ok {
				group.Pending[i].Consumer = c.Name
				delete(unowned, id)
			}
		})
	})
	d.require(len(unowned) == 0)
	return group
}
