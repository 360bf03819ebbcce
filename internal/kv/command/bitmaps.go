package command

import (
	"crypto/subtle"
	"encoding/binary"
	"math/bits"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

var bitmapCommands = []command{
	{name: "setbit", arity: 4, flags: writes | grows, keys: firstArg, run: setbit},
	{name: "getbit", arity: 3, flags: fast, keys: firstArg, run: getbit},
	{name: "bitcount", arity: -2, keys: firstArg, run: bitcount},
	{name: "bitpos", arity: -3, keys: firstArg, run: bitpos},
	{name: "bitop", arity: -4, flags: writes | grows, keys: keySpec{first: 2, last: -1, step: 1}, run: bitop},
	{name: "bitfield", arity: -2, flags: writes | grows, keys: firstArg, run: bitfield},
	{name: "bitfield_ro", arity: -2, flags: fast, keys: firstArg, run: bitfield},
}

const (
	maxBitOffset = 8*resp.MaxBulk - 1
	errBitOffset = resp.Error("ERR bit offset is not an integer or out of range")
)

// bitAt returns one bit of text. Offset 0 is the highest bit of the first byte, and bits past the end are zero.
func bitAt(text []byte, offset int64) byte {
	if offset>>3 >= int64(len(text)) {
		return 0
	}
	return text[offset>>3] >> (7 - offset&7) & 1
}

func putBit(text []byte, offset int64, bit byte) {
	shift := 7 - offset&7
	text[offset>>3] = text[offset>>3]&^(1<<shift) | bit<<shift
}

func setbit(c *Call) error {
	offset, err := c.rangeArg(2, 0, maxBitOffset, errBitOffset)
	if err != nil {
		return err
	}
	bit, err := c.rangeArg(3, 0, 1, resp.Error("ERR bit is not an integer or out of range"))
	if err != nil {
		return err
	}
	text, _, err := c.getString(c.args[1])
	if err != nil {
		return err
	}
	old := bitAt(text, offset)
	length := int(offset>>3) + 1
	if err := c.admitGrowth(length - len(text)); err != nil {
		return err
	}
	c.Int(int(old))
	if old != byte(bit) || length > len(text) {
		putBit(c.grow(c.args[1], max(length, len(text))), offset, byte(bit))
		c.changed(c.args[1], stringEvents, "setbit")
	}
	return nil
}

func getbit(c *Call) error {
	offset, err := c.rangeArg(2, 0, maxBitOffset, errBitOffset)
	if err != nil {
		return err
	}
	text, _, err := c.getString(c.args[1])
	c.Int(int(bitAt(text, offset)))
	return err
}

// A bitRange is a range as the client gave it. Both ends are inclusive, and a negative one counts from the end.
type bitRange struct {
	start, end int64
	inBits     bool
}

// unitOfBitRange parses the optional BIT or BYTE at argument i.
func (c *Call) unitOfBitRange(i int) (inBits bool, err error) {
	if i < len(c.args) && !c.is(i, "bit") && !c.is(i, "byte") {
		return false, errSyntax
	}
	return c.is(i, "bit"), nil
}

// offsets converts the range to the bit offsets [from, to). An end before the string's start means its first byte or bit.
func (r bitRange) offsets(text []byte) (from, to int64) {
	length, unit := int64(len(text)), int64(8)
	if r.inBits {
		length, unit = 8*length, 1
	}
	from, to = clampRange(r.start, r.end, length)
	return from * unit, to * unit
}

// clampRange converts the inclusive ends of a range in a string to [from, to). A negative end counts from the string's end.
func clampRange(start, end, length int64) (from, to int64) {
	clamp := func(index int64) int64 {
		if index < 0 {
			return max(index+length, 0)
		}
		return min(index, length)
	}
	return clamp(start), min(clamp(end)+1, length)
}

func bitcount(c *Call) error {
	text, found, err := c.getString(c.args[1])
	r := bitRange{end: -1}
	switch {
	case !found || len(c.args) == 2:
	case len(c.args) == 3 || len(c.args) > 5:
		return errSyntax
	default:
		r.start, r.end, err = c.intArgPair(2)
		if err == nil && r.start < 0 && r.start > r.end {
			text = nil // The range is empty, and Redis then ignores the unit.
		} else if err == nil {
			r.inBits, err = c.unitOfBitRange(4)
		}
	}
	if err != nil {
		return err
	}
	from, to := r.offsets(text)
	c.Int64(countBits(text, from, to))
	return nil
}

func countBits(text []byte, from, to int64) (count int64) {
	if from >= to {
		return 0
	}
	text = text[from>>3 : (to+7)>>3]
	// Whole bytes are counted below, so start by subtracting the bits that lie outside the range.
	count = -int64(bits.OnesCount8(text[0]&^(0xff>>(from&7))) + bits.OnesCount8(text[len(text)-1]&(1<<(-to&7)-1)))
	for ; len(text) >= 8; text = text[8:] {
		count += int64(bits.OnesCount64(binary.LittleEndian.Uint64(text)))
	}
	for _, b := range text {
		count += int64(bits.OnesCount8(b))
	}
	return count
}

func bitpos(c *Call) error {
	bit, err := c.boundedArg(2, 0, 1, resp.Error("ERR The bit argument must be 1 or 0."))
	if err != nil {
		return err
	}
	text, found, err := c.getString(c.args[1])
	if !found {
		c.Int64(-bit)
		return err
	}
	r, err := c.bitposRange()
	if err != nil {
		return err
	}
	from, to := r.offsets(text)
	// If the client gave no end, the string counts as padded with zeros.
	if offset := findBit(text, from, to, byte(bit)); offset < to || from < to && bit == 0 && len(c.args) < 5 {
		c.Int64(offset)
	} else {
		c.Int(-1)
	}
	return nil
}

func (c *Call) bitposRange() (r bitRange, err error) {
	if len(c.args) > 6 {
		return r, errSyntax
	}
	r.end = -1
	if len(c.args) > 3 {
		r.start, err = c.intArg(3)
	}
	if err == nil {
		r.inBits, err = c.unitOfBitRange(5)
	}
	if err == nil && len(c.args) > 4 {
		r.end, err = c.intArg(4)
	}
	return r, err
}

// findBit returns the offset of the first such bit in [from, to). If there is none, the result is at least to.
func findBit(text []byte, from, to int64, bit byte) int64 {
	other := uint64(bit) - 1 // a word that has only the opposite bit
	for from < to && bitAt(text, from) != bit {
		from++
		for from&7 == 0 && from+64 <= to && binary.LittleEndian.Uint64(text[from>>3:]) == other {
			from += 64
		}
	}
	return from
}

func bitop(c *Call) error {
	isNot := c.is(1, "not")
	switch {
	case !isNot && !c.is(1, "and") && !c.is(1, "or") && !c.is(1, "xor"):
		return errSyntax
	case isNot && len(c.args) != 4:
		return errorf("BITOP NOT must be called with a single source key.")
	}
	var result []byte
	for i, key := range c.args[3:] {
		text, _, err := c.getString(key)
		if err != nil {
			return err
		}
		result = append(result, make([]byte, max(len(text)-len(result), 0))...)
		switch {
		case isNot:
			combineWords(result, text, func(_, b uint64) uint64 { return ^b })
		case c.is(1, "or"):
			combineWords(result, text, func(a, b uint64) uint64 { return a | b })
		case c.is(1, "and") && i > 0:
			combineWords(result, text, func(a, b uint64) uint64 { return a & b })
			clear(result[len(text):])
		default: // XOR into zeros also copies the first source of AND.
			subtle.XORBytes(result, result, text)
		}
	}
	c.Int(len(result))
	if len(result) == 0 {
		c.remove(c.args[2])
	} else {
		c.setString(c.args[2], result, 0)
	}
	return nil
}

// combineWords combines src into the first len(src) bytes of dst, eight bytes at a time.
func combineWords(dst, src []byte, combine func(dst, src uint64) uint64) {
	for ; len(src) >= 8; dst, src = dst[8:], src[8:] {
		binary.LittleEndian.PutUint64(dst, combine(binary.LittleEndian.Uint64(dst), binary.LittleEndian.Uint64(src)))
	}
	for i, b := range src {
		dst[i] = byte(combine(uint64(dst[i]), uint64(b)))
	}
}
