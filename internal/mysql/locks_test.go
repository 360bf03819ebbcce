package mysql_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

const lockWaitTimeout = wire.CodeLockWaitTimeout

// impatient returns a client that waits a second for any lock.
func impatient(t *testing.T, p *proxy) *client {
	one := connect(t, p.addr, as("app"))
	one.run("SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1")
	return one
}

// expectBlocked sends each statement through a client of its own, side by side, and wants all to time out.
func expectBlocked(t *testing.T, p *proxy, statements ...string) {
	t.Helper()
	var clients []*client
	for _, sql := range statements {
		clients = append(clients, impatient(t, p))
		clients[len(clients)-1].send(sql)
	}
	for i, one := range clients {
		if a := one.answer(false); a.err == nil || a.err.Code != lockWaitTimeout {
			t.Errorf("%s was not blocked: %v", statements[i], a)
		}
	}
}

func TestNoIncrementUnderLockTablesIsLost(t *testing.T) {
	const clients, rounds = 4, 12
	eachFlavor(t, func(t *testing.T, c *cluster) {
		first, s := openBank(t, c, setup{})
		proxies := []*proxy{first, c.proxy(t, s)}
		var running sync.WaitGroup
		for i := range clients {
			one := connect(t, proxies[i%2].addr, as("app"))
			running.Go(func() {
				for range rounds {
					one.run("LOCK TABLES accounts WRITE")
					one.run("UPDATE accounts SET balance = " + one.run("SELECT balance + 1 FROM accounts WHERE id = 2") + " WHERE id = 2")
					one.run("UPDATE accounts SET balance = " + one.run("SELECT balance - 1 FROM accounts WHERE id = 0") + " WHERE id = 0")
					one.run("UPDATE accounts SET balance = balance + IF(id = 1, -1, 1) WHERE id IN (1, 3)", "UNLOCK TABLES")
				}
			})
		}
		reader := connect(t, first.addr, as("viewer"))
		for range 20 {
			reader.expect("SELECT SUM(balance) FROM accounts", bankTotal)
		}
		running.Wait()
		reader.expect("SELECT balance FROM accounts WHERE id IN (2, 3)", fmt.Sprintf("%d; %[1]d", 100+clients*rounds))
	})
}

func TestLocksHoldOnEveryNode(t *testing.T) {
	writes := []string{addToAccount(0, 0), addToAccount(2, 0), "UPDATE fees SET balance = 0"}
	reads := []string{"SELECT * FROM accounts WHERE id = 3", "SELECT SUM(balance) FROM accounts"}
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p, s := openBank(t, c, setup{})
		other := c.proxy(t, s)
		for _, test := range []struct {
			lock, unlock string
			blocked      []string
		}{
			{"LOCK TABLES accounts READ, fees READ LOCAL", "UNLOCK TABLES", writes},
			{"LOCK TABLES accounts WRITE, shop.fees AS f WRITE, vault READ", "BEGIN", append(reads, writes...)},
			{"FLUSH TABLES WITH READ LOCK", "UNLOCK TABLES", writes},
			{"LOCK TABLE accounts WRITE", "LOCK TABLES vault READ", reads},
			{"LOCK TABLES accounts WRITE", "COMMIT AND CHAIN", reads},
			{"LOCK TABLES accounts WRITE", "!reset", []string{"LOCK TABLES accounts READ"}},
		} {
			holder := connect(t, p.addr, inShop)
			holder.run(test.lock)
			expectBlocked(t, other, test.blocked...)
			if a := sayer(test.unlock, false)(holder); a.err != nil {
				t.Fatal(a.err)
			}
			impatient(t, other).run(append(test.blocked, "UNLOCK TABLES")...)
			holder.run("UNLOCK TABLES", "COMMIT")
		}
	})
}

func TestLocksOutlastTheIdleTimeout(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p, _ := openBank(t, c, setup{})
		holder := connect(t, p.addr, as("app"))
		holder.run("SET wait_timeout = 1", "LOCK TABLES accounts WRITE", "DO SLEEP(1.2)")
		expectBlocked(t, p, addToAccount(2, 1))
		holder.run("UNLOCK TABLES")
		holder.expect("SELECT @@wait_timeout", "1")
	})
}

