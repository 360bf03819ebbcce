package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func TestStatisticsByShape(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.steered(t, setup{tables: twoWays})
		var apps []*client
		for range 8 {
			apps = append(apps, connect(t, p.addr, inShop))
		}
		app := apps[0]
		app.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (0, 0), (1, 1), (2, 2), (3, 3)")
		for _, reset := range []string{"CARPOOL RESET QUERIES", "DELETE /queries"} {
			app.run("SELECT v FROM t WHERE id = 1")
			if p.do(reset); strings.Contains(p.do("SHOW CARPOOL QUERIES"), "select") {
				t.Errorf("%s left a shape", reset)
			}
		}
		app.run("SELECT v FROM t WHERE id = 1", "select v  from `t` where id='1.5' -- odd", "BEGIN", "SELECT v FROM t WHERE id = 9", "COMMIT",
			"SELECT v FROM t WHERE v = 1", "SELECT v FROM t WHERE id > 1", "SELECT v + 1 FROM t WHERE id = 1", "UPDATE t SET v = v + 1 WHERE id IN (0, 3)", "DO SLEEP(0.05)")
		app.prepared("SELECT v FROM t WHERE id = ?", 2)
		app.query("INSERT INTO t VALUES (0, 0)")
		insertRanAlone := "no other was waiting"
		if !c.mariaDB() {
			insertRanAlone = "the server could make its batch wait for a lock"
		}
		for shape, want := range map[string]string{
			"select v from t where id = ?":             "4 0 2 1 [no other was waiting: 2 in a transaction: 1 a value does not fit its column, or LIMIT has an offset: 1]",
			"select v from t where v = ?":              "1 0 1 4 [not by an index: 1]",
			"select v from t where id > ?":             "1 0 2 4 [not by an index: 1]",
			"select v + ? from t where id = ?":         "1 0 1 1 [no other was waiting: 1]",
			"update t set v = v + ? where id in (...)": "1 0 2 2 [not a write of given rows, or of one row by a unique key: 1]",
			"insert into t values (...)":               "1 1 0 1 [" + insertRanAlone + ": 1]",
		} {
			row := p.row("queries", "shape", shape)
			if got := fmt.Sprint(row["count"], row["errors"], row["rows"], row["shards"], row["not_merged"]); got != want {
				t.Errorf("%s: got %s, want %s", shape, got, want)
			}
		}
		if row := p.row("queries", "shape", "do sleep (?)"); row["p50_ms"].(float64) < 43 || row["max_ms"].(float64) < 50 {
			t.Errorf("a sleep of 50 ms: %v", row)
		}
		eventually(t, "a merged lookup", func() bool {
			for _, app := range apps {
				app.send("SELECT v FROM t WHERE id = 1")
			}
			for _, app := range apps {
				app.answer(false)
			}
			return p.row("queries", "shape", "select v from t where id = ?")["merged"].(float64) > 0
		})
		if a := p.root.prepared("SHOW CARPOOL QUERIES LIMIT 2"); a.err != nil || len(a.results[0].rows) != 2 {
			t.Errorf("got %v", a)
		}
		p.expect("GET /totals", `"clients":9`, `"errors":1`)
		p.expect("SHOW CARPOOL TOTALS", "9,")
	})
}

func TestSessionsPoolsAndTransactions(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		_, _, identity := withLedger(t, c)
		p := c.steered(t, setup{tables: twoWays, node: "max_connections: 3", mysql: "recovery_interval: 1h"})
		pinned, open, waiting := connect(t, p.addr, inShop), connect(t, p.addr, inShop), connect(t, p.addr, inShop)
		pinned.run("SET @a = 1", "CREATE TEMPORARY TABLE scratch (n INT)")
		open.run("BEGIN", "UPDATE t SET v = 1")
		waiting.send("UPDATE t SET v = 2 WHERE id = 0")
		id := func(c *client) any { return float64(c.greeting.ConnectionID) }
		eventually(t, "a full pool", func() bool { return p.row("pools", "node", "n1")["in_use"] == 3.0 })
		p.expect("SHOW CARPOOL SESSIONS", ",false,temporary table `shop`.`scratch`; user variable @a,", ",shop,running,", "update t set v = ? where id = ?")
		if row := p.row("sessions", "id", id(open)); row["state"] != "idle" || row["in_transaction"] != true || row["user"] != "carpool" || row["address"] != open.conn.LocalAddr().String() {
			t.Errorf("got %v", row)
		}
		p.expect("SHOW CARPOOL POOLS", "n1,"+c.n1.Addr+",3,3,0,0,", "n2,"+c.n2.Addr+",3,1,")
		if row := p.row("transactions", "session", id(open)); fmt.Sprint(row["state"], row["nodes"]) != "idle[n1 n2]" {
			t.Errorf("got %v", row)
		}
		open.run("ROLLBACK")
		waiting.answer(false)
		p.expect("GET /transactions", "[]")

		owner, doubtful, xid := leaveInDoubt(t, c, 6, identity)
		defer rollBack(owner, xid)
		owner.run("DO RELEASE_ALL_LOCKS()")
		p.expect("SHOW CARPOOL TRANSACTIONS", "in doubt,0,,0,n2,'carpool-"+doubtful)
	})
}

