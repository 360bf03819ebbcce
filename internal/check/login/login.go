// Package login connects straight to a node's servers through database/sql, for commands such as check and audit
// that run without the proxy. It finds the primary by the proxy's own election, in package role.
package login

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/internal/config"
)

const codePluginNotLoaded = 1524

// Options say who logs in, and how the session behaves.
type Options struct {
	User, Password string
	ReplyTimeout   time.Duration     // 0 is no limit
	Variables      map[string]string // session variables, with values in SQL
}

// Open returns a pool of one connection, and the account that the server matched the login to, as GRANT spells it.
func Open(ctx context.Context, node config.Node, address string, opts Options) (db *sql.DB, grantee string, err error) {
	driver := mysql.NewConfig()
	driver.Net, driver.Addr = config.SplitAddress(address)
	driver.User, driver.Passwd = opts.User, opts.Password
	driver.ReadTimeout = opts.ReplyTimeout
	driver.Params = opts.Variables
	driver.TLS = node.TLS.For(address)
	driver.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(driver)
	if err != nil {
		return nil, "", err
	}
	db = sql.OpenDB(connector)
	db.SetMaxOpenConns(1)

	ctx, cancel := context.WithTimeout(ctx, node.ConnectTimeout)
	defer cancel()
	var current string
	if err := db.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&current); err != nil {
		db.Close()
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			err = fmt.Errorf("no login within connect_timeout (%v)", node.ConnectTimeout)
		case ServerCode(err) == codePluginNotLoaded:
			// For an unknown account MySQL pretends to use some plugin, which may be one that is not loaded.
			err = fmt.Errorf("%w (or the account does not exist)", err)
		}
		return nil, "", err
	}
	at := max(strings.LastIndexByte(current, '@'), 0)
	return db, quoteString(current[:at]) + "@" + quoteString(strings.TrimPrefix(current[at:], "@")), nil
}

// Query returns a short result as text, with NULL as "".
func Query(ctx context.Context, db *sql.DB, statement string, args ...any) (columns []string, result [][]string, err error) {
	rows, err := db.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	columns, err = rows.Columns()
	if err != nil {
		return nil, nil, err
	}
	cells := make([]sql.NullString, len(columns))
	targets := make([]any, len(columns))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, nil, err
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = cell.String
		}
		result = append(result, row)
	}
	return columns, result, rows.Err()
}

// ServerCode returns the number of an error that the server sent, or else 0.
func ServerCode(err error) uint16 {
	if sent, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return sent.Number
	}
	return 0
}

func quoteString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
