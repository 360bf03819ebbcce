package shard

import (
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

// PlacementSQL returns SQL for the number of a row's shard, which is NULL if it has none. number is that of the shard
// that has the row. It repeats Key.Place on purpose: the server's answer is a check on the proxy's.
func PlacementSQL(rule config.Table, column *schema.Column, number int) (string, error) {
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

// MisplacedSQL returns a condition that holds for the rows of a shard that belong elsewhere.
func MisplacedSQL(rule config.Table, table *schema.Table, number int) (string, error) {
	key := table.Column(rule.Key)
	if key == nil {
		return "", fmt.Errorf("it has no column %s, which is its shard key", rule.Key)
	}
	placement, err := PlacementSQL(rule, key, number)
	return fmt.Sprintf("NOT ((%s) <=> %d)", placement, number), err
}

// ChecksumSQL returns a query for a count and a checksum of a table's rows, which do not depend on the rows' order.
// It avoids CHECKSUM TABLE, whose result depends on the row format and the server's version.
func ChecksumSQL(table *schema.Table, quotedName string) string {
	var cells []string
	for _, column := range table.Columns {
		value := scan.QuoteName(column.Name)
		if column.DataType == "float" {
			value += " + 0e0" // A FLOAT prints only six digits.
		}
		cells = append(cells, "IFNULL(SHA2("+value+", 256), '-')")
	}
	row := "CAST(CONV(LEFT(SHA2(CONCAT(" + strings.Join(cells, ", ") + "), 256), 16), 16, 10) AS UNSIGNED)"
	return "SELECT COUNT(*), IFNULL(SUM(" + row + "), 0) FROM " + quotedName
}
