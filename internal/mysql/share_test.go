package mysql_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

func TestIdenticalReadsRunOnce(t *testing.T) {
	const clients = 12
	cases := []struct {
		name     string
		lookup   lookup
		isShared bool
	}{
		{"a range", lookup{sql: "SELECT id, name FROM meta WHERE id BETWEEN 5 AND 9"}, true},
		{"a grouping", lookup{sql: "SELECT state, COUNT(*) FROM meta GROUP BY state ORDER BY 1"}, true},
		{"a subquery", lookup{sql: "SELECT id FROM meta WHERE post = (SELECT MAX(v) FROM two) ORDER BY id"}, true},
		{"a counted page", lookup{sql: "SELECT SQL_CALC_FOUND_ROWS id FROM meta ORDER BY id LIMIT 3"}, true},
		{"a warning", lookup{sql: "SELECT id + 'x' FROM meta WHERE id < 3"}, true},
		{"the clock", lookup{sql: "SELECT id FROM meta WHERE id < 3 AND day < NOW()"}, true},
		{"prepared", lookup{"SELECT id FROM meta WHERE id < ?", []any{3}}, true},
		{"an error", lookup{sql: "SELECT nothing FROM meta"}, false},
		{"a large answer", lookup{sql: "SELECT REPEAT(body, 20) FROM meta ORDER BY id"}, false},
		{"RAND", lookup{sql: "SELECT id, RAND() < 2 FROM meta WHERE id < 3"}, false},
		{"a variable", lookup{sql: "SELECT id, @unset FROM meta WHERE id < 3"}, false},
		{"a lock", lookup{sql: "SELECT id FROM meta WHERE id < 3 LOCK IN SHARE MODE"}, false},
		{"a view", lookup{sql: "SELECT id FROM v, meta m WHERE v.n = m.post AND m.post = 0"}, false},
		{"SQL_NO_CACHE", lookup{sql: "SELECT SQL_NO_CACHE id FROM meta WHERE id < 3"}, false},
	}
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables...))
		d := c.merger(t, setup{})
		d.learn(t, "SELECT 1 FROM meta JOIN two USING (id) WHERE id = 1")
		for _, tc := range cases {
			t.Run(tc.name, func(t *testing.T) {
				sent := d.atOnce(t, login{database: "shop"}, nil, slices.Repeat([]lookup{tc.lookup}, clients))
				runs := sent.count(wire.ComQuery, tc.lookup.sql) + sent.count(wire.ComExecute, "")
				if isShared := runs < clients; isShared != tc.isShared {
					t.Errorf("%d clients made %d runs", clients, runs)
				}
			})
		}
	})
}

// sendAtOnce has the proxy read a statement from each client before the server answers any.
func (d *merger) sendAtOnce(t *testing.T, clients []*client, sql func(i int) string) {
	barrier := connect(t, d.addr, inShop)
	d.tap.take()
	d.tap.gate.Lock()
	defer d.tap.gate.Unlock()
	for i, c := range clients {
		c.send(sql(i))
	}
	barrier.ask(wire.ComPing, nil)
}

func connectMany(t *testing.T, address string, n int, statements ...string) (clients []*client) {
	for range n {
		c := connect(t, address, inShop)
		c.run(statements...)
		clients = append(clients, c)
	}
	return clients
}

func TestASharedReadLeavesEachSessionAsItsOwnWould(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables...))
		d := c.merger(t, setup{})
		d.learn(t, "SELECT 1 FROM meta WHERE id = 1")
		const sql = "SELECT SQL_CALC_FOUND_ROWS id + '1x' FROM meta WHERE id < 8 ORDER BY id LIMIT 1"
		direct := connect(t, d.direct, inShop)
		warnings := direct.run(sql, "SHOW WARNINGS")
		clients := connectMany(t, d.addr, 10)
		d.sendAtOnce(t, clients, func(int) string { return sql })
		for i, one := range clients {
			if got := one.answer(false).rows(); got != "2" {
				t.Errorf("got %s", got)
			}
			if i%2 == 0 {
				one.expect("SHOW WARNINGS", warnings)
			} else {
				one.expect("SELECT FOUND_ROWS()", "7")
			}
		}
	})
}

