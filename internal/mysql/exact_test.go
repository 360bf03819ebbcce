package mysql_test

import (
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/testbed"
)

func TestAValueThatWouldChangeBetweenServersIsRefused(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		app := connect(t, c.proxy(t, setup{tables: twoWays + ", {name: shop.kept, by: copy}"}).addr, inShop)
		for _, table := range []string{"t", "u", "kept"} {
			app.run("CREATE TABLE " + table + " (id INT PRIMARY KEY, d DECIMAL(20, 9), j JSON)")
		}
		app.query("INSERT INTO t (id, d) VALUES (1, (SELECT 1 / 3))").expectError(t, wire.CodeNotSupported, "CAST it to decimal(20,9)")
		app.run("INSERT INTO t (id, d) VALUES (1, (SELECT CAST(1 / 3 AS DECIMAL(20, 9))))")
		app.expect("SELECT d FROM t", "0.333333333")
		if c.flavor == testbed.MariaDB { // Its JSON is text.
			return
		}

		const joined = " FROM t JOIN u ON u.id = t.id + 1 WHERE t.id > "
		app.run(`INSERT INTO t (id, j) VALUES (2, JSON_OBJECT('at', DATE '2025-01-02')), (3, '{"at": "2025-01-03"}'), (4, NULL)`,
			"INSERT INTO u (id, j) SELECT id, j FROM t WHERE id > 2", "INSERT INTO u (id, j) VALUES (5, JSON_ARRAY(UUID()))", "INSERT INTO kept (id) VALUES (1)")
		app.expect("SELECT JSON_TYPE(t.j->'$.at')"+joined+"2 ORDER BY t.id", "STRING; NULL")
		app.expect("SELECT t.j->>'$.at'"+joined+"1 ORDER BY t.id", "2025-01-02; 2025-01-03; NULL")
		for _, sql := range []string{
			"SELECT JSON_TYPE(t.j->'$.at')" + joined + "1", "INSERT INTO u SELECT * FROM t WHERE id < 3",
			"INSERT INTO u (id, j) VALUES (9, JSON_ARRAY(UUID(), NOW()))", "UPDATE kept SET j = JSON_ARRAY(UUID(), NOW())",
		} {
			app.query(sql).expectError(t, wire.CodeNotSupported, "holds a date")
		}
	})
}

func TestSizesAndNextIDsCoverEveryShard(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: twoWays}), inShop)
		w.say("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)", false)
		for _, one := range []*client{w.proxied, w.plain} {
			one.run("INSERT INTO t VALUES "+numbered(1, 43, "(%d)"), "ANALYZE TABLE t")
		}
		w.say("SHOW CREATE TABLE t", false)
		w.proxied.expect("SELECT table_rows, auto_increment, data_length FROM information_schema.tables WHERE table_schema = 'shop' AND table_name = 't'", "43,44,65536")
		if status := w.proxied.run("SHOW TABLE STATUS LIKE 't'"); !strings.Contains(status, ",43,1524,65536,") {
			t.Errorf("the status is %s", status)
		}
	})
}

func TestAProgramCannotWriteOneCopy(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		direct := connect(t, c.n1.Addr, inShop)
		p := c.proxy(t, setup{tables: twoWays + ", {name: shop.kept, by: copy}"})
		app := connect(t, p.addr, inShop)
		app.run("CREATE TABLE kept (id INT PRIMARY KEY)", "INSERT INTO kept VALUES (1)", "CREATE TABLE log (id INT)", "CREATE TABLE watched (id INT)")
		direct.run(
			"CREATE PROCEDURE only_reads() INSERT INTO log SELECT id FROM kept",
			"CREATE PROCEDURE writes() UPDATE log JOIN `shop`.`kept` USING (id) SET kept.id = 2",
			"CREATE PROCEDURE indirect() CALL shop.writes()",
			"CREATE PROCEDURE drops() DROP TABLE IF EXISTS t",
			"CREATE PROCEDURE computes(q TEXT) BEGIN SET @q = q; PREPARE s FROM @q; EXECUTE s; END",
			"CREATE FUNCTION adds() RETURNS INT DETERMINISTIC BEGIN INSERT INTO kept VALUES (3); RETURN 1; END",
			"CREATE TRIGGER watching AFTER INSERT ON watched FOR EACH ROW DELETE FROM kept",
			"CREATE VIEW seen AS SELECT id FROM kept",
		)
		app.run("DROP TABLE IF EXISTS none") // The proxy reads the programs again.
		for _, sql := range []string{"CALL writes()", "CALL indirect", "CALL drops()", "SELECT adds()", "DO adds()", "INSERT INTO watched VALUES (1)", "DELETE FROM seen"} {
			app.query(sql).expectError(t, wire.CodeNotSupported, "on only one node")
		}
		app.query("CALL computes('DO 1')").expectError(t, wire.CodeNotSupported, "cannot see")
		app.run("CALL only_reads()", "INSERT INTO log SELECT id FROM seen")
		app.expect("SELECT log.id FROM log JOIN kept USING (id)", "1; 1")
	})
}

func TestExplainCoversEveryShard(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: twoWays}), inShop)
		for _, one := range []*client{w.proxied, w.plain} {
			one.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "CREATE TABLE u (id INT PRIMARY KEY)", "INSERT INTO t VALUES "+numbered(1, 43, "(%d, 1)"), "ANALYZE TABLE t")
		}
		for _, sql := range []string{"EXPLAIN SELECT * FROM t", "DESCRIBE SELECT v FROM t WHERE id = 7", "EXPLAIN DELETE FROM t WHERE v = 3"} {
			for _, prepared := range []bool{false, true} {
				q := trial{sql: sql, prepared: prepared}
				if got, want := q.on(w.proxied), q.on(w.plain); got.rows() != want.rows() || got.err != nil {
					t.Errorf("%v: got %v, want %v", q, got, want)
				}
			}
		}
		w.proxied.run("EXPLAIN FORMAT=JSON SELECT * FROM t JOIN u ON u.id = t.v", "EXPLAIN INSERT INTO t VALUES (1, 1)")
		w.proxied.expect("SELECT COUNT(*) FROM t", "43")

		if got := w.proxied.ask(wire.ComRefresh, []byte{0x14}); got.err != nil {
			t.Errorf("COM_REFRESH: %v", got.err)
		}
	})
}

func TestAutoIsNullIsRefusedOnShards(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		app := connect(t, c.proxy(t, setup{tables: twoWays}).addr, inShop)
		app.run("CREATE TABLE t"+idColumns, "SELECT * FROM t WHERE id IS NULL", "SET sql_auto_is_null = 1", "INSERT INTO t (k) VALUES (1)", "SELECT * FROM t WHERE k IS NULL")
		app.query("SELECT * FROM t WHERE id IS NULL").expectError(t, wire.CodeNotSupported, "LAST_INSERT_ID()")
	})
}
