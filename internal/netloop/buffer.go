package netloop

import "math/bits"

// Buffers come in sizes of 1 KiB to 1 MiB, by powers of two. Larger ones are left to the collector.
const (
	smallestBufferBits = 10
	bufferClasses      = 11
	maxPooledPerClass  = 2 << 20 // bytes
)

// A bufferPool lends buffers, so that an idle connection holds none.
type bufferPool struct{ free [bufferClasses][][]byte }

// grow returns b, or a copy of it, with room for n more bytes.
func (p *bufferPool) grow(b []byte, n int) []byte {
	if cap(b)-len(b) >= n {
		return b
	}
	larger := append(p.get(len(b)+n), b...)
	p.put(b)
	return larger
}

func (p *bufferPool) get(size int) []byte {
	class := max(bits.Len(uint(size-1))-smallestBufferBits, 0)
	if class >= bufferClasses {
		return make([]byte, 0, size+size/2)
	}
	free := p.free[class]
	if len(free) == 0 {
		return make([]byte, 0, 1<<(class+smallestBufferBits))
	}
	b := free[len(free)-1]
	free[len(free)-1] = nil
	p.free[class] = free[:len(free)-1]
	return b
}

func (p *bufferPool) put(b []byte) {
	class := bits.Len(uint(cap(b))) - 1 - smallestBufferBits
	if class < 0 || class >= bufferClasses || len(p.free[class]) >= maxPooledPerClass>>(class+smallestBufferBits) {
		return
	}
	poison(b[:cap(b)])
	p.free[class] = append(p.free[class], b[:0])
}
