package demo

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/internal/config"
)

func open(address string) (*sql.DB, error) {
	options := mysql.NewConfig()
	options.Net, options.Addr = config.SplitAddress(address)
	options.User, options.Passwd, options.DBName = user, password, database
	options.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(options)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// tour shows a few statements.
func tour(ctx context.Context, out io.Writer, db *sql.DB) error {
	fmt.Fprintln(out, "customers (by id) and orders (by customer_id) each have 8 shards; cities and notes are not sharded.")
	for _, statement := range shownStatements {
		if err := show(ctx, out, db, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	fmt.Fprintln(out, "\nPut EXPLAIN ROUTE before a statement to see where it would go.")
	return nil
}

func show(ctx context.Context, out io.Writer, db *sql.DB, statement string) error {
	answer, err := query(ctx, db, statement)
	if err != nil {
		return err
	}
	routes, err := query(ctx, db, "EXPLAIN ROUTE "+statement)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\n> %s\n", statement)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range slices.Insert(answer.rows, 0, answer.columns) {
		fmt.Fprintf(table, "  %s\n", strings.Join(row, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, route := range routes.rows {
		place := routes.cell(route, "node")
		if tables := routes.cell(route, "tables"); tables != "" {
			place += ", " + tables
		}
		fmt.Fprintf(out, "  -- went to %s (%s)\n", place, routes.cell(route, "tier"))
	}
	return nil
}

type result struct {
	columns []string
	rows    [][]string // NULL is ""
}

func (r result) cell(row []string, column string) string {
	if i := slices.Index(r.columns, column); i >= 0 {
		return row[i]
	}
	return ""
}

func query(ctx context.Context, db *sql.DB, statement string) (result, error) {
	rows, err := db.QueryContext(ctx, statement)
	if err != nil {
		return result{}, err
	}
	defer rows.Close()
	var r result
	if r.columns, err = rows.Columns(); err != nil {
		return result{}, err
	}
	cells := make([]sql.RawBytes, len(r.columns))
	targets := make([]any, len(cells))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return result{}, err
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = string(cell)
		}
		r.rows = append(r.rows, row)
	}
	return r, rows.Err()
}
