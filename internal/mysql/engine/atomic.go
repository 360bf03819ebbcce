package engine

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Atomic makes all the writes of its input take effect together, or none. Outside a transaction it commits them.
type Atomic struct{ Input Operator }

func (op *Atomic) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (result state.Result, err error) {
	err = servers.Atomically(t, func() (err error) {
		result, err = op.Input.Execute(t, servers, sink)
		return err
	})
	return result, err
}

func (op *Atomic) Describe(t *netloop.Task) (Description, error) {
	return describeOver(t, "Atomic", op.Input)
}

// atomically returns input as a statement that is all or nothing, with one NOW() if it may read the time.
func atomically(input Operator, readsClock bool) Operator {
	if readsClock {
		input = &FixedTime{input}
	}
	return &Atomic{input}
}

// writeReadsClock reports whether a write may store the time, by its own words or through a column's default.
func writeReadsClock(route *plan.ShardRoute) bool {
	takesTime := func(column *schema.Column) bool { return column.UsesClock }
	return route.ReadsClock || slices.ContainsFunc(route.Refs, func(ref *plan.Ref) bool {
		return ref.Written && ref.Table != nil && slices.ContainsFunc(ref.Table.Columns, takesTime)
	})
}
