package engine

import (
	"cmp"

	"github.com/carpooldb/carpool/internal/mysql/engine/combine"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Aggregate adds up the rows that several shards have for the same group, and sorts the groups. It fails with
// combine.ErrUnsuited, before any row, if only a server can add up their columns exactly, or hold so many groups.
type Aggregate struct {
	Input  Operator
	Layout combine.RowLayout
	Budget *reply.Budget // of the groups

	header *reply.Header
	groups *combine.Groups
}

func (op *Aggregate) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	result, err := op.Input.Execute(t, servers, op)
	if err != nil {
		return result, err
	}
	return result, writeCombined(t, sink, op.header.First(op.Layout.Visible()), op.groups)
}

func (op *Aggregate) Begin(header *reply.Header) (err error) {
	op.header = header
	op.Layout.Format = header.Format
	op.Layout.Columns = header.Columns
	op.groups, err = combine.NewGroups(&op.Layout)
	return err
}

func (op *Aggregate) Row(_ *netloop.Task, _ int, row []byte) error {
	isNew, err := op.groups.Add(row)
	if !isNew {
		return err
	}
	// A group has a key and a sort key beside its row.
	err = cmp.Or(op.Budget.Spend(len(row)), op.Budget.Charge(len(row)))
	if op.Budget.Exceeded() {
		return combine.ErrUnsuited
	}
	return err
}

func (op *Aggregate) Describe(t *netloop.Task) (Description, error) {
	return describeOver(t, "Aggregate", op.Input)
}
