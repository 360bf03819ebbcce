package command

import (
	"slices"

	"github.com/carpooldb/carpool/internal/kv/hll"
	"github.com/carpooldb/carpool/internal/kv/resp"
	"github.com/carpooldb/carpool/internal/kv/store"
)

var hyperLogLogCommands = []command{
	{name: "pfadd", arity: -2, flags: writes | grows | fast, keys: firstArg, run: pfadd},
	{name: "pfcount", arity: -2, keys: everyArg, run: pfcount},
	{name: "pfmerge", arity: -2, flags: writes | grows, keys: everyArg, run: pfmerge},
}

const errNotSketch = resp.Error("WRONGTYPE Key is not a valid HyperLogLog string value.")

// sketch returns the HyperLogLog stored under a key, or nil if the key is missing.
func (c *Call) sketch(key []byte) (s hll.Sketch, expiresAt int64, err error) {
	item, found := c.get(key)
	s = item.String
	switch {
	case item.Object != nil:
		return nil, 0, errWrongType
	case found && !s.Valid():
		return nil, 0, errNotSketch
	}
	return s, item.ExpiresAt, nil
}

// draftSketch returns a sketch to modify. A sparse one may prove corrupt halfway through, so it is copied to
// the reply buffer's spare capacity. The caller must therefore write no reply until it has called saveSketch.
func (c *Call) draftSketch(stored hll.Sketch) hll.Sketch {
	if stored != nil && stored.Dense() {
		return stored
	}
	c.B = slices.Grow(c.B, hll.MaxSparseSize)
	if stored == nil {
		return hll.AppendEmpty(c.B[len(c.B):])
	}
	return append(c.B[len(c.B):], stored...)
}

func (c *Call) saveSketch(key []byte, stored, draft hll.Sketch, expiresAt int64) {
	if len(draft) != len(stored) {
		c.put(key, store.Item{String: draft, ExpiresAt: expiresAt})
	} else if !stored.Dense() {
		copy(stored, draft)
	}
	c.changed(key, stringEvents, "pfadd")
}

func pfadd(c *Call) error {
	stored, expiresAt, err := c.sketch(c.args[1])
	if err != nil {
		return err
	}
	draft := c.draftSketch(stored)
	changed := stored == nil
	for _, element := range c.args[2:] {
		var raised bool
		draft, raised, err = draft.Add(element)
		if err != nil {
			return err
		}
		changed = changed || raised
	}
	if changed {
		c.saveSketch(c.args[1], stored, draft, expiresAt)
	}
	c.Flag(changed)
	return nil
}

func (c *Call) uniteSketches(union *hll.Union) error {
	for _, key := range c.args[1:] {
		s, _, err := c.sketch(key)
		if s != nil {
			err = union.Add(s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func pfcount(c *Call) error {
	if len(c.args) > 2 {
		var union hll.Union
		err := c.uniteSketches(&union)
		c.Int64(union.Count())
		return err
	}
	s, _, err := c.sketch(c.args[1])
	if s == nil {
		c.Int(0)
		return err
	}
	count, err := s.Count()
	c.Int64(count)
	return err
}

func pfmerge(c *Call) error {
	var union hll.Union
	if err := c.uniteSketches(&union); err != nil {
		return err
	}
	stored, expiresAt, _ := c.sketch(c.args[1]) // uniteSketches has checked this key too.
	draft, err := union.AddTo(c.draftSketch(stored))
	if err != nil {
		return err
	}
	c.saveSketch(c.args[1], stored, draft, expiresAt)
	c.OK()
	return nil
}
