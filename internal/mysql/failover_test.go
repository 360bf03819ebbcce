package mysql_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/testbed"
)

// A load is clients that each count their acknowledged writes, and read them back.
type load struct {
	running sync.WaitGroup
	stop    atomic.Bool
	rounds  []atomic.Int64
}

func startLoad(t *testing.T, clients []*client, round func(c *client, id, n int)) *load {
	l := &load{rounds: make([]atomic.Int64, len(clients))}
	t.Cleanup(l.end)
	for id, c := range clients {
		l.running.Go(func() {
			for !l.stop.Load() {
				round(c, id, int(l.rounds[id].Load())+1)
				l.rounds[id].Add(1)
			}
		})
	}
	return l
}

func (l *load) awaitProgress(t *testing.T) {
	t.Helper()
	for id := range l.rounds {
		before := l.rounds[id].Load()
		eventually(t, "progress", func() bool { return l.rounds[id].Load() > before+5 || t.Failed() })
	}
}

func (l *load) end() {
	l.stop.Store(true)
	l.running.Wait()
}

func TestASwitchoverGivesNoError(t *testing.T) {
	eachTopology(t, func(t *testing.T, r *replicated) {
		p := r.start(t, setup{tables: twoWays + ", {name: shop.log, key: id, shards: 2}", mysql: "failover_timeout: 1m"})
		connect(t, p.addr, as("app")).run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "CREATE TABLE log (id INT AUTO_INCREMENT PRIMARY KEY)",
			"INSERT INTO t VALUES (0, 0), (2, 0), (4, 0), (6, 0)")
		var clients []*client
		for range 6 {
			clients = append(clients, connect(t, p.addr, as("app")))
		}
		l := startLoad(t, clients, func(c *client, id, n int) {
			switch id {
			case 0, 1: // across nodes
				c.run(fmt.Sprintf("UPDATE t SET v = v + 1 WHERE id IN (%d, %d)", 4*id, 4*id+2))
				c.expect(fmt.Sprintf("SELECT v FROM t WHERE id IN (%d, %d)", 4*id, 4*id+2), fmt.Sprintf("%d; %[1]d", n))
			case 2:
				c.run("INSERT INTO log VALUES ()")
				c.expect("SELECT COUNT(*) FROM log", fmt.Sprint(n))
			case 3: // with a new login each time
				fresh := connect(t, p.addr, as("app"))
				if a := fresh.prepared("UPDATE kv SET v = v + ? WHERE id = 3", 1); a.err != nil {
					t.Fatal(a.err)
				}
				fresh.expect("SELECT v FROM kv WHERE id = 3", fmt.Sprint(n))
				fresh.conn.Close()
			default:
				c.run(fmt.Sprintf("UPDATE kv SET v = v + 1 WHERE id = %d", id))
				c.expect(fmt.Sprintf("SELECT v FROM kv WHERE id = %d", id), fmt.Sprint(n))
			}
		})
		for range 3 {
			l.awaitProgress(t)
			must(t, r.Switchover(t.Context(), r.replica(t)))
		}
		l.awaitProgress(t)
		l.end()
		must(t, r.Sync(t.Context()))
	})
}

func TestWritesResumeAfterThePrimaryIsKilled(t *testing.T) {
	eachTopology(t, func(t *testing.T, r *replicated) {
		app := connect(t, r.start(t, setup{mysql: "failover_timeout: 1m"}).addr, as("app"))
		app.run("UPDATE kv SET v = 1 WHERE id = 0")
		must(t, r.Sync(t.Context()))
		former, next := r.primary(t), r.replica(t)
		app.send("SELECT v + SLEEP(0.3) FROM kv WHERE id = 0 FOR UPDATE")
		connect(t, former.Addr, inShop).await("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE 'SELECT v + SLEEP%'", "1")
		if former.Kill(); !r.group {
			must(t, r.Promote(t.Context(), next))
		}
		if a := app.answer(false); a.err != nil || a.rows() != "1" {
			t.Errorf("the read was not repeated: %v", a)
		}
		app.run("UPDATE kv SET v = v + 1 WHERE id = 0")
		app.expect("SELECT v FROM kv WHERE id = 0", "2")

		must(t, r.Rejoin(t.Context(), former))
		eventually(t, "reads on the former primary", func() bool { return app.readers(10)[portOf(former)] > 0 })
	})
}

func TestAFrozenPrimaryIsLeft(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		p := r.start(t, setup{mysql: "failover_timeout: 1m", node: "connect_timeout: 1s", users: appWith("primary")})
		reader, writer := connect(t, p.addr, as("app")), connect(t, p.addr, as("app"))
		writer.run("BEGIN", "UPDATE kv SET v = 1")
		r.Members[0].Freeze()
		reader.send("SELECT @@port")
		writer.send("COMMIT")
		must(t, r.Promote(t.Context(), r.Members[1]))
		if a := reader.answer(false); a.err != nil || a.rows() != portOf(r.Members[1]) {
			t.Errorf("got %v", a)
		}
		if a := writer.answer(false); a.err == nil || a.err.Code != wire.CodeCommitUnknown && a.err.Code != wire.CodeRolledBack && a.err.Code != wire.CodeConnectionLost {
			t.Errorf("got %v", a)
		}
	})
}

