package mysql_test

import (
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// Each of these would half apply a write, misplace a row or store another value.
func TestHazardsAreRefused(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: "{name: shop.t, key: id, shards: 2}, {name: shop.o, key: c, shards: 2}, {name: shop.k, by: copy}, " +
			"{name: shop.log, key: at, by: year}, {name: shop.fresh, key: id, shards: 2}"})
		owner := connect(t, p.addr, inShop)
		owner.run("CREATE TABLE k (c INT PRIMARY KEY, e ENUM('5','3'))", "INSERT INTO k VALUES (1, '5')", "CREATE TABLE o (id INT AUTO_INCREMENT PRIMARY KEY, c INT)",
			"CREATE TABLE t (id INT PRIMARY KEY, c INT, v DECIMAL(20,8), FOREIGN KEY (c) REFERENCES k (c) ON UPDATE CASCADE ON DELETE CASCADE)",
			"INSERT INTO t VALUES (0, 1, 0), (1, 1, 0)", "UPDATE k SET e = '3' LIMIT 1")
		const both = "UPDATE t SET v = 1"
		for _, statements := range [][]string{
			{"UPDATE k SET c = 2 LIMIT 1"},
			{"PREPARE p FROM 'CREATE DATABASE IF NOT EXISTS mysql'", "BEGIN", both, "EXECUTE p"},
			{"XA START 'z'", both},
			{"CREATE TABLE log (at DATETIME DEFAULT NOW() ON UPDATE NOW())"},
			{"CREATE TABLE fresh (id INT, FOREIGN KEY (id) REFERENCES k (c) ON UPDATE CASCADE)"},
			{"UPDATE t SET _rowid = 5 WHERE id = 0"},
			{"INSERT INTO t (id, v) SELECT 8, c / 3 FROM k"},
			{"INSERT INTO t (id, v) SELECT 8, e FROM k"},
			{"UPDATE t SET v = RAND(1)"},
			{"ALTER TABLE k ADD u CHAR(36) DEFAULT (UUID())"},
			{"INSERT INTO o VALUES (-1, 0)"},
		} {
			one, last := connect(t, p.addr, inShop), len(statements)-1
			one.run(statements[:last]...)
			one.query(statements[last]).expectError(t, wire.CodeNotSupported, "carpool")
			one.ask(wire.ComResetConnection, nil)
			owner.expect("SELECT id, c, v = 0 FROM t ORDER BY id", "0,1,1; 1,1,1")
		}
	})
}

func TestARollbackOnOneNodeIsOneOnAll(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		if !c.mariaDB() {
			t.Skip("only MariaDB lets a session choose such a rollback")
		}
		p := c.proxy(t, setup{tables: "{name: shop.t, key: id, shards: 2}"})
		a, b := connect(t, p.addr, inShop), connect(t, p.addr, inShop)
		a.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (0, 0), (1, 0), (2, 0)", "SET innodb_snapshot_isolation = ON, autocommit = 0",
			"SELECT * FROM t WHERE id = 2", "UPDATE t SET v = 1 WHERE id IN (0, 1)")
		b.run("UPDATE t SET v = 5 WHERE id = 2")
		a.query("UPDATE t SET v = 1 WHERE id = 2").expectError(t, 1020, "")
		a.run("COMMIT")
		b.expect("SELECT v FROM t ORDER BY id", "0; 0; 5")
	})
}

func TestAChangeOnOneShardKeepsItsVariable(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: "{name: shop.t, key: id, shards: 2}", node: "max_connections: 2"})
		a, b := c.twin(t, p, inShop), c.twin(t, p, inShop)
		a.say("CREATE TABLE t (id INT PRIMARY KEY, v INT)", false)
		a.say("INSERT INTO t VALUES (0, 7)", false)
		a.say("UPDATE t SET v = (@next := v + 1) WHERE id = 0", false)
		b.say("SELECT CAST(@next AS SIGNED)", false)
		a.say("SELECT CAST(@next AS SIGNED)", false)
	})
}

func TestAShardKeysEmptyDefaultIsNotTakenForNull(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		owner := connect(t, c.proxy(t, setup{tables: "{name: shop.t, key: name, shards: 2}"}).addr, inShop)
		owner.run("CREATE TABLE t (name VARCHAR(5) DEFAULT '', v INT)")
		owner.query("INSERT INTO t (v) VALUES (1)").expectError(t, wire.CodeNotSupported, "no shard")
	})
}
