// Package reply is the way out for rows. Whatever produces a result writes it to a RowSink, and need not know whether
// that is a client, a buffer or another operator. Rows stay as the server encoded them.
package reply

import (
	"errors"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// ErrEnough is how a RowSink declines further rows. Whoever feeds it then stops, and succeeds.
var ErrEnough = errors.New("enough rows")

// UnlessEnough returns the error with which feeding a sink has ended, or nil for ErrEnough.
func UnlessEnough(err error) error {
	if errors.Is(err, ErrEnough) {
		return nil
	}
	return err
}

// A RowSink takes the rows of a result.
type RowSink interface {
	// Begin comes before the rows. A producer delays it until it has a first row or has succeeded without one, so
	// that an early error is the whole answer.
	Begin(header *Header) error
	// Row takes a row, which is valid only until Row returns or waits. If several queries feed the sink, source is
	// the number of the row's query. Rows of different sources may come from different tasks.
	Row(t *netloop.Task, source int, row []byte) error
}

// Discard is a RowSink that keeps nothing.
var Discard RowSink = discard{}

type discard struct{}

func (discard) Begin(*Header) error                  { return nil }
func (discard) Row(*netloop.Task, int, []byte) error { return nil }

// A Header describes the columns of a result.
type Header struct {
	// Definitions are the packets that a client gets, and Columns are the same, decoded.
	Definitions [][]byte
	Columns     []wire.Column
	Format      wire.RowFormat

	storage []byte // of Definitions
}

// Reset empties the header, and keeps its memory.
func (h *Header) Reset(binary bool) {
	*h = h.First(0)
	h.storage = h.storage[:0]
	h.Format.Binary = binary
}

// Add copies a server's column definition, with the client's own names in it.
func (h *Header) Add(definition []byte, renames Renames, caps wire.Capability) error {
	start := len(h.storage)
	h.storage = renames.AppendColumn(h.storage, definition, caps)
	column, err := wire.ParseColumn(h.storage[start:], caps)
	h.Definitions = append(h.Definitions, h.storage[start:])
	h.Columns = append(h.Columns, column)
	h.Format.Types = append(h.Format.Types, column.Type)
	return err
}

// First returns a header with only the first n columns.
func (h *Header) First(n int) Header {
	first := *h
	first.Definitions = h.Definitions[:n]
	first.Columns = h.Columns[:n]
	first.Format.Types = h.Format.Types[:n]
	return first
}

// TextHeader describes columns of text that the proxy itself produces.
func TextHeader(names []string, binary bool, caps wire.Capability) *Header {
	header := &Header{Format: wire.RowFormat{Binary: binary}}
	for _, name := range names {
		column := wire.TextColumn(name)
		_ = header.Add(column.Append(nil, caps), nil, caps) // What was just encoded can be decoded.
	}
	return header
}

// WriteText writes a whole result whose header is a TextHeader.
func WriteText(t *netloop.Task, sink RowSink, header *Header, rows [][]string) error {
	result := Buffer{Header: header}
	values := make([][]byte, len(header.Columns))
	for _, row := range rows {
		for i, text := range row {
			values[i] = []byte(text)
		}
		result.Rows = append(result.Rows, header.Format.Append(nil, values))
	}
	return result.WriteTo(t, sink)
}
