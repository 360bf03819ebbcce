package mysql_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

const twoWays = "{name: shop.t, key: id, shards: 4}, {name: shop.u, key: id, shards: 3}"

func TestRefusalsSayWhyAndWriteNothing(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{mysql: "gather_max_rows: 100, gather_max_bytes: 1KiB, sort_max_disk: 0", tables: fixtureRules(4) + ", {name: shop.fresh, key: id, shards: 2}"})
		w := c.twin(t, p, inShop)
		loadFixture(t, c, p)
		for sql, words := range map[string]string{
			"INSERT INTO items (id, title, price) VALUES (3, '', 1), (200, '', 1)":                  "which hold 0 to 199",
			"INSERT INTO events VALUES (900, '2025-01-01', 1, ''), (901, '2999-01-01', 1, '')":      "window",
			"INSERT INTO customers (id, name, tier) VALUES (900, '', 'gold'), ('9x', '', 'gold')":   "no shard for a row",
			"UPDATE IGNORE orders SET customer_id = 1 WHERE id < 9":                                 "leave out IGNORE",
			"UPDATE items SET id = id + 190 WHERE id IN (9, 10)":                                    "which hold 0 to 199",
			"UPDATE orders SET id = id + 1000 WHERE id < 9":                                         "cannot be changed",
			"REPLACE orders VALUES (1, 0, 1, 1, 1, '', '2025-01-01')":                               "cannot move",
			"UPDATE orders o JOIN items i ON i.id = o.item_id SET qty = 1, total = qty * i.price":   "earlier assignment to qty",
			"SELECT ROW_NUMBER() OVER (), placed FROM orders":                                       "gather_max_bytes",
			"DELETE FROM orders LIMIT 101":                                                          "gather_max_rows",
			"SELECT REPEAT('x', 50000) FROM orders ORDER BY id":                                     "sort_max_disk",
			"SELECT " + strings.Repeat("(", 200) + "id" + strings.Repeat(")", 200) + " FROM orders": "nested",
			"CREATE VIEW fresh AS SELECT 1":                                                         "has a rule",
			"CREATE TRIGGER g BEFORE INSERT ON countries FOR EACH ROW SET NEW.name = ''":            "only one server",
			"RENAME TABLE notes TO fresh":                                                           "cannot take the name",
			"RENAME TABLE orders TO o, events TO e":                                                 "cannot be renamed",
			"CREATE TABLE child (id BIGINT, FOREIGN KEY (id) REFERENCES customers (id))":            "cannot have a foreign key",
			"ALTER TABLE orders ADD FOREIGN KEY (item_id) REFERENCES items (id)":                    "foreign key",
			"ALTER TABLE customers ADD UNIQUE (code)":                                               "allow_unique",
			"ALTER TABLE orders MODIFY customer_id VARCHAR(9)":                                      "placed by its key",
			"CREATE TABLE fresh (id DOUBLE)":                                                        "needs an integer",
			"CREATE TABLE fresh (id INT) ENGINE=MyISAM":                                             "InnoDB",
		} {
			w.proxied.query(sql).expectError(t, wire.CodeNotSupported, words)
		}
		for _, table := range []string{"items", "events", "customers", "orders"} {
			w.say("SELECT * FROM "+table, false)
		}
		w.say("SHOW TABLES", false)
	})
}

