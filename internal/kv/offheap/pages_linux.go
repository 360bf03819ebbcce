package offheap

import "golang.org/x/sys/unix"

// A huge page would make the untouched part of a block resident.
func keepPagesSmall(b []byte) { _ = unix.Madvise(b, unix.MADV_NOHUGEPAGE) }
