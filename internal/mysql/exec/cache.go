package exec

// Limits of each cache of each loop.
const (
	maxCacheEntries = 8192
	maxCacheBytes   = 16 << 20
)

// A cache drops entries at random when it is full, so that reading it writes nothing.
type cache[K comparable, V any] struct {
	entries map[K]sized[V]
	bytes   int
}

type sized[V any] struct {
	value V
	bytes int
}

func (c *cache[K, V]) put(key K, value V, bytes int) {
	if c.entries == nil {
		c.entries = map[K]sized[V]{}
	}
	c.remove(key)
	for other := range c.entries {
		if len(c.entries) < maxCacheEntries && c.bytes+bytes <= maxCacheBytes {
			break
		}
		c.remove(other)
	}
	c.entries[key] = sized[V]{value, bytes}
	c.bytes += bytes
}

func (c *cache[K, V]) remove(key K) {
	c.bytes -= c.entries[key].bytes
	delete(c.entries, key)
}
