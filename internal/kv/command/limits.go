package command

import (
	"math"

	"github.com/carpooldb/carpool/internal/kv/resp"
)

const (
	// maxRepeatedBytes bounds a reply that can repeat stored values, as MGET k k k does. The data's size does not bound it.
	maxRepeatedBytes = 2 * resp.MaxBulk
	// maxDraws bounds the random picks of SRANDMEMBER and similar commands when repeats are allowed.
	maxDraws = 1 << 24
	// A result of up to smallBytes is neither measured nor refused.
	smallBytes = 1 << 20
	// framing is the fewest bytes that the protocol adds to a string.
	framing = len("$0\r\n\r\n")

	// maxNames bounds a client's watched keys, the keys it blocks on, and its subscriptions of each kind.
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

// A budget counts the bytes of a result that can repeat stored values, up to maxRepeatedBytes.
type budget int

// spend counts a string that is about to be added to the result. When the result first passes smallBytes,
// spend calls measure for its final size, so that an oversized result is refused before it is allocated.
func (b *budget) spend(length int, measure func() budget) error {
	before := *b
	if !b.add(length) || before <= smallBytes && *b > smallBytes && measure() > maxRepeatedBytes {
		return errRepeatedBytes
	}
	return nil
}

// add counts a string, and reports whether the result still fits.
func (b *budget) add(length int) bool {
	*b += budget(length + framing)
	return *b <= maxRepeatedBytes
}

// measureEach returns the budget that count strings use. It stops counting once they do not fit.
func measureEach(count int, length func(i int) int) (b budget) {
	for i := 0; i < count && b.add(length(i)); i++ {
	}
	return b
}

// admitRepeats checks a result's size in advance, for commands that cannot stop halfway.
// Only the items that the command names more than once count against the limit.
func admitRepeats[T comparable](count int, named func(i int) T, size func(T) int) error {
	if count < 2 || measureEach(count, func(i int) int { return size(named(i)) }) <= maxRepeatedBytes {
		return nil
	}
	seen := map[T]bool{}
	var repeated budget
	for i := range count {
		name := named(i)
		if seen[name] && !repeated.add(size(name)) {
			return errRepeatedBytes
		}
		seen[name] = true
	}
	return nil
}

// headroom is how many bytes a command such as SETRANGE or COPY may create from a short request. The memory limit is
// otherwise checked only between commands, and not inside a transaction. A replay is not limited.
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
