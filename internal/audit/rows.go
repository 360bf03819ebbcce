package audit

import (
	"context"
	"fmt"

	"github.com/carpooldb/carpool/internal/check/login"
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/schema"
)

// periodNumbers give the number in a dated shard's name.
var periodNumbers = map[string]string{
	config.ByYear:  "YEAR(%[1]s)",
	config.ByMonth: "YEAR(%[1]s) * 100 + MONTH(%[1]s)",
	config.ByDay:   "YEAR(%[1]s) * 10000 + MONTH(%[1]s) * 100 + DAY(%[1]s)",
}

// placement returns SQL for the number of a row's shard, which is NULL if it has none.
// It repeats package shard on purpose: the server's answer is a check on the proxy's.
func placement(rule config.Table, column *schema.Column) (string, error) {
	key, class := login.QuoteName(column.Name), column.Class()
	var hash string
	switch {
	case rule.Dated() && (column.DataType == "date" || column.DataType == "datetime"):
		return fmt.Sprintf(periodNumbers[rule.By], key), nil
	case rule.By == config.ByRange && class == schema.Integer:
		return fmt.Sprintf("IF(%[1]s < 0, NULL, %[1]s DIV %[2]d)", key, rule.Width), nil
	case rule.By == config.ByHash && class == schema.Integer:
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
	return fmt.Sprintf(format, login.QuoteName(column.Name))
}

func (a *tableAudit) checkRows(ctx context.Context, p *part) error {
	key := p.table.Column(a.rule.Key)
	if key == nil {
		return fmt.Errorf("it has no column %s, which is its shard key", a.rule.Key)
	}
	shard, err := placement(a.rule, key)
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
