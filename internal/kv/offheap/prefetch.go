//go:build amd64 || arm64

package offheap

import "unsafe"

// Prefetch starts to bring memory into the cache, and does not wait for it.
//
//go:noescape
func Prefetch(at unsafe.Pointer)
