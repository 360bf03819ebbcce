package command

import (
	"bytes"
	"cmp"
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
	var buf [maxStreamIDLength]byte
	c.Bulk(id.AppendTo(buf[:0]))
}

// parseStreamNumber parses half of an id. Like C's strtoull it allows leading space and a plus, but it refuses a minus.
func parseStreamNumber(text []byte) (uint64, bool) {
	if n, ok := resp.ParseInt(text); ok {
		return uint64(n), n >= 0
	}
	n, err := strconv.ParseUint(string(bytes.TrimPrefix(bytes.TrimLeft(text, " \t\n\v\f\r"), []byte("+"))), 10, 64)
	return n, err == nil
}

// parseStreamID parses "millis-sequence", or "millis" alone, which gets the given sequence.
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

// parseNewStreamID parses XADD's id, whose sequence may be a star.
func parseNewStreamID(text []byte) (id value.StreamID, autoSequence bool, err error) {
	if millis, sequence, _ := bytes.Cut(text, []byte("-")); string(sequence) == "*" {
		text, autoSequence = millis, true
	}
	id, err = parseStreamID(text, 0)
	return id, autoSequence, err
}

// parseStreamBound parses an id, or - and + for the least and the greatest id.
func parseStreamBound(text []byte, sequence uint64) (value.StreamID, error) {
	switch string(text) {
	case "-":
		return value.StreamID{}, nil
	case "+":
		return value.MaxStreamID, nil
	}
	return parseStreamID(text, sequence)
}

// parseStreamStart returns the first id of an interval. A leading "(" excludes the given id.
func parseStreamStart(text []byte) (value.StreamID, error) {
	return parseIntervalEdge(text, 0, value.StreamID.Next, "start")
}

// parseIntervalEdge parses one end of an interval. If a leading "(" excludes the id, inward steps past it.
func parseIntervalEdge(text []byte, sequence uint64, inward func(value.StreamID) (value.StreamID, bool), name string) (value.StreamID, error) {
	text, excluded := bytes.CutPrefix(text, []byte("("))
	if !excluded {
		return parseStreamBound(text, sequence)
	}
	id, err := parseStreamID(text, sequence)
	id, ok := inward(id)
	if err == nil && !ok {
		err = errorf("invalid %s ID for the interval", name)
	}
	return id, err
}

// parseStreamInterval returns the first and the last id of an interval.
func parseStreamInterval(start, end []byte) (from, to value.StreamID, err error) {
	from, startErr := parseStreamStart(start)
	to, endErr := parseIntervalEdge(end, math.MaxUint64, value.StreamID.Previous, "end")
	return from, to, cmp.Or(startErr, endErr)
}

// leadingStreamIDs appends args to ids, up to the first argument that is not an id.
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
