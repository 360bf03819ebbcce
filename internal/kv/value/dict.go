package value

import (
	"bytes"
	"iter"
	"math/rand/v2"
)

// maxPackedLength is that of a key or a value in the small form.
const maxPackedLength = 64

// A dict is what hashes and sets share. While it is small its keys and values are
// packed in the order they came, each after a byte for its length. It never goes back.
type dict struct {
	packed []byte
	table  *dictTable
	count  int32
	// width is that of each member while a set has only integers, and otherwise 0.
	width uint8
}

// Len counts the fields or members.
func (d *dict) Len() int {
	if d.table != nil {
		return d.table.count
	}
	return int(d.count)
}

// Bytes implements store.Object.
func (d *dict) Bytes() int {
	const overhead = 48
	if d.table != nil {
		return 2*overhead + d.table.bytes
	}
	return overhead + cap(d.packed)
}

// Encoding implements store.Object.
func (d *dict) Encoding() string {
	switch {
	case d.table != nil:
		return "hashtable"
	case d.width != 0:
		return "intset"
	}
	return "listpack"
}

func (d *dict) clone() dict {
	if d.table != nil {
		return dict{table: d.table.clone()}
	}
	return dict{packed: bytes.Clone(d.packed), count: d.count, width: d.width}
}

func cutPair(packed []byte) (key, value, rest []byte) {
	middle := 1 + int(packed[0])
	stop := middle + 1 + int(packed[middle])
	return packed[1:middle:middle], packed[middle+1 : stop : stop], packed[stop:]
}

// locate returns where a key's value starts and stops in packed, or zeros.
func (d *dict) locate(key []byte) (start, stop int) {
	for packed := d.packed; stop < len(packed); {
		at := stop + 1
		middle := at + int(packed[stop])
		stop = middle + 1 + int(packed[middle])
		// Keys that are alike mostly differ at the end, and looking there saves a call.
		if middle-at == len(key) && (len(key) == 0 || packed[middle-1] == key[len(key)-1]) && bytes.Equal(packed[at:middle], key) {
			return middle + 1, stop
		}
	}
	return 0, 0
}

// splice replaces packed[start:stop] by size bytes, and returns them. It keeps less room than append would.
func (d *dict) splice(start, stop, size int) []byte {
	old, length := d.packed, len(d.packed)-(stop-start)+size
	if length > cap(old) || length < cap(old)/4 && cap(old) > maxPackedLength {
		d.packed = allocate(length + length/8)
		copy(d.packed, old[:start])
	}
	if d.packed = d.packed[:length]; len(old) > stop {
		copy(d.packed[start+size:], old[stop:])
	}
	return d.packed[start : start+size]
}

func (d *dict) get(key []byte) (value []byte, found bool) {
	if d.table != nil {
		return d.table.get(key)
	}
	start, stop := d.locate(key)
	return d.packed[start:stop:stop], stop != 0
}

// set packs no more than limit keys.
func (d *dict) set(key, value []byte, limit int32) (added bool) {
	if d.table == nil && max(len(key), len(value)) <= maxPackedLength {
		switch start, stop := d.locate(key); {
		case stop != 0:
			if stop-start != len(value) {
				d.splice(start-1, stop, 1+len(value))[0] = byte(len(value))
			}
			copy(d.packed[start:], value)
			return false
		case d.count < limit:
			pair := d.splice(len(d.packed), len(d.packed), 2+len(key)+len(value))
			pair[0], pair[1+len(key)] = byte(len(key)), byte(len(value))
			copy(pair[1:], key)
			copy(pair[2+len(key):], value)
			d.count++
			return true
		}
	}
	if d.table == nil {
		d.unpack()
	}
	return d.table.set(key, value)
}

func (d *dict) unpack() {
	table := &dictTable{}
	for key, value := range d.each {
		table.set(key, value)
	}
	*d = dict{table: table}
}

func (d *dict) remove(key []byte) bool {
	if d.table != nil {
		return d.table.remove(key)
	}
	start, stop := d.locate(key)
	if stop != 0 {
		d.splice(start-2-len(key), stop, 0)
		d.count--
	}
	return stop != 0
}

func (d *dict) each(yield func(key, value []byte) bool) {
	switch {
	case d.table != nil:
		for i := range uint32(d.table.count) {
			if !yield(d.table.slot(i).pair()) {
				return
			}
		}
	case d.width != 0:
		d.eachInteger(yield)
	default:
		for rest := d.packed; len(rest) > 0; {
			var key, value []byte
			if key, value, rest = cutPair(rest); !yield(key, value) {
				return
			}
		}
	}
}

// Scan visits about count entries from a cursor on, or all of the small form, and returns the next cursor, or 0
// at the end. An entry that stays is visited at least once. A set's values are empty.
func (d *dict) Scan(cursor uint64, count int, visit func(key, value []byte)) (next uint64) {
	if d.table != nil {
		return d.table.scan(cursor, count, visit)
	}
	for key, value := range d.each {
		visit(key, value)
	}
	return 0
}

// Random picks an entry, of which there must be one. It spells an integer in room.
func (d *dict) Random(room []byte) (key, value []byte) {
	i := rand.IntN(d.Len())
	switch {
	case d.table != nil:
		return d.table.slot(uint32(i)).pair()
	case d.width != 0:
		return d.appendInteger(room[:0], i), nil
	}
	for rest := d.packed; i >= 0; i-- {
		key, value, rest = cutPair(rest)
	}
	return key, value
}

// Draws yields count entries, each picked on its own, so they may repeat. There must be one.
func (d *dict) Draws(count int) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		var unpacked [][2][]byte
		if d.table == nil && count > d.Len() {
			for key, value := range d.each {
				unpacked = append(unpacked, [2][]byte{key, value})
			}
		}
		for more := true; more && count > 0; count-- {
			if unpacked == nil {
				more = yield(d.Random(nil))
			} else {
				pair := unpacked[rand.IntN(len(unpacked))]
				more = yield(pair[0], pair[1])
			}
		}
	}
}

// Sample yields count different entries, or all if there are no more.
func (d *dict) Sample(count int) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		left := d.Len()
		if d.table != nil && count < left/8 {
			for seen := make(map[int]bool, count); len(seen) < count; {
				if i := rand.IntN(left); !seen[i] {
					if seen[i] = true; !yield(d.table.slot(uint32(i)).pair()) {
						return
					}
				}
			}
			return
		}
		for key, value := range d.each {
			if rand.IntN(left) < count {
				if count--; !yield(key, value) || count == 0 {
					return
				}
			}
			left--
		}
	}
}
