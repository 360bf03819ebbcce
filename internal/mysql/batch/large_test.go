package batch

import (
	"slices"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
)

func TestLargeKeysAreRememberedUntilTheyShrink(t *testing.T) {
	for _, condition := range []string{"owner = %d", "name = 'k%d'"} {
		requests := lookups(t, numbered(condition, 2)...)
		big, other := requests[0].Keys, requests[1].Keys
		var large largeKeys
		q := &queue{}
		large.record(q, big, manyRows+1, 0)
		expect(t, "the key", large.hasAny(q, big, 0), true)
		expect(t, "a list with the key", large.hasAny(q, slices.Concat(other, big), 0), true)
		expect(t, "another key", large.hasAny(q, other, 0), false)
		expect(t, "the key in another queue", large.hasAny(&queue{}, big, 0), false)
		expect(t, "the key much later", large.hasAny(q, big, largeKeyLifetime), false)
		large.record(q, big, manyRows, 0)
		expect(t, "the key after it has shrunk", large.hasAny(q, big, 0), false)
	}
}

func TestLargeKeysAreBounded(t *testing.T) {
	var large largeKeys
	for i := range uint64(maxLargeKeys + 1) {
		large.record(nil, []plan.Key{{Bits: i}}, manyRows+1, 0)
	}
	expect(t, "within the bound", len(large.keys) <= maxLargeKeys, true)
	expect(t, "the latest", large.hasAny(nil, []plan.Key{{Bits: maxLargeKeys}}, 0), true)
}
