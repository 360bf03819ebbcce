package value

import (
	"cmp"
	"math"
	"strconv"
)

// MaxStreamID is the last that there can be.
var MaxStreamID = StreamID{math.MaxUint64, math.MaxUint64}

// Compare orders ids as cmp.Compare does numbers.
func (id StreamID) Compare(other StreamID) int {
	if id.Millis != other.Millis {
		return cmp.Compare(id.Millis, other.Millis)
	}
	return cmp.Compare(id.Sequence, other.Sequence)
}

// Before reports whether id is the smaller.
func (id StreamID) Before(other StreamID) bool {
	return id.Millis < other.Millis || id.Millis == other.Millis && id.Sequence < other.Sequence
}

// Next wraps around, and reports false, after the last id.
func (id StreamID) Next() (StreamID, bool) {
	if id.Sequence++; id.Sequence == 0 {
		id.Millis++
	}
	return id, id != StreamID{}
}

// Previous wraps around, and reports false, before the first id.
func (id StreamID) Previous() (StreamID, bool) {
	if id.Sequence--; id.Sequence == math.MaxUint64 {
		id.Millis--
	}
	return id, id != MaxStreamID
}

// AppendTo spells the id as Redis does.
func (id StreamID) AppendTo(dst []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, id.Millis, 10), '-'), id.Sequence, 10)
}
