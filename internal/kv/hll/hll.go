// Package hll reads and writes HyperLogLogs in Redis's format, so that a value can move between Redis and Carpool and give the
// same count.
//
// A sketch has 16,384 registers. An element's hash chooses a register, which keeps the highest rank it has seen: one more than
// the number of trailing zeros in the rest of the hash. A sketch starts sparse (run-length encoded), and becomes dense (six bits
// per register) when it grows. Clients can write any bytes, so every walk over sparse runs validates them.
package hll

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

// A sketch is a header and then its registers, dense or sparse. The header is the magic, the form,
// three spare bytes, and the last count in little-endian order, whose top bit says that it is stale.
const (
	magic      = "HYLL"
	formAt     = 4
	countAt    = 8
	headerSize = 16
	staleAt    = headerSize - 1
	staleBit   = 0x80

	formDense  = 0
	formSparse = 1
)

const (
	indexBits    = 14
	registers    = 1 << indexBits
	registerBits = 6
	registerMask = 1<<registerBits - 1
	rankBits     = 64 - indexBits
	denseSize    = headerSize + registers*registerBits/8

	// MaxSparseSize is the size at which a sketch becomes dense, as with Redis's default.
	MaxSparseSize = 3000
)

// errCorrupt is for a sparse sketch whose runs do not add up.
const errCorrupt = resp.Error("INVALIDOBJ Corrupted HLL object detected")

// A Sketch estimates how many distinct elements were added to it. Its other methods require that it is Valid.
type Sketch []byte

func AppendEmpty(dst []byte) Sketch {
	header := [headerSize]byte{formAt: formSparse, staleAt: staleBit}
	copy(header[:], magic)
	return appendRun(append(dst, header[:]...), 0, registers)
}

// Valid checks all that can be checked in constant time.
func (s Sketch) Valid() bool {
	return len(s) >= headerSize && string(s[:formAt]) == magic && (s[formAt] == formSparse || s.Dense() && len(s) == denseSize)
}

// Dense reports whether the sketch is in the dense form, which is changed in place and cannot be corrupt.
func (s Sketch) Dense() bool { return s[formAt] == formDense }

// Add adds an element. Like append, it may change s, and it returns the sketch to use from now on.
func (s Sketch) Add(element []byte) (_ Sketch, changed bool, err error) {
	hash := murmur(element)
	rank := bits.TrailingZeros64(hash>>indexBits|1<<rankBits) + 1
	return s.raise(int(hash%registers), byte(rank))
}

// raise sets a register to rank, unless it is that high already.
func (s Sketch) raise(index int, rank byte) (_ Sketch, changed bool, err error) {
	if s.Dense() {
		changed = s.raiseDense(index, rank)
	} else {
		s, changed, err = s.raiseSparse(index, rank)
	}
	if changed {
		s[staleAt] |= staleBit
	}
	return s, changed, err
}

// raiseDense works on the three bytes that hold four registers, lowest bits first.
func (s Sketch) raiseDense(index int, rank byte) bool {
	b, shift := s[headerSize+index/4*3:], index%4*registerBits
	four := uint32(b[0]) | uint32(b[1])<<8 | uint32(b[2])<<16
	if byte(four>>shift&registerMask) >= rank {
		return false
	}
	four = four&^(registerMask<<shift) | uint32(rank)<<shift
	b[2] = byte(four >> 16)
	binary.LittleEndian.PutUint16(b, uint16(four))
	return true
}

// Count estimates the number of distinct elements. It uses a count that Redis cached in the header, but never stores one.
func (s Sketch) Count() (int64, error) {
	if s[staleAt]&staleBit == 0 {
		return int64(binary.LittleEndian.Uint64(s[countAt:])), nil
	}
	var h histogram
	if !s.Dense() {
		err := s.eachRun(func(_ int, r run) { h[r.rank] += r.length })
		return h.estimate(), err
	}
	// Neighbouring registers are mostly equal. With four histograms, an increment need not wait for the one before it.
	var apart [4]histogram
	for b := s[headerSize:]; len(b) >= 3; b = b[3:] {
		four := uint32(b[0]) | uint32(b[1])<<8 | uint32(b[2])<<16
		apart[0][four&registerMask]++
		apart[1][four>>6&registerMask]++
		apart[2][four>>12&registerMask]++
		apart[3][four>>18&registerMask]++
	}
	for rank := range h {
		h[rank] = apart[0][rank] + apart[1][rank] + apart[2][rank] + apart[3][rank]
	}
	return h.estimate(), nil
}