func TestEarlierLocksDoNotWeakenLaterStatements(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p, _ := openBank(t, c, setup{})
		holder, other := connect(t, p.addr, inShop), connect(t, p.addr, inShop)
		holder.run("LOCK TABLES vault READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT")
		other.run(addToAccount(2, 1))
		holder.expect("SELECT balance FROM accounts WHERE id = 2", "100")

		holder.run("COMMIT", "FLUSH TABLES vault WITH READ LOCK", "LOCK TABLES accounts READ", "BEGIN", "COMMIT", "FLUSH TABLES WITH READ LOCK")
		expectBlocked(t, p, addToAccount(2, 1))
		holder.run("UNLOCK TABLES")
	})
}

func TestLocksAreGrantedWholeBesideTransfers(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p, _ := openBank(t, c, setup{})
		defer keepTransferring(t, p)()
		holder, viewer := connect(t, p.addr, inShop), connect(t, p.addr, as("viewer"))
		viewer.expect("SELECT SUM(balance) FROM accounts", bankTotal) // Its first read needs a GRANT, which the lock would delay.
		for range 3 {
			holder.run("FLUSH TABLES WITH READ LOCK")
			holder.expect("SELECT SUM(balance) FROM accounts", bankTotal)
			viewer.run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
			holder.run("START TRANSACTION WITH CONSISTENT SNAPSHOT", "UNLOCK TABLES")
			holder.expect("SELECT balance FROM accounts ORDER BY id", viewer.run("SELECT balance FROM accounts ORDER BY id"))
			viewer.run("COMMIT")

			holder.run("LOCK TABLES accounts WRITE")
			holder.expect("SELECT SUM(balance) FROM accounts", bankTotal)
			holder.run("UNLOCK TABLES")
		}
	})
}

func TestLockTablesEndsADeadlockThatNoServerSees(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p, _ := openBank(t, c, setup{})
		holder, writer := connect(t, p.addr, as("app")), connect(t, p.addr, as("app"))
		writer.run("BEGIN", addToAccount(2, 1))
		holder.send("LOCK TABLES accounts WRITE")
		connect(t, c.n1.Addr, inShop).await("SELECT IS_USED_LOCK('carpool-locking-tables') IS NOT NULL", "1")
		if a := writer.query(addToAccount(0, -1)); a.err == nil { // It may have come between two tries.
			writer.run("COMMIT")
		} else {
			a.expectError(t, wire.CodeDeadlock, "")
		}
		if a := holder.answer(false); a.err != nil {
			t.Fatal(a.err)
		}
		holder.expect("SELECT SUM(balance) FROM accounts", bankTotal)
		holder.run("UNLOCK TABLES")
	})
}

