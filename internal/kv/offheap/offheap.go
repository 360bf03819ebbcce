// Package offheap allocates memory that the garbage collector neither scans nor counts, and that goes back to the system as soon
// as it is freed. A block must never hold Go pointers.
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

// New allocates a block. It falls back to Go's heap when the system allows no more mappings.
func New(size int) Block {
	at, err := unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return Block{Bytes: make([]byte, size)}
	}
	b := Block{unsafe.Slice((*byte)(at), size), true}
	keepPagesSmall(b.Bytes)
	return b
}

// Free releases the block. Touching it afterwards crashes the process.
func (b Block) Free() {
	if b.mapped && unix.MunmapPtr(unsafe.Pointer(&b.Bytes[0]), uintptr(len(b.Bytes))) != nil {
		_ = unix.Madvise(b.Bytes, unix.MADV_DONTNEED) // unmapping fails if it would split a mapping and the process has too many
	}
}
