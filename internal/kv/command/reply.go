package command

import "github.com/carpooldb/carpool/internal/kv/store"

func (c *Call) bulkOrNull(text []byte, found bool) {
	if found {
		c.Bulk(text)
	} else {
		c.Null()
	}
}

// textsInline writes strings into an array or a map that the caller has begun.
func (c *Call) textsInline(texts ...string) {
	for _, text := range texts {
		c.Text(text)
	}
}

// namedInt writes one pair of a map.
func (c *Call) namedInt(name string, n int64) {
	c.Text(name)
	c.Int64(n)
}

// pairArray begins an array of n items, each of which may be paired with a score or a value.
// RESP3 nests each pair in an array of its own, and RESP2 has one flat list.
func (c *Call) pairArray(n int, paired bool) {
	if paired && !c.V3 {
		n *= 2
	}
	c.Array(n)
}

// replyLength is the handler of LLEN, HLEN, SCARD, ZCARD and XLEN.
func replyLength[T store.Object](c *Call) error {
	item, found := c.get(c.args[1])
	if !found {
		c.Int(0)
		return nil
	}
	if _, ok := item.Object.(T); !ok {
		return errWrongType
	}
	c.Int(item.Object.Len())
	return nil
}
