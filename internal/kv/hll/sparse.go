package hll

import "slices"

// Sparse registers are runs of equal ones, each with its length less one:
//
//	00llllll           zeros
//	01llllll llllllll  more zeros
//	1rrrrrll           a rank, less one
const (
	longZerosBit  = 0x40
	rankBit       = 0x80
	maxShortZeros = 64
	maxRankRun    = 4
	maxSparseRank = 32
)

// A run is length registers with the same rank. size is the bytes of its encoding, or 0 if that is cut short.
type run struct {
	rank         byte
	length, size int
}

func (s Sketch) runAt(at int) run {
	switch b := s[at]; {
	case b&rankBit != 0:
		return run{b>>2&(maxSparseRank-1) + 1, int(b%maxRankRun) + 1, 1}
	case b&longZerosBit == 0:
		return run{0, int(b) + 1, 1}
	case at+1 < len(s):
		return run{0, int(b&^longZerosBit)<<8 + int(s[at+1]) + 1, 2}
	}
	return run{}
}

func appendRun(dst []byte, rank byte, length int) []byte {
	switch {
	case length == 0:
		return dst
	case rank > 0:
		return append(dst, rankBit|(rank-1)<<2|byte(length-1))
	case length > maxShortZeros:
		return append(dst, longZerosBit|byte((length-1)>>8), byte(length-1))
	}
	return append(dst, byte(length-1))
}

// eachRun visits each run with the index of its first register. It stops with an error before a run that would pass the end.
func (s Sketch) eachRun(visit func(first int, r run)) error {
	first := 0
	for at := headerSize; at < len(s); {
		r := s.runAt(at)
		if r.size == 0 || first+r.length > registers {
			return errCorrupt
		}
		visit(first, r)
		at, first = at+r.size, first+r.length
	}
	if first != registers {
		return errCorrupt
	}
	return nil
}

func (s Sketch) toDense() (Sketch, error) {
	dense := make(Sketch, denseSize)
	copy(dense, s[:headerSize])
	dense[formAt] = formDense
	return dense, s.eachRun(func(first int, r run) {
		for i := first; r.rank > 0 && i < first+r.length; i++ {
			dense.raiseDense(i, r.rank)
		}
	})
}

// raiseSparse splits the register's run into as many as three runs, or makes the sketch dense if those would not fit.
func (s Sketch) raiseSparse(index int, rank byte) (_ Sketch, changed bool, err error) {
	previous, at := headerSize, headerSize // the offsets of the run before r, and of r
	first := 0                             // r's first register
	var r run
	for ; at < len(s); first += r.length {
		r = s.runAt(at)
		if r.size == 0 || index < first+r.length {
			break
		}
		previous, at = at, at+r.size
	}
	if at == len(s) || r.size == 0 {
		return nil, false, errCorrupt
	}
	if r.rank >= rank {
		return s, false, nil
	}
	var room [5]byte
	split := appendRun(appendRun(appendRun(room[:0], r.rank, index-first), rank, 1), r.rank, first+r.length-index-1)
	if grown := len(split) - r.size; rank > maxSparseRank || grown > 0 && len(s)+grown > MaxSparseSize {
		s, err = s.toDense()
		if err != nil {
			return nil, false, err
		}
		return s, s.raiseDense(index, rank), nil
	}
	return slices.Replace(s, at, at+r.size, split...).joinRuns(previous), true, nil
}

// joinRuns joins equal neighbours near a change. It takes as many steps as Redis does, so that the bytes are the same.
func (s Sketch) joinRuns(at int) Sketch {
	for steps := 5; steps > 0 && at+1 < len(s); steps-- {
		r, next := s.runAt(at), s.runAt(at+1)
		if r.rank > 0 && r.rank == next.rank && r.length+next.length <= maxRankRun {
			s[at] += byte(next.length)
			s = slices.Delete(s, at+1, at+2)
		} else {
			at += r.size
		}
	}
	return s
}
