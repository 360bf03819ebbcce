package mysql_test

import (
	"flag"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/testbed"
)

var pairs = flag.Int("pairs", 2000, "how many writes are read back beside a delayed replica, for each consistency")

const (
	bumpFunction = "CREATE FUNCTION bump() RETURNS INT DETERMINISTIC BEGIN UPDATE kv SET v = v + 1 WHERE id = 7; RETURN 1; END"
	hiddenView   = "CREATE VIEW hidden AS SELECT bump() AS n"
)

func TestWhatReplicasAnswer(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		primary, replica := portOf(r.Members[0]), portOf(r.Members[1])
		r.exec(t, "USE shop", bumpFunction, hiddenView)
		p := r.start(t, setup{nodes: []string{addresses(r.Members[:2]...)}, mysql: "replica_wait: 5s", users: appWith("eventual") + ", {name: strict, password: '', consistency: primary, backend_account: node}"})
		app := connect(t, p.addr, as("app"))
		app.awaitReaders(r.Members[1])
		for script, want := range map[string]string{
			"SELECT @@port": replica,
			"SELECT @@port FROM kv WHERE id = 1 FOR UPDATE":                          primary,
			"SELECT @@port FROM kv WHERE id = 1 LOCK IN SHARE MODE":                  primary,
			"BEGIN; SELECT @@port FROM kv LIMIT 1":                                   primary,
			"START TRANSACTION READ ONLY; SELECT @@port FROM kv LIMIT 1":             primary,
			"BEGIN; SELECT 1 FROM kv; COMMIT; SELECT @@port FROM kv LIMIT 1":         replica,
			"SET autocommit = 0; SELECT @@port FROM kv LIMIT 1":                      primary,
			"SET @a = 1; SELECT @@port":                                              primary,
			"SELECT @@port * GET_LOCK('a', 0)":                                       primary,
			"SELECT @@port * bump()":                                                 primary,
			"SELECT @@port * n FROM hidden":                                          primary,
			"SET time_zone = '+01:00'; SELECT @@port * HOUR(FROM_UNIXTIME(1)) DIV 1": replica,
		} {
			if got := connect(t, p.addr, as("app")).run(strings.Split(script, "; ")...); got != want {
				t.Errorf("%s: answered by %s, not %s", script, got, want)
			}
		}
		if got := app.prepared("SELECT CONCAT(@@port) FROM kv WHERE id = ?", 1).rows(); got != replica {
			t.Errorf("a prepared read was answered by %s", got)
		}
		connect(t, p.addr, login{user: "strict"}).expect("SELECT @@port", primary)

		// An account that read_only does not bind must not write on a replica, even through a function that the proxy cannot see.
		r.exec(t, "CREATE USER blind IDENTIFIED BY 'blind'", "GRANT REPLICATION CLIENT ON *.* TO blind")
		blind := r.start(t, setup{nodes: []string{addresses(r.Members[:2]...)}, mysql: "replica_wait: 5s", node: "user: blind, password: blind"})
		admin := connect(t, blind.addr, inShop)
		admin.awaitReaders(r.Members[1])
		admin.run("SELECT n FROM hidden")
		admin.expect("SELECT v, @@port FROM kv WHERE id = 7", "3,"+replica)
		connect(t, r.Members[0].Addr, inShop).expect("SELECT v FROM kv WHERE id = 7", "3")

		// What a replica lacks is no error.
		must(t, r.Members[0].Exec(t.Context(), "SET sql_log_bin = 0", "CREATE TABLE shop.unlogged (id INT)", "CREATE DATABASE unlogged"))
		connect(t, p.addr, login{database: "unlogged"}).expect("SELECT DATABASE()", "unlogged")
		app.expect("SELECT COUNT(*) FROM unlogged", "0")
		app.query("SELECT * FROM missing").expectError(t, wire.CodeNoSuchTable, "missing")
	})
}

func TestWeights(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		m := r.Members
		s := setup{nodes: []string{fmt.Sprintf("%s, {address: %q, weight: 6}, {address: %q, weight: 3}", m[0].Addr, m[1].Addr, m[2].Addr)}, node: "primary_weight: 1"}
		app := connect(t, r.start(t, s).addr, as("app"))
		app.awaitReaders(m...)
		counts := app.readers(2000)
		for i, want := range []int{200, 1200, 600} {
			if got := counts[portOf(m[i])]; got < want-120 || got > want+120 { // over five standard deviations
				t.Errorf("server %d answered %d reads, not about %d", i, got, want)
			}
		}
	})
}