func TestEveryTypeSurvivesTheJourney(t *testing.T) {
	const columns = `id INT PRIMARY KEY, f FLOAT, d DOUBLE, n DECIMAL(30,10), z INT(4) ZEROFILL, y YEAR, tm TIME(3), ts TIMESTAMP(2) NULL, dt DATE,
		l VARCHAR(5) CHARACTER SET latin1, c CHAR(3) COLLATE utf8mb4_bin, uc VARCHAR(5) COLLATE utf8mb4_unicode_ci, b VARBINARY(4), bl BLOB, j JSON`
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "viewer", "SELECT ON shop.*")
		p := c.proxy(t, setup{tables: twoWays, users: "{name: viewer, password: viewer}"})
		w := c.twin(t, p, inShop)
		for _, sql := range []string{
			"SET time_zone = '+03:00'", "CREATE TABLE t (" + columns + ")", "CREATE TABLE u (id INT PRIMARY KEY, e ENUM('z','a'), s SET('x','y'), bits BIT(9), g POINT)",
			`INSERT INTO t VALUES (1, 16777216, -1.2345678901234567e-100, -0.5, 7, 1999, '-01:00:00.5', '2020-01-01 00:00:00.25', '2020-02-29', 'é', 'a', 'ß', 0x00FF, 0xFE27, '{"a": [1.5, "é"]}'),
				(2, 0.1, 1e300, 12345678901234567890.5, 0, 0, '100:00:00', '1971-01-01', '1000-01-01', 'E', 'a\t', 'ss ', '', '', 'null'),
				(3, -0.1, 0, -12, 10, 2155, '00:00:00', '2020-01-01', '9999-12-31', '', 'A', 'a b', 0x00, '"', '"s"'),
				(4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'a \tb', NULL, NULL, NULL)`,
			"INSERT INTO u VALUES (1, 'a', 'x,y', 257, POINT(1, 2)), (2, 'z', '', 0, NULL), (3, NULL, NULL, NULL, NULL)",
		} {
			w.say(sql, false)
		}
		reader := c.twin(t, p, as("viewer"))
		for _, prepared := range []bool{false, true} {
			w.say("SELECT *, f + 0e0, JSON_ARRAY(j) FROM t LEFT JOIN u USING (id) ORDER BY e, id", prepared)
			reader.say("SELECT t.id, f + 0e0, d, n, y, tm, ts, dt, l, c, HEX(b), CRC32(bl), JSON_LENGTH(j) FROM t LEFT JOIN u ON u.id = t.id ORDER BY uc, t.id", prepared)
			for column := range strings.FieldsSeq("f d n z y tm ts dt l c uc b bl") {
				w.say("SELECT * FROM t ORDER BY "+column+" DESC, id", prepared)
				w.say("SELECT COUNT(*), MIN(id) FROM t GROUP BY "+column+" ORDER BY 2", prepared)
			}
			w.say("SELECT SUM(n), AVG(n), AVG(z), MIN(ts), MAX(tm), MIN(b), MAX(f), MAX(y) FROM t", prepared)
		}
	})
}

func TestALargeSortSpills(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: twoWays, node: "max_connections: 1"}), inShop)
		w.say("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v INT)", false)
		values := make([]string, 3000)
		for i := range values {
			values[i] = fmt.Sprintf("(%d)", i*7919%1000-500)
		}
		w.say("INSERT INTO t (v) VALUES "+strings.Join(values, ","), false)
		w.say("SELECT id, REPEAT('x', 5000) FROM t ORDER BY v, id DESC", false)
		w.say("SELECT id, REPEAT('x', 5000) FROM t", false)
	})
}

func TestCopiesStayIdentical(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		proxied := connect(t, c.proxy(t, setup{tables: "{name: shop.k, by: copy}, {name: shop.bare, by: copy}"}).addr, inShop)
		first, second := connect(t, c.n1.Addr, inShop), connect(t, c.n2.Addr, inShop)
		proxied.run("CREATE TABLE k (id INT AUTO_INCREMENT PRIMARY KEY, u CHAR(36), at DATETIME(6) DEFAULT NOW(6) ON UPDATE NOW(6))", "CREATE TABLE bare (u CHAR(36) DEFAULT (UUID()), n INT)")
		for _, sql := range []string{
			"INSERT INTO k (u) VALUES (UUID()), (RAND()), (NOW(6))", "UPDATE k SET u = 'same' WHERE id = 1", "UPDATE k SET u = UUID()", "DELETE FROM k ORDER BY RAND() LIMIT 1",
			"INSERT INTO k (u) SELECT UUID() FROM k", "INSERT INTO k (id) VALUES (4) ON DUPLICATE KEY UPDATE u = UUID()",
			"INSERT INTO bare (n) VALUES (1), (1)", "INSERT INTO bare SELECT * FROM bare", "DELETE FROM bare LIMIT 1",
		} {
			proxied.run(sql)
			second.expect("SELECT * FROM k ORDER BY id", first.run("SELECT * FROM k ORDER BY id"))
			second.expect("SELECT * FROM bare ORDER BY u", first.run("SELECT * FROM bare ORDER BY u"))
		}
		proxied.expect("SELECT (SELECT COUNT(*) FROM k), COUNT(*) FROM bare", "4,3")
	})
}