// A Union combines sketches. The zero value is empty.
type Union struct {
	ranks [registers]byte
	dense bool
}

// Add adds the elements of s to the union. It does not change s.
func (u *Union) Add(s Sketch) error {
	if !s.Dense() {
		return s.eachRun(func(first int, r run) {
			for i := first; r.rank > 0 && i < first+r.length; i++ {
				u.ranks[i] = max(u.ranks[i], r.rank)
			}
		})
	}
	u.dense = true
	for b, r := s[headerSize:], u.ranks[:]; len(b) >= 3 && len(r) >= 4; b, r = b[3:], r[4:] {
		r[0] = max(r[0], b[0]&registerMask)
		r[1] = max(r[1], (b[0]>>6|b[1]<<2)&registerMask)
		r[2] = max(r[2], (b[1]>>4|b[2]<<4)&registerMask)
		r[3] = max(r[3], b[2]>>2)
	}
	return nil
}

// Count estimates the different elements of all the sketches.
func (u *Union) Count() int64 {
	var h histogram
	for _, rank := range &u.ranks {
		h[rank&registerMask]++
	}
	return h.estimate()
}

// AddTo adds all of the union's elements to s, as Sketch.Add does. The result is dense if any of the sketches was.
func (u *Union) AddTo(s Sketch) (_ Sketch, err error) {
	if u.dense && !s.Dense() {
		s, err = s.toDense()
	}
	for index, rank := range &u.ranks {
		if rank > 0 && err == nil {
			s, _, err = s.raise(index, rank)
		}
	}
	if err != nil {
		return nil, err
	}
	s[staleAt] |= staleBit
	return s, nil
}

// murmur is Austin Appleby's MurmurHash64A, with Redis's seed.
func murmur(data []byte) uint64 {
	const seed, multiplier, shift = 0xadc83b19, 0xc6a4a7935bd1e995, 47
	hash := seed ^ uint64(len(data))*multiplier
	for ; len(data) >= 8; data = data[8:] {
		word := binary.LittleEndian.Uint64(data) * multiplier
		hash = (hash ^ (word^word>>shift)*multiplier) * multiplier
	}
	if len(data) > 0 {
		var tail [8]byte
		copy(tail[:], data)
		hash = (hash ^ binary.LittleEndian.Uint64(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>shift) * multiplier
	return hash ^ hash>>shift
}

// A histogram counts the registers of each rank.
type histogram [registerMask + 1]int

// estimate is Otmar Ertl's improved estimator, from "New cardinality estimation algorithms for HyperLogLog sketches".
func (h *histogram) estimate() int64 {
	const m, alpha = float64(registers), 0.5 / math.Ln2
	z := m * tau((m-float64(h[rankBits+1]))/m)
	for rank := rankBits; rank > 0; rank-- {
		z = (z + float64(h[rank])) / 2
	}
	z += m * sigma(float64(h[0])/m)
	if count := math.Round(alpha * m * m / z); count < math.MaxInt64 {
		return int64(count)
	}
	return math.MaxInt64 // only forged registers come here
}

// sigma corrects for the share of registers that are empty.
func sigma(x float64) float64 {
	if x == 1 {
		return math.Inf(1)
	}
	for sum, weight := x, 1.0; ; weight *= 2 {
		x *= x
		next := sum + x*weight
		if next == sum {
			return sum
		}
		sum = next
	}
}

// tau corrects for the registers that are full, given the share that are not.
func tau(x float64) float64 {
	if x == 0 || x == 1 {
		return 0
	}
	for sum, weight := 1-x, 0.5; ; weight /= 2 {
		x = math.Sqrt(x)
		next := sum - (1-x)*(1-x)*weight
		if next == sum {
			return sum / 3
		}
		sum = next
	}
}
