package store

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// A spot is where a key is, or would go.
type spot struct {
	place
	segment *segment
	entry   entry // nil if the key is missing
	slot    int
}

// locate deletes the key if it has expired.
func (tx *Tx) locate(at *spot, key []byte) {
	at.hash = hashOf(key)
	if at.table = tx.table(at.hash); at.directory == nil {
		return
	}
	at.segment = at.directory[at.index(at.hash)]
	if at.entry, at.slot = at.segment.find(at.hash, key); at.entry != nil && tx.isStale(at.entry) {
		tx.remove(at)
		tx.Expired(tx.DB, key)
	}
}

func (tx *Tx) isStale(e entry) bool { return e[0]&flagExpires != 0 && e.expiresAt() < tx.Now }

func (tx *Tx) remove(at *spot) {
	s := at.segment
	s.preserve()
	before := s.bytes()
	s.leave(at.entry)
	s.bury(at.entry)
	s.slots[at.slot], at.entry = tombstone, nil
	tx.changed(at, before)
}

func (tx *Tx) changed(at *spot, bytesBefore int) {
	s := at.segment
	if tx.grown += s.bytes() - bytesBefore; !s.untidy && s.wasteful() {
		s.untidy, tx.untidy = true, append(tx.untidy, at.place)
	}
}

// Get returns a key's item, and counts that as a use.
func (tx *Tx) Get(key []byte) (Item, bool) {
	var at spot
	if tx.locate(&at, key); at.entry == nil {
		return Item{}, false
	}
	if tx.touch(at.entry); tx.Writing {
		at.segment.preserve()
	}
	return at.segment.item(at.entry), true
}

// Peek is Get that counts no use. It also returns the key's usage.
func (tx *Tx) Peek(key []byte) (Item, Usage, bool) {
	var at spot
	if tx.locate(&at, key); at.entry == nil {
		return Item{}, Usage{}, false
	}
	return at.segment.item(at.entry), tx.usage(at.segment, at.entry), true
}

// Delete reports whether there was such a key.
func (tx *Tx) Delete(key []byte) bool {
	var at spot
	if tx.locate(&at, key); at.entry == nil {
		return false
	}
	tx.remove(&at)
	return true
}

// Put copies the key and a string, takes an object as it is, and reports whether the key is new.
func (tx *Tx) Put(key []byte, item Item) (added bool) {
	var at spot
	tx.locate(&at, key)
	added = at.entry == nil
	if item.Object == nil && fitsInline(key, len(item.String)) {
		tx.write(&at, key, item.String, nil, item.ExpiresAt)
	} else {
		tx.write(&at, key, nil, &box{text: bytes.Clone(item.String), object: item.Object}, item.ExpiresAt)
	}
	return added
}

func fitsInline(key []byte, length int) bool {
	return len(key) <= maxInlineKey && len(key)+length <= maxInline
}

// write takes a value or a box.
func (tx *Tx) write(at *spot, key, value []byte, b *box, expiresAt int64) {
	flags, inlineKey := byte(0), key
	var number [boxSize]byte
	if b != nil {
		if flags, value = flagBoxed, number[:]; len(key) > maxInlineKey {
			flags, inlineKey, b.key = flagBoxed|flagLongKey, nil, bytes.Clone(key)
		}
	}
	size := entrySize(inlineKey, value, expiresAt)
	inPlace := at.entry != nil && at.entry.size() == size && (at.entry[0]&flagExpires != 0) == (expiresAt != 0)
	if !inPlace {
		tx.makeRoom(at, key, size)
	}
	s, use := at.segment, tx.firstUse()
	s.preserve()
	before := s.bytes()
	if at.entry != nil {
		tx.touch(at.entry)
		use = at.entry.use()
		if s.leave(at.entry); !inPlace {
			s.bury(at.entry)
		}
	}
	if !inPlace {
		at.entry = s.claim(at.slot, at.hash, size)
	}
	if b != nil {
		b.bytes = b.measure()
		binary.LittleEndian.PutUint32(value, s.addBox(b))
	}
	at.entry.write(flags, inlineKey, value, expiresAt)
	at.entry.setUse(use)
	s.enter(at.entry)
	tx.changed(at, before)
}

func (tx *Tx) makeRoom(at *spot, key []byte, size int) {
	if at.segment == nil {
		at.segment = newSegment(stripeBits, 0, 0)
		at.directory, tx.grown = []*segment{at.segment}, tx.grown+at.segment.bytes()
		_, at.slot = at.segment.find(at.hash, key)
	}
	for !at.segment.hasRoom(size) {
		at.segment = tx.rebuild(at.table, at.hash)
		at.entry, at.slot = at.segment.find(at.hash, key)
	}
}

// SetExpiry changes that of a key which exists.
func (tx *Tx) SetExpiry(key []byte, expiresAt int64) {
	var at spot
	if tx.locate(&at, key); at.entry[0]&flagBoxed == 0 {
		tx.write(&at, key, at.entry.value(), nil, expiresAt)
	} else {
		b := *at.segment.boxes[at.entry.box()]
		tx.write(&at, key, nil, &b, expiresAt)
	}
}

var zeros [maxInline]byte

// Grow returns a string's own bytes to change, after padding it with zeros to length. A missing key is made.
func (tx *Tx) Grow(key []byte, length int) (text []byte, added bool) {
	var at spot
	var old Item
	if tx.locate(&at, key); at.entry != nil {
		at.segment.preserve()
		old = at.segment.item(at.entry)
	}
	switch added = at.entry == nil; {
	case !added && len(old.String) >= length:
		return old.String, false
	case fitsInline(key, length):
		var room [maxInline]byte
		tx.write(&at, key, append(append(room[:0], old.String...), zeros[:length-len(old.String)]...), nil, old.ExpiresAt)
		return at.entry.value(), added
	}
	text = slices.Grow(old.String, length-len(old.String))[:length]
	clear(text[len(old.String):])
	tx.write(&at, key, nil, &box{text: text}, old.ExpiresAt)
	return text, added
}

// Measure accounts for an object that was changed in place, and returns it. It is nil for a string or a missing key.
func (tx *Tx) Measure(key []byte) Object {
	var at spot
	if tx.locate(&at, key); at.entry == nil || at.entry[0]&flagBoxed == 0 {
		return nil
	}
	b := at.segment.boxes[at.entry.box()]
	grown := b.measure() - b.bytes
	b.bytes, at.segment.boxBytes, tx.grown = b.bytes+grown, at.segment.boxBytes+grown, tx.grown+grown
	return b.object
}
