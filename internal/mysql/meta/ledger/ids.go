package ledger

import (
	"fmt"

	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A proxy reserves ids in blocks. They start small and double with use, since a restart wastes the rest of one.
const (
	firstBlock = 16
	maxBlock   = 4096
)

// Explicit ids above maxObserved are ignored, so that the counter cannot overflow.
const maxObserved = 1<<63 - 1<<32

// A counter holds the ids that this proxy may give out for a table, from next up to end, and the size of its next block.
type counter struct{ next, end, block uint64 }

// A Series is a session's auto_increment_increment and auto_increment_offset.
type Series struct{ Step, Offset uint64 }

// from returns the first id of the series that is at least n.
func (s Series) from(n uint64) uint64 {
	if s.Offset > s.Step || s.Offset == 0 {
		s.Offset = 1
	}
	return (max(n, s.Offset)-s.Offset+s.Step-1)/s.Step*s.Step + s.Offset
}

// withCounter runs fn on a table's counter, under a lock. fn must not wait.
func (l *Ledger) withCounter(rule *shard.Rule, fn func(*counter)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counters[nameOf(rule)] == nil {
		l.counters[nameOf(rule)] = &counter{block: firstBlock}
	}
	fn(l.counters[nameOf(rule)])
}

// take returns the first of n ids of a series, or 0 if the block has too few.
func (c *counter) take(n uint64, series Series) uint64 {
	first := series.from(c.next)
	last := first + (n-1)*series.Step
	if last >= c.end {
		return 0
	}
	c.next = last + 1
	return first
}

// Generate returns the first of n consecutive ids that no proxy will give again.
func (l *Ledger) Generate(t *netloop.Task, rule *shard.Rule, column *schema.Column, n uint64, series Series) (first uint64, err error) {
	for first == 0 && err == nil {
		l.withCounter(rule, func(c *counter) { first = c.take(n, series) })
		if first == 0 {
			err = l.reserve(t, rule, column, 1, n*series.Step)
		}
	}
	return first, err
}

// Observe makes later ids greater than an explicit one. It returns the least id that is known to have been unused.
func (l *Ledger) Observe(t *netloop.Task, rule *shard.Rule, column *schema.Column, id uint64) (unusedFrom uint64, err error) {
	covered := false
	l.withCounter(rule, func(c *counter) {
		unusedFrom = c.next
		covered = id < c.end
		if covered {
			c.next = max(c.next, id+1)
		}
	})
	switch {
	case id > maxObserved:
		return id + 1, nil
	case covered:
		return unusedFrom, nil
	}
	return id + 1, l.reserve(t, rule, column, id+1, 0)
}

// reserve takes a block of at least n ids, none of them below floor.
func (l *Ledger) reserve(t *netloop.Task, rule *shard.Rule, column *schema.Column, floor, n uint64) error {
	var reached uint64 // the end of the last block, which a promoted replica may not have received
	l.withCounter(rule, func(c *counter) {
		reached = c.end
		n += c.block
		c.block = min(2*c.block, maxBlock)
	})
	// holder names the only proxy that has had blocks, and becomes empty when a second one takes a block.
	update := fmt.Sprintf("UPDATE _carpool.ids SET next_id=LAST_INSERT_ID(GREATEST(next_id,%d)+%d), holder=IF(holder=%s,holder,'')%s",
		max(floor, reached), n, scan.QuoteText(l.self), whereTable(rule))
	end, err := l.exec(t, rule.On[0], update)
	if err == nil && end.AffectedRows == 0 {
		err = l.startCounter(t, rule, column)
		if err == nil {
			end, err = l.exec(t, rule.On[0], update)
		}
	}
	if err != nil || end.AffectedRows == 0 {
		return err
	}
	l.withCounter(rule, func(c *counter) {
		if start := end.InsertID - n; start > c.end { // the ids in between are another proxy's
			c.next = start
		}
		c.next = max(c.next, floor)
		c.end = max(c.end, end.InsertID)
	})
	return nil
}

// startCounter creates a table's row in _carpool.ids, starting above the greatest id that its shards hold.
func (l *Ledger) startCounter(t *netloop.Task, rule *shard.Rule, column *schema.Column) error {
	shards, err := l.Shards(t, rule, shard.All())
	if err != nil {
		return err
	}
	var greatest uint64
	for _, s := range shards {
		rows, err := l.nodes[s.Node].Query(t, cluster.Serving, fmt.Sprintf("SELECT MAX(%s) FROM %s WHERE %[1]s<=%[3]d", scan.QuoteName(column.Name), s.Quoted, uint64(maxObserved)))
		if err != nil {
			return err
		}
		id, _ := scan.ParseUint([]byte(rows.Text(0, 0)))
		greatest = max(greatest, id)
	}
	_, err = l.exec(t, rule.On[0], fmt.Sprintf("INSERT IGNORE INTO _carpool.ids VALUES (%s,%d,%s)", keyOf(rule), greatest+1, scan.QuoteText(l.self)))
	return err
}

// Emptied starts a table's ids again, unless another proxy may still have a block of them.
func (l *Ledger) Emptied(t *netloop.Task, rule *shard.Rule) error {
	l.withCounter(rule, func(c *counter) { *c = counter{block: firstBlock} })
	_, err := l.exec(t, rule.On[0], "DELETE FROM _carpool.ids"+whereTable(rule)+" AND holder="+scan.QuoteText(l.self))
	return err
}
