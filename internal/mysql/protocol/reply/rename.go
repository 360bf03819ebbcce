package reply

import (
	"bytes"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// A Rename undoes a rewrite where the server's answer repeats it.
type Rename struct{ Sent, Asked string }

// Renames apply to column definitions and error messages, never to rows.
type Renames []Rename

// AppendColumn appends a column definition with the client's own names in it.
func (rs Renames) AppendColumn(dst, definition []byte, caps wire.Capability) []byte {
	if len(rs) == 0 {
		return append(dst, definition...)
	}
	column, err := wire.ParseColumn(definition, caps)
	if err != nil {
		return append(dst, definition...)
	}
	column.Table, column.OrgTable = rs.table(column.Table), rs.table(column.OrgTable)
	if !bytes.Equal(column.Name, column.OrgName) { // an expression's text
		for _, r := range rs {
			if bytes.Contains(column.Name, []byte(r.Sent)) {
				column.Name = bytes.ReplaceAll(column.Name, []byte(r.Sent), []byte(r.Asked))
			}
		}
	}
	return column.Append(dst, caps)
}

func (rs Renames) table(name []byte) []byte {
	for _, r := range rs {
		if string(name) != r.Sent {
			continue
		}
		if strings.HasPrefix(r.Sent, r.Asked) {
			return name[:len(r.Asked)]
		}
		return []byte(r.Asked)
	}
	return name
}

// Message returns text with the client's own names in it.
func (rs Renames) Message(text string) string {
	for _, r := range rs {
		text = strings.ReplaceAll(text, r.Sent, r.Asked)
	}
	return text
}

// Error returns err with the client's own names in it.
func (rs Renames) Error(err error) error {
	if err == nil || len(rs) == 0 {
		return err
	}
	e := *wire.AsError(err)
	e.Message = rs.Message(e.Message)
	return &e
}
