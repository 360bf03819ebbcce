package command

import (
	"bytes"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestCountingAndFindingBitsAgreeWithOneAtATime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		bit := byte(random.IntN(2))
		text := bytes.Repeat([]byte{bit - 1}, 1+random.IntN(40))
		length := int64(8 * len(text))
		for range random.IntN(4) {
			putBit(text, random.Int64N(length), bit)
		}
		to := random.Int64N(length + 1)
		from := random.Int64N(to + 1)
		count, first := int64(0), to
		for i := to - 1; i >= from; i-- {
			if count += int64(bitAt(text, i)); bitAt(text, i) == bit {
				first = i
			}
		}
		if countBits(text, from, to) != count || findBit(text, from, to, bit) != first {
			t.Fatalf("bits %d to %d of %x have %d ones, and %d first at %d", from, to, text, count, bit, first)
		}
	}
}

func FuzzBitField(f *testing.F) {
	f.Add("i64", "#3", int64(-1<<63), int64(-1))
	f.Add("u63", "5", int64(1<<63-1), int64(1<<63-1))
	f.Add("i5", "#9223372036854775807", int64(3), int64(100))
	f.Fuzz(func(t *testing.T, kind, offset string, n, increment int64) {
		field, err := parseBitField([]byte(kind), []byte(offset))
		if err != nil {
			return
		}
		if field.offset < 0 || field.offset > maxBitOffset {
			t.Fatalf("the offset is %d", field.offset)
		}
		field.offset, n = field.offset%64, field.wrap(n)
		text := make([]byte, 16)
		if field.put(text, n); field.get(text) != n {
			t.Fatalf("%d came back as %d", n, field.get(text))
		}
		exact := new(big.Int).Add(big.NewInt(n), big.NewInt(increment))
		if wrapped, _, fits := field.add(n, increment); fits != (exact.Cmp(big.NewInt(wrapped)) == 0) {
			t.Fatalf("%s came out as %d (fits: %v)", exact, wrapped, fits)
		}
	})
}
