package check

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

// replyTimeout ends a check that waits on a locked table or a stalled server.
const replyTimeout = 30 * time.Second

const (
	codeDatabaseDenied  = 1044
	codeUnknownDatabase = 1049
	codeUnknownColumn   = 1054
	codeTableDenied     = 1142
	codeColumnDenied    = 1143
	codeNoSuchTable     = 1146
	codePluginNotLoaded = 1524
)

// An account is one login to one node.
type account struct {
	name    string
	grantee string // 'user'@'host', as GRANT spells it
	db      *sql.DB
}

func logIn(ctx context.Context, node config.Node, user, password string) (*account, error) {
	options := mysql.NewConfig()
	options.Net, options.Addr = config.SplitAddress(node.Primary)
	options.User, options.Passwd = user, password
	options.ReadTimeout = max(replyTimeout, node.ConnectTimeout)
	options.TLS = node.TLS.Config
	options.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(options)
	if err != nil {
		return nil, err
	}
	a := &account{name: user, db: sql.OpenDB(connector)}
	a.db.SetMaxOpenConns(1)

	ctx, cancel := context.WithTimeout(ctx, node.ConnectTimeout)
	defer cancel()
	var current string
	if err := a.db.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&current); err != nil {
		a.close()
		if errors.Is(err, context.DeadlineExceeded) {
			return nil, fmt.Errorf("no login within connect_timeout (%v)", node.ConnectTimeout)
		}
		if serverCode(err) == codePluginNotLoaded {
			// MySQL picks a decoy plugin for an unknown account, even one that is off.
			return nil, fmt.Errorf("%w (or the account does not exist)", err)
		}
		return nil, err
	}
	at := max(strings.LastIndexByte(current, '@'), 0)
	a.grantee = quoteString(current[:at]) + "@" + quoteString(strings.TrimPrefix(current[at:], "@"))
	return a, nil
}

func (a *account) close() { _ = a.db.Close() }

// mayRun asks the server whether the account has the grants for a statement,
// by preparing it. Unlike reading SHOW GRANTS, that takes in roles and
// wildcards. Grants are checked first, so the table need not exist.
func (a *account) mayRun(ctx context.Context, statement string) (bool, error) {
	prepared, err := a.db.PrepareContext(ctx, statement)
	if err == nil {
		return true, prepared.Close()
	}
	switch serverCode(err) {
	case codeDatabaseDenied, codeTableDenied, codeColumnDenied:
		return false, nil
	case codeUnknownDatabase, codeNoSuchTable, codeUnknownColumn:
		return true, nil
	}
	return false, err
}

type table struct{ database, name string }

func (t table) quoted() string { return quoteName(t.database) + "." + quoteName(t.name) }

// visibleTables lists the base tables that information_schema shows the account.
func (a *account) visibleTables(ctx context.Context) ([]table, error) {
	rows, err := a.db.QueryContext(ctx, `SELECT table_schema, table_name FROM information_schema.tables
		WHERE table_type = 'BASE TABLE'
		AND table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') ORDER BY 1, 2`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var tables []table
	for rows.Next() {
		var t table
		if err := rows.Scan(&t.database, &t.name); err != nil {
			return nil, err
		}
		tables = append(tables, t)
	}
	return tables, rows.Err()
}

// serverCode returns the number of an error that the server sent, or else 0.
func serverCode(err error) uint16 {
	if sent, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return sent.Number
	}
	return 0
}

func quoteName(name string) string   { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
func quoteString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
