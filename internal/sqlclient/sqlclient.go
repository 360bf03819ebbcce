// Package sqlclient is for code that talks to MySQL as an ordinary client, through database/sql: the commands, the ingest
// door's table sink and the testbed. The proxy's own connections are in package backend.
//
// It opens pools and reads short results. For commands that run without the proxy, it also logs in to a node's servers,
// and finds their primary by the proxy's own election.
package sqlclient

import (
	"context"
	"database/sql"
	"errors"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/internal/config"
)

// Config returns the driver's settings for a server at host:port or unix:/path. The driver logs nothing, since callers report its errors.
func Config(address, user, password string) *mysql.Config {
	cfg := mysql.NewConfig()
	cfg.Net, cfg.Addr = config.SplitAddress(address)
	cfg.User, cfg.Passwd = user, password
	cfg.Logger = &mysql.NopLogger{}
	return cfg
}

// Open returns a pool, which connects when it is first used.
func Open(cfg *mysql.Config) (*sql.DB, error) {
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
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
		result = append(result, config.Map(cells, func(cell sql.NullString) string { return cell.String }))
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