func TestReplicasLeaveAndReturn(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		primary, first, second := r.Members[0], r.Members[1], r.Members[2]
		app := connect(t, r.start(t, setup{users: appWith("eventual"), mysql: "health_interval: 50ms", node: "max_lag: 500ms, connect_timeout: 1s"}).addr, as("app"))
		for _, fault := range []struct{ begin, end func() }{
			{func() { must(t, first.Exec(t.Context(), "STOP REPLICA IO_THREAD")) }, func() { must(t, first.Exec(t.Context(), "START REPLICA")) }},
			{func() { must(t, first.Exec(t.Context(), "STOP REPLICA SQL_THREAD")) }, func() { must(t, first.Exec(t.Context(), "START REPLICA")) }},
			{first.Freeze, first.Thaw},
			{first.Kill, func() { must(t, r.Rejoin(t.Context(), first)) }},
			{func() { must(t, r.Delay(t.Context(), first, time.Hour)); app.run("UPDATE kv SET v = v + 1") }, func() { must(t, r.Delay(t.Context(), first, 0)) }},
		} {
			app.awaitReaders(first, second)
			fault.begin()
			app.awaitReaders(second) // and no read fails meanwhile
			fault.end()
		}
		first.Kill()
		second.Kill()
		app.awaitReaders(primary)
	})
}

func TestLagIsSeenWithoutPrivileges(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		app := connect(t, r.start(t, setup{users: appWith("eventual"), mysql: "health_interval: 50ms", node: "user: app, password: app, max_lag: 200ms"}).addr, as("app"))
		app.awaitReaders(r.Members[1:]...)
		must(t, r.Members[1].Exec(t.Context(), "STOP REPLICA"))
		app.run("UPDATE kv SET v = 1")
		app.awaitReaders(r.Members[2])
	})
}

// writeAndRead has eight clients write in every way, and read each write back through reader.
func writeAndRead(t *testing.T, p *proxy, sameConnection bool) {
	var clients sync.WaitGroup
	var stale atomic.Int64
	for id := range 8 {
		writer := connect(t, p.addr, as("app"))
		reader := writer
		if !sameConnection {
			reader = connect(t, p.addr, as("app"))
		}
		clients.Go(func() {
			writer.run(fmt.Sprintf("UPDATE kv SET v = 0 WHERE id = %d", id))
			for v := 1; v <= *pairs/8; v++ {
				update, read := fmt.Sprintf("UPDATE kv SET v = %d WHERE id = %d", v, id), fmt.Sprintf("SELECT v FROM kv WHERE id = %d", id)
				switch v % 8 {
				case 0:
					writer.run("BEGIN", update, "COMMIT")
				case 1:
					writer.run("SET autocommit = 0", update, "SET autocommit = 1")
				case 2:
					writer.prepared("UPDATE kv SET v = ? WHERE id = ?", v, id)
				case 3:
					writer.run(fmt.Sprintf("CALL put(%d, %d)", id, v))
				case 4: // a commit across nodes, and a read of all shards
					writer.run(fmt.Sprintf("REPLACE INTO t VALUES (%d, %d), (%d, %[2]d)", 4*id, v, 4*id+2))
					read = fmt.Sprintf("SELECT MIN(v) FROM t WHERE id BETWEEN %d AND %d", 4*id, 4*id+3)
				default:
					writer.run(update)
				}
				if reader.run(read) != fmt.Sprint(v) {
					stale.Add(1)
				}
			}
		})
	}
	if clients.Wait(); stale.Load() > 0 {
		t.Errorf("%d of %d reads were stale", stale.Load(), *pairs)
	}
}

