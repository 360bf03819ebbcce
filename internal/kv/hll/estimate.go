package hll

import (
	"encoding/binary"
	"math"
)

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
