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

	// Only the running recheck uses these.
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
	variables := make(map[string]string, len(rows.Values))
	for i := range rows.Values {
		name, value := rows.Text(i, 0), rows.Text(i, 1)
		variables[name] = value
		if before, known := g.variables[name]; !known || before == value {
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
	g.variables = variables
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
	counters := fmt.Sprintf("%s", rows.Values)
	changed := g.counters != "" && counters != g.counters
	// A statement is counted when it begins, so it may take effect only after this check.
	if changed || g.countersChanged {
		g.passwordChanges.Add(1)
	}
	g.counters = counters
	g.countersChanged = changed
	return nil
}