func TestNoReadIsStale(t *testing.T) {
	eachTopology(t, func(t *testing.T, r *replicated) {
		r.exec(t, "CREATE PROCEDURE shop.put(k INT, n INT) UPDATE kv SET v = n WHERE id = k")
		s := setup{tables: twoWays, node: "max_lag: 1h"} // so that only the positions keep reads off it
		connect(t, r.start(t, s).addr, as("app")).run("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
		must(t, r.Sync(t.Context()))
		slow := r.replica(t)
		if r.group { // whose members have no delay, but do stop applying for a lock
			holder := connect(t, slow.Addr, inShop)
			holder.run("LOCK TABLES kv READ")
			defer holder.run("UNLOCK TABLES")
		} else {
			must(t, r.Delay(t.Context(), slow, time.Second))
		}
		for consistency, sameConnection := range map[string]bool{"session": true, "global": false} {
			s.users = appWith(consistency) + ", {name: lax, password: lax, backend_account: node, consistency: eventual}"
			p := r.start(t, s)
			eventually(t, "a read on the slow replica", func() bool { return connect(t, p.addr, as("lax")).readers(10)[portOf(slow)] > 0 })
			writeAndRead(t, p, sameConnection)
		}

		// The replica really is behind, and in use.
		s.users = appWith("eventual")
		app, v := connect(t, r.start(t, s).addr, as("app")), 0
		eventually(t, "a stale read", func() bool {
			v--
			return app.run(fmt.Sprintf("UPDATE kv SET v = %d WHERE id = 0", v), fmt.Sprintf("SELECT @@port FROM kv WHERE id = 0 AND v <> %d", v)) == portOf(slow)
		})
	})
}

func TestUnusualWritesAreReadBack(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		m := r.Members
		r.exec(t, "USE shop", bumpFunction, hiddenView, "CREATE VIEW nested AS SELECT n FROM hidden")
		must(t, r.Delay(t.Context(), m[1], time.Hour))
		s := setup{nodes: []string{addresses(m[:2]...)}, node: "max_lag: 1h", users: appWith("session")}
		global := s
		global.users = appWith("global")
		for i, write := range []func(p *proxy, writer *client){
			func(_ *proxy, writer *client) { writer.run("BEGIN", "SELECT n FROM nested", "COMMIT") },
			func(_ *proxy, writer *client) {
				writer.run("XA START 'a'", "DO bump()", "XA END 'a'", "XA PREPARE 'a'", "XA COMMIT 'a'")
			},
			func(p *proxy, writer *client) {
				writer.run("DO bump()")
				renamed := r.config(t, s)
				renamed.Nodes[0].Name, renamed.DefaultNode = "other", "other"
				must(t, p.Reload(renamed))
				eventually(t, "the replica", func() bool { return p.Servers()[1].State == "up" })
			},
			func(p *proxy, writer *client) {
				must(t, p.Reload(r.config(t, global)))
				writer.run("BEGIN", "DO bump()")
				must(t, p.Reload(r.config(t, s)))
				writer.run("COMMIT")
			},
		} {
			p := r.start(t, s)
			app := connect(t, p.addr, as("app"))
			app.awaitReaders(m[1])
			write(p, app)
			app.expect("SELECT v FROM kv WHERE id = 7", fmt.Sprint(i+1))
		}
	})
}

func TestReplicasServeMostReads(t *testing.T) {
	eachTopology(t, func(t *testing.T, r *replicated) {
		primary := portOf(r.primary(t))
		for _, consistency := range []string{"session", "global"} {
			p := r.start(t, setup{users: appWith(consistency)})
			eventually(t, "a replica", func() bool { return connect(t, p.addr, as("app")).readers(1)[primary] == 0 })
			const clients, rounds, readsPerWrite = 4, 50, 19
			var running sync.WaitGroup
			var onPrimary atomic.Int64
			for id := range clients {
				app := connect(t, p.addr, as("app"))
				running.Go(func() {
					for range rounds {
						app.run(fmt.Sprintf("UPDATE kv SET v = v + 1 WHERE id = %d", id))
						onPrimary.Add(int64(app.readers(readsPerWrite)[primary]))
					}
				})
			}
			running.Wait()
			reads := int64(clients * rounds * readsPerWrite)
			if t.Logf("%s: the primary answered %d of %d reads", consistency, onPrimary.Load(), reads); 2*onPrimary.Load() >= reads {
				t.Fail()
			}
		}
	})
}

func TestLookupsMergeOnAReplica(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		tp := newTap(t, r.Members[1].Addr)
		p := r.start(t, setup{nodes: []string{r.Members[0].Addr + ", " + tp.addr}})
		var apps []*client
		for id := range 8 {
			apps = append(apps, connect(t, p.addr, as("app")))
			apps[id].run(fmt.Sprintf("UPDATE kv SET v = %d WHERE id = %d", 10*id, id))
		}
		eventually(t, "a merged query", func() bool {
			for id, app := range apps {
				app.send(fmt.Sprintf("SELECT v FROM kv WHERE id = %d", id))
			}
			for id, app := range apps {
				if a := app.answer(false); a.err != nil || a.rows() != fmt.Sprint(10*id) {
					t.Fatalf("lookup %d: %v", id, a)
				}
			}
			return tp.take().merged() > 0
		})
	})
}

func TestShardedReadsOnReplicasLeaveNoTrace(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		replica := r.Members[1]
		app := connect(t, r.start(t, setup{tables: twoWays, mysql: "replica_wait: 5s", nodes: []string{addresses(r.Members[:2]...), r.n2.Addr}}).addr, as("app"))
		app.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (0, 1), (1, 2), (2, 3), (3, 4)")
		app.awaitReaders(replica)
		app.expect("SELECT SUM(v) FROM t", "10")
		app.expect("SELECT a.id, b.id FROM t a JOIN t b ON a.v = b.id JOIN kv ON kv.id = a.id ORDER BY 1", "0,1; 1,2; 2,3")
		must(t, r.Sync(t.Context()))
		position := map[testbed.Flavor]string{testbed.MariaDB: "SELECT @@gtid_binlog_state", testbed.MySQL: "SELECT @@gtid_executed"}[r.flavor]
		connect(t, replica.Addr, inShop).expect(position, connect(t, r.Members[0].Addr, inShop).run(position))
	})
}
