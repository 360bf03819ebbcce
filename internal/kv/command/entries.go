package command

import (
	"iter"

	"github.com/carpooldb/carpool/internal/kv/store"
)

// entries is what hashes and sets have in common, so that they share the code for random picks and scans.
type entries interface {
	comparable
	store.Object
	Scan(cursor uint64, count int, visit func(key, value []byte)) (next uint64)
	Random(buf []byte) (key, value []byte)
	SampleWithRepeats(count int) iter.Seq2[[]byte, []byte]
	Sample(count int) iter.Seq2[[]byte, []byte]
}

func replyRandomEntry[T entries](c *Call) error {
	var missing T
	all, err := object[T](c, c.args[1])
	if all == missing {
		c.Null()
		return err
	}
	key, _ := all.Random(nil)
	c.Bulk(key)
	return nil
}

// replyRandomEntries replies with count distinct entries, or with -count entries that may repeat if count is negative.
func replyRandomEntries[T entries](c *Call, count int, withValues bool) error {
	var missing T
	all, err := object[T](c, c.args[1])
	switch {
	case all == missing:
		c.Array(0)
		return err
	case count < -maxDraws:
		return errTooManyDraws
	}
	size, picked := min(count, all.Len()), all.Sample(count)
	if count < 0 {
		size, picked = -count, all.SampleWithRepeats(-count)
	}
	c.pairArray(size, withValues)
	var spent budget
	for key, text := range picked {
		if !withValues {
			text = nil
		}
		if count < 0 {
			if err := spent.spend(len(key)+len(text), func() budget { return measureDraws(all, -count, withValues) }); err != nil {
				return err
			}
		}
		if withValues && c.V3 {
			c.Array(2)
		}
		c.Bulk(key)
		if withValues {
			c.Bulk(text)
		}
	}
	return nil
}

// measureDraws estimates the size of count random picks by making a separate set of picks.
func measureDraws[T entries](all T, count int, withValues bool) (b budget) {
	for key, text := range all.SampleWithRepeats(count) {
		if !withValues {
			text = nil
		}
		if !b.add(len(key) + len(text)) {
			break
		}
	}
	return b
}

// scanEntries runs HSCAN or SSCAN. Like Redis, it parses the options only if the key exists.
func scanEntries[T entries](c *Call, withValues bool) error {
	if _, err := c.cursorArg(2); err != nil {
		return err
	}
	var missing T
	all, err := object[T](c, c.args[1])
	if all == missing {
		c.scanReply(func() (uint64, int) { return 0, 0 })
		return err
	}
	s, err := c.scanArgs(2)
	if err != nil {
		return err
	}
	c.scanReply(func() (next uint64, values int) {
		next = all.Scan(s.cursor, s.count, func(key, text []byte) {
			if !s.wants(key) {
				return
			}
			c.Bulk(key)
			values++
			if withValues {
				c.Bulk(text)
				values++
			}
		})
		return next, values
	})
	return nil
}
