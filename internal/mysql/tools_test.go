package mysql_test

import (
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

const alikeThree = "{name: shop.t, key: k, shards: 4}, {name: shop.u, key: k, shards: 4}, {name: shop.kept, by: copy}"

func (w twin) sayAll(lines ...string) {
	w.proxied.t.Helper()
	for _, line := range lines {
		w.say(line, false)
	}
}

func TestTablesWithRulesAreCopiedAndRenamed(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: alikeThree}), inShop)
		other := connect(t, c.proxy(t, setup{tables: alikeThree}).addr, inShop)
		w.sayAll(
			"CREATE TABLE plain (id INT AUTO_INCREMENT PRIMARY KEY, k INT NOT NULL, s VARCHAR(9) DEFAULT 'é,(' COMMENT 'AUTO_INCREMENT', KEY (s), CHECK (k >= 0)) AUTO_INCREMENT = 70",
			"CREATE TABLE t LIKE plain", "CREATE TABLE t LIKE plain => 1050", "CREATE TABLE u (LIKE t)", "SHOW COLUMNS FROM u",
			"INSERT INTO t (k) VALUES "+numbered(1, 9, "(%d)"), "INSERT INTO u (k) VALUES (1)", "SELECT * FROM t",
			"CREATE TABLE kept (PRIMARY KEY (k)) SELECT k, CONCAT(s, k) AS s FROM t WHERE k > 2", "SELECT * FROM kept JOIN t USING (k)",
			"RENAME TABLE t TO u => 1050", "RENAME TABLE t TO plain => 1050", "RENAME TABLE u TO x, t TO x => 1050",
			"RENAME TABLE t TO old, u TO t, old TO u", "SELECT * FROM t", "SELECT * FROM u",
			"ALTER TABLE kept RENAME TO copied", "UPDATE copied SET s = 'new'", "SELECT * FROM copied JOIN u USING (k)",
			"RENAME TABLE u TO archive", "SELECT * FROM u => 1146", "SHOW TABLES",
			"CREATE TABLE u AS SELECT k, s FROM archive", "SELECT * FROM u WHERE k = 3", "SHOW COLUMNS FROM u",
		)
		other.run("INSERT INTO archive (k) VALUES (20)", "INSERT INTO t (k) VALUES (20)")
		other.expect("SELECT COUNT(*), COUNT(DISTINCT id + 0), MAX(IF(k = 20, id, 0)) > 9 FROM archive", "10,10,1")
	})
}

func TestAViewNeverShowsOneShard(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		app := connect(t, c.proxy(t, setup{tables: alikeThree}).addr, inShop)
		app.run("CREATE TABLE t (k INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES "+numbered(1, 9, "(%d, 1)"), "CREATE VIEW w AS SELECT k FROM t WHERE k > 1")
		connect(t, c.n1.Addr, inShop).query("SELECT COUNT(*) FROM w").expectError(t, 1690, "only a proxy")
		connect(t, c.n1.Addr, inShop).query("SELECT COUNT(*) FROM w WHERE k = 7").expectError(t, 1690, "only a proxy") // The model lacks that row.
		app.query("DELETE FROM w").expectError(t, wire.CodeNotSupported, "cannot be written")

		shown := app.run("SHOW CREATE VIEW w")
		definition := shown[strings.Index(shown, "CREATE"):strings.LastIndex(shown, ",utf8mb4,")]
		if strings.Contains(definition, "t_0") || strings.Contains(definition, "carpool:") {
			t.Errorf("the view is shown as %s", definition)
		}
		app.run("DROP VIEW w", definition, "ALTER TABLE t DROP v", "SHOW COLUMNS FROM w")
		if got := app.prepared("SELECT COUNT(*) FROM w WHERE k < ?", 8); got.rows() != "6" {
			t.Errorf("got %v", got)
		}
	})
}

