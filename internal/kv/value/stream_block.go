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

// A streamBlock packs neighbouring entries. Each is a byte of flags, and as uvarints its milliseconds since the
// block's first, its sequence and the size of its body. A body is the number of its strings and then each after
// its length, or only the values if the names are those of the first entry. Deleted entries stay, marked.
type streamBlock struct {
	data          []byte
	first, last   StreamID
	written, live int
}

// A StreamView is an entry in place. It is valid until its stream changes.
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

// Len counts names and values alike.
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
	if v.ID, v.body, _ = b.read(at); b.data[at]&streamSharesNames != 0 {
		_, v.names, _ = b.read(0)
	}
	return v
}

// seek returns the offset of the first live entry from an offset on whose id is at least from, or else the data's length.
func (b *streamBlock) seek(at int, from StreamID) (found int, id StreamID, next int) {
	for ; at < len(b.data); at = next {
		if id, _, next = b.read(at); b.data[at]&streamDeleted == 0 && !id.Before(from) {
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
		if text, body = cutStreamString(body); i%2 == 0 && string(text) != string(field) {
			return false
		}
	}
	return true
}

func (b *streamBlock) add(e StreamEntry) {
	var room [binary.MaxVarintLen64]byte
	flags, first, step, size := byte(streamSharesNames), 1, 2, 0
	if !b.sharesNames(e.Fields) {
		flags, first, step, size = 0, 0, 1, binary.PutUvarint(room[:], uint64(len(e.Fields)))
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
	b.data, b.last, b.written, b.live = data, e.ID, b.written+1, b.live+1
}

func (b *streamBlock) bytes() int {
	const overhead = 88
	return overhead + cap(b.data)
}
