package exec

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// These bytes of rows keep a statement well within a server's default max_allowed_packet, even in hexadecimal.
const (
	insertChunk = 512 << 10
	maxInline   = 512 << 10
)

// Under these, whatever one server has stored another will store alike.
var loadingSettings = []backend.Variable{
	{Name: "sql_mode", Value: "'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"}, {Name: "time_zone", Value: "'+00:00'"},
}

// A load is a table's rows on their way between servers, in a form that no setting of the client's can change.
type load struct {
	*plan.Ref
	capture
	columns []*schema.Column
	// inline is set if they travel inside the statement, and temporary names their table otherwise.
	inline    bool
	temporary string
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

// Two times in an hour that the clocks repeat print alike.
func (l *load) inSeconds(c *schema.Column) bool { return c.DataType == "timestamp" && !l.inline }

func (l *load) selection() string {
	items := make([]string, len(l.columns))
	for i, c := range l.columns {
		format := map[shard.ValueKind]string{shard.Number: "%s+0", shard.Float: "%s+0e0", shard.String: "CONVERT(%s USING utf8mb4)", shard.Binary: "%s"}[kindOf(c)]
		if l.inSeconds(c) {
			format = "UNIX_TIMESTAMP(%s)"
		}
		items[i] = "CAST(" + fmt.Sprintf(format, scan.QuoteName(c.Name)) + " AS BINARY)"
		if kindOf(c) == shard.Float { // whose last digits MySQL's CAST would cut
			items[i] = fmt.Sprintf(format, scan.QuoteName(c.Name))
		}
	}
	return strings.Join(items, ",")
}

// values returns a row as text.
func (l *load) values(row int) [][]byte {
	values := l.capture.values(row)
	for i, data := range values {
		if l.format.Types[i] != wire.TypeDouble || data == nil {
			continue
		}
		if values[i] = bytes.ReplaceAll(data, []byte{0}, nil); l.format.Binary { // the zeros are those of UTF-16
			values[i] = strconv.AppendFloat(nil, math.Float64frombits(wire.Integer(data, true)), 'e', -1, 64)
		}
	}
	return values
}

func (l *load) appendValue(dst []byte, c *schema.Column, data []byte) []byte {
	switch v := (shard.Value{Kind: kindOf(c), Data: data}); {
	case data == nil:
		return append(dst, "NULL"...)
	case l.inSeconds(c) && strings.Trim(string(data), "0.") == "":
		return append(dst, '0')
	case l.inSeconds(c):
		v.Kind = shard.Number
		return append(plan.AppendLiteral(append(dst, "FROM_UNIXTIME("...), v), ')')
	case v.Kind == shard.String:
		return append(dst, scan.QuoteText(string(data))...)
	default:
		return plan.AppendLiteral(dst, v)
	}
}

// distinct reports false if the column has too many values.
func (l *load) distinct(c *schema.Column) (values []shard.Value, ok bool) {
	at, seen := slices.Index(l.columns, c), map[string]bool{}
	for i := 0; i < len(l.rows) && at >= 0 && len(values) <= maxJoinKeys; i++ {
		if data := l.values(i)[at]; data != nil && !seen[string(data)] {
			seen[string(data)], values = true, append(values, shard.Value{Kind: kindOf(c), Data: data})
		}
	}
	return values, at >= 0 && len(values) <= maxJoinKeys
}

func (l *load) all() []int {
	rows := make([]int, len(l.rows))
	for i := range rows {
		rows[i] = i
	}
	return rows
}

func quoteAll(columns []*schema.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = scan.QuoteName(c.Name)
	}
	return strings.Join(names, ",")
}

// inserts passes to run the statements that put some of the rows in a table.
func (l *load) inserts(table string, rows []int, run func(sql []byte) error) error {
	var sql []byte
	for n, i := range rows {
		if len(sql) == 0 {
			sql = fmt.Appendf(sql, "INSERT INTO %s (%s) VALUES ", table, quoteAll(l.columns))
		}
		sql = append(sql, '(')
		for at, data := range l.values(i) {
			sql = append(l.appendValue(sql, l.columns[at], data), ',')
		}
		if sql = append(sql[:len(sql)-1], "),"...); len(sql) < insertChunk && n < len(rows)-1 {
			continue
		}
		if err := run(sql[:len(sql)-1]); err != nil {
			return err
		}
		sql = sql[:0]
	}
	return nil
}

func typeOf(c *schema.Column) string {
	if c.Charset == "" {
		return c.Definition
	}
	return c.Definition + " CHARACTER SET " + c.Charset + " COLLATE " + c.Collation
}