func TestNoWriteWhileTwoClaimToBePrimary(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		s := setup{mysql: "failover_timeout: 100ms, health_interval: 20ms"}
		p := r.start(t, s)
		app, open := connect(t, p.addr, as("app")), connect(t, p.addr, as("app"))
		open.run("BEGIN", "UPDATE kv SET v = 1 WHERE id = 1")
		own := connect(t, p.addr, as("app"))
		own.run("XA START 'a'", "UPDATE kv SET v = 1 WHERE id = 2", "XA END 'a'")
		must(t, r.Members[1].Exec(t.Context(), "SET GLOBAL read_only = 0"))
		eventually(t, "a refusal", func() bool { return app.query("DO 0").err != nil })

		for _, c := range []*client{app, connect(t, r.start(t, s).addr, as("app"))} {
			c.query("UPDATE kv SET v = 1 WHERE id = 0").expectError(t, wire.CodeUnreachable, "each claim to be the primary")
			c.expect("SELECT SUM(v) FROM kv", "0")
		}
		open.query("COMMIT").expectError(t, wire.CodeRolledBack, "each claim to be the primary")
		own.query("XA COMMIT 'a' ONE PHASE").expectError(t, wire.CodeConnectionLost, "each claim to be the primary")
		for _, member := range r.Members {
			connect(t, member.Addr, inShop).expect("SELECT SUM(v) FROM kv", "0")
		}

		must(t, r.Members[1].Exec(t.Context(), "SET GLOBAL read_only = 1"))
		eventually(t, "a write", func() bool { return app.query("UPDATE kv SET v = 1 WHERE id = 0").err == nil })
	})
}

func TestAPromotedReplicaThatLoggedNothing(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		set, err := testbed.StartReplicated(t.Context(), c.flavor, 2, testbed.Options{Args: []string{"--log-slave-updates=0"}})
		must(t, err)
		t.Cleanup(set.Stop)
		r, m := (&replicated{cluster: c, Set: set}).emptied(t), set.Members
		p := r.start(t, setup{node: "max_lag: 1h", mysql: "health_interval: 20ms"})
		app, next := connect(t, p.addr, as("app")), connect(t, m[1].Addr, inShop)
		must(t, r.Delay(t.Context(), m[2], time.Hour))
		app.run("UPDATE kv SET v = 9 WHERE id = 2")
		next.await("SELECT v FROM kv WHERE id = 2", "9")
		must(t, m[0].Exec(t.Context(), "SET GLOBAL read_only = 1"))
		next.run("STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = 0")
		eventually(t, "the new primary", func() bool { return p.Servers()[1].Role == "primary" })
		for range 200 {
			app.expect("SELECT v FROM kv WHERE id = 2", "9")
		}
	})
}

func TestNoServerIsPromoted(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		// No check runs unless trouble calls for it, and this account and its procedure could write in spite of read_only.
		admin := connect(t, r.start(t, setup{mysql: "failover_timeout: 100ms, health_interval: 1m"}).addr, inShop)
		admin.run("CREATE PROCEDURE put() UPDATE kv SET v = 3 WHERE id = 0", "UPDATE kv SET v = 1 WHERE id = 0")
		app := connect(t, r.start(t, setup{mysql: "failover_timeout: 100ms, health_interval: 1m"}).addr, as("app"))
		app.run("DO 0")
		must(t, r.Members[0].Exec(t.Context(), "SET GLOBAL read_only = 1"))
		if a := admin.query("UPDATE kv SET v = 2 WHERE id = 0"); a.err == nil || app.query("CALL put()").err == nil {
			t.Error("a read-only server was written to")
		}
		eventually(t, "the outage", func() bool { return admin.query("DO 0").err != nil })
		admin.query("UPDATE kv SET v = 2 WHERE id = 0").expectError(t, wire.CodeUnreachable, "there is no primary")
		for _, member := range r.Members {
			connect(t, member.Addr, inShop).await("SELECT v, @@read_only FROM kv WHERE id = 0", "1,1")
		}
	})
}

func TestStateDoesNotOutliveItsPrimary(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		p := r.start(t, setup{})
		pinned, begun, app := connect(t, p.addr, as("app")), connect(t, p.addr, as("app")), connect(t, p.addr, as("app"))
		pinned.run("SET @a = 1")
		begun.run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN")
		must(t, r.Switchover(t.Context(), r.Members[1]))

		// A transaction that no server had yet moves, whole.
		begun.run("UPDATE kv SET v = 1 WHERE id = 0", "SELECT v FROM kv WHERE id = 1")
		app.run("UPDATE kv SET v = 5 WHERE id = 1")
		begun.expect("SELECT v FROM kv WHERE id = 1", "5")
		begun.run("ROLLBACK")
		app.expect("SELECT v FROM kv WHERE id = 0", "0")

		pinned.query("SELECT @a").expectError(t, wire.CodeConnectionLost, "no longer the primary")
		pinned.expectClosed()
	})
}
