package sink

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/mysql/scan"
)

var errNotAnObject = errors.New("the payload is not a JSON object in UTF-8")

// A row is an event, and its values in SQL. Nothing that a client sent is in them but as a literal.
type row struct {
	*Event
	values []byte
}

func insertHead(table string, columns []column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = scan.QuoteName(c.name)
	}
	return "INSERT INTO " + table + " (" + strings.Join(names, ",") + ") VALUES "
}

func insert(head string, rows []row) string {
	var sql strings.Builder
	sql.Grow(len(head) + len(rows)*(len(rows[0].values)+1))
	sql.WriteString(head)
	for i, r := range rows {
		if i > 0 {
			sql.WriteByte(',')
		}
		sql.Write(r.values)
	}
	return sql.String()
}

// encode leaves out the events that are settled, and rejects those that it cannot read.
func (l *layout) encode(events []Event) []row {
	const usualOverhead = 128
	size := 0
	for i := range events {
		size += 2*len(events[i].Payload) + usualOverhead
	}
	rows, text := make([]row, 0, len(events)), make([]byte, 0, size)
	for i := range events {
		e := &events[i]
		var fields map[string]json.RawMessage
		if e.Result != frame.Resend {
			continue
		} else if l.json {
			if err := json.Unmarshal(e.Payload, &fields); err != nil {
				e.reject(fmt.Errorf("%w: %v", errNotAnObject, err))
				continue
			} else if fields == nil || !utf8.Valid(e.Payload) {
				e.reject(errNotAnObject)
				continue
			}
		}
		from := len(text)
		text = appendValues(text, l.columns, e, fields)
		rows = append(rows, row{e, text[from:]})
	}
	return rows
}

func appendValues(dst []byte, columns []column, e *Event, fields map[string]json.RawMessage) []byte {
	separator := byte('(')
	for _, c := range columns {
		switch dst, separator = append(dst, separator), ','; c.source {
		case fromClient:
			dst = appendBytes(dst, []byte(e.Client))
		case fromID:
			dst = appendBytes(dst, e.ID[:])
		case fromClock:
			dst = appendTime(dst, e.ReceivedAt)
		case fromPayload:
			dst = appendBytes(dst, e.Payload)
		default:
			dst = appendField(dst, c.source, fieldNamed(fields, c.name))
		}
	}
	return append(dst, ')')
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

// appendField takes valid JSON, whose numbers and booleans are also SQL's.
func appendField(dst []byte, source source, value json.RawMessage) []byte {
	switch {
	case value == nil:
		return append(dst, "DEFAULT"...)
	case value[0] == 'n':
		return append(dst, "NULL"...)
	case source == fromJSONField || value[0] == '{' || value[0] == '[':
		return append(dst, scan.QuoteText(string(value))...)
	case value[0] == 't' || value[0] == 'f':
		return append(dst, map[byte]byte{'t': '1', 'f': '0'}[value[0]])
	case value[0] != '"':
		return append(dst, value...)
	}
	text := string(value[1 : len(value)-1])
	if bytes.IndexByte(value, '\\') >= 0 {
		_ = json.Unmarshal(value, &text) // it is a valid string
	}
	if source == fromTimeField {
		if at, err := time.Parse(time.RFC3339, text); err == nil {
			return appendTime(dst, at)
		}
	}
	return append(dst, scan.QuoteText(text)...)
}

func appendBytes(dst, data []byte) []byte {
	return append(hex.AppendEncode(append(dst, "X'"...), data), '\'')
}

func appendTime(dst []byte, at time.Time) []byte {
	return at.UTC().AppendFormat(dst, "'2006-01-02 15:04:05.000000'")
}
