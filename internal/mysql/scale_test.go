package mysql_test

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// numbered joins format's text for each number from first to last.
func numbered(first, last int, format string) string {
	var all []string
	for n := first; n <= last; n++ {
		all = append(all, fmt.Sprintf(format, n))
	}
	return strings.Join(all, ",")
}

func TestEachShardGetsItsOwnKeys(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: "{name: shop.t, key: id, shards: 4}, {name: shop.s, key: name, shards: 3}"}), inShop)
		ids, values := numbered(-10, 69, "%d"), make([]any, 70)
		for i := range values {
			values[i] = 3 * i
		}
		for _, sql := range []string{
			"CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES " + numbered(-20, 99, "(%d, %[1]d+1)"),
			"CREATE TABLE s (name VARCHAR(9) PRIMARY KEY)", "INSERT INTO s VALUES " + numbered(0, 99, "('k%d')"),
			"SELECT * FROM t WHERE id IN (" + ids + ") ORDER BY v DESC LIMIT 75",
			"SELECT * FROM t WHERE id IN (" + numbered(1, 70, "'%d'") + ")",
			"SELECT * FROM t WHERE id IN (" + ids + ", 70.5, '80', NULL)",
			"SELECT * FROM t WHERE id IN (" + ids + ") OR v = 90",
			"SELECT * FROM t WHERE id NOT IN (" + ids + ")",
			"SELECT * FROM t WHERE id IN (" + numbered(1, 70, "%d00") + ", 4)",
			"SELECT * FROM s WHERE name IN (" + numbered(1, 70, "'K%d '") + ")",
			"SELECT a.id, b.v FROM t a LEFT JOIN t b ON b.id = a.id WHERE a.id IN (" + ids + ")",
			"SELECT v FROM t a WHERE id IN (" + ids + ") AND EXISTS (SELECT 1 FROM t b WHERE b.id = a.id AND b.v > 5)",
			"UPDATE t SET v = v + 1 WHERE id IN (" + ids + ")",
			"DELETE FROM t WHERE id IN (" + ids + ") ORDER BY v LIMIT 70", "SELECT * FROM t",
		} {
			w.say(sql, false)
		}
		for _, q := range []trial{
			{sql: "SELECT * FROM t WHERE v > 0 AND id IN (?" + strings.Repeat(",?", len(values)-2) + ") AND v <> ?", values: values, prepared: true},
			{sql: "SELECT a.id, b.v FROM t a JOIN t b ON b.id = a.v WHERE a.id IN (" + ids + ")"},
		} {
			if d := q.mismatch(q.on(w.proxied), q.on(w.plain)); d != "" {
				t.Errorf("%v\n%s", q, d)
			}
		}
		if sent := w.proxied.run("EXPLAIN ROUTE SELECT v FROM t WHERE id IN (" + ids + ")"); strings.Count(sent, ",65,") != 1 {
			t.Errorf("sent %s", sent)
		}
	})
}

func TestLongRowsAreSortedAmongShortOnes(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: twoWays}), inShop)
		w.say("CREATE TABLE t (id INT PRIMARY KEY)", false)
		w.say("INSERT INTO t VALUES "+numbered(1, 12, "(%d)"), false)
		const sql = "SELECT id, REPEAT(id, IF(id % 3, 1, 1100000)) FROM t ORDER BY id DESC"
		if w.proxied.run(sql) != w.plain.run(sql) {
			t.Error("the rows differ")
		}
	})
}

func TestARefusedPeriodCreatesNoShard(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		app := connect(t, c.proxy(t, setup{tables: "{name: shop.log, key: at, by: year, nodes: n1}"}).addr, inShop)
		app.run("CREATE TABLE log (at DATE)")
		app.query("INSERT INTO log VALUES (CURDATE()), ('2999-01-01')").expectError(t, wire.CodeNotSupported, "window")
		connect(t, c.n1.Addr, inShop).expect("SHOW TABLES", "_cp_log")
	})
}

