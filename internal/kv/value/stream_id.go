package value

import (
	"math"
	"strconv"
)

// A StreamID orders a stream's entries.
type StreamID struct{ Millis, Sequence uint64 }

var MaxStreamID = StreamID{math.MaxUint64, math.MaxUint64}

func (id StreamID) Before(other StreamID) bool {
	return id.Millis < other.Millis || id.Millis == other.Millis && id.Sequence < other.Sequence
}

// Next returns the following id. After the greatest id it wraps around and reports false.
func (id StreamID) Next() (StreamID, bool) {
	id.Sequence++
	if id.Sequence == 0 {
		id.Millis++
	}
	return id, id != StreamID{}
}

// Previous returns the preceding id. Before the zero id it wraps around and reports false.
func (id StreamID) Previous() (StreamID, bool) {
	id.Sequence--
	if id.Sequence == math.MaxUint64 {
		id.Millis--
	}
	return id, id != MaxStreamID
}

// AppendTo appends the id as Redis formats it.
func (id StreamID) AppendTo(dst []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, id.Millis, 10), '-'), id.Sequence, 10)
}
