//go:build !linux

package offheap

func keepPagesSmall([]byte) {}
