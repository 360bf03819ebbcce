package audit

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// periodNumbers give the number in a dated shard's name.
var periodNumbers = map[string]string{
	config.ByYear:  "YEAR(%[1]s)",
	config.ByMonth: "YEAR(%[1]s) * 100 + MONTH(%[1]s)",
	config.ByDay:   "YEAR(%[1]s) * 10000 + MONTH(%[1]s) * 100 + DAY(%[1]s)",
}

var periodLengths = map[string][3]int{config.ByYear: {1, 0, 0}, config.ByMonth: {0, 1, 0}, config.ByDay: {0, 0, 1}}

// kingshardHash hashes a string of digits that fits 64 bits to its number, and any other string by CRC-32.
// The digits are matched in hexadecimal, because $ would also match before a final newline.
const kingshardHash = "IF(IF(HEX(%[1]s) REGEXP '^(3[0-9])+$', CAST(%[1]s AS DECIMAL(65)) <= 18446744073709551615, FALSE), CAST(%[1]s AS UNSIGNED), CRC32(%[1]s))"

// placement returns SQL for the number of a row's shard, which is NULL if it has none.
// It repeats package shard on purpose: the server's answer is a check on the proxy's.
func placement(rule config.Table, column *schema.Column, number int) (string, error) {
	key := scan.QuoteName(column.Name)
	class := column.Class()
	var hash string
	switch {
	case rule.Dated() && (column.DataType == "date" || column.DataType == "datetime"):
		return fmt.Sprintf(periodNumbers[rule.By], key), nil
	case rule.Dated() && column.DataType == "timestamp" && rule.TimeZone != "":
		return fmt.Sprintf(periodNumbers[rule.By], "CONVERT_TZ("+key+", @@SESSION.time_zone, @@GLOBAL.time_zone)"), nil
	case rule.Dated() && class == schema.Integer && rule.TimeZone != "":
		start, err := time.ParseInLocation(rule.DateLayout(), strconv.Itoa(number), rule.Location())
		step := periodLengths[rule.By]
		return fmt.Sprintf("IF(%[1]s >= %[2]d AND %[1]s < %[3]d, %[4]d, NULL)", key, start.Unix(), start.AddDate(step[0], step[1], step[2]).Unix(), number), err
	case rule.By == config.ByKingshardHash && class == schema.Bytes:
		hash = fmt.Sprintf(kingshardHash, key)
	case rule.By == config.ByKingshardHash && class == schema.Text:
		hash = fmt.Sprintf(kingshardHash, "CAST(CONVERT("+key+" USING utf8mb4) AS BINARY)")
	case rule.By == config.ByRange && class == schema.Integer:
		return fmt.Sprintf("IF(%[1]s < 0, NULL, %[1]s DIV %[2]d)", key, rule.Width), nil
	case rule.Hashed() && class == schema.Integer:
		hash = fmt.Sprintf("CAST(%s AS UNSIGNED)", key)
	case rule.By == config.ByHash && class == schema.Bytes:
		hash = fmt.Sprintf("CRC32(TRIM(TRAILING X'00' FROM %s))", key)
	case rule.By == config.ByHash && class == schema.Text:
		hash = fmt.Sprintf("CRC32(TRIM(TRAILING WEIGHT_STRING(CONVERT(' ' USING %s) COLLATE %s) FROM WEIGHT_STRING(%s)))",
			column.Charset, column.Collation, key)
	default:
		return "", fmt.Errorf("its key %s is %s, which does not go with by: %s", column.Name, column.DataType, rule.By)
	}
	return fmt.Sprintf("IFNULL(%s %% %d, 0)", hash, rule.ShardCount()), nil
}

// literal returns SQL that prints a key on one line, as a statement could name it.
func literal(column *schema.Column) string {
	format := "QUOTE(%s)"
	switch column.Class() {
	case schema.Integer:
		format = "IFNULL(CONCAT(%s), 'NULL')"
	case schema.Bytes:
		format = "IFNULL(CONCAT('0x', HEX(%s)), 'NULL')"
	case schema.Text:
		format = `REPLACE(REPLACE(QUOTE(%s), '\n', '\\n'), '\r', '\\r')`
	}
	return fmt.Sprintf(format, scan.QuoteName(column.Name))
}

func (a *tableAudit) checkRows(ctx context.Context, p *part) error {
	key := p.table.Column(a.rule.Key)
	if key == nil {
		return fmt.Errorf("it has no column %s, which is its shard key", a.rule.Key)
	}
	shard, err := placement(a.rule.Table, key, p.number)
	if err != nil {
		return err
	}
	misplaced := fmt.Sprintf(" FROM %s WHERE NOT ((%s) <=> %d)", p.quoted(), shard, p.number)
	var rows int
	if err := p.node.db.QueryRowContext(ctx, "SELECT COUNT(*)"+misplaced).Scan(&rows); err != nil || rows == 0 {
		return err
	}
	examples, err := p.node.column(ctx, fmt.Sprintf("SELECT DISTINCT %s%s LIMIT %d", literal(key), misplaced, maxExamples))
	a.add("%v has %s on the wrong shard, such as %s = %s", p, count(rows, "row"), key.Name, listSome(examples, 0))
	return err
}

func (a *tableAudit) checkEmpty(ctx context.Context, model *part) error {
	var rows int
	err := model.node.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+model.quoted()).Scan(&rows)
	if rows > 0 {
		a.add("%v is a model and must be empty, but has %s", model, count(rows, "row"))
	}
	return err
}

// contents are a count and a checksum of a table's rows, which do not depend on the rows' order.
type contents struct {
	rows   int
	digest string
}

// contentsOf avoids CHECKSUM TABLE, whose result depends on the row format and the server's version.
func contentsOf(ctx context.Context, p *part) (c contents, err error) {
	var cells []string
	for _, column := range p.table.Columns {
		value := scan.QuoteName(column.Name)
		if column.DataType == "float" {
			value += " + 0e0" // a FLOAT prints only six digits
		}
		cells = append(cells, "IFNULL(SHA2("+value+", 256), '-')")
	}
	row := "CAST(CONV(LEFT(SHA2(CONCAT(" + strings.Join(cells, ", ") + "), 256), 16), 16, 10) AS UNSIGNED)"
	err = p.node.db.QueryRowContext(ctx, "SELECT COUNT(*), IFNULL(SUM("+row+"), 0) FROM "+p.quoted()).Scan(&c.rows, &c.digest)
	return c, err
}

// checkCopies compares each copy with the first that can be read.
func (a *tableAudit) checkCopies(ctx context.Context, copies []*part) {
	var first *part
	var want contents
	for _, p := range copies {
		switch got, err := contentsOf(ctx, p); {
		case a.failed(p, err):
		case first == nil:
			first, want = p, got
		case got != want:
			a.add("the copy %v (%s) has other contents than %v (%s)", p, count(got.rows, "row"), first, count(want.rows, "row"))
		}
	}
}