func TestARefusalAmidLongRowsKeepsTheTransaction(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		app := connect(t, c.proxy(t, setup{mysql: "sort_max_disk: 0", tables: "{name: shop.t, key: id, shards: 2}"}).addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY)", "BEGIN", "INSERT INTO t VALUES "+numbered(1, 200, "(%d)"))
		app.query("SELECT REPEAT('x', 100000) FROM t ORDER BY id").expectError(t, wire.CodeNotSupported, "sort_max_disk")
		// This one begins as a merge, which the type of its key ends.
		app.run("SELECT REPEAT('x', 30000) FROM t ORDER BY CONCAT(id) LIMIT 90", "COMMIT")
		app.expect("SELECT COUNT(*) FROM t", "200")
	})
}

// The limits are so low that a report passes only if the shards reduce its rows.
func TestReportsMoveFewRows(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		const rules = "{name: shop.t, key: k, shards: 4}, {name: shop.u, key: id, shards: 4}"
		w := c.twin(t, c.proxy(t, setup{mysql: "gather_max_rows: 200, gather_max_bytes: 12KiB", tables: rules}), inShop)
		w.sayAll(
			"CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT, k INT, other INT, status VARCHAR(9), total DECIMAL(9,2), at DATETIME, KEY (other))",
			"CREATE TABLE u (id INT PRIMARY KEY, name VARCHAR(20), land CHAR(2))", "CREATE TABLE few (id INT PRIMARY KEY, label CHAR(3))",
			"INSERT INTO t VALUES "+numbered(1, 4000, "(%d, 1 + %[1]d %% 997, 1 + %[1]d * 7 %% 2900, ELT(1 + %[1]d %% 3, 'new', 'paid', 'sent'), %[1]d %% 501 / 4, '2025-01-01' + INTERVAL %[1]d HOUR)"),
			"INSERT INTO u VALUES "+numbered(1, 3000, "(%d, 'customer %[1]d', ELT(1 + %[1]d %% 2, 'FR', 'NZ'))"), "INSERT INTO few VALUES (8, 'a'), (15, 'b')",
		)
		for _, sql := range []string{
			"SELECT SQL_CALC_FOUND_ROWS * FROM t WHERE status = 'paid' ORDER BY at DESC LIMIT 10",
			"SELECT COUNT(*) FROM t ORDER BY at",
			"SELECT COUNT(DISTINCT status), COUNT(*), MAX(at) FROM t",
			"SELECT status, COUNT(DISTINCT k), AVG(total) FROM t GROUP BY status HAVING COUNT(*) > 1",
			"SELECT * FROM t WHERE id = (SELECT MAX(id) FROM t)",
			"SELECT COUNT(*) FROM t WHERE total > (SELECT AVG(total) FROM t)",
			"SELECT COUNT(*) FROM (SELECT k FROM t GROUP BY k HAVING COUNT(*) > 3) d",
			"SELECT COUNT(*) FROM (SELECT DISTINCT status FROM t) d",
			"SELECT t.id, u.name FROM t JOIN u ON u.id = t.other ORDER BY t.at DESC LIMIT 10",
			"SELECT t.id FROM t JOIN u ON u.id = t.other WHERE u.name = 'customer 15' ORDER BY t.at DESC LIMIT 10",
			"SELECT d.id, u.name FROM (SELECT * FROM t ORDER BY at LIMIT 5) d LEFT JOIN u ON u.id = d.other",
			"SELECT u.name, d.n FROM (SELECT k, SUM(total) n FROM t GROUP BY k ORDER BY n DESC, k LIMIT 5) d JOIN u ON u.id = d.k",
			"SELECT DATE_FORMAT(at, '%Y-%m') m, SUM(total), SUM(SUM(total)) OVER (ORDER BY DATE_FORMAT(at, '%Y-%m')) FROM t GROUP BY m",
			"SELECT land, status, SUM(total) / COUNT(*) FROM t JOIN u ON u.id = t.k GROUP BY land, status WITH ROLLUP",
			"SELECT label, COUNT(*), SUM(total * few.id) FROM t JOIN few ON few.id = t.other GROUP BY label",
			"SELECT name FROM u WHERE id IN (SELECT other FROM t WHERE total > 124)",
			"SELECT 't', COUNT(*) FROM t UNION ALL SELECT 'u', COUNT(*) FROM u",
			"SELECT SUM(total) FROM (SELECT total, ROW_NUMBER() OVER (PARTITION BY k ORDER BY id) n FROM t) d WHERE n = 1",
			"SELECT k % 300, COUNT(*) FROM t WHERE k < 300 GROUP BY k % 300",
		} {
			for _, prepared := range []bool{false, true} {
				q := trial{sql: sql, prepared: prepared, anyWidth: true}
				if d := q.mismatch(q.on(w.proxied), q.on(w.plain)); d != "" {
					t.Errorf("%v\n%s", q, d)
				}
			}
		}
	})
}

