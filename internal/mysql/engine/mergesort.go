package engine

import (
	"errors"

	"github.com/carpooldb/carpool/internal/mysql/engine/combine"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

// MergeSort puts in one order the rows of several queries, each of which a server has sorted. It fails with
// combine.ErrUnsuited, before any row, if only a server can compare their columns.
type MergeSort struct {
	Input   Operator
	Layout  combine.RowLayout
	Sources int // the number of Input's queries
	MaxDisk int64
	Budget  *reply.Budget

	header  *reply.Header
	sorter  *combine.Sorter
	charged int
}

func (op *MergeSort) Execute(t *netloop.Task, servers Servers, sink reply.RowSink) (state.Result, error) {
	defer func() {
		if op.sorter != nil {
			op.sorter.Close()
		}
	}()
	result, err := op.Input.Execute(t, servers, op)
	if errors.Is(err, combine.ErrDiskLimit) {
		err = wire.Refusef("cannot sort across the shards: %v; add a LIMIT, or raise that", err)
	}
	if err != nil {
		return result, err
	}
	return result, writeCombined(t, sink, op.header.First(op.Layout.Visible()), op.sorter)
}

func (op *MergeSort) Begin(header *reply.Header) (err error) {
	op.header = header
	op.Layout.Format = header.Format
	op.Layout.Columns = header.Columns
	op.sorter, err = combine.NewSorter(&op.Layout, op.Sources, op.MaxDisk)
	return err
}

func (op *MergeSort) Row(t *netloop.Task, source int, row []byte) error {
	if op.charged < op.sorter.MaxMemory() {
		op.charged += len(row)
		if err := op.Budget.Charge(2 * len(row)); err != nil { // A run's buffer doubles as it grows.
			return err
		}
	}
	return op.sorter.Add(source, row, t.Offload)
}

func (op *MergeSort) Describe(t *netloop.Task) (Description, error) {
	return describeOver(t, "MergeSort", op.Input)
}

// combinedRows are a *combine.Sorter or a *combine.Groups that has all its input.
type combinedRows interface {
	Each(wait combine.Offload, take func(row []byte) error) error
}

func writeCombined(t *netloop.Task, sink reply.RowSink, header reply.Header, rows combinedRows) error {
	if err := sink.Begin(&header); err != nil {
		return err
	}
	err := rows.Each(t.Offload, func(row []byte) error {
		if t.Interrupt != nil {
			return t.Interrupt
		}
		return sink.Row(t, 0, row)
	})
	return reply.UnlessEnough(err)
}
