package audit

import (
	"context"
	"fmt"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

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
	condition, err := shard.MisplacedSQL(a.rule.Table, &p.table, p.number)
	if err != nil {
		return err
	}
	key := p.table.Column(a.rule.Key)
	misplaced := " FROM " + p.quoted() + " WHERE " + condition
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

// checkCopies compares each copy with the first that can be read.
func (a *tableAudit) checkCopies(ctx context.Context, copies []*part) {
	var first *part
	var want contents
	for _, p := range copies {
		var got contents
		err := p.node.db.QueryRowContext(ctx, shard.ChecksumSQL(&p.table, p.quoted())).Scan(&got.rows, &got.digest)
		switch {
		case a.failed(p, err):
		case first == nil:
			first, want = p, got
		case got != want:
			a.add("the copy %v (%s) has other contents than %v (%s)", p, count(got.rows, "row"), first, count(want.rows, "row"))
		}
	}
}