// definition keeps the unique keys, from which a server learns what depends on a group's key.
func (l *load) definition() string {
	const maxIndexes, maxIndexedText = 8, 255
	var parts []string
	for _, c := range l.columns {
		text := typeOf(c)
		if c.JSON {
			text = "JSON"
		}
		text += map[bool]string{true: " NULL", false: " NOT NULL"}[c.Nullable]
		if c.Invisible && slices.ContainsFunc(l.columns, func(c *schema.Column) bool { return !c.Invisible }) {
			text += " INVISIBLE" + map[bool]string{false: " DEFAULT 0"}[c.Nullable]
		}
		parts = append(parts, scan.QuoteName(c.Name)+" "+text)
	}
	var leading []*schema.Column
	for _, index := range l.Table.Unique {
		holds := l.Key == nil || l.Key.Keeps(index)
		if holds && index.Seekable && !slices.ContainsFunc(index.Columns, func(c *schema.Column) bool { return !slices.Contains(l.columns, c) }) {
			kind := map[bool]string{true: "PRIMARY", false: "UNIQUE"}[index.Name == "PRIMARY"]
			parts, leading = append(parts, kind+" KEY ("+quoteAll(index.Columns)+")"), append(leading, index.Columns[0])
		}
	}
	for _, c := range l.Indexed[:min(len(l.Indexed), maxIndexes)] {
		if c.Class() != schema.Other && c.Length <= maxIndexedText && !slices.Contains(leading, c) {
			parts = append(parts, "KEY ("+scan.QuoteName(c.Name)+")")
		}
	}
	return " (" + strings.Join(parts, ",") + ") ENGINE=InnoDB"
}

// These treat MariaDB's JSON columns apart from other text.
var buildsJSON = regexp.MustCompile(`(?i)json_(array|object|set|insert|replace)`)

// derived returns a subquery that holds the rows, for where no temporary table can.
func (l *load) derived(mode scan.Mode, sql []byte) (string, error) {
	const advice = "grant CREATE TEMPORARY TABLES, and run it outside a read-only transaction"
	var items, columns []string
	for i, c := range l.columns {
		name, item, declared := scan.QuoteName(c.Name), "%s", typeOf(c)
		switch {
		case c.DataType == "bit" || c.Invisible || mode.MariaDB && (c.DataType == "enum" || c.DataType == "set" || c.JSON && buildsJSON.Match(sql)),
			kindOf(c) == shard.Binary && c.Class() != schema.Bytes && !strings.HasSuffix(c.DataType, "blob"):
			return "", wire.Refusef("%s.%s (%s) can be gathered only into a temporary table; %s", l.Name, c.Name, c.DataType, advice)
		case kindOf(c) == shard.Binary && c.Class() == schema.Bytes:
			item, declared = "UNHEX(%s)", fmt.Sprintf("VARCHAR(%d) CHARACTER SET ascii", 2*c.Length)
		case kindOf(c) == shard.Binary:
			item, declared = "UNHEX(%s)", "MEDIUMTEXT CHARACTER SET ascii"
		case c.DataType == "json":
			item, declared = "CAST(%s AS JSON)", "LONGTEXT CHARACTER SET utf8mb4"
		}
		items = append(items, fmt.Sprintf(item, name)+" AS "+name)
		columns = append(columns, fmt.Sprintf("%s %s PATH '$[%d]' ERROR ON ERROR", name, declared, i))
	}
	rows, size := make([][]*string, len(l.rows)), 0
	for i := range rows {
		if size += len(l.rows[i]); size > maxInline {
			return "", wire.Refusef("so many rows of %s can be gathered only into a temporary table; filter them, or %s", l.Name, advice)
		}
		for at, data := range l.values(i) {
			text := string(data)
			if kindOf(l.columns[at]) == shard.Binary {
				text = hex.EncodeToString(data)
			} else if l.columns[at].DataType == "year" && text == "0" { // which as text means 2000
				text = "0000"
			}
			if rows[i] = append(rows[i], &text); data == nil {
				rows[i][at] = nil
			}
		}
	}
	document, err := json.Marshal(rows)
	// The LIMIT makes the server store the rows once, and index them as it needs.
	return fmt.Sprintf("(SELECT %s FROM JSON_TABLE(_utf8mb4 X'%x','$[*]' COLUMNS(%s)) j LIMIT %s)",
		strings.Join(items, ","), document, strings.Join(columns, ","), noLimit), err
}
