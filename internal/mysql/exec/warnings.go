package exec

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/reply"
	"github.com/carpooldb/carpool/internal/netloop"
)

// diagnostics are a client's warnings, copied before its connection is lent to another.
type diagnostics struct {
	conditions   []condition
	warningCount int // which a server's max_error_count does not limit
	// fetched is set once the running statement's conditions have been copied.
	fetched bool
	last    backend.Position // after the latest statement
}

type condition struct{ level, code, message string }

const (
	levelError    = "Error"
	levelWarning  = "Warning"
	maxConditions = 1024
)

func (d *diagnostics) clearWarnings() { d.conditions, d.warningCount = nil, 0 }

func (d *diagnostics) failWith(e *wire.Error) {
	d.conditions, d.warningCount = []condition{{levelError, strconv.Itoa(int(e.Code)), e.Message}}, 1
}

func (d *diagnostics) errorCount() (n int) {
	for _, c := range d.conditions {
		if c.level == levelError {
			n++
		}
	}
	return n
}

func readConditions(t *netloop.Task, c *backend.Conn, renames reply.Renames) ([]condition, error) {
	// MariaDB applies sql_select_limit unless there is a LIMIT.
	rows, err := c.Query(t, "SHOW WARNINGS LIMIT "+strconv.Itoa(maxConditions))
	conditions := make([]condition, len(rows.Values))
	for i := range conditions {
		conditions[i] = condition{rows.Text(i, 0), rows.Text(i, 1), renames.Message(rows.Text(i, 2))}
	}
	return conditions, err
}

// note collects the warnings of one part.
func (r *Runner) note(t *netloop.Task, c *backend.Conn, renames reply.Renames, count uint16) {
	conditions, err := readConditions(t, c, renames)
	if err != nil {
		c.Abort(err)
	}
	r.noteCount += max(int(count)-len(conditions), 0)
	const deprecated = "1287" // which is about the text, and so comes from every shard
	earlier := r.noted
	conditions = slices.DeleteFunc(conditions, func(c condition) bool { return c.code == deprecated && slices.Contains(earlier, c) })
	kept := min(len(conditions), max(maxConditions-len(r.noted), 0))
	r.noted, r.noteCount = append(r.noted, conditions[:kept]...), r.noteCount+len(conditions)-kept
}

func (r *Runner) warn(message string) {
	r.noted = append(r.noted, condition{levelWarning, strconv.Itoa(int(wire.CodeUnknown)), "carpool: " + message})
}

func (r *Runner) warningsNoted() uint16 { return uint16(min(len(r.noted)+r.noteCount, math.MaxUint16)) }

// keepNotes makes the parts' warnings the client's, unless one server has answered it directly.
func (r *Runner) keepNotes(failure error) {
	if r.fetched || failure != nil {
		return
	}
	r.conditions, r.warningCount, r.fetched = r.noted, len(r.noted)+r.noteCount, true
}

func (r *Runner) fetchWarnings(c *backend.Conn, failure error) error {
	var err error
	if r.conditions, err = readConditions(r.task, c, r.renames); err != nil {
		return err
	}
	r.warningCount, r.fetched = max(len(r.conditions), int(r.outcome.Warnings)), true
	if failure != nil {
		// An error that the server never saw leaves another client's warnings there.
		code := strconv.Itoa(int(wire.AsError(failure).Code))
		r.fetched = r.sent && slices.ContainsFunc(r.conditions, func(c condition) bool { return c.code == code })
	}
	return nil
}

// showWarnings takes only the columns from a server.
func (r *Runner) showWarnings(p *plan.Plan) error {
	t, out := r.task, &r.Out
	c, err := r.Lease.Conn(t, r.Lease.Home(p))
	if err != nil {
		return err
	}
	c.Send(wire.ComQuery, []byte("SHOW WARNINGS LIMIT 0"))
	columns, err := c.ReadHead(t)
	if err != nil {
		return err
	}
	out.BeginResult(columns)
	if err := out.RelayColumns(t, c, columns, nil); err != nil {
		return err
	}
	out.EndColumns(0)
	if err := c.SkipRows(t); err != nil {
		return err
	}
	format := wire.RowFormat{Binary: r.args.Binary, Types: []wire.Type{wire.TypeVarString, wire.TypeLong, wire.TypeVarString}}
	for _, row := range r.listed(p.Listing) {
		code := []byte(row.code)
		if n, _ := strconv.ParseUint(row.code, 10, 32); format.Binary {
			code = binary.LittleEndian.AppendUint32(nil, uint32(n))
		}
		out.Send(format.Append(nil, [][]byte{[]byte(row.level), code, []byte(row.message)}))
	}
	out.End(wire.OK{Status: out.Status})
	r.outcome.Columns = columns
	return nil
}

func (r *Runner) listed(l plan.Listing) []condition {
	rows := slices.DeleteFunc(slices.Clone(r.conditions), func(c condition) bool { return l.ErrorsOnly && c.level != levelError })
	if offset, ok := r.args.Count(l.Offset); ok {
		rows = rows[min(offset, uint64(len(rows))):]
	}
	if count, ok := r.args.Count(l.Count); ok {
		rows = rows[:min(count, uint64(len(rows)))]
	}
	return rows
}
