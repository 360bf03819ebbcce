package mysql_test

import (
	"fmt"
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
