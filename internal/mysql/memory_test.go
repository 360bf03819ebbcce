package mysql_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

// smallProcess leaves 24 MiB for the largest work.
var smallProcess = netloop.Options{MemoryLimit: 96 << 20}

func TestStatementsThatHoldRowsTakeTurns(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: twoWays, network: smallProcess, mysql: "pool_wait_timeout: 1m", node: "max_connections: 4"})
		app := connect(t, p.addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY, body MEDIUMTEXT)")
		insert := func(from, to int) {
			for id := from; id < to; id++ {
				app.run(fmt.Sprintf("INSERT INTO t VALUES (%d, CONCAT(%[1]d, REPEAT('x', 500000)))", id))
			}
		}
		insert(0, 24)
		for range 40 { // These are kept, so it is no use to wait for their memory.
			app.mustPrepare("SELECT '" + strings.Repeat("x", 8000) + "'")
		}
		const count = "SELECT COUNT(DISTINCT LEFT(body, 9)) FROM t"
		var running sync.WaitGroup
		for i := range 6 {
			one := connect(t, p.addr, inShop)
			running.Go(func() {
				one.run([]string{"DO 0", "BEGIN"}[i%2])
				one.expect(count, "24")
				one.run("COMMIT")
			})
		}
		running.Wait()

		insert(24, 64)
		app.query(count).expectError(t, wire.CodeOutOfResources, "memory_limit")
		app.query("INSERT INTO t SELECT id + 100, body FROM t WHERE id < 20").expectError(t, wire.CodeOutOfResources, "memory_limit")
		app.expect("SELECT COUNT(*) FROM t", "64")
		app.expect(count+" WHERE id < 40", "40") // All the memory has been given back.
	})
}

func TestALongStatementIsChargedByItsTokens(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		p := c.proxy(t, setup{tables: twoWays, network: smallProcess})
		app := connect(t, p.addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE plain (id INT PRIMARY KEY)")
		list := func(values int) string { return " WHERE id IN (1" + strings.Repeat(",1", values) + ")" }
		app.expect("SELECT LENGTH('"+strings.Repeat("x", 2<<20)+"')", fmt.Sprint(2<<20))
		app.query("SELECT * FROM plain"+list(1<<20)).expectError(t, wire.CodeOutOfResources, "the statement needs about")
		app.run("SELECT * FROM plain" + list(100_000))
		app.query("SELECT * FROM t"+list(100_000)).expectError(t, wire.CodeOutOfResources, "the statement needs about")
		var running sync.WaitGroup
		for range 6 {
			one := connect(t, p.addr, inShop)
			running.Go(func() { one.run("SELECT * FROM t" + list(30_000)) })
		}
		running.Wait()
	})
}
