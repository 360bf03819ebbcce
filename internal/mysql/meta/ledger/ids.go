package ledger

import (
	"fmt"

	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Blocks grow with use, since a restart wastes the rest of one.
const (
	firstBlock = 16
	maxBlock   = 4096
)

// Explicit ids above this are left out of account, so that the counter cannot overflow.
const maxObserved = 1<<63 - 1<<32

// A counter is the block of a table's ids that this proxy may give out.
type counter struct{ next, end, block uint64 }

// A Series says which ids a session may be given: offset, and then every step.
type Series struct{ Step, Offset uint64 }

func (s Series) from(n uint64) uint64 {
	if s.Offset > s.Step || s.Offset == 0 {
		s.Offset = 1
	}
	return (max(n, s.Offset)-s.Offset+s.Step-1)/s.Step*s.Step + s.Offset
}

// with runs fn on a table's counter. It must not wait.
func (l *Ledger) with(rule *shard.Rule, fn func(*counter)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counters[nameOf(rule)] == nil {
		l.counters[nameOf(rule)] = &counter{block: firstBlock}
	}
	fn(l.counters[nameOf(rule)])
}

// Generate returns the first of n consecutive ids that no proxy will give again.
func (l *Ledger) Generate(t *netloop.Task, rule *shard.Rule, column *schema.Column, n uint64, series Series) (first uint64, err error) {
	for first == 0 && err == nil {
		l.with(rule, func(c *counter) {
			if last := series.from(c.next) + (n-1)*series.Step; last < c.end {
				first, c.next = series.from(c.next), last+1
			}
		})
		if first == 0 {
			_, err = l.reserve(t, rule, column, 1, n*series.Step)
		}
	}
	return first, err
}

// Observe makes later ids greater than an explicit one. It returns the least id that is known to have been unused.
func (l *Ledger) Observe(t *netloop.Task, rule *shard.Rule, column *schema.Column, id uint64) (unusedFrom uint64, err error) {
	covered := id > maxObserved
	l.with(rule, func(c *counter) {
		if unusedFrom = c.next; id < c.end {
			covered, c.next = true, max(c.next, id+1)
		}
	})
	if covered && id <= maxObserved {
		return unusedFrom, nil
	}
	if !covered {
		_, err = l.reserve(t, rule, column, id+1, 0)
	}
	return id + 1, err
}

// reserve takes a block of at least n ids from floor on.
func (l *Ledger) reserve(t *netloop.Task, rule *shard.Rule, column *schema.Column, floor, n uint64) (start uint64, err error) {
	var reached uint64 // of which a promoted replica may not have heard
	l.with(rule, func(c *counter) { n, c.block, reached = n+c.block, min(2*c.block, maxBlock), c.end })
	// holder is empty once two proxies have had blocks.
	update := fmt.Sprintf("UPDATE _carpool.ids SET next_id=LAST_INSERT_ID(GREATEST(next_id,%d)+%d), holder=IF(holder=%s,holder,'')%s",
		max(floor, reached), n, scan.QuoteText(l.self), whereTable(rule))
	end, err := l.exec(t, rule.On[0], update)
	if err == nil && end.AffectedRows == 0 {
		if err = l.startCounter(t, rule, column); err == nil {
			end, err = l.exec(t, rule.On[0], update)
		}
	}
	if err != nil || end.AffectedRows == 0 {
		return 0, err
	}
	start = end.InsertID - n
	l.with(rule, func(c *counter) {
		if start > c.end {
			c.next = start
		}
		c.next, c.end = max(c.next, floor), max(c.end, end.InsertID)
	})
	return start, nil
}

// startCounter begins above what the shards hold.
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
	l.with(rule, func(c *counter) { *c = counter{block: firstBlock} })
	_, err := l.exec(t, rule.On[0], "DELETE FROM _carpool.ids"+whereTable(rule)+" AND holder="+scan.QuoteText(l.self))
	return err
}
