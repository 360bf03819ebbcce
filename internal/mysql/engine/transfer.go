package engine

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// An INSERT of this many bytes stays well within a server's default max_allowed_packet, even in hexadecimal.
const maxInsertBytes = 512 << 10

// Under these settings, whatever one server has stored another will store alike.
var transferSettings = []backend.Variable{
	{Name: "sql_mode", Value: "'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"},
	{Name: "time_zone", Value: "'+00:00'"},
}

// A transfer is a table's rows on their way between servers, in a form that no setting of the client's can change.
type transfer struct {
	ref     *plan.Ref
	columns []*schema.Column
	buffer  reply.Buffer
	// inline is set if the rows will travel inside a statement of the client's, and not by INSERT.
	inline bool
	// needsJSONTypes is set if the rows' JSON values will be stored or examined, and not just shown.
	needsJSONTypes bool
}

var (
	numericTypes = []string{"tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "bit", "year"}
	textualTypes = []string{"date", "datetime", "time", "timestamp", "json", "uuid", "inet4", "inet6"}
)

func kindOf(c *schema.Column) shard.ValueKind {
	switch {
	case slices.Contains(numericTypes, c.DataType):
		return shard.Number
	case c.DataType == "float" || c.DataType == "double":
		return shard.Float
	case c.Charset != "" && c.Charset != "binary" || slices.Contains(textualTypes, c.DataType):
		return shard.String
	}
	return shard.Binary
}

// inSeconds reports whether a column travels as Unix time, since two times in an hour that the clocks repeat print alike.
func (tr *transfer) inSeconds(c *schema.Column) bool { return c.DataType == "timestamp" && !tr.inline }

// selectList returns the items of the query that fetches the rows.
func (tr *transfer) selectList() string {
	items := make([]string, len(tr.columns))
	for i, c := range tr.columns {
		name := scan.QuoteName(c.Name)
		switch kind := kindOf(c); {
		case tr.inSeconds(c):
			items[i] = "CAST(UNIX_TIMESTAMP(" + name + ") AS BINARY)"
		case kind == shard.Float:
			items[i] = name + "+0e0" // MySQL's CAST would cut its last digits.
		case kind == shard.Number:
			items[i] = "CAST(" + name + "+0 AS BINARY)"
		case tr.marksJSON(c):
			items[i] = fmt.Sprintf("CONCAT(IF(%s,_binary'',_binary'%s'),CAST(CONVERT(%s USING utf8mb4) AS BINARY))", keepsTypesSQL(name), typedJSONMark, name)
		case kind == shard.String:
			items[i] = "CAST(CONVERT(" + name + " USING utf8mb4) AS BINARY)"
		default:
			items[i] = "CAST(" + name + " AS BINARY)"
		}
	}
	return strings.Join(items, ",")
}

// values returns a row as text.
func (tr *transfer) values(row int) [][]byte {
	values, format := tr.buffer.Values(row), tr.buffer.Header.Format
	for i, data := range values {
		switch {
		case format.Types[i] != wire.TypeDouble || data == nil:
		case format.Binary:
			values[i] = strconv.AppendFloat(nil, math.Float64frombits(wire.Integer(data, true)), 'e', -1, 64)
		default:
			values[i] = bytes.ReplaceAll(data, []byte{0}, nil) // The zeros are there if the client wants results in UTF-16.
		}
	}
	return values
}

func (tr *transfer) appendLiteral(dst []byte, c *schema.Column, data []byte) []byte {
	switch {
	case data == nil:
		return append(dst, "NULL"...)
	case tr.inSeconds(c) && strings.Trim(string(data), "0.") == "":
		return append(dst, '0')
	case tr.inSeconds(c):
		dst = append(dst, "FROM_UNIXTIME("...)
		dst = plan.AppendLiteral(dst, shard.Value{Kind: shard.Number, Data: data})
		return append(dst, ')')
	case kindOf(c) == shard.String:
		return append(dst, scan.QuoteText(string(data))...)
	}
	return plan.AppendLiteral(dst, shard.Value{Kind: kindOf(c), Data: data})
}

// identities returns, for each row, a condition that only it meets.
func (tr *transfer) identities() []string {
	conditions := make([]string, len(tr.buffer.Rows))
	for row := range conditions {
		tests, values := []string{"TRUE"}, tr.values(row)
		for _, c := range tr.ref.Table.Identity() {
			if at := slices.Index(tr.columns, c); at >= 0 {
				tests = append(tests, scan.QuoteName(c.Name)+"="+string(tr.appendLiteral(nil, c, values[at])))
			}
		}
		conditions[row] = strings.Join(tests, " AND ")
	}
	return conditions
}

// distinct returns a column's values other than NULL. It reports false if there are more than limit.
func (tr *transfer) distinct(c *schema.Column, limit int) (values []shard.Value, ok bool) {
	at := slices.Index(tr.columns, c)
	if at < 0 {
		return nil, false
	}
	seen := map[string]bool{}
	for row := 0; row < len(tr.buffer.Rows) && len(values) <= limit; row++ {
		if data := tr.values(row)[at]; data != nil && !seen[string(data)] {
			seen[string(data)] = true
			values = append(values, shard.Value{Kind: kindOf(c), Data: data})
		}
	}
	return values, len(values) <= limit
}

// insertInto passes to run the statements that put the rows of these numbers in a table.
func (tr *transfer) insertInto(table string, rows []int, run func(sql string) error) error {
	head := fmt.Sprintf("INSERT INTO %s (%s) VALUES ", table, quoteColumns(tr.columns))
	var tuples []byte
	for n, row := range rows {
		if len(tuples) > 0 {
			tuples = append(tuples, ',')
		}
		tuples = append(tuples, '(')
		for at, data := range tr.values(row) {
			tuples = append(tr.appendLiteral(tuples, tr.columns[at], data), ',')
		}
		tuples[len(tuples)-1] = ')'
		if len(tuples) < maxInsertBytes && n < len(rows)-1 {
			continue
		}
		if err := run(head + string(tuples)); err != nil {
			return err
		}
		tuples = tuples[:0]
	}
	return nil
}
