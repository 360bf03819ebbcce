package exec

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// A tally is the answer to a write, held back until all of it is committed.
type tally struct {
	wire.OK
	returned capture
	// generated is the new LAST_INSERT_ID(), or 0.
	generated uint64
}

var counts = regexp.MustCompile(`\d+`)

func (t *tally) add(end wire.OK) {
	t.AffectedRows += end.AffectedRows
	if end.InsertID != 0 {
		t.InsertID = end.InsertID
	}
	earlier := counts.FindAll(t.Info, -1)
	if len(end.Info) == 0 {
		return
	}
	t.Info = counts.ReplaceAllFunc(end.Info, func(digits []byte) []byte {
		n, _ := scan.ParseUint(digits)
		if len(earlier) > 0 {
			before, _ := scan.ParseUint(earlier[0])
			n, earlier = n+before, earlier[1:]
		}
		return strconv.AppendUint(nil, n, 10)
	})
}

// write runs a statement that changes a table with a rule, and then answers the client.
func (r *Runner) write(run func() error) error {
	if r.parent != nil {
		return run()
	}
	t := &tally{returned: capture{budget: r.allowance()}}
	r.written, r.into = t, &t.returned
	if err := run(); err != nil {
		return err
	}
	if t.generated != 0 {
		r.insertID = t.generated
	}
	if r.outcome.AffectedRows = t.AffectedRows; t.returned.definitions == nil {
		r.Out.Status, r.outcome.Warnings = r.Lease.Status(), r.warningsNoted()
		t.Status, t.Warnings = r.Out.Status, r.outcome.Warnings
		r.Out.OK(t.OK)
		return nil
	}
	client := &clientSink{Runner: r, head: t.returned.head}
	for _, row := range t.returned.rows {
		if err := client.row(r.task, 0, row); err != nil {
			return err
		}
	}
	client.end()
	return nil
}

// runWrites runs parts that together take effect or do not.
func (r *Runner) runWrites(p *plan.Plan, parts []part) error {
	t := r.top().written
	run := func() error {
		err := r.runParts(p, parts, &t.returned)
		for _, one := range parts {
			t.add(one.end)
		}
		return err
	}
	if len(parts) == 1 && t.returned.definitions == nil && !p.Spread.Returns() {
		return run()
	}
	return r.Lease.Atomically(r.task, func() error { return r.atOneTime(len(parts) > 1 && isClocked(p), run) })
}

func isClocked(p *plan.Plan) bool {
	return p.Spread.Clocked || slices.ContainsFunc(p.Spread.Refs, func(ref *plan.Ref) bool {
		return ref.Written && ref.Table != nil && slices.ContainsFunc(ref.Table.Columns, func(c *schema.Column) bool { return c.Clocked })
	})
}