func TestKillingASharedReadStopsOnlyItsClient(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables...))
		d := c.merger(t, setup{})
		d.learn(t, "SELECT 1 FROM two WHERE id = 1")
		direct, killer := connect(t, d.direct, inShop), connect(t, d.addr, inShop)
		clients := connectMany(t, d.addr, 10)
		direct.run("LOCK TABLES two WRITE")
		d.sendAtOnce(t, clients, func(int) string { return "SELECT SUM(v) FROM two" })
		// The first three run for themselves. The newest client runs for the rest.
		direct.await("SELECT COUNT(*) > 3 FROM information_schema.processlist WHERE info = 'SELECT SUM(v) FROM two'", "1")
		for _, victim := range []*client{clients[5], clients[9]} {
			killer.run(fmt.Sprintf("KILL QUERY %d", victim.greeting.ConnectionID))
			victim.answer(false).expectError(t, wire.CodeInterrupted, "interrupted")
		}
		direct.run("UNLOCK TABLES")
		for _, one := range slices.Concat(clients[:5], clients[6:9]) {
			if got := one.answer(false); got.rows() != "3" {
				t.Errorf("got %v", got)
			}
		}
	})
}

// Every client adds to a total and then reads it. A run that began before its write would show too little.
func TestASharedReadSeesEveryEarlierWrite(t *testing.T) {
	const clients, rounds = 10, 25
	eachReplicated(t, func(t *testing.T, r *replicated) {
		for _, consistency := range []string{"global", "session"} {
			s := setup{nodes: []string{addresses(r.Members[0], r.Members[1])}, users: appWith(consistency), network: netloop.Options{Loops: 1}}
			p := r.start(t, s)
			connect(t, p.addr, as("app")).run("DELETE FROM kv")
			var running sync.WaitGroup
			for id := range clients {
				app := connect(t, p.addr, as("app"))
				running.Go(func() {
					for v := range rounds {
						app.run(fmt.Sprintf("REPLACE INTO kv (id, v) VALUES (%d, %d)", id, v))
						rows := app.run("SELECT CONCAT('<', id, ':', v, '>') FROM kv")
						if !strings.Contains(rows, fmt.Sprintf("<%d:%d>", id, v)) {
							t.Errorf("under %s, client %d wrote %d and read %s", consistency, id, v, rows)
						}
					}
				})
			}
			running.Wait()
		}
	})
}

func TestReadCommittedTransactionsShareTheirFirstReads(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables...))
		d := c.merger(t, setup{node: "max_connections: 2"})
		d.learn(t, "SELECT v FROM two WHERE id = 1")
		const level = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
		for _, begin := range []string{"BEGIN", "SET autocommit = 0"} {
			lookups := texts("SELECT v FROM two WHERE id = ?", 1, 2, 3)
			// These are more transactions than the pool has connections.
			if d.together(t, inShop, []string{level, begin}, lookups).merged() == 0 {
				t.Errorf("nothing was merged after %s", begin)
			}
			clients := connectMany(t, d.addr, 5, level, begin, "SELECT SUM(v) FROM two")
			clients[0].run("UPDATE two SET v = 7 WHERE id = 1")
			clients[0].expect("SELECT v FROM two WHERE id = 1", "7")
			clients[1].expect("SELECT v FROM two WHERE id = 1", "1")
			clients[0].run("ROLLBACK")
		}
	})
}

func TestTheEndOfATransactionThatOnlyReadIsAnsweredAtOnce(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), lookupTables...))
		d := c.merger(t, setup{node: "max_connections: 1"})
		d.learn(t, "SELECT v FROM two WHERE id = 1")
		app, direct := connect(t, d.addr, inShop), connect(t, d.direct, inShop)
		for i, end := range []string{"COMMIT", "ROLLBACK"} {
			app.run("BEGIN", "SELECT v FROM two WHERE id = 1")
			d.tap.gate.Lock()
			app.run(end) // The server cannot answer now.
			d.tap.gate.Unlock()
			// This waits for the transaction's metadata lock, although nobody uses the connection again.
			direct.run(fmt.Sprintf("ALTER TABLE two ADD extra%d INT", i))
		}

		// The next transaction on the same connection has a snapshot of its own.
		for v := range 20 {
			direct.run(fmt.Sprintf("UPDATE two SET v = %d", v))
			app.run("BEGIN")
			app.expect("SELECT v FROM two WHERE id = 1", fmt.Sprint(v))
			app.run("COMMIT")
		}

		// A lock must be gone by the time that its holder is answered.
		for _, read := range [][]string{
			{"BEGIN", "SELECT v FROM two WHERE id = 1 FOR UPDATE"},
			{"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "BEGIN", "SELECT v FROM two WHERE id = 1"},
			{"BEGIN", "UPDATE two SET v = v WHERE id = 1"},
		} {
			app.run(read...)
			d.tap.take()
			app.run("COMMIT")
			if sent := d.tap.take(); !slices.Contains(sent, "\x03COMMIT") {
				t.Errorf("after %q the server got %q", read, sent)
			}
		}
	})
}
