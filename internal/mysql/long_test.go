package mysql_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func TestACommandTooLongForTheServerLeavesNoTrace(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		const limit = 32 << 10
		admin := connect(t, c.n1.Addr, inShop)
		defer admin.run("SET GLOBAL max_allowed_packet = " + admin.run("SELECT @@GLOBAL.max_allowed_packet"))
		admin.run(fmt.Sprint("SET GLOBAL max_allowed_packet = ", limit))
		p := c.proxy(t, setup{node: "max_connections: 1", tables: twoWays})
		app, other := connect(t, p.addr, inShop), connect(t, p.addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)", "SELECT * FROM t")
		other.run("SET time_zone = '+01:00'") // so that the connection's last answer is that of a restoring SET
		long := "INSERT INTO t VALUES (0,'" + strings.Repeat("x", limit) + "')"
		admin.run(fmt.Sprint("SET GLOBAL max_allowed_packet = ", 2*limit)) // which only new connections get
		app.query(long).expectError(t, wire.CodePacketTooLarge, "on node n1")
		if n := p.Pins()["session state"]; n != 0 {
			t.Errorf("%d clients are pinned", n)
		}
		app.run(long)
	})
}

func TestALongCommandIsNotKept(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		const size = 8 << 20
		app := connect(t, c.proxy(t, setup{tables: twoWays}).addr, login{database: "shop", caps: wire.CapDeprecateEOF | wire.CapMultiStatements})
		app.run("CREATE TABLE t (id INT PRIMARY KEY, v LONGBLOB)")
		heap := func() int {
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			return int(m.HeapAlloc)
		}
		for name, send := range map[string]func() answer{
			"ending in a short statement": func() answer { return app.query("DO '" + strings.Repeat("x", size) + "'; DO 2") },
			"with a long parameter":       func() answer { return app.prepared("UPDATE t SET v = ? WHERE id = 1", make([]byte, size)) },
			"with one for a nested step":  func() answer { return app.prepared("UPDATE t SET v = ? LIMIT 1", make([]byte, size)) },
		} {
			before := heap()
			if a := send(); a.err != nil {
				t.Fatal(a.err)
			}
			app.ask(wire.ComPing, nil)
			if kept := heap() - before; kept > size/2 {
				t.Errorf("a command %s left %d bytes", name, kept)
			}
			app.run("SELECT * FROM t WHERE id = 1")
		}
	})
}
