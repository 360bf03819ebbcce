package value

import "encoding/binary"

// A block is closed at Redis's default limits, because approximate trimming shows where blocks end.
const (
	streamBlockEntries = 100
	streamBlockBytes   = 4096
)

const (
	streamDeleted = 1 << iota
	streamSharesNames
)

// A streamBlock packs consecutive entries. Deleted entries stay in place, with a flag. An entry is:
//
//	flags (1 byte) | milliseconds since the block's first id | sequence | size of the body | body
//
// All numbers are uvarints. The body is a count of strings, and then each string after its length. If the
// field names are the same as those of the block's first entry, the body has only the values, and no count.
type streamBlock struct {
	data          []byte
	first, last   StreamID
	written, live int
}

// A StreamView is an entry that points into its block. It is valid until the stream changes.
type StreamView struct {
	ID          StreamID
	body, names []byte
}

func cutStreamNumber(data []byte) (uint64, []byte) {
	if data[0] < 0x80 {
		return uint64(data[0]), data[1:]
	}
	n, size := binary.Uvarint(data)
	return n, data[size:]
}

func cutStreamString(data []byte) (text, rest []byte) {
	n, rest := cutStreamNumber(data)
	return rest[:n:n], rest[n:]
}

// Len counts the entry's strings: both field names and values.
func (v StreamView) Len() int {
	counted := v.names
	if counted == nil {
		counted = v.body
	}
	n, _ := cutStreamNumber(counted)
	return int(n)
}

// Fields yields names and values in turn.
func (v StreamView) Fields(yield func([]byte) bool) {
	body, names := v.body, v.names
	if names == nil {
		_, body = cutStreamNumber(body)
	} else {
		_, names = cutStreamNumber(names)
	}
	for i := range v.Len() {
		var text []byte
		if v.names != nil {
			text, names = cutStreamString(names)
		}
		if v.names == nil || i%2 == 1 {
			text, body = cutStreamString(body)
		}
		if !yield(text) {
			return
		}
	}
}

// read returns the entry at an offset, and the offset of the next.
func (b *streamBlock) read(at int) (id StreamID, body []byte, next int) {
	millis, rest := cutStreamNumber(b.data[at+1:])
	sequence, rest := cutStreamNumber(rest)
	body, rest = cutStreamString(rest)
	return StreamID{b.first.Millis + millis, sequence}, body, len(b.data) - len(rest)
}

func (b *streamBlock) view(at int) StreamView {
	var v StreamView
	v.ID, v.body, _ = b.read(at)
	if b.data[at]&streamSharesNames != 0 {
		_, v.names, _ = b.read(0)
	}
	return v
}

// seek finds the first live entry, from offset at on, whose id is at least from. If there is none, found is len(b.data).
func (b *streamBlock) seek(at int, from StreamID) (found int, id StreamID, next int) {
	for ; at < len(b.data); at = next {
		id, _, next = b.read(at)
		if b.data[at]&streamDeleted == 0 && !id.Before(from) {
			break
		}
	}
	return at, id, next
}

func (b *streamBlock) hasRoom(fields [][]byte) bool {
	size := len(b.data)
	for _, field := range fields {
		size += len(field)
	}
	return b.written < streamBlockEntries && size < streamBlockBytes
}

func (b *streamBlock) sharesNames(fields [][]byte) bool {
	if b.written == 0 {
		return false
	}
	_, body, _ := b.read(0)
	n, body := cutStreamNumber(body)
	if int(n) != len(fields) {
		return false
	}
	for i, field := range fields {
		var text []byte
		text, body = cutStreamString(body)
		if i%2 == 0 && string(text) != string(field) {
			return false
		}
	}
	return true
}

func (b *streamBlock) add(e StreamEntry) {
	var room [binary.MaxVarintLen64]byte
	// An entry that shares its names stores only the values, which are at the odd indexes of Fields.
	flags, size := byte(streamSharesNames), 0
	first, step := 1, 2
	if !b.sharesNames(e.Fields) {
		flags, size = 0, binary.PutUvarint(room[:], uint64(len(e.Fields)))
		first, step = 0, 1
	}
	for i := first; i < len(e.Fields); i += step {
		size += binary.PutUvarint(room[:], uint64(len(e.Fields[i]))) + len(e.Fields[i])
	}
	data := binary.AppendUvarint(append(b.data, flags), e.ID.Millis-b.first.Millis)
	data = binary.AppendUvarint(binary.AppendUvarint(data, e.ID.Sequence), uint64(size))
	if flags == 0 {
		data = binary.AppendUvarint(data, uint64(len(e.Fields)))
	}
	for i := first; i < len(e.Fields); i += step {
		data = append(binary.AppendUvarint(data, uint64(len(e.Fields[i]))), e.Fields[i]...)
	}
	b.data, b.last = data, e.ID
	b.written++
	b.live++
}

func (b *streamBlock) bytes() int {
	const overhead = 88
	return overhead + cap(b.data)
}
