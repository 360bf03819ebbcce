package audit

import (
	"container/heap"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// The shards' pages of ids share a budget, so memory does not grow with the rows.
const (
	idBudget = 1 << 18
	minPage  = 16
	maxPage  = 10_000
)

// An id is any value of a signed or unsigned column.
type id struct {
	negative bool
	bits     uint64 // two's complement
}

func parseID(text string) (id, error) {
	if strings.HasPrefix(text, "-") {
		n, err := strconv.ParseInt(text, 10, 64)
		return id{true, uint64(n)}, err
	}
	n, err := strconv.ParseUint(text, 10, 64)
	return id{false, n}, err
}

func (i id) less(j id) bool {
	if i.negative != j.negative {
		return i.negative
	}
	return i.bits < j.bits
}

func (i id) String() string {
	if i.negative {
		return strconv.FormatInt(int64(i.bits), 10)
	}
	return strconv.FormatUint(i.bits, 10)
}

// A cursor reads a shard's distinct ids in order, a page at a time. It holds
// no connection between pages, so one connection serves all of a node's shards.
type cursor struct {
	shard    *part
	column   string
	pageSize int
	page     []id
	after    string // the condition for the next page; empty after the last
}

func (c *cursor) fill(ctx context.Context) error {
	if len(c.page) > 0 || c.after == "" {
		return nil
	}
	values, err := c.shard.node.column(ctx, fmt.Sprintf("SELECT DISTINCT %[1]s FROM %[2]s WHERE %[1]s %[3]s ORDER BY %[1]s LIMIT %[4]d",
		scan.QuoteName(c.column), c.shard.quoted(), c.after, c.pageSize))
	if err != nil {
		return err
	}
	page := make([]id, len(values))
	for i, value := range values {
		page[i], err = parseID(value)
		if err != nil {
			return err
		}
	}
	c.page = page
	c.after = ""
	if len(page) == c.pageSize {
		c.after = "> " + page[len(page)-1].String()
	}
	return nil
}

// cursors is a heap by next id. None of them has an empty page.
type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return h[i].page[0].less(h[j].page[0]) }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// checkIDs finds AUTO_INCREMENT values that are on several shards. A merge sort brings equal ones together.
func (a *tableAudit) checkIDs(ctx context.Context, shards []*part) {
	if len(shards) < 2 {
		return
	}
	var open cursors
	ready := func(c *cursor) bool { return !a.failed(c.shard, c.fill(ctx)) && len(c.page) > 0 }
	for _, p := range shards {
		column := p.table.AutoIncrement()
		if column == nil || column.Class() != schema.Integer {
			continue
		}
		c := &cursor{shard: p, column: column.Name, pageSize: min(max(idBudget/len(shards), minPage), maxPage), after: "IS NOT NULL"}
		if ready(c) {
			heap.Push(&open, c)
		}
	}
	var repeated int
	var examples []string
	var owners []*part
	for len(open) > 0 {
		least := open[0].page[0]
		column := open[0].column
		owners = owners[:0]
		for len(open) > 0 && open[0].page[0] == least {
			c := open[0]
			owners = append(owners, c.shard)
			c.page = c.page[1:]
			if ready(c) {
				heap.Fix(&open, 0)
			} else {
				heap.Pop(&open)
			}
		}
		if len(owners) < 2 {
			continue
		}
		repeated++
		if repeated <= maxExamples {
			examples = append(examples, fmt.Sprintf("%s = %v (%s)", column, least, listParts(owners)))
		}
	}
	if repeated > 0 {
		a.add("has %s on more than one shard: %s", count(repeated, "AUTO_INCREMENT id"), listSome(examples, repeated))
	}
}

func listParts(parts []*part) string {
	names := config.Map(parts, (*part).String)
	slices.Sort(names)
	return listSome(names, len(names))
}