func TestMoreRowsThanMemoryHoldsAreMoved(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{mysql: "gather_max_rows: 10", tables: twoWays}), inShop)
		w.sayAll(
			"CREATE TABLE t (id INT PRIMARY KEY, other INT, s TEXT)", "CREATE TABLE u (id INT PRIMARY KEY AUTO_INCREMENT, s TEXT)",
			"INSERT INTO t VALUES "+numbered(1, 3500, "(%d, 3501 - %[1]d, REPEAT(%[1]d, 200))"),
			"INSERT IGNORE INTO u (s) SELECT s FROM t ORDER BY id", "SELECT LAST_INSERT_ID(), ROW_COUNT()",
			"SELECT BIT_XOR(CRC32(CONCAT(t.s, u.s))) FROM t JOIN u ON u.id = t.other WHERE t.id > 100",
			"INSERT INTO t SELECT IF(id = 3000, 1, id + 5000), other, s FROM t ORDER BY id => 1062", "SELECT COUNT(*) FROM t",
		)
	})
}

func TestALongListReachesEachNodeOnce(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: "{name: shop.t, key: id, shards: 32}"}), inShop)
		w.sayAll("CREATE TABLE t (id INT PRIMARY KEY, v INT, s CHAR(3), KEY (v))", "INSERT INTO t VALUES "+numbered(1, 300, "(%d, 400 - 3 * %[1]d, IF(%[1]d IN (5, 21), 'x', '1'))"))
		list := numbered(-100, 300, "%d")
		w.sayAll(
			"SELECT * FROM t WHERE v IN ("+list+") ORDER BY v LIMIT 100", "SELECT COUNT(*), MIN(id) FROM t WHERE id > 50 AND v IN ("+list+")",
			"SELECT * FROM t WHERE v IN ("+numbered(1000, 1300, "%d")+")", "SELECT id FROM t WHERE v IN ("+list+", 301.5, '304')",
			// Queries that travel together still give their warnings and their errors.
			"SELECT SUM(s = 1) FROM t", "SHOW WARNINGS", "SELECT EXP(IF(id = 9, 1000, 1)) FROM t ORDER BY id => 1690", "SELECT COUNT(*) FROM t",
		)
		if tree := w.proxied.run("EXPLAIN ROUTE SELECT id FROM t WHERE v IN (" + list + ")"); !strings.Contains(tree, "LocateValues") {
			t.Errorf("the tree is %.500s", tree)
		}
	})
}

