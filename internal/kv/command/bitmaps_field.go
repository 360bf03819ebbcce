package command

import (
	"bytes"
	"math"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// A bitField is an integer inside a string. An unsigned one has at most 63 bits, so every value is an int64.
type bitField struct {
	offset, width int64
	signed        bool
}

func parseBitField(kind, offset []byte) (f bitField, err error) {
	if len(kind) > 0 {
		f.signed = kind[0] == 'i'
		f.width, _ = resp.ParseInt(kind[1:])
	}
	if f.width < 1 || f.width > 64 || !f.signed && (kind[0] != 'u' || f.width == 64) {
		return f, errorf("Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.")
	}
	offset, inFields := bytes.CutPrefix(offset, []byte("#"))
	var ok bool
	f.offset, ok = resp.ParseInt(offset)
	if inFields {
		f.offset = min(max(f.offset, -1), maxBitOffset+1) * f.width
	}
	if !ok || f.offset < 0 || f.offset > maxBitOffset {
		return f, errBitOffset
	}
	return f, nil
}

// wrap truncates n to the field's width.
func (f bitField) wrap(n int64) int64 {
	if f.signed {
		return n << (64 - f.width) >> (64 - f.width)
	}
	return n & (1<<f.width - 1)
}

func (f bitField) get(text []byte) (n int64) {
	for i := range f.width {
		n = n<<1 | int64(bitAt(text, f.offset+i))
	}
	return f.wrap(n)
}

func (f bitField) put(text []byte, n int64) {
	for i := range f.width {
		putBit(text, f.offset+i, byte(n>>(f.width-1-i)&1))
	}
}

// add returns n+increment both wrapped and saturated. The two are equal if the sum fits the field.
func (f bitField) add(n, increment int64) (wrapped, saturated int64, fits bool) {
	least, most := int64(0), int64(1)<<f.width-1
	if f.signed {
		most = math.MaxInt64 >> (64 - f.width)
		least = -most - 1
	}
	sum := n + increment
	switch overflows := (sum > n) != (increment > 0); {
	case overflows && increment > 0 || !overflows && sum > most:
		return f.wrap(sum), most, false
	case overflows || sum < least:
		return f.wrap(sum), least, false
	}
	return sum, sum, true
}

// A bitFieldStep is one GET, SET or INCRBY of a BITFIELD command.
type bitFieldStep struct {
	bitField
	sets, adds       bool
	operand          int64
	saturates, fails bool // on overflow; with neither set, the value wraps
}

// next returns the value that a SET or an INCRBY stores. ok is false if OVERFLOW FAIL refuses it.
func (s *bitFieldStep) next(old int64) (n int64, ok bool) {
	if s.sets {
		old = 0
	}
	wrapped, saturated, fits := s.add(old, s.operand)
	switch {
	case !s.saturates:
		return wrapped, fits || !s.fails
	case s.sets && !s.signed && !fits: // Redis treats a negative value as too large.
		return s.wrap(-1), true
	}
	return saturated, true
}

func (c *Call) bitFieldSteps(steps []bitFieldStep) (_ []bitFieldStep, err error) {
	var s bitFieldStep
	for i := 2; i < len(c.args); {
		s.sets, s.adds = c.is(i, "set"), c.is(i, "incrby")
		switch rest := len(c.args) - 1 - i; {
		case c.is(i, "overflow") && rest >= 1:
			s.saturates, s.fails = c.is(i+1, "sat"), c.is(i+1, "fail")
			if !s.saturates && !s.fails && !c.is(i+1, "wrap") {
				return nil, errorf("Invalid OVERFLOW type specified")
			}
			i += 2
		case c.is(i, "get") && rest >= 2 || (s.sets || s.adds) && rest >= 3:
			s.bitField, err = parseBitField(c.args[i+1], c.args[i+2])
			i += 3
			if err == nil && (s.sets || s.adds) {
				s.operand, err = c.intArg(i)
				i++
			}
			if err != nil {
				return nil, err
			}
			steps = append(steps, s)
		default:
			return nil, errSyntax
		}
	}
	return steps, nil
}

func bitfield(c *Call) error {
	steps, err := c.bitFieldSteps(make([]bitFieldStep, 0, 8))
	if err != nil {
		return err
	}
	length := 0
	for _, s := range steps {
		if s.sets || s.adds {
			length = max(length, int((s.offset+s.width+7)>>3))
		}
	}
	switch {
	case length > 0 && !c.cmd.is(writes):
		return errorf("BITFIELD_RO only supports the GET subcommand")
	case length > resp.MaxBulk:
		return errBitOffset
	}
	text, _, err := c.getString(c.args[1])
	if err != nil {
		return err
	}
	if err := c.admitGrowth(length - len(text)); err != nil {
		return err
	}
	changed := length > len(text) // The string grows even if every step fails.
	if length > 0 {
		text = c.grow(c.args[1], max(length, len(text)))
	}
	c.Array(len(steps))
	for i := range steps {
		changed = steps[i].run(c, text) || changed
	}
	if changed {
		c.changed(c.args[1], stringEvents, "setbit")
	}
	return nil
}

func (s *bitFieldStep) run(c *Call, text []byte) (changed bool) {
	old := s.get(text)
	if !s.sets && !s.adds {
		c.Int64(old)
		return false
	}
	n, ok := s.next(old)
	if !ok {
		c.Null()
		return false
	}
	s.put(text, n)
	if s.sets {
		c.Int64(old)
	} else {
		c.Int64(n)
	}
	return n != old
}
