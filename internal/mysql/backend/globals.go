package backend

import (
	"fmt"
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
)

// globals are what a server's new sessions start with, whatever their account.
type globals struct {
	recheck
	// passwordChanges increases when some account's password may have changed.
	passwordChanges atomic.Uint64
	// snapshotIsolation is MariaDB's innodb_snapshot_isolation.
	snapshotIsolation atomic.Bool

	// Only the running recheck uses this.
	seen PerServer[serverGlobals]
}

type serverGlobals struct {
	variables       map[string]string
	counters        string
	countersChanged bool
}

// read retires the server's connections if a variable that they copied has changed.
func (g *globals) read(t *netloop.Task, c *Conn) error {
	// The positions change with every commit.
	rows, err := c.show(t, "SHOW GLOBAL VARIABLES WHERE LEFT(Variable_name,5)<>'gtid_'")
	if err != nil || rows.Values == nil {
		return err
	}
	seen := g.seen.Of(c.Identity)
	variables := make(map[string]string, len(rows.Values))
	for i := range rows.Values {
		name, value := rows.Text(i, 0), rows.Text(i, 1)
		variables[name] = value
		if before, known := seen.variables[name]; !known || before == value {
			continue
		}
		// A variable that has no session value applies to the open connections already.
		own, err := c.show(t, "SELECT @@SESSION."+scan.QuoteName(name))
		if err != nil {
			return err
		}
		if own.Values != nil || name == "init_connect" {
			c.Server.RetireConns()
		}
	}
	seen.variables = variables
	g.snapshotIsolation.Store(variables[varSnapshotIsolation] == "ON")
	if c.Initial.Mode.MariaDB {
		return nil
	}
	return g.countPasswordChanges(t, c)
}

// countPasswordChanges is for MySQL, which does not show an account the hash of its own password.
func (g *globals) countPasswordChanges(t *netloop.Task, c *Conn) error {
	rows, err := c.show(t, "SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_alter_user','Com_set_password','Com_flush')")
	if err != nil {
		return err
	}
	seen := g.seen.Of(c.Identity)
	counters := fmt.Sprintf("%s", rows.Values)
	changed := seen.counters != "" && counters != seen.counters
	// A statement is counted when it begins, so it may take effect only after this check.
	if changed || seen.countersChanged {
		g.passwordChanges.Add(1)
	}
	seen.counters = counters
	seen.countersChanged = changed
	return nil
}

// HasSnapshotIsolation reports whether a transaction with these settings fails when it locks a row that has changed
// since its snapshot. That is known once the server has had a client's connection.
func (s *Server) HasSnapshotIsolation(settings *Settings) bool {
	if own := settings.Value(varSnapshotIsolation); own != "" {
		return own == "1"
	}
	return s.globals.snapshotIsolation.Load()
}