func TestAFileIsLoadedIntoShards(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.switchOn(t, "local_infile")
		w := c.twin(t, c.proxy(t, setup{mysql: "local_infile: true", tables: alikeThree}), login{database: "shop", caps: wire.CapLocalFiles})
		load := func(sql, file string) {
			t.Helper()
			w.compare(sql, func(one *client) answer {
				one.send("LOAD DATA LOCAL INFILE 'f' " + sql)
				one.read()
				one.write([]byte(file))
				one.write(nil)
				return one.answer(false)
			})
		}
		w.sayAll("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, k INT NOT NULL, s VARCHAR(9) DEFAULT 'none', f FLOAT, twice INT AS (k * 2))", "CREATE TABLE kept (k INT PRIMARY KEY, s TEXT)")
		load("INTO TABLE t (k, f)", strings.ReplaceAll(numbered(1, 1200, "%d\t1677721.6"), ",", "\n"))
		w.sayAll("SELECT LAST_INSERT_ID()", "SELECT COUNT(*), MAX(id), SUM(twice), MIN(f + 0e0), MIN(s) FROM t")
		load(`REPLACE INTO TABLE t CHARACTER SET latin1 FIELDS TERMINATED BY ',' ENCLOSED BY '"' IGNORE 1 LINES (id, @k, s) SET k = @k + 1`, "id,k,s\n1,0,\"a,\xe9\"\n5000,7,\\N\n")
		load("INTO TABLE t (t.id, k, @s) SET s = IF(@s = '', DEFAULT(s), CONCAT(s, @s))", "5001\t8\t\n5002\t8\t!\n")
		load("INTO TABLE kept", "1\tone\n1\tagain\n2\ttwo\n")
		w.sayAll("SELECT t.*, kept.s FROM t LEFT JOIN kept USING (k) WHERE k IN (1, 2, 8)", "BEGIN")
		load("INTO TABLE t (id, k)", "6000\t1\n6001\t2\n")
		w.sayAll("ROLLBACK", "SELECT COUNT(*) FROM t")
	})
}

func TestErrorsNameLogicalTables(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: alikeThree}), inShop)
		w.sayAll(
			"CREATE TABLE t (k INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2), (3)",
			"CREATE TABLE u (id INT PRIMARY KEY AUTO_INCREMENT, k INT, v INT, CONSTRAINT parent FOREIGN KEY (k) REFERENCES t (k), CHECK (v > 0))",
			"INSERT INTO u VALUES (1, 3, 1)", "INSERT INTO u VALUES (2, 7, 1) => 1452", "SHOW WARNINGS", "DELETE FROM t => 1451",
			"UPDATE u SET v = 0 => mariadb:4025 mysql:3819", "INSERT IGNORE INTO u VALUES (2, 7, 1)", "SHOW WARNINGS",
			// A row's new parent is in the shard that it moves to.
			"UPDATE u SET k = 2", "UPDATE u SET k = 9 => 1452", "SELECT * FROM u WHERE k = 2",
		)
		w.proxied.query("UPDATE t SET k = 5 WHERE k = 2").expectError(t, wire.CodeNotSupported, "a foreign key refers")
	})
}

func TestAMovedRowKeepsItsValues(t *testing.T) {
	const rules = "{name: shop.a, key: id, shards: 4}, {name: shop.s, key: k, shards: 4}, {name: shop.t, key: k, shards: 4}"
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: rules}), inShop)
		w.sayAll(
			// The new id is in the old one's shard, and must not be generated again.
			"CREATE TABLE a (id INT AUTO_INCREMENT PRIMARY KEY, v INT)", "INSERT INTO a (v) VALUES (1), (2), (3), (4)",
			"UPDATE a SET id = 5 WHERE id = 1", "INSERT INTO a (v) VALUES (9) ON DUPLICATE KEY UPDATE v = 9", "SELECT * FROM a",
			"SET time_zone = '+05:00'", "CREATE TABLE t (k INT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED, n INT, tm TIME, dt DATETIME)",
			"INSERT INTO t (k, at, n, tm) VALUES (1, '2020-01-02 01:00', 49999, '10:11:12'), (3, NULL, 0, NULL)", "UPDATE t SET k = 2 WHERE k = 1",
			"UPDATE t JOIN t u ON u.k = t.k - 1 SET t.n = u.n / 100000", "SELECT * FROM t",
			"SET sql_mode = 'NO_BACKSLASH_ESCAPES'", "CREATE TABLE s (k VARCHAR(9) PRIMARY KEY)", "INSERT INTO s VALUES ('a'), ('b'), ('c')",
			`UPDATE s SET k = CONCAT(k, '\n')`, `SELECT HEX(k) FROM s WHERE k = 'b\n'`, "SELECT HEX(k) FROM s",
		)
		w.proxied.query("UPDATE t JOIN t u ON u.k = t.k - 1 SET t.dt = u.tm").expectError(t, wire.CodeNotSupported, "CAST it")
	})
}

