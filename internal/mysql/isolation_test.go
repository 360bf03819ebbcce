package mysql_test

import (
	"fmt"
	"sync"
	"testing"
)

// Under MariaDB's snapshot isolation, a transaction fails with error 1020 if it locks a row that has changed since its
// snapshot. A statement in autocommit never does, so neither may the several steps that the proxy makes of one.
func TestAutocommitWritesDoNotConflictUnderSnapshotIsolation(t *testing.T) {
	const clients, rounds = 6, 10
	eachFlavor(t, func(t *testing.T, c *cluster) {
		direct := connect(t, c.n1.Addr, login{})
		if direct.run("SHOW GLOBAL VARIABLES LIKE 'innodb_snapshot_isolation'") == "innodb_snapshot_isolation,OFF" {
			c.switchOn(t, "innodb_snapshot_isolation")
		}
		p := c.proxy(t, setup{tables: twoWays + ", {name: shop.k, by: copy}"})
		app := connect(t, p.addr, inShop)
		for _, table := range []string{"t", "u", "k"} {
			app.run("CREATE TABLE "+table+" (id INT PRIMARY KEY, v INT, r DOUBLE)", "INSERT INTO "+table+" VALUES (0, 0, 0), (1, 0, 0), (2, 0, 0), (3, 0, 0)")
		}
		for _, test := range []struct{ write, table string }{
			{"INSERT INTO t SELECT id, 1, 0 FROM u ORDER BY id ON DUPLICATE KEY UPDATE v = t.v + 1", "t"},
			{"UPDATE k SET v = v + 1", "k"},
			{"UPDATE k SET v = v + 1, r = RAND()", "k"},
			{"UPDATE t SET v = v + 1 WHERE id IN (SELECT id FROM u)", "t"},
		} {
			app.run("UPDATE " + test.table + " SET v = 0")
			var running sync.WaitGroup
			for range clients {
				one := connect(t, p.addr, inShop)
				running.Go(func() {
					for range rounds {
						one.run(test.write)
					}
				})
			}
			running.Wait()
			app.expect("SELECT MIN(v), MAX(v) FROM "+test.table, fmt.Sprintf("%d,%[1]d", clients*rounds))
		}

		// A client's own transaction keeps the isolation that it asked for.
		owner := connect(t, p.addr, inShop)
		if c.mariaDB() && direct.run("SHOW VARIABLES LIKE 'innodb_snapshot_isolation'") != "" {
			owner.run("BEGIN", "SELECT * FROM t")
			app.run("UPDATE t SET v = -1")
			const recordChanged = 1020
			owner.query("UPDATE t SET v = v + 1").expectError(t, recordChanged, "")
			owner.run("ROLLBACK")
		}
	})
}
