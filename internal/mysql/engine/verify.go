package engine

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A ColumnCheck is for queries whose text, or the use of whose rows, depends on the definitions of some tables. The
// zero one checks nothing.
type ColumnCheck struct {
	Tables Tables
	// Refs are those for which each query has a shard.
	Refs []*plan.Ref
}

// verifyAfter takes the outcome of the queries, and fails if the definitions were out of date. It asks about the last
// query's tables, and about those of any whose columns came back different.
func (c ColumnCheck) verifyAfter(t *netloop.Task, queries []gateway.Query, result state.Result, failure error) error {
	if c.Tables == nil || len(queries) == 0 || failure != nil && !wire.HasCode(failure, wire.CodeUnknownColumn) {
		return failure
	}
	last := len(queries) - 1
	for i := range queries {
		if i < last && (result.Widths == nil || result.Widths[i] == result.Widths[last]) {
			continue
		}
		for at, ref := range c.Refs {
			if ref.Rule == nil || slices.ContainsFunc(c.Refs[:at], func(earlier *plan.Ref) bool { return earlier.Rule == ref.Rule }) {
				continue
			}
			if err := c.Tables.Verify(t, ref, queries[i].Tables.Physical[at]); err != nil {
				return err
			}
		}
	}
	return failure
}
