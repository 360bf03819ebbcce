// Package offheap hands out memory that the collector neither scans nor counts,
// and that goes back to the system as soon as it is freed.
package offheap

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Block is zeroed memory. Its pages cost nothing until they are touched.
type Block struct {
	Bytes  []byte
	mapped bool
}

// New falls back to the heap when the system allows no more mappings.
func New(size int) Block {
	at, err := unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return Block{Bytes: make([]byte, size)}
	}
	b := Block{unsafe.Slice((*byte)(at), size), true}
	keepPagesSmall(b.Bytes)
	return b
}

// Free ends the block. Touching it afterwards crashes the process.
func (b Block) Free() {
	if b.mapped && unix.MunmapPtr(unsafe.Pointer(&b.Bytes[0]), uintptr(len(b.Bytes))) != nil {
		_ = unix.Madvise(b.Bytes, unix.MADV_DONTNEED) // at the limit of mappings, one cannot be split
	}
}
