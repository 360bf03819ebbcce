package audit

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/carpooldb/carpool/internal/check/login"
	"github.com/carpooldb/carpool/internal/config"
)

// sessionVariables make every server print and count alike, whatever its defaults.
var sessionVariables = map[string]string{
	"autocommit":            "1",
	"sql_big_selects":       "1",
	"sql_mode":              "''",
	"sql_quote_show_create": "1",
	"sql_select_limit":      "18446744073709551615",
	"time_zone":             "'+00:00'",
}

type node struct {
	name, address string
	db            *sql.DB
	foldCase      bool // lower_case_table_names
}

// A cluster has the nodes in the configuration's order.
type cluster []*node

// connect returns a cluster that needs closing even after an error.
func connect(ctx context.Context, cfg *config.MySQL) (cluster, error) {
	var nodes cluster
	for _, c := range cfg.Nodes {
		// There is no reply timeout: a scan takes as long as the shard is large.
		db, _, err := login.Open(ctx, c, login.Options{User: c.User, Password: c.Password, Variables: sessionVariables})
		if err == nil {
			n := &node{name: c.Name, address: c.Primary, db: db}
			nodes = append(nodes, n)
			err = db.QueryRowContext(ctx, "SELECT @@lower_case_table_names <> 0").Scan(&n.foldCase)
		}
		if err != nil {
			return nodes, fmt.Errorf("node %s (%s): %w", c.Name, c.Primary, err)
		}
	}
	return nodes, nil
}

func (c cluster) close() {
	for _, n := range c {
		n.db.Close()
	}
}

// sameServer reports whether two nodes have one address, and so the same tables.
func (c cluster) sameServer(n *node, name string) bool {
	for _, other := range c {
		if other.name == name {
			return other.address == n.address
		}
	}
	return false
}

// fold spells a table's name as the server compares it.
func (n *node) fold(name string) string {
	if n.foldCase {
		return strings.ToLower(name)
	}
	return name
}

// query returns a short result as text, with NULL as "".
func (n *node) query(ctx context.Context, statement string, args ...any) ([][]string, error) {
	rows, err := n.db.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	cells, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range cells {
		targets[i] = &cells[i]
	}
	var result [][]string
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = cell.String
		}
		result = append(result, row)
	}
	return result, rows.Err()
}

// column returns the first column of a short result.
func (n *node) column(ctx context.Context, statement string, args ...any) ([]string, error) {
	rows, err := n.query(ctx, statement, args...)
	values := make([]string, len(rows))
	for i, row := range rows {
		values[i] = row[0]
	}
	return values, err
}
