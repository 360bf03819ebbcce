package kv_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/netloop"
)

const memoryLimit = 4 << 20

var padding = strings.Repeat("x", 500)

func TestEviction(t *testing.T) {
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu", "allkeys-random", "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"} {
		t.Run(policy, func(t *testing.T) {
			c := dial(t, start(t, fmt.Sprintf("max_memory: %d, eviction: %s", memoryLimit, policy), netloop.Options{}).addr)
			const kept = 200
			if strings.HasPrefix(policy, "volatile") {
				c.fill(kept, "SET kept%d "+padding)
			} else {
				c.fill(kept, "SET kept%d "+padding+" EX 9000")
			}
			for round := range 30 {
				c.fill(1000, fmt.Sprint("SET k", round, ":%d ", padding, " EX 1000"))
				c.fill(kept, "STRLEN kept%d")
			}
			if used := c.info("used_memory"); used > memoryLimit+4096 || used < memoryLimit*9/10 || c.info("evicted_keys") < 20000 {
				t.Errorf("%d bytes are used, after %d evictions", used, c.info("evicted_keys"))
			}
			left := strings.Count(c.do("KEYS kept*"), "kept")
			if left < kept*9/10 != (policy == "allkeys-random") || strings.HasPrefix(policy, "volatile") && left != kept {
				t.Errorf("%d of the %d keys that should stay are left", left, kept)
			}
		})
	}
}

func TestAFullStoreRefusesOnlyWhatGrows(t *testing.T) {
	c := dial(t, start(t, fmt.Sprint("max_memory: ", memoryLimit), netloop.Options{}).addr)
	const full = "-OOM command not allowed when used memory > 'maxmemory'."
	for i := 0; c.do("RPUSH l "+strings.Repeat(padding, 100)) != full; i++ {
		if i > 100 {
			t.Fatal("the limit was passed")
		}
	}
	c.expect("SET k v", full)
	c.expect("EXISTS l", "1")
	c.expect("DEL l", "1")
	c.expect("SET k v", "+OK")
}

func TestKeysExpireUnasked(t *testing.T) {
	c := dial(t, start(t, "", netloop.Options{}).addr)
	c.fill(20000, "SET k%d "+padding+" PX 50")
	eventually(t, "the keys to go", func() bool { return c.info("expired_keys") == 20000 })
	c.expect("DBSIZE", "0")
	if used := c.info("used_memory"); used > 1<<20 {
		t.Errorf("%d bytes are still used", used)
	}
}

func TestLargeWritesEvictAsMuchAsTheyAdd(t *testing.T) {
	c := dial(t, start(t, fmt.Sprint("eviction: allkeys-lru, max_memory: ", memoryLimit), netloop.Options{}).addr)
	c.fill(100000, "SET k%d v")
	c.fill(100, "SET large%d "+strings.Repeat(padding, 120))
	if used := c.info("used_memory"); used > memoryLimit*11/10 {
		t.Errorf("%d bytes are used", used)
	}
}
