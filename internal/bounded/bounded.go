// Package bounded has a cache for what is learned about pieces of SQL. It never grows past its limits, and reading
// it neither writes nor allocates, which is why a full one drops entries at random instead of the oldest.
package bounded

const (
	maxEntries = 8192
	maxBytes   = 16 << 20
)

// A Cache maps a text, within some scope, to a value. The zero one is empty. It belongs to one goroutine.
type Cache[Scope comparable, Value any] struct {
	entries map[key[Scope]]entry[Value]
	bytes   int
}

type key[Scope comparable] struct {
	scope Scope
	text  string
}

type entry[Value any] struct {
	value Value
	bytes int
}

// Get returns the zero Value if there is none.
func (c *Cache[Scope, Value]) Get(scope Scope, text []byte) Value {
	return c.entries[key[Scope]{scope, string(text)}].value
}

// Put stores a value that takes about so many bytes.
func (c *Cache[Scope, Value]) Put(scope Scope, text []byte, value Value, bytes int) {
	if c.entries == nil {
		c.entries = map[key[Scope]]entry[Value]{}
	}
	c.Remove(scope, text)
	bytes += len(text)
	for other := range c.entries {
		if len(c.entries) < maxEntries && c.bytes+bytes <= maxBytes {
			break
		}
		c.remove(other)
	}
	c.entries[key[Scope]{scope, string(text)}] = entry[Value]{value, bytes}
	c.bytes += bytes
}

// Remove drops a value, if there is one.
func (c *Cache[Scope, Value]) Remove(scope Scope, text []byte) {
	c.remove(key[Scope]{scope, string(text)})
}

func (c *Cache[Scope, Value]) remove(k key[Scope]) {
	c.bytes -= c.entries[k].bytes
	delete(c.entries, k)
}
