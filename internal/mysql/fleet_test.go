package mysql_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

func TestEveryProxySeesDDLAtOnce(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		s := setup{tables: twoWays + ", {name: shop.events, key: at, by: year}"}
		var all []*client
		for range 3 {
			all = append(all, connect(t, c.proxy(t, s).addr, inShop))
		}
		all[0].run("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE whole (id INT PRIMARY KEY)")
		row := ""
		for i, changer := range all {
			for _, other := range all {
				other.run(fmt.Sprintf("REPLACE INTO t VALUES (0%s), (3%[1]s)", row))
				other.expect("SELECT a.* FROM t a JOIN t b ON a.id = b.id + 3", "3"+row)
				if _, a := other.prepare("SELECT * FROM whole"); len(a.packets) != i+2 {
					t.Errorf("a prepare described %d columns, not %d", len(a.packets)-1, i+1)
				}
			}
			changer.run(fmt.Sprintf("ALTER TABLE whole ADD c%d INT", i), fmt.Sprintf("ALTER TABLE t ADD c%d INT DEFAULT 7", i))
			row += ",7"
		}

		// Rows are placed by the key's new type.
		all[0].run("DROP TABLE t", "CREATE TABLE t (id VARCHAR(9) PRIMARY KEY)")
		all[1].run("INSERT INTO t VALUES ('1'), ('2'), ('3'), ('4')")
		for _, id := range []string{"1", "2", "3", "4"} {
			all[0].expect("SELECT id FROM t WHERE id = '"+id+"'", id)
		}

		year := time.Now().Year()
		const create = "CREATE TABLE events (at DATE)"
		all[0].run(create)
		for i, writer := range all {
			writer.run(fmt.Sprintf("INSERT INTO events VALUES ('%d-01-01')", year+i))
			for _, reader := range all {
				reader.expect("SELECT COUNT(*) FROM events", fmt.Sprint(i+1))
			}
		}
		all[0].run("DROP TABLE events", create)
		all[1].run(fmt.Sprintf("INSERT INTO events VALUES ('%d-01-01')", year))
		all[2].expect("SELECT COUNT(*) FROM events", "1")
	})
}

// deadlockPair gives two clients, of two proxies, a row each on another node.
func deadlockPair(t *testing.T, c *cluster, s setup) (first, second *client) {
	s.tables = twoWays
	first, second = connect(t, c.proxy(t, s).addr, inShop), connect(t, c.proxy(t, s).addr, inShop)
	first.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (0, 0), (1, 0), (2, 0)")
	for _, one := range []*client{first, second} {
		one.run("SET innodb_lock_wait_timeout = 100000")
	}
	return first, second
}

func TestADeadlockAcrossNodesHasOneVictim(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		first, second := deadlockPair(t, c, setup{mysql: "cross_node_lock_wait: 1h"})
		for round, wait := range []string{"UPDATE t SET v = v + 1 WHERE id = %d", "SELECT v FROM t WHERE id = %d FOR UPDATE", "SELECT v FROM t WHERE id + 0 = %d FOR UPDATE",
			"SELECT v FROM t WHERE id = %d LOCK IN SHARE MODE"} {
			first.run("BEGIN", "UPDATE t SET v = v + 10 WHERE id = 0")
			second.run("BEGIN", "UPDATE t SET v = v + 10 WHERE id = 2")
			began := time.Now()
			first.send(fmt.Sprintf(wait, 2))
			second.send(fmt.Sprintf(wait, 0))
			var failures []*wire.Error
			for _, one := range []*client{first, second} {
				if err := one.answer(false).err; err != nil {
					failures = append(failures, err)
				}
				one.run("COMMIT") // The victim has nothing left to commit.
			}
			t.Logf("%s: it took %v", wait, time.Since(began))
			if len(failures) != 1 || failures[0].Code != wire.CodeDeadlock || failures[0].State != "40001" {
				t.Fatalf("%s: got %v", wait, failures)
			}
			first.expect("SELECT SUM(v) FROM t", fmt.Sprint(11+10*round))
		}
	})
}

func TestALongWaitAcrossNodesIsNotCutShort(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		first, second := deadlockPair(t, c, setup{mysql: "cross_node_lock_wait: 1s"})
		first.run("BEGIN", "UPDATE t SET v = 1 WHERE id IN (1, 2)")
		second.run("BEGIN", "UPDATE t SET v = 2 WHERE id = 0")
		second.send("UPDATE t SET v = v + 2 WHERE id = 2")
		time.Sleep(2 * time.Second) // A server looks for timeouts about once a second.
		first.run("COMMIT")
		must(t, asError(second.answer(false).err))
		second.run("COMMIT")
		first.expect("SELECT v FROM t ORDER BY id", "2; 1; 3")
	})
}

func TestWithoutTheGrantADeadlockEndsByTimeout(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.addUser(t, "keeper", "ALL ON shop.*")
		c.everywhere(t, "GRANT ALL ON _carpool.* TO keeper WITH GRANT OPTION")
		first, second := deadlockPair(t, c, setup{mysql: "cross_node_lock_wait: 1s", node: "user: keeper, password: keeper"})
		first.run("BEGIN", "UPDATE t SET v = 1 WHERE id = 0")
		second.run("BEGIN", "UPDATE t SET v = 2 WHERE id = 2")
		first.send("UPDATE t SET v = 1 WHERE id = 2")
		second.send("UPDATE t SET v = 2 WHERE id = 0")
		const lockWaitTimeout = wire.Code(1205)
		for _, c := range []*client{first, second} {
			c.answer(false).expectError(t, lockWaitTimeout, "")
		}
		first.run("ROLLBACK")
		first.expect("SELECT @@innodb_lock_wait_timeout", "100000")
	})
}

// Each client visits the three nodes in another order, so every pool fills with transactions that wait for another.
func TestPoolsDoNotDeadlock(t *testing.T) {
	const clients, transfers = 24, 3
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: "{name: shop.t, key: id, shards: 3}", nodes: []string{c.n1.Addr, c.n2.Addr, c.plain.Addr},
			node: "max_connections: 3", mysql: "pool_wait_timeout: 20s", network: netloop.Options{Loops: 2}})
		app := connect(t, p.addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
		for id := range 3 * clients {
			app.run(fmt.Sprintf("INSERT INTO t VALUES (%d, 0)", id))
		}
		var all []*client
		for range clients {
			all = append(all, connect(t, p.addr, inShop))
		}
		var running sync.WaitGroup
		for i, one := range all {
			running.Go(func() {
				for range transfers {
					one.run("BEGIN")
					for step := range 3 {
						one.run(fmt.Sprintf("UPDATE t SET v = v + 1 WHERE id = %d", 3*i+(i+step)%3))
						time.Sleep(5 * time.Millisecond)
					}
					one.run("COMMIT")
				}
			})
		}
		running.Wait()
		app.expect("SELECT MIN(v), MAX(v) FROM t", fmt.Sprintf("%d,%[1]d", transfers))
		for _, pool := range p.Pools() {
			if pool.InUse+pool.Idle > pool.Limit || pool.Timeouts > 0 {
				t.Errorf("afterwards a pool is %+v", pool)
			}
		}
	})
}