func TestStatementsInPlaceOfOthersKeepTheirMeaning(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: alikeThree}), inShop)
		w.sayAll(
			"CREATE TABLE t (k INT PRIMARY KEY, v VARCHAR(9)) CHARSET utf8mb4", "INSERT INTO t VALUES (1, '?'), (2, '😀'), (3, 'c'), (4, 'd'), (5, 'e')",
			"CREATE TABLE u (id INT AUTO_INCREMENT PRIMARY KEY, k INT) AUTO_INCREMENT = 5000", "RENAME TABLE u TO x", "INSERT INTO x (k) VALUES (1)",
			"CREATE VIEW smiling AS SELECT k FROM t WHERE v = '😀' COLLATE utf8mb4_bin", "SELECT * FROM smiling",
			"CREATE VIEW sorted AS SELECT k FROM t ORDER BY k DESC", "SELECT * FROM sorted LIMIT 2",
			"PREPARE q FROM 'UPDATE t SET v = 1'", "PREPARE q FROM 'SELECT nope FROM t' => 1054", "EXECUTE q => 1243",
			"CREATE TABLE plain (k INT PRIMARY KEY)", "INSERT INTO plain VALUES (1)",
		)
		w.proxied.run("SET sql_notes = 0", "CREATE TABLE IF NOT EXISTS plain SELECT k FROM t", "CREATE TEMPORARY TABLE sorted (k INT)")
		w.proxied.expect("SELECT COUNT(*) FROM plain", "1")
		w.proxied.query("SELECT * FROM sorted").expectError(t, wire.CodeNotSupported, "temporary table")
		w.proxied.query("SET @x = 2, @y = @x + (SELECT MAX(k) FROM t)").expectError(t, wire.CodeNotSupported, "two statements")
	})
}

func TestAViewsStringsKeepTheCollationOfItsCreator(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: alikeThree}), inShop)
		const labels = " AS SELECT k, IF(k < 3, 'a', 'B') AS label, 'a' = 'A' AS alike, CONCAT(v, '!') AS loud FROM t WHERE v <> 'x'"
		w.sayAll(
			"CREATE TABLE t (k INT PRIMARY KEY, v VARCHAR(9)) COLLATE utf8mb4_unicode_ci", "INSERT INTO t VALUES (1, 'a'), (2, 'X'), (3, 'c'), (4, 'd')",
			"SET NAMES utf8mb4", "CREATE VIEW usual"+labels, "CREATE VIEW listed AS SELECT CONCAT('<', GROUP_CONCAT(v ORDER BY k SEPARATOR ';')) AS list FROM t",
			"SET NAMES latin1", "CREATE VIEW western"+labels,
			"SET NAMES utf8mb4 COLLATE utf8mb4_bin", "CREATE VIEW exact"+labels, "CREATE VIEW filtered AS SELECT k FROM t WHERE v IN ('A', 'C')",
			"SELECT k, alike FROM usual ORDER BY label, k", "SELECT k, alike FROM western ORDER BY label, k", "SELECT k, alike FROM exact ORDER BY label, k",
			"SELECT k FROM usual WHERE loud = 'A!'", "SELECT list = '<A;X;C;D' AS same FROM listed",
			"SET NAMES utf8mb4", "SELECT k FROM filtered ORDER BY k", "SELECT k FROM usual WHERE label = 'b' ORDER BY k",
		)
		w.sayAll(
			"CREATE VIEW grouped AS SELECT k, IF(k < 3, 'a', 'B') AS label FROM t GROUP BY k HAVING label = 'A'",
			"CREATE VIEW keyed AS SELECT CONCAT(v, '!') AS loud FROM t WHERE k = '3'",
			"SET collation_connection = utf8mb4_bin", "SELECT k FROM grouped ORDER BY k", "SET NAMES utf8mb4",
		)
		if route := w.proxied.run("EXPLAIN ROUTE SELECT * FROM keyed"); !strings.Contains(route, "t_0003") || strings.Contains(route, "t_0001") {
			t.Errorf("the view's own condition must choose the shard: %s", route)
		}
		w.proxied.query("SELECT k FROM exact").expectError(t, wire.CodeNotSupported, "utf8mb4_bin")
	})
}
