package backend

import (
	"bytes"

	"github.com/carpooldb/carpool/internal/mysql/protocol/stream"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// maxOwnResult bounds the results that the proxy reads for itself.
const maxOwnResult = 64 << 20

// Rows are a small result that the proxy reads for itself.
type Rows struct {
	Names      []string
	Types      []wire.Type
	collations []uint16
	Values     [][][]byte // NULL is nil
}

// Text returns a value, or "" if it is NULL or missing.
func (r Rows) Text(row, column int) string {
	if row >= len(r.Values) || column >= len(r.Values[row]) {
		return ""
	}
	return string(r.Values[row][column])
}

// Query runs sql and reads its result.
func (c *Conn) Query(t *netloop.Task, sql string) (Rows, error) {
	c.Send(wire.ComQuery, []byte(sql))
	return c.ReadAll(t)
}

// ReadAll reads one text result.
func (c *Conn) ReadAll(t *netloop.Task) (Rows, error) {
	var rows Rows
	columns, err := c.ReadHead(t)
	if columns == 0 {
		return rows, err
	}
	for range columns {
		payload, err := c.ReadPacket(t)
		if err != nil {
			return rows, err
		}
		column, err := wire.ParseColumn(payload, c.Capabilities)
		if err != nil {
			return rows, c.fail(err)
		}
		rows.Names = append(rows.Names, string(column.Name))
		rows.Types = append(rows.Types, column.Type)
		rows.collations = append(rows.collations, column.Collation)
	}
	size := 0
	for {
		row, err := c.ReadRow(t)
		if row == nil {
			return rows, err
		}
		size += len(row)
		if size > maxOwnResult {
			return rows, c.fail(stream.ErrTooLarge)
		}
		values, err := wire.RowFormat{Types: rows.Types}.Split(nil, bytes.Clone(row))
		if err != nil {
			return rows, c.fail(err)
		}
		rows.Values = append(rows.Values, values)
	}
}
