package engine

import (
	"fmt"

	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// Limit skips the first Offset rows of its input, and passes on the next Count.
type Limit struct {
	Input         Operator
	Offset, Count uint64

	sink          reply.RowSink
	skipped, sent uint64
}

func (op *Limit) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	op.sink = sink
	result, err := op.Input.Execute(t, servers, op)
	// A server counts the skipped rows too.
	result.FoundRows = op.skipped + op.sent
	result.HasFoundRows = true
	return result, err
}

func (op *Limit) Begin(header *reply.Header) error { return op.sink.Begin(header) }

func (op *Limit) Row(t *netloop.Task, source int, row []byte) error {
	switch {
	case op.sent == op.Count:
		return reply.ErrEnough
	case op.skipped < op.Offset:
		op.skipped++
		return nil
	}
	op.sent++
	return op.sink.Row(t, source, row)
}

func (op *Limit) Describe(t *netloop.Task) (Description, error) {
	return describeOver(t, fmt.Sprintf("Limit %d offset %d", op.Count, op.Offset), op.Input)
}
