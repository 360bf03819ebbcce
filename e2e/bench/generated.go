package main

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

// A generatedTable has rows that are a function of their number, which is i and starts at 0.
type generatedTable struct {
	name, columns, values string
	rows                  int

	// These are for a case that shards the table.
	key    string
	shards int
}

// loadTables creates and fills tables. The server computes the rows, by joining a table of numbers to itself.
func loadTables(ctx context.Context, addr string, tables []generatedTable) error {
	const numbers = 10_000
	db, err := openConnection(ctx, addr)
	if err != nil {
		return err
	}
	defer db.Close()
	statements := []string{
		"CREATE TABLE numbers (n INT PRIMARY KEY)",
		"INSERT INTO numbers VALUES (" + strings.ReplaceAll(multiples(numbers, 1), ",", "),(") + ")",
	}
	for _, table := range tables {
		// A table is smaller than the table of numbers, or else has a multiple of its rows.
		numbered := fmt.Sprintf("SELECT a.n * %d + b.n AS i FROM numbers a STRAIGHT_JOIN numbers b WHERE a.n < %d AND b.n < %d",
			numbers, max(table.rows/numbers, 1), table.rows)
		statements = append(statements,
			fmt.Sprintf("CREATE TABLE %s (%s)", table.name, table.columns),
			fmt.Sprintf("INSERT INTO %s SELECT %s FROM (%s) AS numbered ORDER BY i", table.name, table.values, numbered),
			"ANALYZE TABLE "+table.name)
	}
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%.100s: %w", statement, err)
		}
	}
	return nil
}

// openConnection returns a pool of one connection, which is in the benchmark's database.
func openConnection(ctx context.Context, addr string) (*sql.DB, error) {
	db, err := openDB(addr)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	_, err = db.ExecContext(ctx, "USE "+database)
	return db, err
}
