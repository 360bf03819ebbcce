package command

import (
	"math"

	"github.com/carpooldb/carpool/internal/kv/value"
)

func (c *Call) xinfoID(name string, id value.StreamID) {
	c.Text(name)
	c.streamID(id)
}

func (c *Call) xinfoIfKnown(name string, n int64, known bool) {
	c.Text(name)
	if known {
		c.Int64(n)
	} else {
		c.Null()
	}
}

// xinfoNamed starts a map of the given number of pairs, and writes the first pair, which is the name.
func (c *Call) xinfoNamed(pairs int, name string) {
	c.Map(pairs)
	c.textsInline("name", name)
}

func (c *Call) xinfoProgress(g *value.Group) {
	c.xinfoID("last-delivered-id", g.LastID)
	c.xinfoIfKnown("entries-read", g.EntriesRead, g.EntriesRead != value.UnknownCount)
	lag, known := g.Lag()
	c.xinfoIfKnown("lag", lag, known)
}

func xinfoGroups(c *Call) error {
	s, err := c.existingStream(c.args[2])
	if err != nil {
		return err
	}
	groups := s.Groups()
	c.Array(len(groups))
	for _, g := range groups {
		c.xinfoNamed(6, g.Name)
		c.namedInt("consumers", int64(len(g.Consumers())))
		c.namedInt("pending", int64(g.Pending.Len()))
		c.xinfoProgress(g)
	}
	return nil
}

func xinfoConsumers(c *Call) error {
	s, err := c.existingStream(c.args[2])
	if err != nil {
		return err
	}
	g := s.Group(c.args[3])
	if g == nil {
		return errNoGroup(c.args[2], c.args[3])
	}
	consumers := g.Consumers()
	c.Array(len(consumers))
	for _, consumer := range consumers {
		inactive := int64(-1)
		if consumer.ActiveAt != -1 {
			inactive = max(c.tx.Now-consumer.ActiveAt, 0)
		}
		c.xinfoNamed(4, consumer.Name)
		c.namedInt("pending", int64(consumer.Pending.Len()))
		c.namedInt("idle", max(c.tx.Now-consumer.SeenAt, 0))
		c.namedInt("inactive", inactive)
	}
	return nil
}

func xinfoStream(c *Call) error {
	const defaultCount = 10
	s, err := c.existingStream(c.args[2])
	count := int64(defaultCount)
	switch full := c.is(3, "full"); {
	case err != nil:
	case len(c.args) == 3:
		c.xinfoSummary(s)
		return nil
	case full && len(c.args) == 6 && c.is(4, "count"):
		count, err = c.intArg(5)
	case !full || len(c.args) != 4:
		err = errSubcommand(c)
	}
	switch {
	case err != nil:
		return err
	case count < 0:
		count = defaultCount
	case count == 0:
		count = math.MaxInt64
	}
	c.xinfoFull(s, count)
	return nil
}

// xinfoCounters starts XINFO STREAM's map, to which the caller adds more pairs. Streams have no radix tree here, so those figures count blocks.
func (c *Call) xinfoCounters(s *value.Stream, more int) {
	c.Map(7 + more)
	c.namedInt("length", int64(s.Len()))
	c.namedInt("radix-tree-keys", int64(s.Blocks()))
	c.namedInt("radix-tree-nodes", int64(s.Blocks()+1))
	c.xinfoID("last-generated-id", s.LastID)
	c.xinfoID("max-deleted-entry-id", s.MaxDeletedID)
	c.namedInt("entries-added", int64(s.EntriesAdded))
	c.xinfoID("recorded-first-entry-id", s.FirstID())
}

func (c *Call) xinfoSummary(s *value.Stream) {
	entry := func(name string, id value.StreamID) {
		c.Text(name)
		if entry, found := s.Get(id); found {
			c.streamEntry(entry)
		} else {
			c.Null()
		}
	}
	c.xinfoCounters(s, 3)
	c.namedInt("groups", int64(len(s.Groups())))
	entry("first-entry", s.FirstID())
	entry("last-entry", s.LastEntryID())
}

func (c *Call) xinfoFull(s *value.Stream, count int64) {
	c.xinfoCounters(s, 2)
	c.Text("entries")
	c.streamEntries(s, value.StreamID{}, value.MaxStreamID, count, false)
	groups := s.Groups()
	c.Text("groups")
	c.Array(len(groups))
	for _, g := range groups {
		c.xinfoNamed(7, g.Name)
		c.xinfoProgress(g)
		c.xinfoPending(&g.Pending, count, true)
		consumers := g.Consumers()
		c.Text("consumers")
		c.Array(len(consumers))
		for _, consumer := range consumers {
			c.xinfoNamed(5, consumer.Name)
			c.namedInt("seen-time", consumer.SeenAt)
			c.namedInt("active-time", consumer.ActiveAt)
			c.xinfoPending(&consumer.Pending, count, false)
		}
	}
}

func (c *Call) xinfoPending(list *value.PendingList, count int64, withOwners bool) {
	left := min(count, int64(list.Len()))
	c.namedInt("pel-count", int64(list.Len()))
	c.Text("pending")
	c.Array(int(left))
	for p := range list.From(value.StreamID{}) {
		if withOwners {
			c.Array(4)
			c.streamID(p.ID)
			c.Text(p.Consumer.Name)
		} else {
			c.Array(3)
			c.streamID(p.ID)
		}
		c.Int64(p.DeliveredAt)
		c.Int64(int64(p.Deliveries))
		left--
		if left == 0 {
			break
		}
	}
}
