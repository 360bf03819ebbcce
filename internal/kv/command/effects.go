package command

import (
	"encoding/binary"
	"strconv"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// Room that a large command left is given up past these.
const (
	maxKeptBuffer = 1 << 20
	maxKeptItems  = 1024
)

// propagate logs a command in place of the running one, whose effect depends on the time, on chance or on
// waiting. It may be called several times. An argument is a string, bytes, an integer or a float64.
func (c *Call) propagate(args ...any) {
	if c.rewritten = true; c.srv.Storage == nil {
		return
	}
	spelled := make([][]byte, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case []byte:
			spelled[i] = arg
		case string:
			spelled[i] = []byte(arg)
		case int:
			spelled[i] = strconv.AppendInt(nil, int64(arg), 10)
		case int64:
			spelled[i] = strconv.AppendInt(nil, arg, 10)
		case float64:
			spelled[i] = resp.AppendFloat(nil, arg)
		default:
			panic("an argument has no spelling")
		}
	}
	c.record(c.tx.DB, spelled)
}

// logging reports whether effects are kept, so that a hot command can spare the cost of propagate.
func (c *Call) logging() bool { return c.srv.Storage != nil }

// record adds a command to the effects. Their form is stored: for each its database, the number
// of its arguments, and each of those after its length, with every number a uvarint.
func (c *Call) record(db int, args [][]byte) {
	if c.srv.Storage == nil {
		return
	}
	c.effects = binary.AppendUvarint(binary.AppendUvarint(c.effects, uint64(db)), uint64(len(args)))
	for _, arg := range args {
		c.effects = append(binary.AppendUvarint(c.effects, uint64(len(arg))), arg...)
	}
}

// commit hands the effects to Storage, and sets the position that the reply must wait for.
func (c *Call) commit() {
	if len(c.effects) > 0 {
		if position := c.srv.Storage.Append(c.effects); c.wrote { // nobody waits for a key that only expired
			c.Position = position
		}
		if c.effects = c.effects[:0]; cap(c.effects) > maxKeptBuffer {
			c.effects = nil
		}
	}
	if c.mayHaveWritten && !c.wrote && c.logging() { // its reply vouches for the write that left it nothing to do
		c.Position = max(c.Position, c.srv.Storage.Unstored())
	}
	c.mayHaveWritten = false
}
