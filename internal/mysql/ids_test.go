package mysql_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

const (
	idRules   = "{name: shop.t, key: k, shards: 4}, {name: shop.own, key: id, shards: 4}, {name: shop.kept, by: copy}"
	idColumns = " (id INT AUTO_INCREMENT PRIMARY KEY, k INT)"
)

func TestAnExplicitIDIsNotGeneratedByAnotherProxy(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		s := setup{tables: idRules}
		generating, explicit := connect(t, c.proxy(t, s).addr, inShop), connect(t, c.proxy(t, s).addr, inShop)
		for _, table := range []string{"t", "own", "kept"} {
			generating.run("CREATE TABLE "+table+idColumns, "INSERT INTO "+table+" (k) VALUES (0)")
			for id := 2; id <= 5; id++ {
				explicit.run(fmt.Sprintf("INSERT INTO %s VALUES (%d, 1)", table, id))
			}
			for range 5 {
				generating.run("REPLACE INTO " + table + " (k) VALUES (2)")
			}
			explicit.expect("SELECT COUNT(*), COUNT(DISTINCT id) FROM "+table, "10,10")
		}
		// Neither later ids nor those of existing rows take an announcement.
		direct := connect(t, c.n1.Addr, inShop)
		const version = "SELECT version FROM _carpool.layout_version"
		before := direct.run(version)
		explicit.run("REPLACE INTO t VALUES ("+generating.run("SELECT MAX(id) FROM t")+", 2)", "INSERT INTO t VALUES (6, 3)", "INSERT INTO t VALUES (5000, 3)")
		direct.expect(version, before)
	})
}

func TestAWaitingInsertLosesIDsThatAnotherProxyNeeds(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		s := setup{tables: idRules}
		generating, explicit := connect(t, c.proxy(t, s).addr, inShop), connect(t, c.proxy(t, s).addr, inShop)
		generating.run("CREATE TABLE t"+idColumns, "INSERT INTO t (k) VALUES (0)")
		blocker := connect(t, c.n2.Addr, inShop)
		blocker.run("BEGIN", "SELECT * FROM t_0002 FOR UPDATE")
		generating.send("INSERT INTO t (k) VALUES (2)")
		connect(t, c.n2.Addr, inShop).await("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE 'INSERT%'", "1")
		explicit.run("INSERT INTO t VALUES (2, 1)")
		blocker.run("COMMIT")
		generating.answer(false).expectError(t, wire.CodeLockWaitTimeout, "needed its ids")
		generating.run("INSERT INTO t (k) VALUES (2)")
		explicit.expect("SELECT COUNT(*), COUNT(DISTINCT id) FROM t", "3,3")
	})
}

func TestOneOfSeveralInsertsOfAnIDSucceeds(t *testing.T) {
	const clients, ids = 4, 25
	eachFlavor(t, func(t *testing.T, c *cluster) {
		s := setup{tables: idRules}
		proxies := []*proxy{c.proxy(t, s), c.proxy(t, s)}
		owner := connect(t, proxies[0].addr, inShop)
		owner.run("CREATE TABLE t" + idColumns)
		var all []*client
		for i := range clients {
			all = append(all, connect(t, proxies[i%2].addr, inShop))
		}
		for id := 1; id <= ids; id++ {
			failures := make([]*wire.Error, clients)
			var running sync.WaitGroup
			for i, one := range all {
				running.Go(func() { failures[i] = one.query(fmt.Sprintf("INSERT INTO t VALUES (%d, %d)", id, (i+id)%4)).err })
			}
			running.Wait()
			duplicates := 0
			for _, err := range failures {
				if err != nil && err.Code == wire.CodeDuplicate {
					duplicates++
				}
			}
			if duplicates != clients-1 {
				t.Fatalf("id %d: %v", id, failures)
			}
		}
		owner.expect("SELECT COUNT(*), COUNT(DISTINCT id) FROM t", fmt.Sprintf("%d,%[1]d", ids))
	})
}

func TestAnIDIsCheckedAgainstTheLatestRows(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "writer", "INSERT ON shop.*")
		p := c.proxy(t, setup{tables: idRules, users: "{name: writer, password: writer}"})
		one, other := connect(t, p.addr, inShop), connect(t, p.addr, inShop)
		one.run("CREATE TABLE t"+idColumns, "BEGIN", "SELECT * FROM t")
		other.run("INSERT INTO t VALUES (7, 0)")
		if a := one.query("INSERT INTO t VALUES (8, 1), (7, 2)"); a.err == nil || a.err.Code != wire.CodeDuplicate && a.err.Code != 1020 {
			t.Errorf("after an older snapshot: %v", a)
		}
		one.run("COMMIT")
		connect(t, p.addr, as("writer")).query("INSERT INTO t VALUES (7, 3)").expectError(t, wire.CodeDuplicate, "'7'")

		// A transaction can move its own row. Another client waits for its outcome.
		one.run("BEGIN", "DELETE FROM t WHERE id = 7 AND k = 0", "INSERT INTO t VALUES (7, 3)", "DELETE FROM t WHERE id = 7 AND k = 3")
		other.send("INSERT INTO t VALUES (7, 1)")
		connect(t, c.n1.Addr, inShop).await("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE 'SELECT CAST%SHARE MODE'", "1")
		one.run("ROLLBACK")
		other.answer(false).expectError(t, wire.CodeDuplicate, "'7'")
		one.expect("SELECT * FROM t", "7,0")
	})
}

