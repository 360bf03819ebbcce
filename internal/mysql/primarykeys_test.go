package mysql_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// switchOn sets a global variable on every server until the test ends.
func (c *cluster) switchOn(t *testing.T, variable string) {
	c.everywhere(t, "SET GLOBAL "+variable+" = ON")
	t.Cleanup(func() { c.everywhere(t, "SET GLOBAL "+variable+" = OFF") })
}

func TestGathersWorkWhereTablesNeedAPrimaryKey(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		if c.mariaDB() {
			c.switchOn(t, "innodb_force_primary_key")
		} else {
			c.switchOn(t, "sql_require_primary_key")
		}
		p := c.proxy(t, setup{tables: "{name: shop.t, key: k, shards: 4, allow_unique: true}, {name: shop.u, key: id, shards: 3}"})
		w := c.twin(t, p, inShop)
		for _, sql := range []string{
			"CREATE TABLE t (id INT PRIMARY KEY, k INT NOT NULL, v INT)",
			"CREATE TABLE u (id INT PRIMARY KEY, v INT)",
			"INSERT INTO t VALUES (1, 5, 1), (2, 6, 1), (3, 7, 2), (4, 8, NULL)",
			"INSERT INTO u VALUES (1, 1), (2, 2), (3, 2)",
			"SELECT * FROM t JOIN u USING (v) ORDER BY t.id, u.id",
			"SELECT * FROM t NATURAL JOIN u ORDER BY id",
			"BEGIN",
			"UPDATE u SET v = 1 WHERE id = 3",
			"SELECT k, ROW_NUMBER() OVER (ORDER BY k DESC) FROM t ORDER BY k",
			"COMMIT",
			"SELECT * FROM u ORDER BY id",
		} {
			w.say(sql, false)
		}
	})
}

func TestGathersWorkWithInvisiblePrimaryKeys(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		invisibleKey := "my_row_id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY,"
		if !c.mariaDB() {
			c.switchOn(t, "sql_generate_invisible_primary_key")
			invisibleKey = ""
		}
		c.addUser(t, "viewer", "SELECT ON shop.*")
		p := c.proxy(t, setup{tables: twoWays + ", {name: shop.loose, key: k, shards: 2, allow_unique: true}", users: "{name: viewer, password: viewer}"})
		w := c.twin(t, p, inShop)
		for _, sql := range []string{
			"CREATE TABLE t (" + invisibleKey + " id INT NOT NULL, v INT, secret INT INVISIBLE)",
			"CREATE TABLE u (id INT PRIMARY KEY, v INT)",
			"INSERT INTO u VALUES (1, 1), (2, 2), (3, 2)",
			"CREATE TABLE loose (id INT PRIMARY KEY, k INT NOT NULL)",
			"INSERT INTO loose VALUES (1, 1), (2, 2)",
			"SELECT *, LAST_INSERT_ID() FROM loose JOIN u USING (id) ORDER BY id", // The server makes a key for the gathered rows.
		} {
			w.say(sql, false)
		}
		const insert = "INSERT INTO t (id, v, secret) VALUES (1, 1, 7), (2, 1, 8), (3, 2, 9), (4, NULL, 0)"
		connect(t, p.addr, inShop).run(insert) // The generated ids need not be one server's.
		connect(t, c.plain.Addr, inShop).run(insert)

		inline := c.twin(t, p, as("viewer"))
		for _, w := range []twin{w, inline} {
			w.say("SELECT t.id, u.id, secret FROM t JOIN u USING (v) ORDER BY 1, 2", false)
			w.say("SELECT COUNT(*) FROM t JOIN u USING (v)", false)
			w.say("SELECT * FROM t JOIN u USING (v) ORDER BY t.id, u.id", false)
			w.say("SELECT * FROM t NATURAL JOIN u ORDER BY id", false)
			w.say("SELECT LAST_INSERT_ID()", false)
		}
		const both = "SELECT t.*, secret FROM t JOIN u USING (v) ORDER BY t.id, u.id"
		w.say(both, false)
		inline.proxied.query(both).expectError(t, wire.CodeNotSupported, "only into a temporary table")
	})
}

func TestInvisibleColumnsOfAnyTypeAreGathered(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		w := c.twin(t, c.proxy(t, setup{tables: twoWays}), inShop)
		w.say("CREATE TABLE t (id INT PRIMARY KEY, v INT, e ENUM('x','y') NOT NULL INVISIBLE DEFAULT 'x', d DATE NOT NULL INVISIBLE DEFAULT '2020-01-01')", false)
		w.say("INSERT INTO t VALUES (1, 2), (2, 1)", false)
		w.say("SELECT a.*, CONCAT(a.e, b.d) FROM t a JOIN t b ON a.v = b.id ORDER BY 1", false)
	})
}
