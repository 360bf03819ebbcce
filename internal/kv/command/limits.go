package command

import (
	"math"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

const (
	// maxRepeatedBytes bounds a reply that may repeat what is stored, since the data's size does not.
	maxRepeatedBytes = 2 * resp.MaxBulk
	maxDraws         = 1 << 24
	// smallBytes are not worth measuring or refusing.
	smallBytes = 1 << 20
	// framing is the least that a reply adds to a string.
	framing = len("$0\r\n\r\n")

	// A client may watch so many keys, wait for as many, and have as many subscriptions of each kind.
	maxNames     = 1 << 20
	maxNameBytes = 256 << 20

	errTooManyDraws  = resp.Error("ERR value is out of range")
	errRepeatedBytes = resp.Error("ERR the result would be larger than 1 GiB")
)

func totalBytes(args [][]byte) (n int) {
	for _, arg := range args {
		n += len(arg)
	}
	return n
}

// A budget is the bytes of a result that may repeat what is stored.
type budget int

// spend counts a string that is about to be added. When the result stops being small, measure
// counts the whole of it into a fresh budget, so that a refusal comes before the memory is taken.
func (b *budget) spend(length int, measure func() budget) error {
	before := *b
	if !b.add(length) || before <= smallBytes && *b > smallBytes && measure() > maxRepeatedBytes {
		return errRepeatedBytes
	}
	return nil
}

// add reports whether the result still fits.
func (b *budget) add(length int) bool {
	*b += budget(length + framing)
	return *b <= maxRepeatedBytes
}

// measureEach is the budget of count strings. It stops once they do not fit.
func measureEach(count int, length func(i int) int) (b budget) {
	for i := 0; i < count && b.add(length(i)); i++ {
	}
	return b
}

// admitRepeats is for commands that cannot stop halfway. It counts only what they name more than once.
func admitRepeats[T comparable](count int, named func(i int) T, size func(T) int) error {
	if count < 2 || measureEach(count, func(i int) int { return size(named(i)) }) <= maxRepeatedBytes {
		return nil
	}
	seen, repeated := map[T]bool{}, budget(0)
	for i := range count {
		name := named(i)
		if seen[name] && !repeated.add(size(name)) {
			return errRepeatedBytes
		}
		seen[name] = true
	}
	return nil
}

// headroom is how much one command may make out of little input. The limit on memory is
// otherwise looked at only between commands, and not inside a transaction. A replay has none.
func (c *Call) headroom() int {
	limit := c.srv.MaxMemory.Load()
	if limit == 0 || c.replaying() {
		return math.MaxInt
	}
	return int(max(2*min(limit, math.MaxInt64/2)-c.srv.Used(), smallBytes))
}

func (c *Call) admitGrowth(bytes int) error {
	if bytes > smallBytes && bytes > c.headroom() {
		return errOOM
	}
	return nil
}