func TestStatementsWorkUnderLockTables(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "app", "ALL ON shop.*")
		p := c.proxy(t, setup{tables: fixtureRules(4) + ", {name: shop.fresh, key: k, shards: 4}", users: "{name: app, password: app}"})
		loadFixture(t, c, p)
		w := c.twin(t, p, inShop)
		for _, sql := range []string{
			"CREATE TABLE fresh (id INT AUTO_INCREMENT PRIMARY KEY, k INT)",
			"LOCK TABLES customers WRITE, orders AS o WRITE, orders WRITE, countries WRITE, items READ, notes WRITE, events WRITE, fresh WRITE",
			"SELECT customers.id + 1, `customers`.name FROM customers WHERE customers.id < 9 ORDER BY customers.id",
			"SELECT shop.customers.* FROM shop.customers WHERE id = 6",
			"SELECT o.id, COUNT(*) FROM orders o JOIN orders ON orders.item_id = o.item_id WHERE o.id < 9 GROUP BY o.id ORDER BY o.id",
			"SELECT o.id, countries.name, items.title FROM orders o, items, countries WHERE items.id = o.item_id AND o.id < 4 AND countries.code = 'NZ' ORDER BY o.id",
			"UPDATE orders o SET o.qty = o.qty + 1 WHERE o.id < 20", "DELETE FROM orders ORDER BY id LIMIT 3",
			"DELETE o FROM orders o JOIN customers ON customers.id = o.customer_id WHERE customers.id IN (1, 6)",
			"DELETE FROM o USING orders o JOIN customers ON customers.id = o.customer_id WHERE customers.id = 2",
			"DELETE IGNORE o FROM orders o JOIN customers ON customers.id = o.customer_id WHERE customers.id = 4",
			"SELECT customers.id FROM (SELECT id FROM customers WHERE id = 2) customers", "SELECT o.id FROM (SELECT o.id FROM orders o WHERE o.customer_id = 7) AS o ORDER BY 1",
			"UPDATE countries SET name = UPPER(name)", "UPDATE notes SET customer_id = (SELECT MAX(id) FROM customers) WHERE id = 1",
			"INSERT INTO fresh VALUES (7, 1), (9, 2)", "INSERT INTO fresh (k) SELECT id FROM customers WHERE id < 4 ORDER BY id",
			"INSERT INTO fresh VALUES (7, 3) => 1062", "INSERT INTO fresh VALUES (8, 0), (9, 2) => 1062", "SELECT * FROM fresh ORDER BY id",
			"ALTER TABLE fresh ADD v INT", "TRUNCATE fresh", "INSERT INTO fresh (k) VALUES (1), (2)",
			"SET autocommit = 0", "UPDATE customers SET name = 'gone'", "ROLLBACK", "UPDATE orders SET qty = 2", "COMMIT", "SET autocommit = 1",
			"UPDATE items SET price = 0 WHERE id = 150 => 1099", "SELECT * FROM customers c WHERE id = 6 => 1100",
			"LOCK TABLES events WRITE", "ALTER TABLE events DISABLE KEYS", "INSERT INTO events (id, at, kind) VALUES (990, '2026-03-05', 'view')",
			"INSERT INTO events (id, at, kind) VALUES (991, '2026-04-05', 'view')", "SELECT id FROM events WHERE id >= 990 ORDER BY id",
			"LOCK TABLES customers WRITE", "COMMIT AND CHAIN", "UPDATE customers SET name = 'one' WHERE id = 1", "UPDATE customers SET name = 'six' WHERE id = 6", "ROLLBACK",
			"LOCK TABLES notes READ", "LOCK TABLES missing READ => 1146", "SELECT COUNT(*) FROM customers",
			"LOCK TABLES notes READ", "SELECT * FROM customers WHERE id = 6 => 1100", "UNLOCK TABLES",
			"LOCK TABLES customers READ, missing READ => 1146", "LOCK TABLES customers => 1064",
			"SELECT * FROM orders ORDER BY id", "SELECT * FROM customers ORDER BY id", "SELECT * FROM notes",
		} {
			q := trial{sql: strings.Split(sql, " => ")[0]}
			got, want := q.on(w.proxied), q.on(w.plain)
			if problem := checkOutcome(sql, c.flavor, got.err) + q.mismatch(got, want); problem != "" {
				t.Errorf("%s: %s", sql, problem)
			}
		}
		w.proxied.run("LOCK TABLES events WRITE", "SELECT MAX(id) FROM events")
		w.proxied.query("INSERT INTO events (id, at, kind) VALUES (992, '2026-05-05', 'view')").expectError(t, wire.CodeNotSupported, "events_202605 does not exist yet")
		expectBlocked(t, p, "SELECT * FROM events WHERE at = '2026-04-05'")
		w.proxied.run("UNLOCK TABLES")
	})
}

func TestEveryWorkerFindsAJob(t *testing.T) {
	const workers = 20 // They lock more rows than the first list of candidates has.
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: "{name: shop.jobs, key: id, shards: 4}"})
		owner := connect(t, p.addr, inShop)
		owner.run("CREATE TABLE jobs (id INT PRIMARY KEY, state CHAR(4), priority FLOAT, KEY (state))", "INSERT INTO jobs VALUES "+numbered(1, 2*workers+1, "(%d, 'new', %[1]d)"))
		queries := []string{
			"SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED",
			"SELECT j.id AS n FROM jobs j USE INDEX (state) WHERE state = 'none' OR state = 'new' ORDER BY CONCAT(LPAD(n, 3, 0)) LIMIT 2 FOR UPDATE SKIP LOCKED",
		}
		for i := range workers {
			one := connect(t, p.addr, inShop)
			one.run("BEGIN", "SELECT 1 FROM jobs")
			if got, want := one.prepared(queries[i%2]).rows(), fmt.Sprintf("%d; %d", 2*i+1, 2*i+2); got != want {
				t.Fatalf("worker %d got %s, want %s", i, got, want)
			}
			defer one.run("ROLLBACK")
		}
		owner.run("BEGIN", "INSERT INTO jobs VALUES (0, 'new', 0)")
		owner.expect(queries[0], fmt.Sprint("0; ", 2*workers+1))
		owner.run("ROLLBACK")
	})
}

