package engine

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// A JSON value that MySQL has built can hold dates, times and binary strings. It can leave a server only as text, in
// which those are plain strings. So a statement that would store or examine such a value on another server is refused.

// typedJSONMark comes before the text of such a value in a transfer. No JSON text begins with it.
const typedJSONMark = "!"

// keepsTypesSQL returns a condition that a JSON value has as many strings after it has been written out and read back.
func keepsTypesSQL(value string) string {
	const stringsOf = "JSON_SEARCH(%s,'all',_utf8mb4'%%')"
	return fmt.Sprintf(stringsOf+"<=>"+stringsOf, value, "CAST(CONVERT("+value+" USING utf8mb4) AS JSON)")
}

func errTypedJSON(column *schema.Column) error {
	return wire.Refusef("a JSON value for %s holds a date, a time or binary data, which would reach another server as a string; build it from strings", column.Name)
}

// checkJSON refuses a row that has such a value.
func (tr *transfer) checkJSON(values [][]byte) error {
	for at, column := range tr.columns {
		if tr.marksJSON(column) && bytes.HasPrefix(values[at], []byte(typedJSONMark)) {
			return errTypedJSON(column)
		}
	}
	return nil
}

func (tr *transfer) marksJSON(column *schema.Column) bool {
	return tr.needsJSONTypes && column.DataType == "json"
}

// checkJSON refuses a query that gives such a value for a JSON column. It has to run the query again for that.
func (s valueSource) checkJSON(t *netloop.Task, servers Servers, sql string, columns []wire.Column, targets []*schema.Column) error {
	names := make([]string, len(columns))
	for i := range names {
		names[i] = fmt.Sprint("c", i)
	}
	for i, target := range targets {
		if target == nil || target.DataType != "json" || columns[i].Type != wire.TypeJSON {
			continue
		}
		if s.CallsFunction {
			return wire.Refusef("an INSERT into %s cannot both call a stored function and compute the JSON value for %s; CAST that to CHAR", s.Rule, target.Name)
		}
		values := s.Values
		values.Budget = values.Budget.Remainder()
		probe := fmt.Sprintf("SELECT 1 FROM (%s) AS found (%s) WHERE NOT (%s) LIMIT 1", sql, strings.Join(names, ","), keepsTypesSQL(names[i]))
		typed, err := values.query(t, servers, probe, true)
		if err != nil {
			return err
		}
		if len(typed.rows.Rows) > 0 {
			return errTypedJSON(target)
		}
	}
	return nil
}
