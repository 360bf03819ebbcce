package kv_test

import (
	"fmt"
	"testing"

	"github.com/carpooldb/carpool/internal/netloop"
)

func TestRandomSortedMembersAreDistinctAndAllTurnUp(t *testing.T) {
	for _, size := range []int{10, 200} {
		c, everSeen := dial(t, start(t, "", netloop.Options{}).addr), map[string]bool{}
		for i := range size {
			c.expect(fmt.Sprintf("ZADD z %d m%d", i, i), "1")
		}
		for range 50 {
			c.send(fmt.Sprint("ZRANDMEMBER z ", size/2))
			seen := map[string]bool{}
			for _, member := range c.read().items {
				seen[member.text], everSeen[member.text] = true, true
			}
			if len(seen) != size/2 {
				t.Fatalf("got %d distinct members, want %d", len(seen), size/2)
			}
		}
		if len(everSeen) != size {
			t.Errorf("only %d of %d members turned up", len(everSeen), size)
		}
	}
}

func TestSortedAndBitSizesAreRefusedBeforeAllocating(t *testing.T) {
	c := dial(t, start(t, "", netloop.Options{}).addr)
	c.expect("ZADD z 1 a", "1")
	c.expect("ZRANDMEMBER z -9223372036854775807", "-ERR value is out of range")
	c.expect("BITFIELD b SET u8 4294967295 1", "-ERR bit offset is not an integer or out of range")
	c.expect("EXISTS b", "0")
}