func TestIDsAreUniqueAcrossProxies(t *testing.T) {
	const clients, inserts = 8, 40
	eachFlavor(t, func(t *testing.T, c *cluster) {
		s := setup{tables: "{name: shop.t, key: k, shards: 16}", node: "max_connections: 1", mysql: "pool_wait_timeout: 1m", network: netloop.Options{Loops: 2}}
		proxies := []*proxy{c.proxy(t, s), c.proxy(t, s)}
		first := connect(t, proxies[0].addr, inShop)
		first.run("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, k INT) AUTO_INCREMENT = 100")
		var running sync.WaitGroup
		for i := range clients {
			one := connect(t, proxies[i%2].addr, inShop)
			running.Go(func() {
				for n := range inserts {
					one.run(fmt.Sprintf("INSERT INTO t (k) VALUES (%d), (%d), (%d)", n, n+8, i))
					one.expect("SELECT k FROM t WHERE id BETWEEN LAST_INSERT_ID() AND LAST_INSERT_ID() + 2 ORDER BY id", fmt.Sprintf("%d; %d; %d", n, n+8, i))
				}
			})
		}
		running.Wait()
		first.expect("SELECT COUNT(DISTINCT id), MIN(id) FROM t", fmt.Sprint(3*clients*inserts, ",100"))
		first.run("INSERT INTO t VALUES (90000, 1)")
		connect(t, c.proxy(t, s).addr, inShop).run("INSERT INTO t (k) VALUES (-5)")
		first.expect("SELECT id > 90000 FROM t WHERE k = -5", "1")
	})
}

func TestCommitsAcrossNodes(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "app", "ALL ON shop.*")
		taps := []*tap{newTap(t, c.n1.Addr), newTap(t, c.n2.Addr)}
		p := c.proxy(t, setup{tables: twoWays, nodes: []string{taps[0].addr, taps[1].addr}, users: "{name: app, password: app}"})
		app := connect(t, p.addr, as("app"))
		app.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (0, 0), (1, 0), (2, 0), (3, 0)")
		connect(t, c.n1.Addr, as("app")).query("SELECT * FROM _carpool.decisions").expectError(t, wire.CodeTableDenied, "")
		connect(t, c.n1.Addr, inShop).expect("SELECT COUNT(*) FROM _carpool.decisions", "1")

		app.run("SELECT v FROM t WHERE id = 2")
		// The renewal of the proxy's lease asks whether the server is writable, and may fall within one attempt.
		var sent commands
		for attempt := 0; attempt == 0 || attempt < 3 && sent.count(wire.ComQuery, "read_only") > 0; attempt++ {
			taps[1].take()
			app.run("BEGIN", "UPDATE t SET v = 1 WHERE id = 2", "UPDATE t SET v = 1 WHERE id = 3", "COMMIT")
			sent = taps[1].take()
		}
		if sent.count(wire.ComQuery, "") != 4 {
			t.Errorf("a transaction on one node sent %q", sent)
		}

		// A deadlock on the second node ends the part on the first.
		rival := connect(t, c.n2.Addr, inShop)
		rival.run("BEGIN", "UPDATE t_0003 SET v = 9", "INSERT INTO t_0003 VALUES (7, 9), (11, 9), (15, 9)")
		app.run("BEGIN", "UPDATE t SET v = 2 WHERE id = 0", "UPDATE t SET v = 2 WHERE id = 2")
		app.send("UPDATE t SET v = 2 WHERE id = 3")
		connect(t, c.n2.Addr, inShop).await("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE 'UPDATE%id = 3'", "1")
		rival.run("UPDATE t_0002 SET v = 9", "ROLLBACK")
		app.answer(false).expectError(t, wire.CodeDeadlock, "")
		app.run("COMMIT")

		// So does the loss of a node before the commit.
		app.run("BEGIN", "UPDATE t SET v = 3")
		app.ask(wire.ComPing, nil)
		taps[1].cut()
		app.query("COMMIT").expectError(t, wire.CodeRolledBack, "rolled back")
		connect(t, c.n1.Addr, inShop).expect("SELECT v FROM t_0000 FOR UPDATE", "0")
		rival.expect("SELECT v FROM t_0002 FOR UPDATE", "1")
	})
}

