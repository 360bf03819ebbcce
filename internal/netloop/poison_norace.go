//go:build !race

package netloop

func poison([]byte) {}
