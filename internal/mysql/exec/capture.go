package exec

import (
	"bytes"
	"errors"
	"slices"

	"github.com/carpooldb/carpool/internal/netloop"
)

// capture keeps a result in memory.
type capture struct {
	head
	rows   [][]byte
	parts  []int
	budget *budget
}

func (c *capture) begin(h head) error {
	c.head = h
	return nil
}

func (c *capture) row(_ *netloop.Task, part int, row []byte) error {
	if err := c.budget.spend(len(row)); err != nil {
		return err
	}
	c.rows, c.parts = append(c.rows, bytes.Clone(row)), append(c.parts, part)
	return nil
}

func (c *capture) values(i int) [][]byte {
	values, _ := c.format.Split(make([][]byte, 0, len(c.columns)), c.rows[i]) // a short row gives NULLs
	return values
}

// reorder puts returned rows in the order of the statement's own.
func (c *capture) reorder(rowsOf [][]int) {
	places, taken := map[*byte]int{}, map[int]int{}
	for i, row := range c.rows {
		part := c.parts[i]
		places[&row[0]] = rowsOf[part][min(taken[part], len(rowsOf[part])-1)]
		taken[part]++
	}
	slices.SortStableFunc(c.rows, func(a, b []byte) int { return places[&a[0]] - places[&b[0]] })
}

// A budget is what one statement may still hold in memory.
type budget struct{ rows, bytes, limit int }

var errOverBudget = errors.New("over budget")

func newBudget(rows int) *budget {
	const bytesPerRow, minBytes = 512, 16 << 20
	return &budget{rows: rows, bytes: max(rows*bytesPerRow, minBytes), limit: rows}
}

func (b *budget) spend(bytes int) error {
	if b.rows, b.bytes = b.rows-1, b.bytes-bytes; b.rows < 0 || b.bytes < 0 {
		return errOverBudget
	}
	return nil
}

func (r *Runner) allowance() *budget {
	if r.budget == nil {
		r.budget = newBudget(r.Config.GatherMaxRows)
	}
	return r.budget
}
