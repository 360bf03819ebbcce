package engine

import (
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// FixedTime gives all the queries of its input the same NOW(), as one statement on one server has.
type FixedTime struct{ Input Operator }

func (op *FixedTime) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (result state.Result, err error) {
	err = servers.WithFixedTime(t, func() (err error) {
		result, err = op.Input.Execute(t, servers, sink)
		return err
	})
	return result, err
}

func (op *FixedTime) Describe(t *netloop.Task) (Description, error) {
	return describeOver(t, "FixedTime", op.Input)
}
