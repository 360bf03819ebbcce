package faults

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/testbed"
)

// The clients' account has privileges on the bank and nothing else.
const (
	appUser     = "app"
	appPassword = "app-secret"
)

// foreignXID names another program's prepared transaction.
const foreignXID = "foreign"

// A node is the servers that hold one half of the bank.
type node struct {
	index   int
	servers []*testbed.Server
	set     *testbed.Set // nil for a plain server
	group   bool
}

// A cluster is two replicated pairs on MariaDB. On MySQL it is a group and a plain server.
type cluster struct {
	flavor  testbed.Flavor
	nodes   [2]*node
	foreign bool // whether each node should have foreignXID prepared
}

func startCluster(t *testing.T, flavor testbed.Flavor) *cluster {
	c := &cluster{flavor: flavor}
	for i := range c.nodes {
		n := &node{index: i, group: flavor == testbed.MySQL && i == 0}
		var err error
		switch {
		case n.group:
			n.set, err = testbed.StartGroup(t.Context(), testbed.Options{})
		case flavor == testbed.MariaDB:
			n.set, err = testbed.StartReplicated(t.Context(), flavor, 1, testbed.Options{})
		default:
			n.servers = make([]*testbed.Server, 1)
			n.servers[0], err = testbed.Start(t.Context(), flavor, testbed.Options{})
		}
		must(t, err)
		if n.set != nil {
			n.servers = n.set.Members
		}
		for _, server := range n.servers {
			t.Cleanup(server.Stop)
		}
		must(t, n.primary(t).Exec(t.Context(), "CREATE DATABASE bank",
			fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", appUser, appPassword), "GRANT ALL ON bank.* TO "+appUser))
		must(t, n.sync(t.Context()))
		c.nodes[i] = n
	}
	return c
}

func (n *node) String() string { return fmt.Sprint("n", n.index+1) }

func (n *node) primary(t *testing.T) *testbed.Server {
	if n.set == nil {
		return n.servers[0]
	}
	primary, err := n.set.Primary(t.Context())
	must(t, err)
	return primary
}

func (n *node) replicas(t *testing.T) []*testbed.Server {
	primary := n.primary(t)
	return slices.DeleteFunc(slices.Clone(n.servers), func(s *testbed.Server) bool { return s == primary })
}

func (n *node) sync(ctx context.Context) error {
	if n.set == nil {
		return nil
	}
	return n.set.Sync(ctx)
}

// restart brings a killed server back. An asynchronous primary keeps its role,
// since promoting its replica may lose acknowledged writes by design.
func (n *node) restart(t *testing.T, server *testbed.Server) {
	if n.group {
		must(t, n.set.Rejoin(t.Context(), server))
	} else {
		must(t, server.Restart(t.Context()))
	}
}

// prepareForeign leaves a prepared transaction on each node that is none of the proxy's business.
func (c *cluster) prepareForeign(t *testing.T) {
	xid := " '" + foreignXID + "'"
	for _, n := range c.nodes {
		must(t, n.primary(t).Exec(t.Context(), "CREATE DATABASE other", "CREATE TABLE other.t (id INT PRIMARY KEY)",
			"XA START"+xid, "INSERT INTO other.t VALUES (1)", "XA END"+xid, "XA PREPARE"+xid))
	}
	c.foreign = true
}

// checkPrepared fails unless the foreign transaction, if there is one, is all that server has prepared.
func (c *cluster) checkPrepared(ctx context.Context, server *testbed.Server) error {
	var want []string
	if c.foreign {
		want = []string{foreignXID}
	}
	got, err := prepared(ctx, server)
	if err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("XA RECOVER on %s lists %q, want %q", server.Addr, got, want)
	}
	return err
}

func prepared(ctx context.Context, server *testbed.Server) (xids []string, err error) {
	rows, err := query(ctx, server.DB(), "XA RECOVER")
	for _, row := range rows {
		xids = append(xids, row[3])
	}
	return xids, err
}

// awaitRecovery waits until no primary has a branch in doubt.
func (c *cluster) awaitRecovery(t *testing.T) {
	t.Helper()
	for _, n := range c.nodes {
		primary := n.primary(t)
		must(t, poll(t.Context(), func(ctx context.Context) error { return c.checkPrepared(ctx, primary) }))
	}
}

// settle waits until the primaries have no branch in doubt and no locked row.
func (c *cluster) settle(t *testing.T) {
	t.Helper()
	c.awaitRecovery(t)
	for _, n := range c.nodes {
		primary := n.primary(t)
		for _, table := range slices.Concat(n.shards("accounts"), n.shards("transfers")) {
			must(t, poll(t.Context(), func(ctx context.Context) error {
				_, err := query(ctx, primary.DB(), "SELECT COUNT(*) FROM "+table+" FOR UPDATE NOWAIT")
				return err
			}))
		}
	}
}

// checkReplicas requires that the replicas of a settled cluster come to match their primaries.
func (c *cluster) checkReplicas(t *testing.T) {
	t.Helper()
	for _, n := range c.nodes {
		must(t, n.sync(t.Context()))
		for _, replica := range n.replicas(t) {
			// A GTID can show a moment before its XA COMMIT does.
			must(t, poll(t.Context(), func(ctx context.Context) error { return c.checkPrepared(ctx, replica) }))
			for _, table := range []string{"accounts", "transfers"} {
				if !slices.EqualFunc(n.rows(t, replica, table), n.rows(t, n.primary(t), table), slices.Equal) {
					t.Fatalf("%s: %s differs between the primary and the replica %s", n, table, replica.Addr)
				}
			}
		}
	}
}

// rows reads the node's part of a table straight from one of its servers.
func (n *node) rows(t *testing.T, server *testbed.Server, table string) [][]string {
	rows, err := query(t.Context(), server.DB(), "SELECT * FROM "+strings.Join(n.shards(table), " UNION ALL SELECT * FROM ")+" ORDER BY id")
	must(t, err)
	return rows
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// query returns a whole result as text, with NULL as "".
func query(ctx context.Context, db querier, statement string) (result [][]string, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", statement, err)
		}
	}()
	rows, err := db.QueryContext(ctx, statement)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values := make([]any, len(columns))
	for i := range values {
		values[i] = new(sql.NullString)
	}
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return nil, err
		}
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = value.(*sql.NullString).String
		}
		result = append(result, row)
	}
	if err := rows.Err(); err != nil {
		return nil, err // The rows that came before it are no answer.
	}
	return result, nil
}
