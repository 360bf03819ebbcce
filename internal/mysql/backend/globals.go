package backend

import (
	"cmp"
	"sync/atomic"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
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
	// logsStatements is set if there is a binlog and binlog_format is STATEMENT, and interleavesIDs if innodb_autoinc_lock_mode is 2.
	logsStatements, interleavesIDs atomic.Bool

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
	seen := g.seen.Of(c.Identity)
	var changed []string
	if seen.variables == nil {
		seen.variables = map[string]string{}
	}
	// The positions change with every commit.
	err := c.show(t, "SHOW GLOBAL VARIABLES WHERE LEFT(Variable_name,5)<>'gtid_'", func(row []byte) {
		fields := wire.NewReader(row)
		name := fields.Counted()
		value := fields.Nullable()
		before, known := seen.variables[string(name)]
		if known && before == string(value) {
			return
		}
		seen.variables[string(name)] = string(value)
		if known {
			changed = append(changed, string(name))
		}
	})
	g.snapshotIsolation.Store(seen.variables[varSnapshotIsolation] == "ON")
	g.logsStatements.Store(seen.variables["log_bin"] == "ON" && seen.variables[varBinlogFormat] == "STATEMENT")
	g.interleavesIDs.Store(seen.variables["innodb_autoinc_lock_mode"] == "2")
	for _, name := range changed {
		// A variable that has no session value applies to the open connections already.
		own, failure := c.showAll(t, "SELECT @@SESSION."+scan.QuoteName(name))
		if own != "" || name == "init_connect" || failure != nil {
			c.Server.RetireConns()
		}
		err = cmp.Or(err, failure)
	}
	if err != nil {
		return err
	}
	if c.Initial.Mode.MariaDB {
		return nil
	}
	return g.countPasswordChanges(t, c)
}

// countPasswordChanges is for MySQL, which does not show an account the hash of its own password.
func (g *globals) countPasswordChanges(t *netloop.Task, c *Conn) error {
	counters, err := c.showAll(t, "SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_alter_user','Com_set_password','Com_flush')")
	if err != nil {
		return err
	}
	seen := g.seen.Of(c.Identity)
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

// LogsStatements reports whether the binlog gets the statements of a session with these settings, and not its rows.
// Like InterleavesIDs, that is known once the server has had a client's connection.
func (s *Server) LogsStatements(settings *Settings) bool {
	return s.globals.logsStatements.Load() || settings.Text(varBinlogFormat) == "STATEMENT"
}

// InterleavesIDs reports whether an INSERT never has to wait for a table's AUTO-INC lock.
func (s *Server) InterleavesIDs() bool { return s.globals.interleavesIDs.Load() }