func TestLockingReadsLockWhatOneServerWould(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "app", "ALL ON shop.*")
		p := c.proxy(t, setup{tables: fixtureRules(4), users: "{name: app, password: app}"})
		loadFixture(t, c, p)
		holder := connect(t, p.addr, as("app"))
		holder.run("CREATE TABLE report (id BIGINT)")
		const (
			customer = "UPDATE customers SET code = code WHERE id = "
			newEvent = "INSERT INTO events (id, at, kind) VALUES (990, '2026-03-05', 'view')"
			march    = "SELECT id FROM events WHERE at >= '2026-03-01' AND at < '2026-04-01' FOR UPDATE"
		)
		for _, test := range []struct{ statements, blocked, free []string }{
			{
				[]string{"SELECT k.code FROM customers c JOIN countries k ON k.code = 'NZ' WHERE c.id = 6 FOR UPDATE", "SELECT name FROM countries WHERE code = 'FR' FOR UPDATE"},
				[]string{"SELECT code FROM countries WHERE code = 'NZ' FOR UPDATE", "SELECT k.code FROM customers c JOIN countries k ON k.code = 'FR' WHERE c.id = 7 LOCK IN SHARE MODE"},
				[]string{"SELECT code FROM countries WHERE code = 'DE' FOR UPDATE"},
			},
			{
				[]string{
					"INSERT INTO items (id, title, price) SELECT 199, name, 1 FROM customers WHERE id = 6 ON DUPLICATE KEY UPDATE price = 2",
					"INSERT INTO items (id, title, price) SELECT 198, 'x', 1 FROM customers WHERE id = 1 UNION SELECT 197, 'y', (SELECT 1 FROM customers WHERE id = 2) ON DUPLICATE KEY UPDATE price = 2",
					"INSERT INTO report SELECT id FROM customers WHERE id IN (4, 7)",
				},
				[]string{customer + "6", customer + "1", customer + "2", customer + "4", customer + "7"},
				[]string{customer + "30"},
			},
			{
				[]string{"SELECT id FROM customers WHERE id IN (4, 6) LIMIT 1 FOR UPDATE", "SELECT id FROM items WHERE id = 1 AND EXISTS (SELECT 1 FROM customers WHERE id IN (1, 2)) FOR UPDATE"},
				[]string{customer + "4"},
				[]string{customer + "6", customer + "2"},
			},
			{
				[]string{"UPDATE customers SET code = code WHERE id IN (1, 2)", "SELECT id FROM customers WHERE id IN (6, 4) FOR UPDATE"},
				[]string{customer + "2", customer + "6"},
				[]string{"BEGIN", "INSERT INTO customers (id, name) VALUES (-4, 'in no gap')", "ROLLBACK"},
			},
			{
				[]string{"SELECT c.id FROM customers c JOIN countries k ON k.code = 'NZ' WHERE c.id IN (6, 7) ORDER BY c.id LIMIT 1 FOR UPDATE SKIP LOCKED"},
				[]string{"SELECT k.code FROM customers c JOIN countries k ON k.code = 'NZ' WHERE c.id = 1 LOCK IN SHARE MODE", customer + "6"},
				[]string{customer + "7"},
			},
			{[]string{"SAVEPOINT s", march, "ROLLBACK TO s", march}, []string{newEvent}, nil},
			{[]string{strings.Replace(newEvent, "-03-", "-07-", 1)}, nil, []string{strings.Replace(newEvent, "-03-", "-08-", 1)}},
			{[]string{"DELETE FROM events WHERE at > '2026-02-01'"}, []string{newEvent}, nil},
			{[]string{march, strings.Replace(newEvent, "990", "991", 1)}, []string{newEvent}, nil},
		} {
			holder.run("BEGIN")
			holder.run(test.statements...)
			impatient(t, p).run(test.free...)
			expectBlocked(t, p, test.blocked...)
			holder.run("ROLLBACK")
		}

		holder.run("BEGIN")
		taken := holder.run("SELECT c.id FROM customers c JOIN countries k ON k.code = 'NZ' WHERE c.id IN (4, 6) LIMIT 1 FOR UPDATE SKIP LOCKED")
		impatient(t, p).expect("SELECT 10 - id FROM customers WHERE id IN (4, 6) FOR UPDATE SKIP LOCKED", taken)
		holder.run("ROLLBACK")

		holder.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN", "INSERT INTO report SELECT id FROM customers", "SELECT id FROM events WHERE at > '2026-05-01' FOR UPDATE")
		impatient(t, p).run(customer+"6", strings.Replace(newEvent, "-03-", "-05-", 1))
		holder.run("ROLLBACK")
	})
}
