package command

import (
	"math"
	"slices"

	"github.com/carpooldb/carpool/internal/kv/value"
)

// groupProgress returns the pairs that say how far a group has read.
func groupProgress(g *value.Group) replyMap {
	read := orNull(g.EntriesRead, g.EntriesRead != value.UnknownCount)
	return replyMap{"last-delivered-id", g.LastID, "entries-read", read, "lag", orNull(g.Lag())}
}

func xinfoGroups(c *Call) error {
	s, err := existing[*value.Stream](c, c.args[2], errNoSuchKey)
	if err != nil {
		return err
	}
	c.write(arrayOf(c, s.Groups(), func(g *value.Group) replyMap {
		return append(replyMap{"name", g.Name, "consumers", len(g.Consumers()), "pending", g.Pending.Len()}, groupProgress(g)...)
	}))
	return nil
}

func xinfoConsumers(c *Call) error {
	_, g, err := c.namedGroup(errNoSuchKey)
	if err != nil {
		return err
	}
	c.write(arrayOf(c, g.Consumers(), func(consumer *value.Consumer) replyMap {
		idle := max(c.tx.Now-consumer.SeenAt, 0)
		inactive := int64(-1)
		if consumer.ActiveAt != -1 {
			inactive = max(c.tx.Now-consumer.ActiveAt, 0)
		}
		return replyMap{"name", consumer.Name, "pending", consumer.Pending.Len(), "idle", idle, "inactive", inactive}
	}))
	return nil
}

func xinfoStream(c *Call) error {
	const defaultCount = 10
	s, err := existing[*value.Stream](c, c.args[2], errNoSuchKey)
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

// streamCounters returns the pairs that XINFO STREAM starts with. Streams have no radix tree here, so those figures count blocks.
func streamCounters(s *value.Stream) replyMap {
	return replyMap{
		"length", s.Len(), "radix-tree-keys", s.Blocks(), "radix-tree-nodes", s.Blocks() + 1,
		"last-generated-id", s.LastID, "max-deleted-entry-id", s.MaxDeletedID,
		"entries-added", int64(s.EntriesAdded), "recorded-first-entry-id", s.FirstID(),
	}
}

func (c *Call) xinfoSummary(s *value.Stream) {
	entry := func(id value.StreamID) any {
		view, found := s.Get(id)
		return orNull(func() { c.streamEntry(view) }, found)
	}
	c.write(append(streamCounters(s), "groups", len(s.Groups()), "first-entry", entry(s.FirstID()), "last-entry", entry(s.LastEntryID())))
}

func (c *Call) xinfoFull(s *value.Stream, count int64) {
	entries := func() { c.streamEntries(s, value.StreamID{}, value.MaxStreamID, count, false) }
	consumer := func(consumer *value.Consumer) replyMap {
		about := replyMap{"name", consumer.Name, "seen-time", consumer.SeenAt, "active-time", consumer.ActiveAt}
		return append(about, c.xinfoPending(&consumer.Pending, count, false)...)
	}
	group := func(g *value.Group) replyMap {
		about := slices.Concat(replyMap{"name", g.Name}, groupProgress(g), c.xinfoPending(&g.Pending, count, true))
		return append(about, "consumers", arrayOf(c, g.Consumers(), consumer))
	}
	c.write(append(streamCounters(s), "entries", entries, "groups", arrayOf(c, s.Groups(), group)))
}

// xinfoPending returns the pairs that describe a pending list, with up to count of its entries.
func (c *Call) xinfoPending(list *value.PendingList, count int64, withOwners bool) replyMap {
	var shown []*value.Pending
	list.From(value.StreamID{})(func(p *value.Pending) bool {
		shown = append(shown, p)
		return int64(len(shown)) < count
	})
	return replyMap{"pel-count", list.Len(), "pending", arrayOf(c, shown, func(p *value.Pending) replyArray {
		if withOwners {
			return replyArray{p.ID, p.Consumer.Name, p.DeliveredAt, int64(p.Deliveries)}
		}
		return replyArray{p.ID, p.DeliveredAt, int64(p.Deliveries)}
	})}
}
