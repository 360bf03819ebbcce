package audit

import (
	"context"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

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
