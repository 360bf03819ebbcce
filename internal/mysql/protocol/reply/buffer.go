package reply

import (
	"bytes"

	"github.com/carpooldb/carpool/internal/netloop"
)

// A Buffer is a RowSink that keeps a result in memory.
type Buffer struct {
	// Header is nil until there has been a result with columns.
	Header *Header
	Rows   [][]byte
	// Sources has the source of each row, or is nil if all have source 0.
	Sources []int
	Budget  *Budget
}

// Begin keeps the header. Its producer must not reuse it, as a merged lookup's does.
func (b *Buffer) Begin(header *Header) error {
	b.Header = header
	return nil
}

// Row keeps a copy of the row, if the budget allows.
func (b *Buffer) Row(_ *netloop.Task, source int, row []byte) error {
	if err := b.Budget.Spend(len(row)); err != nil {
		return err
	}
	b.Rows = append(b.Rows, bytes.Clone(row))
	b.Sources = append(b.Sources, source)
	return nil
}

// Values splits a row. NULL is nil.
func (b *Buffer) Values(row int) [][]byte {
	values, _ := b.Header.Format.Split(make([][]byte, 0, len(b.Header.Columns)), b.Rows[row]) // A short row gives NULLs.
	return values
}

// Each visits the rows in order.
func (b *Buffer) Each(_ *netloop.Task, visit func(row []byte) error) error {
	for _, row := range b.Rows {
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

// WriteTo passes the result on, if there is one.
func (b *Buffer) WriteTo(t *netloop.Task, sink RowSink) error {
	if b.Header == nil {
		return nil
	}
	err := sink.Begin(b.Header)
	for i := 0; i < len(b.Rows) && err == nil; i++ {
		source := 0
		if b.Sources != nil {
			source = b.Sources[i]
		}
		err = sink.Row(t, source, b.Rows[i])
	}
	return UnlessEnough(err)
}
