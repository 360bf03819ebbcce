package command

import (
	"bytes"
	"math"
	"strconv"

	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/value"
)

const errStreamID = resp.Error("ERR Invalid stream ID specified as stream command argument")

const (
	maxStreamIDLength = 41  // as written
	maxStreamIDArg    = 127 // as read, with its leading zeros
)

func (c *Call) streamID(id value.StreamID) {
	var room [maxStreamIDLength]byte
	c.Bulk(id.AppendTo(room[:0]))
}

// parseStreamNumber is as lenient as C's strtoull, short of a minus sign.
func parseStreamNumber(text []byte) (uint64, bool) {
	if n, ok := resp.ParseInt(text); ok {
		return uint64(n), n >= 0
	}
	n, err := strconv.ParseUint(string(bytes.TrimPrefix(bytes.TrimLeft(text, " \t\n\v\f\r"), []byte("+"))), 10, 64)
	return n, err == nil
}

// parseStreamID gives the sequence to an id that has none.
func parseStreamID(text []byte, sequence uint64) (value.StreamID, error) {
	before, after, hasSequence := bytes.Cut(text, []byte("-"))
	millis, ok := parseStreamNumber(before)
	if ok && hasSequence {
		sequence, ok = parseStreamNumber(after)
	}
	if !ok || len(text) > maxStreamIDArg {
		return value.StreamID{}, errStreamID
	}
	return value.StreamID{Millis: millis, Sequence: sequence}, nil
}

// parseNewStreamID also takes a star for the sequence.
func parseNewStreamID(text []byte) (id value.StreamID, autoSequence bool, err error) {
	if millis, sequence, _ := bytes.Cut(text, []byte("-")); string(sequence) == "*" {
		text, autoSequence = millis, true
	}
	id, err = parseStreamID(text, 0)
	return id, autoSequence, err
}

// parseStreamBound also takes - and + for the least and the greatest id.
func parseStreamBound(text []byte, sequence uint64) (value.StreamID, error) {
	switch string(text) {
	case "-":
		return value.StreamID{}, nil
	case "+":
		return value.MaxStreamID, nil
	}
	return parseStreamID(text, sequence)
}

// parseStreamStart returns the first id of an interval, which "(" leaves open.
func parseStreamStart(text []byte) (value.StreamID, error) {
	text, open := bytes.CutPrefix(text, []byte("("))
	if !open {
		return parseStreamBound(text, 0)
	}
	id, err := parseStreamID(text, 0)
	id, ok := id.Next()
	if err == nil && !ok {
		err = errorf("invalid start ID for the interval")
	}
	return id, err
}

// parseStreamInterval returns its first and last ids.
func parseStreamInterval(start, end []byte) (from, to value.StreamID, err error) {
	if from, err = parseStreamStart(start); err != nil {
		return from, to, err
	}
	end, open := bytes.CutPrefix(end, []byte("("))
	if !open {
		to, err = parseStreamBound(end, math.MaxUint64)
		return from, to, err
	}
	to, err = parseStreamID(end, math.MaxUint64)
	to, ok := to.Previous()
	if err == nil && !ok {
		err = errorf("invalid end ID for the interval")
	}
	return from, to, err
}

// leadingStreamIDs appends the ids that args begin with.
func leadingStreamIDs(ids []value.StreamID, args [][]byte) []value.StreamID {
	for _, arg := range args {
		id, err := parseStreamID(arg, 0)
		if err != nil {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

// countStreamIDs counts the ids for which apply succeeds. It applies none unless all are valid.
func countStreamIDs(args [][]byte, apply func(value.StreamID) bool) (n int, err error) {
	ids := leadingStreamIDs(make([]value.StreamID, 0, 8), args)
	if len(ids) < len(args) {
		return 0, errStreamID
	}
	for _, id := range ids {
		if apply(id) {
			n++
		}
	}
	return n, nil
}
