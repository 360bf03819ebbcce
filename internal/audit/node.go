package audit

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/sqlclient"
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

// connect logs in to each node's primary. The caller must close the result, even after an error.
func connect(ctx context.Context, cfg *config.MySQL) (cluster, error) {
	var nodes cluster
	for _, c := range cfg.Nodes {
		primary, err := openPrimary(ctx, c)
		if err != nil {
			return nodes, fmt.Errorf("node %s: %w", c.Name, err)
		}
		err = primary.Err
		if err == nil {
			n := &node{name: c.Name, address: primary.Address, db: primary.DB}
			nodes = append(nodes, n)
			err = n.db.QueryRowContext(ctx, "SELECT @@lower_case_table_names <> 0").Scan(&n.foldCase)
		}
		if err != nil {
			return nodes, fmt.Errorf("node %s (%s): %w", c.Name, primary.Address, err)
		}
	}
	return nodes, nil
}

// openPrimary keeps only the primary's connection. A replica's lag would show up as findings.
func openPrimary(ctx context.Context, c config.Node) (*sqlclient.Server, error) {
	// There is no reply timeout: a scan takes as long as the shard is large.
	servers := sqlclient.LogInAll(ctx, c, sqlclient.Login{User: c.User, Password: c.Password, Variables: sessionVariables})
	primary, err := servers.Primary()
	for _, s := range servers {
		if s != primary {
			s.Close()
		}
	}
	return primary, err
}

func (c cluster) close() {
	for _, n := range c {
		n.db.Close()
	}
}

// sameServer reports whether two nodes have one primary, and so the same tables.
func (c cluster) sameServer(n *node, name string) bool {
	return slices.ContainsFunc(c, func(other *node) bool { return other.name == name && other.address == n.address })
}

// fold spells a table's name as the server compares it.
func (n *node) fold(name string) string {
	if n.foldCase {
		return strings.ToLower(name)
	}
	return name
}

// column returns the first column of a short result.
func (n *node) column(ctx context.Context, statement string, args ...any) ([]string, error) {
	_, rows, err := sqlclient.Query(ctx, n.db, statement, args...)
	return config.Map(rows, func(row []string) string { return row[0] }), err
}
