package sink

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/textfile"
)

var errNotAnObject = errors.New("the payload is not a JSON object in UTF-8")

// A row is an event, and a literal for each column. That is empty where the payload has no such field.
type row struct {
	*Event
	cells [][]byte
}

// insert leaves out the columns that no row has, since a trigger may fill one that has no default.
func insert(table string, columns []column, rows []row) string {
	var given []int
	var names []string
	for i, c := range columns {
		if slices.ContainsFunc(rows, func(r row) bool { return len(r.cells[i]) > 0 }) {
			given, names = append(given, i), append(names, scan.QuoteName(c.name))
		}
	}
	var sql strings.Builder
	sql.WriteString("INSERT INTO " + table + " (" + strings.Join(names, ",") + ") VALUES (")
	for n, r := range rows {
		if n == 1 {
			sql.Grow(sql.Len() * min(len(rows), maxUsualRows/sql.Len()))
		}
		if n > 0 {
			sql.WriteString("),(")
		}
		for place, i := range given {
			if place > 0 {
				sql.WriteByte(',')
			}
			if sql.Write(r.cells[i]); len(r.cells[i]) == 0 {
				sql.WriteString("DEFAULT")
			}
		}
	}
	sql.WriteByte(')')
	return sql.String()
}

// maxUsualRows is how much room is made for rows on the evidence of the first.
const maxUsualRows = 512 << 10

// encode leaves out the events that are settled, and rejects those that it cannot read.
func (l *layout) encode(events []Event) []row {
	const usualOverhead = 128
	size := 0
	for i := range events {
		size += 2*len(events[i].Payload) + usualOverhead
	}
	rows, text, cells := make([]row, 0, len(events)), make([]byte, 0, size), make([][]byte, 0, len(events)*len(l.columns))
	for i := range events {
		e := &events[i]
		if e.Result != frame.Resend {
			continue
		}
		fields, err := l.fieldsOf(e.Payload)
		if err != nil {
			e.reject(err)
			continue
		}
		for _, c := range l.columns {
			from := len(text)
			text = c.appendValue(text, e, fields)
			cells = append(cells, text[from:])
		}
		rows = append(rows, row{e, cells[len(cells)-len(l.columns):]})
	}
	return rows
}

// fieldsOf parses a JSON payload. It allows a byte-order mark before it, and the zero that ends a C string after it.
func (l *layout) fieldsOf(payload []byte) (fields map[string]json.RawMessage, _ error) {
	if !l.json {
		return nil, nil
	} else if !utf8.Valid(payload) {
		return nil, errNotAnObject
	}
	if len(payload) > 0 && payload[0] >= utf8.RuneSelf { // Decode copies, and ASCII begins no mark
		payload, _ = textfile.Decode(payload) // UTF-8 cannot fail
	}
	if err := json.Unmarshal(bytes.TrimRight(payload, "\x00"), &fields); err != nil {
		return nil, fmt.Errorf("%w: %v", errNotAnObject, err)
	} else if fields == nil {
		return nil, errNotAnObject
	}
	return fields, nil
}

func (c column) appendValue(dst []byte, e *Event, fields map[string]json.RawMessage) []byte {
	switch c.source {
	case fromClient:
		return appendBytes(dst, []byte(e.Client))
	case fromID:
		return appendBytes(dst, e.ID[:])
	case fromClock:
		return appendTime(dst, e.ReceivedAt)
	case fromPayload:
		return appendBytes(dst, e.Payload)
	case fromPayloadText:
		return appendBytes(append(dst, "_utf8mb4 "...), e.Payload)
	}
	if value := fieldNamed(fields, c.name); value != nil {
		return appendField(dst, c.source, value)
	}
	return dst
}

// fieldNamed ignores case, as MySQL does. Of several spellings it takes the column's own, or else the least.
func fieldNamed(fields map[string]json.RawMessage, column string) (value json.RawMessage) {
	if value, ok := fields[column]; ok {
		return value
	}
	var chosen string
	for name, other := range fields {
		if strings.EqualFold(name, column) && (value == nil || name < chosen) {
			chosen, value = name, other
		}
	}
	return value
}
