package rowmap_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// An echo stands in for a server, so that examples run anywhere. It prints each statement, and answers every query with its rows.
type echo struct {
	driver.Conn
	out  io.Writer
	rows [][]driver.Value
}

func open(out io.Writer, rows ...[]driver.Value) *sql.DB {
	return sql.OpenDB(&echo{out: out, rows: rows})
}

func (e *echo) Connect(context.Context) (driver.Conn, error) { return e, nil }
func (*echo) Driver() driver.Driver                          { return nil }
func (*echo) Close() error                                   { return nil }
func (*echo) CheckNamedValue(*driver.NamedValue) error       { return nil }
func (e *echo) Begin() (driver.Tx, error)                    { return e, e.print("BEGIN", nil) }
func (e *echo) Commit() error                                { return e.print("COMMIT", nil) }
func (e *echo) Rollback() error                              { return e.print("ROLLBACK", nil) }
func (*echo) LastInsertId() (int64, error)                   { return 7, nil }
func (*echo) RowsAffected() (int64, error)                   { return 1, nil }

func (e *echo) print(query string, args []driver.NamedValue) error {
	if e.out == nil {
		return nil
	}
	separator := " -- "
	for _, arg := range args {
		query, separator = query+separator+fmt.Sprint(arg.Value), ", "
	}
	_, err := fmt.Fprintln(e.out, query)
	return err
}

func (e *echo) ExecContext(_ context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return e, e.print(query, args)
}

var selectList = regexp.MustCompile(`^SELECT (.*?) FROM`)

func (e *echo) QueryContext(_ context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	names := strings.Split(strings.ReplaceAll(selectList.FindStringSubmatch(query)[1], "`", ""), ", ")
	for i, name := range names {
		names[i] = name[strings.LastIndexByte(name, ' ')+1:]
	}
	return &echoRows{names, e.rows}, e.print(query, args)
}

type echoRows struct {
	names []string
	rows  [][]driver.Value
}

func (r *echoRows) Columns() []string { return r.names }
func (*echoRows) Close() error        { return nil }

func (r *echoRows) Next(dest []driver.Value) error {
	if len(r.rows) == 0 {
		return io.EOF
	}
	copy(dest, r.rows[0])
	r.rows = r.rows[1:]
	return nil
}