func TestExplicitIDsAreNotSentToEveryShard(t *testing.T) {
	const rows = 2000
	eachFlavor(t, func(t *testing.T, c *cluster) {
		taps := []*tap{newTap(t, c.n1.Addr), newTap(t, c.n2.Addr)}
		app := connect(t, c.proxy(t, setup{tables: "{name: shop.t, key: k, shards: 64}", nodes: []string{taps[0].addr, taps[1].addr}}).addr, inShop)
		app.run("CREATE TABLE t"+idColumns, "INSERT INTO t VALUES "+numbered(1, rows, "(%d0, %[1]d)"))
		insert := "INSERT INTO t VALUES " + numbered(1, rows, "(%d5, %[1]d)")
		sent := func() int { return len(strings.Join(append(taps[0].take(), taps[1].take()...), "")) }
		sent()
		app.run(insert)
		if size := sent(); size > 3*len(insert) {
			t.Errorf("an INSERT of %d bytes sent %d", len(insert), size)
		}
		app.query("INSERT INTO t VALUES "+numbered(1, rows, "(%d7, 1)")+", (12340, 1)").expectError(t, wire.CodeDuplicate, "'12340'")
		// One shard now has more rows among these ids than there are to look for.
		app.run("INSERT INTO t VALUES " + numbered(1, rows, "(%d1, 2)"))
		app.query("INSERT INTO t VALUES "+numbered(1, 400, "(%d08, 1)")+", (19991, 1)").expectError(t, wire.CodeDuplicate, "'19991'")
	})
}

func TestAProxyTakesBackItsOwnIDsToo(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		s := setup{tables: idRules}
		p := c.proxy(t, s)
		waiting, taking, other := connect(t, p.addr, inShop), connect(t, p.addr, inShop), connect(t, c.proxy(t, s).addr, inShop)
		other.run("CREATE TABLE t"+idColumns, "INSERT INTO t (k) VALUES (0)")
		waiting.run("INSERT INTO t (k) VALUES (0)")
		next := waiting.run("SELECT MAX(id) + 1 FROM t")
		blocker := connect(t, c.n2.Addr, inShop)
		blocker.run("BEGIN", "SELECT * FROM t_0002 FOR UPDATE")
		waiting.send("INSERT INTO t (k) VALUES (2)")
		connect(t, c.n2.Addr, inShop).await("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE 'INSERT%'", "1")
		taking.run("INSERT INTO t VALUES (2, 1), (NULL, 1)")
		other.run("INSERT INTO t VALUES (" + next + ", 1)")
		blocker.run("COMMIT")
		waiting.answer(false).expectError(t, wire.CodeLockWaitTimeout, "needed its ids")
		other.expect("SELECT COUNT(*), COUNT(DISTINCT id) FROM t", "5,5")
	})
}

func TestAnIDIsNotFreeWhileItsRowMayComeBack(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: idRules})
		one, other := connect(t, p.addr, inShop), connect(t, p.addr, inShop)
		one.run("CREATE TABLE t"+idColumns, "BEGIN", "INSERT INTO t VALUES (7, 0)", "SAVEPOINT s", "DELETE FROM t WHERE id = 7 AND k = 0")
		other.send("INSERT INTO t VALUES (7, 3)")
		connect(t, c.n1.Addr, inShop).await("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE 'SELECT CAST%SHARE MODE'", "1")
		one.run("ROLLBACK TO s", "COMMIT")
		other.answer(false).expectError(t, wire.CodeDuplicate, "'7'")

		one.query("INSERT IGNORE INTO t VALUES (9999999999, 0)").expectError(t, wire.CodeNotSupported, "too great")
	})
}

func TestTheSearchForAnIDDoesNotWaitBehindAnAlter(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: idRules})
		one, altering := connect(t, p.addr, inShop), connect(t, p.addr, inShop)
		one.run("CREATE TABLE t"+idColumns, "INSERT INTO t VALUES (10, 0)", "BEGIN", "INSERT INTO t (k) VALUES (0)")
		altering.send("ALTER TABLE t ADD z INT")
		connect(t, c.n1.Addr, inShop).await("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE STATE LIKE '%metadata lock'", "1")
		one.run("INSERT INTO t (id, k) VALUES (5, 1)", "COMMIT")
		if a := altering.answer(false); a.err != nil {
			t.Error(a.err)
		}
	})
}
