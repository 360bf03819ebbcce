package mysql_test

import (
	"fmt"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func TestStatementsGoToTheirKeysShard(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: "{name: shop.t, key: id, shards: 4}, {name: shop.names, key: name, shards: 7}"})
		w := c.twin(t, p, inShop)
		w.say("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(5))", false)
		w.say("CREATE TABLE names (name VARCHAR(6) PRIMARY KEY)", false)
		for id := -3; id < 9; id++ {
			w.say(fmt.Sprintf("INSERT INTO t VALUES (%d, 'v')", id), id%2 == 0)
		}
		for _, name := range []string{"abc", "Émile", "x ", "日本", ""} {
			w.say("INSERT INTO names SET name = '"+name+"'", false)
		}
		connect(t, c.n2.Addr, inShop).expect("SELECT id FROM t_0003", "-1; 3; 7")
		for _, sql := range []string{
			"SELECT * FROM t WHERE id = 7", "SELECT t.v, COUNT( * ), t.id + 1 FROM shop.t WHERE v = 'v' AND t.id = '6' GROUP BY id", "SELECT x.* FROM t x WHERE id = -3",
			"INSERT INTO t VALUES (7, 'again')", "INSERT INTO t (v, id) VALUES ('a', 10.6), ('b', '15')", "SELECT * FROM t WHERE id = 11",
			"UPDATE t SET t.v = 'new' WHERE id = 2", "DELETE FROM t WHERE `t`.`id` = 3", "SELECT * FROM t WHERE id = 3", "SELECT nothing FROM t WHERE id = 1",
			"SELECT * FROM names WHERE name = 'ÀBC '", "SELECT * FROM names WHERE name = 'emile'", "SELECT * FROM names WHERE name = 'X'",
			"SELECT * FROM names WHERE name = '日本'", "INSERT INTO names VALUES ('EMILE')", "SELECT * FROM names WHERE name = ' '",
		} {
			if got, want := w.proxied.query(sql), w.plain.query(sql); !got.identical(want) {
				t.Errorf("%s: %s", sql, got.difference(want))
			}
		}
		explained := "one shard,n2,t_0003,DELETE FROM `shop`.`t_0003` WHERE id = 7; tree,,,BatchedWrite; tree,,,  Route"
		if !c.mariaDB() {
			explained += "; why,,,not merged: the server could make its batch wait for a lock"
		}
		w.proxied.expect("EXPLAIN ROUTE DELETE FROM t WHERE id = 7", explained)

		w.say("DROP TABLE t, names", false)
		w.say("SELECT * FROM t WHERE id = 2 => 1146", false)
		w.proxied.query("CREATE TABLE t (id INT, v INT UNIQUE)").expectError(t, wire.CodeNotSupported, "unique key")
		connect(t, c.n1.Addr, inShop).expect("SHOW TABLES", "")
	})
}

func TestLookupsOnShardsAreMerged(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		d := c.merger(t, setup{tables: "{name: shop.t, key: id, shards: 2}, {name: shop.names, key: name, shards: 2}"})
		d.direct = c.plain.Addr
		w := c.twin(t, d.proxy, inShop)
		w.say("CREATE TABLE t (id INT PRIMARY KEY, v INT)", false)
		w.say("CREATE TABLE names (name VARCHAR(6) PRIMARY KEY)", false)
		for id := range 6 {
			w.say(fmt.Sprintf("INSERT INTO t VALUES (%d, %[1]d)", id), false)
			w.say(fmt.Sprintf("INSERT INTO names VALUES ('n%d')", id), false)
		}
		for _, lookups := range [][]lookup{
			texts("SELECT t.* FROM t WHERE t.id = ? LIMIT 1", 0, 1, 2, 3, 9), bound("SELECT v FROM t x WHERE id = ?", 0, 1, 2, 3),
			texts("SELECT * FROM t WHERE id IN (?)", "0, 2", "2", "4, 8", "1, 3", "5"),
			texts("SELECT * FROM names WHERE name = '?'", "n1", "N1 ", "n2", "n4", "none"),
		} {
			if d.together(t, inShop, nil, lookups).merged() == 0 {
				t.Errorf("%v was not merged", lookups[0])
			}
		}
	})
}
