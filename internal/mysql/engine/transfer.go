package engine

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// An INSERT of this many bytes stays well within a server's default max_allowed_packet, even in hexadecimal.
const maxInsertBytes = 512 << 10

// Under these settings, whatever one server has stored another will store alike.
var (
	transferMode     = backend.Variable{Name: "sql_mode", Value: "'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"}
	transferSettings = []backend.Variable{transferMode, {Name: "time_zone", Value: "'+00:00'"}}
)

// A transfer is a table's rows on their way between servers, in a form that no setting of the client's can change.
type transfer struct {
	ref     *plan.Ref
	columns []*schema.Column
	rows    storedRows
	format  wire.RowFormat
	// first is the position of its first column in rows, which may have other tables' columns too.
	first int
	// numbered is set if the last of columns is not in rows, and holds the row's number.
	numbered bool
	// reduced is set if rows may repeat, and optional if they may be all NULL.
	reduced, optional bool
	// selective is set if the rows are probably a small part of the table.
	selective bool
	// inline is set if the rows will travel inside a statement of the client's, and not by INSERT.
	inline bool
	// needsJSONTypes is set if the rows' JSON values will be stored or examined, and not just shown.
	needsJSONTypes bool
}

// storedRows are a *reply.Buffer or a *reply.Spool.
type storedRows interface {
	Each(t *netloop.Task, visit func(row []byte) error) error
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

// selectItems returns those of the query that fetches the rows. prefix goes before each column's name.
func (tr *transfer) selectItems(prefix string) []string {
	return config.Map(tr.columns, func(c *schema.Column) string { return tr.selectItem(c, prefix+scan.QuoteName(c.Name)) })
}

// selectItem returns what to select for an expression that has a column's type.
func (tr *transfer) selectItem(c *schema.Column, value string) string {
	switch kind := kindOf(c); {
	case tr.inSeconds(c):
		return "CAST(UNIX_TIMESTAMP(" + value + ") AS BINARY)"
	case kind == shard.Float:
		return value + "+0e0" // MySQL's CAST would cut its last digits.
	case kind == shard.Number:
		return "CAST(" + value + "+0 AS BINARY)"
	case tr.marksJSON(c):
		return fmt.Sprintf("CONCAT(IF(%s,_binary'',_binary'%s'),CAST(CONVERT(%s USING utf8mb4) AS BINARY))", keepsTypesSQL(value), typedJSONMark, value)
	case kind == shard.String:
		return "CAST(CONVERT(" + value + " USING utf8mb4) AS BINARY)"
	}
	return "CAST(" + value + " AS BINARY)"
}

// selectExtreme is selectItem for a MIN or MAX. MariaDB gives no Unix time for one that is the zero date.
func (tr *transfer) selectExtreme(c *schema.Column, value string) string {
	if tr.inSeconds(c) {
		return fmt.Sprintf("IFNULL(%s,IF(%s IS NULL,NULL,_binary'0'))", tr.selectItem(c, value), value)
	}
	return tr.selectItem(c, value)
}

// each visits the rows as text. visit may keep the values, but not their slice.
func (tr *transfer) each(t *netloop.Task, visit func(values [][]byte) error) error {
	stored := len(tr.columns)
	if tr.numbered {
		stored--
	}
	var all [][]byte
	number := uint64(0)
	return tr.rows.Each(t, func(row []byte) (err error) {
		all, err = tr.format.Split(all[:0], row)
		if err != nil {
			return err
		}
		values := all[tr.first : tr.first+stored]
		for i := range values {
			values[i] = tr.asText(tr.format.Types[tr.first+i], values[i])
		}
		if tr.numbered {
			number++
			values = append(values, strconv.AppendUint(nil, number, 10))
		}
		return visit(values)
	})
}

func (tr *transfer) asText(of wire.Type, data []byte) []byte {
	switch {
	case data == nil || !of.IsNumber():
		return data
	case tr.format.Binary && of == wire.TypeDouble:
		return strconv.AppendFloat(nil, math.Float64frombits(wire.Integer(data, true)), 'e', -1, 64)
	case tr.format.Binary && of.IsInteger():
		return strconv.AppendUint(nil, wire.Integer(data, true), 10) // It is a count.
	}
	return bytes.ReplaceAll(data, []byte{0}, nil) // The zeros are there if the client wants results in UTF-16.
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

// identityOf returns a condition that only one row meets.
func (tr *transfer) identityOf(values [][]byte) string {
	tests := []string{"TRUE"}
	for _, c := range tr.ref.Table.Identity() {
		if at := slices.Index(tr.columns, c); at >= 0 {
			tests = append(tests, scan.QuoteName(c.Name)+"="+string(tr.appendLiteral(nil, c, values[at])))
		}
	}
	return strings.Join(tests, " AND ")
}

// distinct returns a column's values other than NULL. It fails with reply.ErrTooManyRows if there are more than limit.
func (tr *transfer) distinct(t *netloop.Task, at, limit int) (values []string, err error) {
	seen := map[string]bool{}
	err = tr.each(t, func(row [][]byte) error {
		if row[at] == nil || seen[string(row[at])] {
			return nil
		}
		if len(values) == limit {
			return reply.ErrTooManyRows
		}
		value := string(row[at])
		seen[value] = true
		values = append(values, value)
		return nil
	})
	return values, err
}

// insertInto passes to run the statements that put the rows in a table.
func (tr *transfer) insertInto(t *netloop.Task, table string, run func(sql string) error) error {
	head := fmt.Sprintf("INSERT INTO %s (%s) VALUES ", table, quoteColumns(tr.columns))
	var tuples []byte
	flush := func() error {
		if len(tuples) == 0 {
			return nil
		}
		sql := head + string(tuples[:len(tuples)-1])
		tuples = tuples[:0]
		return run(sql)
	}
	err := tr.each(t, func(values [][]byte) error {
		if err := tr.checkJSON(values); err != nil {
			return err
		}
		tuples = append(tuples, '(')
		for at, data := range values {
			tuples = append(tr.appendLiteral(tuples, tr.columns[at], data), ',')
		}
		tuples = append(tuples[:len(tuples)-1], "),"...)
		if len(tuples) < maxInsertBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}