func TestStalledReadersDoNotHoldThePool(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{mysql: "pool_wait_timeout: 1m", node: "max_connections: 2", tables: twoWays})
		app := connect(t, p.addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES "+numbered(1, 400, "(%d)"), "CREATE TABLE plain AS SELECT * FROM t")
		for _, table := range []string{"plain", "t"} {
			stalled := []*client{connect(t, p.addr, inShop), connect(t, p.addr, inShop)}
			for _, reader := range stalled {
				reader.send("SELECT id, REPEAT(CHAR(65 + id % 26), 60000) FROM " + table)
				reader.read() // The answer has begun, so it has a connection.
			}
			app.expect("SELECT COUNT(*) FROM plain", "400")
			for _, reader := range stalled {
				rows := 0
				for packet := reader.read(); packet[0] != wire.MarkEnd || rows == 0; packet = reader.read() {
					if len(packet) > 60000 {
						rows++
						id, _ := strconv.Atoi(string(packet[1 : 1+packet[0]]))
						if !bytes.HasSuffix(packet, bytes.Repeat([]byte{byte(65 + id%26)}, 60000)) {
							t.Fatalf("row %d is damaged", id)
						}
					}
				}
				if reader.expect("SELECT 1", "1"); rows != 400 {
					t.Errorf("got %d rows of %s", rows, table)
				}
			}
		}
	})
}

func TestReductionsKeepTheMeaningOfRareQueries(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := shardedTwin(t, c, 7)
		queries := []string{
			"SELECT d.name FROM customers c JOIN (SELECT id, title name FROM items) d ON d.id = c.id ORDER BY name, c.id LIMIT 3",
			"WITH c AS (SELECT AVG(qty) a FROM orders) SELECT id FROM orders WHERE qty > (SELECT a FROM c) ORDER BY id LIMIT 5",
			"WITH c AS (SELECT HEX(MAX(tag)) h FROM items) SELECT * FROM c",
			"SELECT SUM(x) FROM (SELECT qty / 3 x FROM orders) d",
			"SELECT status, COUNT(*) FROM orders GROUP BY ROLLUP(status)",
			"SELECT COUNT(*) FROM orders WHERE placed > (SELECT MAX(id) * 0 + 20250301 FROM items)",
			"SELECT COUNT(*) FROM items WHERE serial = (SELECT MAX(serial) + 0e0 FROM items)",
			"SELECT COUNT(*) FROM items WHERE id > (SELECT MAX(born) FROM customers)",
			"SELECT COUNT(*) FROM orders WHERE 1.66668e0 > (SELECT AVG(qty) FROM orders WHERE id IN (1, 2, 3))",
			"SELECT status FROM (SELECT status, qty q FROM orders GROUP BY status HAVING SUM(q) > 100) d",
			"SELECT qty+1, COUNT(*) FROM orders JOIN (SELECT 1 z) d GROUP BY `qty+1`",
			"SELECT SQL_BUFFER_RESULT SQL_CALC_FOUND_ROWS status FROM orders GROUP BY status ORDER BY 1 LIMIT 2", "SELECT FOUND_ROWS()",
			"(SELECT SQL_CALC_FOUND_ROWS id FROM orders ORDER BY id LIMIT 2)", "SELECT FOUND_ROWS()",
			"SELECT SQL_CALC_FOUND_ROWS DISTINCT 'qty', qty FROM orders ORDER BY 2 LIMIT 2", "SELECT FOUND_ROWS()",
			"SELECT SQL_CALC_FOUND_ROWS (SELECT SUM(o.qty)) FROM orders o LIMIT 1", "SELECT FOUND_ROWS()",
			"SELECT COUNT(*) FROM orders WHERE EXISTS (SELECT 1 FROM items OFFSET 20 ROWS)",
			"SELECT status, (SELECT x FROM (SELECT SUM(o.qty) x) d) FROM orders o GROUP BY status",
			"SELECT * FROM (SELECT SUM(CASE WHEN status = 'paid' AND qty > 1 AND total > 100 THEN qty ELSE 0 END) FROM orders) d",
			"SET character_set_results = utf16", "SELECT COUNT(*) AS n FROM orders", "SELECT id FROM orders ORDER BY id DESC LIMIT 3",
		}
		for _, sql := range queries {
			q := trial{sql: sql, anyWidth: true}
			got, want := q.on(w.proxied), q.on(w.plain)
			// Each kind of server lacks the syntax of a few.
			if d := q.mismatch(got, want); d != "" && (want.err == nil || got.err == nil) {
				t.Errorf("%v\n%s", q, d)
			}
		}
	})
}
