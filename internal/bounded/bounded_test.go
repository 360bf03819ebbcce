package bounded

import (
	"bytes"
	"testing"
)

func TestValuesAreKeptByScopeAndText(t *testing.T) {
	var c Cache[int, string]
	text := []byte("a")
	c.Remove(1, text)
	c.Put(1, text, "replaced", 100)
	c.Put(1, text, "first", 10)
	c.Put(2, text, "second", 20)
	text[0] = 'b' // The cache must have its own copy.
	if got := c.Get(1, []byte("a")) + c.Get(2, []byte("a")) + c.Get(1, text); got != "firstsecond" {
		t.Errorf("got %q", got)
	}
	c.Remove(2, []byte("a"))
	if c.Get(2, []byte("a")) != "" || c.bytes != len("a")+10 {
		t.Errorf("%d bytes remain, in %v", c.bytes, c.entries)
	}
}

func TestAFullCacheDropsNoMoreThanItMust(t *testing.T) {
	for size, want := range map[int]int{0: maxEntries, maxBytes / 4: 4} {
		var c Cache[int, bool]
		for scope := range want + 10 {
			c.Put(scope, nil, true, size)
			if !c.Get(scope, nil) {
				t.Fatalf("value %d was not kept", scope)
			}
		}
		if len(c.entries) != want || c.bytes != want*size {
			t.Errorf("there are %d values in %d bytes, want %d of %d each", len(c.entries), c.bytes, want, size)
		}
	}
}

func TestGetAllocatesNothing(t *testing.T) {
	var c Cache[int, bool]
	text := bytes.Repeat([]byte("a"), 1000)
	c.Put(1, text, true, 0)
	if n := testing.AllocsPerRun(100, func() { c.Get(1, text) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
