package load

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/sqlclient"
)

const (
	// ownMark marks the tables that carpool bench made, and so may write to, replace and drop.
	ownMark = "COMMENT='made by carpool bench'"
	schema  = "(id INT NOT NULL AUTO_INCREMENT, k INT NOT NULL DEFAULT 0, c CHAR(120) NOT NULL DEFAULT '', pad CHAR(60) NOT NULL DEFAULT '', " +
		"PRIMARY KEY (id), KEY k_1 (k)) ENGINE=InnoDB " + ownMark
	rowsPerInsert    = 2000
	statementTimeout = 5 * time.Minute
)

func (t Target) driverConfig() *mysql.Config {
	cfg := sqlclient.Config(t.Address, t.User, t.Password)
	cfg.DBName = t.Path
	cfg.TLS = t.TLS
	cfg.Timeout, cfg.ReadTimeout = setupTimeout, statementTimeout
	return cfg
}

func (t Target) OpenDB(ctx context.Context) (*sql.DB, error) {
	db, err := sqlclient.Open(t.driverConfig())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	if err = db.PingContext(ctx); err == nil {
		return db, nil
	}
	db.Close()
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, mysql.ErrInvalidConn) {
		err = fmt.Errorf("no MySQL server answers there: %w", err)
	}
	return nil, err
}

func hasCode(err error, code wire.Code) bool { return wire.Code(sqlclient.ServerCode(err)) == code }

func (t Target) createDatabase(ctx context.Context) error {
	name := t.Path
	t.Path = ""
	db, err := t.OpenDB(ctx)
	if err == nil {
		defer db.Close()
		_, err = db.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS "+scan.QuoteName(name))
	}
	return err
}

type ownership uint8

const (
	missing ownership = iota
	foreign
	own
)

func ownerOf(ctx context.Context, db *sql.DB, table string) (ownership, error) {
	columns, rows, err := sqlclient.Query(ctx, db, "SHOW CREATE TABLE "+table)
	if hasCode(err, wire.CodeNoSuchTable) {
		return missing, nil
	}
	if len(rows) > 0 && len(columns) == 2 { // a view has more columns
		if _, options, _ := strings.Cut(rows[0][1], "\n) "); strings.Contains(options, " "+ownMark) {
			return own, nil
		}
	}
	return foreign, err
}

// prepareTables checks or makes the tables, and reports whether carpool bench made them all, so that their rows have stamps.
// It changes no table until it has checked every one.
func (w *SQL) prepareTables(ctx context.Context, target Target, setup bool) (stamped bool, _ error) {
	db, err := target.OpenDB(ctx)
	if setup && hasCode(err, wire.CodeUnknownDatabase) {
		if err = target.createDatabase(ctx); err == nil {
			db, err = target.OpenDB(ctx)
		}
	}
	if err != nil {
		return false, err
	}
	defer db.Close()
	if !w.usesTables && !setup {
		return false, nil
	} else if target.Path == "" {
		return false, errors.New("its URL needs a database, as in mysql://host:port/db")
	}
	owners := map[string]ownership{}
	stamped = true
	for _, table := range w.tables() {
		owners[table], err = ownerOf(ctx, db, table)
		switch {
		case err != nil:
			return false, err
		case owners[table] == missing && !setup:
			return false, fmt.Errorf("table %s does not exist; --setup makes it", table)
		case owners[table] == foreign && (setup || w.writesTables):
			return false, fmt.Errorf("table %s was not made by carpool bench, so it is left alone; use another database or --table-prefix", table)
		case owners[table] == foreign:
			stamped = false
		}
	}
	for _, table := range w.tables() {
		if err := w.prepareTable(ctx, db, table, owners[table], setup); err != nil {
			return false, fmt.Errorf("table %s: %w", table, err)
		}
	}
	return stamped, nil
}

// prepareTable keeps a table that already has all its rows, so that targets in front of one server can share it.
func (w *SQL) prepareTable(ctx context.Context, db *sql.DB, table string, owner ownership, setup bool) (err error) {
	var rows, last int
	if owner != missing {
		err = db.QueryRowContext(ctx, "SELECT COALESCE(MAX(id), 0) FROM "+table).Scan(&last)
	}
	if err == nil && setup && last == w.Keys.Count {
		err = db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+table).Scan(&rows)
	}
	switch {
	case err != nil || rows == w.Keys.Count || !setup && last >= w.Keys.Count:
		return err
	case !setup:
		return fmt.Errorf("its ids end at %d, so give --rows %[1]d or --setup", last)
	case owner == own:
		_, err = db.ExecContext(ctx, "DROP TABLE "+table)
	}
	if err == nil {
		_, err = db.ExecContext(ctx, "CREATE TABLE "+table+" "+schema)
	}
	if err != nil {
		return err
	}
	return w.fill(ctx, db, table)
}

func (w *SQL) fill(ctx context.Context, db *sql.DB, table string) error {
	row := &statement{
		parts:  [][]string{{"(", ",", ",", ",", "),"}},
		params: []param{{kind: nearKey}, {integer, 1, int64(w.Keys.Count)}, {kind: rowValue}, {kind: letters, low: 59}},
	}
	for g := newGenerator(w.Keys, newRandom()); g.key <= int64(w.Keys.Count); {
		text := []byte("INSERT INTO " + table + " (id, k, c, pad) VALUES ")
		for end := min(g.key+rowsPerInsert, int64(w.Keys.Count)+1); g.key < end; g.key++ {
			text = row.appendText(text, 0, g.next(row))
		}
		if _, err := db.ExecContext(ctx, string(text[:len(text)-1])); err != nil {
			return err
		}
	}
	return nil
}

// Clean drops the tables that carpool bench made.
func (w *SQL) Clean(ctx context.Context, target Target) error {
	db, err := target.OpenDB(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	for _, table := range w.tables() {
		owner, err := ownerOf(ctx, db, table)
		if owner == own {
			_, err = db.ExecContext(ctx, "DROP TABLE "+table)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
