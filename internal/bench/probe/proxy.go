package probe

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/bench/report"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/sqlclient"
)

var (
	// ErrNotCarpool says that the target does not know Carpool's admin statements.
	ErrNotCarpool = errors.New("it is not a Carpool proxy")
	errNotAdmin   = errors.New("its user needs admin: true in the proxy's configuration file")
)

const showQueries = "SHOW CARPOOL QUERIES"

// reasonCount matches one item of the column not_merged, such as "in a transaction: 12; ".
var reasonCount = regexp.MustCompile(`(.+?): (\d+)(?:; |$)`)

// Merging reads how many statements a Carpool proxy has merged so far, and its reasons for the rest. It leaves out its own
// statement, and those that have the shape of ignored.
func Merging(ctx context.Context, db *sql.DB, ignored string) (report.Merging, error) {
	rows, err := adminReport(ctx, db, showQueries, "shape", "count", "not_merged")
	if err != nil {
		return report.Merging{}, err
	}
	ownShapes := []string{shapeOf(showQueries), shapeOf(ignored)}
	m := report.Merging{NotMerged: map[string]int64{}}
	for _, row := range rows {
		if slices.Contains(ownShapes, row["shape"]) {
			continue
		}
		// The column merged is a rounded share, so the exact number is what the reasons leave of the count.
		merged, err := strconv.ParseInt(row["count"], 10, 64)
		if err != nil {
			return report.Merging{}, fmt.Errorf("%s: %w", showQueries, err)
		}
		for _, item := range reasonCount.FindAllStringSubmatch(row["not_merged"], -1) {
			count, _ := strconv.ParseInt(item[2], 10, 64) // the pattern allows only digits
			m.NotMerged[item[1]] += count
			merged -= count
		}
		m.Merged += merged
	}
	return m, nil
}

func shapeOf(statement string) string {
	return string(scan.AppendDigest(nil, []byte(statement), scan.Mode{}))
}

// Servers returns the addresses of the servers behind a Carpool proxy, as the proxy knows them.
func Servers(ctx context.Context, db *sql.DB) (addresses []string, _ error) {
	rows, err := adminReport(ctx, db, "SHOW CARPOOL NODES", "address")
	for _, row := range rows {
		addresses = append(addresses, row["address"])
	}
	return addresses, err
}

// adminReport returns the wanted columns of each row, by name.
func adminReport(ctx context.Context, db *sql.DB, statement string, wanted ...string) ([]map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	columns, rows, err := sqlclient.Query(ctx, db, statement)
	code := wire.Code(sqlclient.ServerCode(err))
	switch {
	case code == wire.CodePrivilegeNeeded && strings.Contains(err.Error(), "carpool"):
		return nil, errNotAdmin
	case code == wire.CodeSyntax:
		return nil, ErrNotCarpool
	case err != nil:
		return nil, fmt.Errorf("%s: %w", statement, err)
	}
	named := make([]map[string]string, len(rows))
	for i := range named {
		named[i] = map[string]string{}
	}
	for _, name := range wanted {
		column := slices.Index(columns, name)
		if column < 0 {
			return nil, fmt.Errorf("%s has no column %s", statement, name)
		}
		for i, row := range rows {
			named[i][name] = row[column]
		}
	}
	return named, nil
}
