package engine

import (
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// HoldRows keeps back the rows of a write's RETURNING until its input has succeeded, and so has committed. A client
// must not see rows that are then rolled back.
type HoldRows struct {
	Input  Operator
	Budget *reply.Budget
}

func (op *HoldRows) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	held := &reply.Buffer{Budget: op.Budget}
	result, err := op.Input.Execute(t, servers, held)
	if err != nil {
		return result, err
	}
	result.OK = wire.OK{} // The packet after rows has no counts.
	return result, held.WriteTo(t, sink)
}

func (op *HoldRows) Describe(t *netloop.Task) (Description, error) {
	return describeOver(t, "HoldRows", op.Input)
}