func TestPartialDDLCanBeRunAgain(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		proxied := connect(t, c.proxy(t, setup{tables: "{name: shop.t, key: id, shards: 4}, {name: shop.child, key: parent, shards: 4}"}).addr, inShop)
		proxied.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (0, 1), (2, NULL)")
		const alter = "ALTER TABLE t ADD w INT DEFAULT 7, MODIFY v INT NOT NULL"
		if a := proxied.query(alter); a.err == nil || !strings.Contains(a.err.Message, "on n2.t_0002; done: [n1.t_0000, n1.t_0001]") {
			t.Fatalf("got %v", a.err)
		}
		proxied.query("SELECT * FROM t ORDER BY id").expectError(t, wire.CodeNotSupported, "columns differ")
		proxied.run("UPDATE t SET v = 2 WHERE id = 2", alter)
		proxied.expect("SELECT * FROM t ORDER BY id", "0,1,7; 2,2,7")

		proxied.run("CREATE TABLE child (parent INT, CONSTRAINT up FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE)", "INSERT INTO child VALUES (0), (2)")
		proxied.query("INSERT INTO child VALUES (3)").expectError(t, 1452, "`child`")
		proxied.run("DELETE FROM t WHERE v = 2", "ALTER TABLE child DROP FOREIGN KEY up", "INSERT INTO child VALUES (3)")
		proxied.expect("SELECT * FROM child ORDER BY parent", "0; 3")
	})
}

func TestAJoinFetchesOnlyMatchingKeys(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{mysql: "gather_max_rows: 20", tables: fixtureRules(4)})
		loadFixture(t, c, p)
		w := c.twin(t, p, inShop)
		w.say("SELECT o.id, i.title FROM items i JOIN orders o ON i.id = o.item_id WHERE o.id < 5", false)
		w.say("SELECT o.id FROM notes n JOIN orders o ON o.customer_id = n.customer_id WHERE n.id = 4", true)
	})
}

func TestPeriodsAndNodesAreObeyed(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: "{name: shop.log, key: at, by: year, periods: [2020-2024, 2026-]}, {name: shop.far, key: id, shards: 2, nodes: n2}"})
		w := c.twin(t, p, inShop)
		for _, sql := range []string{
			"CREATE TABLE log (n INT, at DATETIME DEFAULT CURRENT_TIMESTAMP)", "CREATE TABLE far (id INT PRIMARY KEY)", "SELECT * FROM log", "SHOW TABLES", "DESCRIBE far",
			"BEGIN", "INSERT INTO log VALUES (1, '2024-12-31'), (2, '2026-01-01')", "INSERT INTO log (n) VALUES (3)", "INSERT INTO far VALUES (1), (2)", "COMMIT",
			"SELECT n FROM log JOIN far ON far.id = log.n WHERE at < '2026-01-01 00:00:01'", "SELECT COUNT(*) FROM log",
		} {
			w.say(sql, false)
		}
		w.proxied.query("INSERT INTO log VALUES (4, '2025-06-01')").expectError(t, wire.CodeNotSupported, "no node holds the year 2025")
		connect(t, c.n1.Addr, inShop).expect("SELECT n FROM log_2024", "1")
	})
}

func TestAnAccountWithoutGrantsChangesAndLearnsNothing(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "nobody")
		p := c.proxy(t, setup{tables: "{name: shop.log, key: at, by: year}", users: "{name: nobody, password: nobody}"})
		owner, nobody := connect(t, p.addr, inShop), connect(t, p.addr, login{user: "nobody", password: "nobody"})
		owner.run("CREATE TABLE log (id INT AUTO_INCREMENT PRIMARY KEY, at DATE)")
		for _, sql := range []string{"INSERT INTO shop.log VALUES (2000000000, '2030-01-01')", "EXPLAIN ROUTE SELECT * FROM shop.log", "SELECT * FROM shop.log"} {
			nobody.query(sql).expectError(t, wire.CodeTableDenied, "log")
		}
		connect(t, c.n1.Addr, inShop).expect("SHOW TABLES", "_cp_log")
		owner.query("INSERT INTO log VALUES (9000000000, '2025-01-01')").expectError(t, 1264, "id")
		owner.run("INSERT INTO log (at) VALUES ('2025-01-01')")
		owner.expect("SELECT id FROM log", "1")
	})
}

func TestValuesAfterADefaultReachTheShard(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		app := connect(t, c.proxy(t, setup{tables: twoWays}).addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY, a INT DEFAULT 7, b INT, c INT DEFAULT 9)", "INSERT INTO t VALUES (1, DEFAULT, 2, DEFAULT), (2, DEFAULT, DEFAULT, 3)")
		app.expect("SELECT id, a, IFNULL(b, 0), c FROM t ORDER BY id", "1,7,2,9; 2,7,0,3")
	})
}
