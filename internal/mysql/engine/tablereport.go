package engine

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// TableReport runs CHECK, CHECKSUM, ANALYZE or OPTIMIZE TABLE on every shard, and gives one report for each logical table.
// That is the report of the first shard that has an error, if any has.
type TableReport struct {
	Shards *FanOut
	Budget *reply.Budget
}

func (op *TableReport) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	result := state.Result{Tier: plan.FannedOut}
	all := &reply.Buffer{Budget: op.Budget}
	for i := range op.Shards.Plan.DDL {
		report, err := op.reportOn(t, servers, &op.Shards.Plan.DDL[i], &result.Warnings)
		if err == nil {
			err = report.WriteTo(t, all)
		}
		if err != nil {
			return result, err
		}
	}
	return result, all.WriteTo(t, sink)
}

func (op *TableReport) reportOn(t *netloop.Task, servers Servers, ddl *plan.DDL, warnings *state.Warnings) (chosen *reply.Buffer, err error) {
	targets, err := op.Shards.targets(t, ddl)
	if err != nil {
		return nil, err
	}
	if ddl.Sums && ddl.Rule != nil && ddl.Rule.IsCopy() {
		targets = targets[:1]
	}
	var sum uint32 // A server adds up the rows' checksums, so the shards' can be added up too.
	for i, to := range targets {
		report := &reply.Buffer{Budget: op.Budget.Remainder()}
		step, err := op.Shards.runStep(t, servers, ddl, to, i == 0, report)
		if err != nil {
			return nil, err
		}
		warnings.Add(step.Warnings)
		if ddl.Sums && !hasFailed(report) {
			sum += uint32(integerAt(report, 0, 1))
		}
		if chosen == nil || hasFailed(report) && !hasFailed(chosen) {
			chosen = report
		}
	}
	for row := range chosen.Rows {
		values := chosen.Values(row)
		if ddl.Rule != nil {
			values[0] = []byte(ddl.Rule.String())
		}
		if ddl.Sums && !hasFailed(chosen) {
			values[1] = integerFor(chosen.Header.Format, uint64(sum))
		}
		chosen.Rows[row] = chosen.Header.Format.Append(nil, values)
	}
	return chosen, nil
}

// hasFailed reports whether a report has a message of the type "error", or no checksum.
func hasFailed(report *reply.Buffer) bool {
	const messageType = 2
	for row := range report.Rows {
		values := report.Values(row)
		if values[1] == nil || len(values) > messageType && bytes.EqualFold(values[messageType], []byte("error")) {
			return true
		}
	}
	return len(report.Rows) == 0
}

// integerAt returns a value that is a BIGINT, or that is text in either protocol.
func integerAt(rows *reply.Buffer, row, column int) uint64 {
	data, format := rows.Values(row)[column], rows.Header.Format
	if format.Binary && format.Types[column] == wire.TypeLongLong {
		return wire.Integer(data, true)
	}
	n, _ := scan.ParseUint(bytes.ReplaceAll(data, []byte{0}, nil)) // The zeros are there if the client wants results in UTF-16.
	return n
}

// integerFor returns the bytes of a BIGINT in a row of some format.
func integerFor(format wire.RowFormat, n uint64) []byte {
	if format.Binary {
		return binary.LittleEndian.AppendUint64(nil, n)
	}
	return strconv.AppendUint(nil, n, 10)
}

func (op *TableReport) Describe(t *netloop.Task) (Description, error) {
	return describeOver(t, "TableReport", op.Shards)
}