func TestShardsAndALostNode(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		tp := newTap(t, c.n1.Addr)
		p := c.steered(t, setup{nodes: []string{tp.addr, c.n2.Addr}, tables: twoWays + ", {name: shop.log, key: at, by: year, periods: [2025, 2026-2030]}"})
		connect(t, p.addr, inShop).run("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE log (at DATE)", "INSERT INTO log VALUES ('2026-01-01')", "/*n2*/ DROP TABLE t_0003")
		p.expect("SHOW CARPOOL SHARDS", "shop.log,year,at,n2,log_2026,ok,", "shop.t,hash,id,n1,t_0001,ok,0,16384", "shop.t,hash,id,n2,t_0003,missing,")
		p.expect(serverStatement+"('show','schema','config')", "root,,,default,,n1,,0", "root,shop,t,carpool_hash,id,n1, n2,2, 2,0")
		p.expect("GET /proxy/schema", `{"user":"root","db":"shop","Table":"log","Key":"at","Nodes":["n1","n2"],"Locations":null,"Type":"date_year","TableRowLimit":0,"DateRange":["2025","2026-2030"]}`)

		// An admin can still log in and look.
		tp.close()
		p.root = connect(t, p.addr, login{user: "root"})
		p.expect("SHOW CARPOOL NODES", "n1,"+tp.addr+",primary,down,", "n2,"+c.n2.Addr+",primary,up,")
		p.expect("GET /shards", `"physical":"t_0000","state":"unknown"`, `"physical":"t_0002","state":"ok"`)
	})
}

func TestHints(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		m := r.Members
		r.addUser(t, "reader", "SELECT ON shop.*")
		r.exec(t, "CREATE USER reader IDENTIFIED BY 'reader'", "GRANT SELECT ON shop.* TO reader")
		p := r.start(t, setup{tables: twoWays, nodes: []string{addresses(m[:2]...), r.n2.Addr}, mysql: "replica_wait: 5s", users: appWith("session") + ", {name: reader, password: reader}"})
		app := connect(t, p.addr, as("app"))
		app.awaitReaders(m[1])
		for sql, want := range map[string]string{
			"SELECT /*master*/ @@port": portOf(m[0]), "/* MASTER */ SELECT @@port": portOf(m[0]), "SELECT /*other*/ @@port": portOf(m[1]), "SELECT '/*master*/' + @@port": portOf(m[1]),
			"/*n2*/SELECT @@port": portOf(r.n2), " /* n2 */ SELECT @@port": portOf(r.n2), "/*n1*/ SELECT @@port": portOf(m[1]), "/*n1*/ SELECT /*master*/ @@port": portOf(m[0]),
			"/*n3*/ SELECT @@port": portOf(m[1]), "SELECT /*n2*/ @@port": portOf(m[1]),
		} {
			app.expect(sql, want)
		}

		app.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "BEGIN", "INSERT INTO t VALUES (0, 0)", "/*n2*/ CREATE TABLE local (n INT)", "ROLLBACK",
			"BEGIN", "INSERT INTO t VALUES (1, 0)", "/*n2*/ INSERT INTO t_0002 VALUES (2, 0)", "ROLLBACK", "/*n2*/ INSERT INTO t_0003 VALUES (3, 0)")
		app.expect("SELECT id FROM t ORDER BY id", "0; 3")
		if got := app.prepared("/*n2*/ SELECT COUNT(*) + ? FROM local", 1); got.err != nil {
			t.Error(got.err)
		}
		app.query("/*n2*/ SELECT * FROM t").expectError(t, wire.CodeNoSuchTable, "shop.t")
		app.run("/*n2*/ BEGIN", "/*n2*/ INSERT INTO local VALUES (1)", "/*n2*/ ROLLBACK", "/*n2*/ BEGIN", "/*n2*/ INSERT INTO local VALUES (2)", "/*n2*/ COMMIT")
		app.expect("/*n2*/ SELECT n FROM local", "2")
		app.query("/*n2*/ EXECUTE s").expectError(t, wire.CodeNotSupported, "default node")
		app.query("/*n2*/ SET @a = 1").expectError(t, wire.CodeNotSupported, "default node")
		connect(t, p.addr, as("reader")).query("/*n2*/ DELETE FROM t_0003").expectError(t, wire.CodeTableDenied, "")
	})
}
