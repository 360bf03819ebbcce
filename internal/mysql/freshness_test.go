package mysql_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/check"
	"github.com/carpooldb/carpool/internal/netloop"
)

func TestByDefaultAReadSeesEveryonesWrites(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		primary, replica := r.Members[0], r.Members[1]
		s := setup{nodes: []string{addresses(primary, replica)}, node: "max_lag: 1h", network: netloop.Options{Loops: 2}}
		p := r.start(t, s)
		reader := connect(t, p.addr, as("app"))
		writers := map[string]*client{
			"another client": connect(t, p.addr, as("app")),
			"another user":   connect(t, p.addr, inShop),
			"another proxy":  connect(t, r.start(t, s).addr, as("app")),
			"a direct one":   connect(t, primary.Addr, inShop),
		}
		v := 0
		for _, delay := range []time.Duration{0, time.Hour} {
			for name, writer := range writers {
				must(t, r.Delay(t.Context(), replica, 0))
				reader.awaitReaders(replica)
				must(t, r.Delay(t.Context(), replica, delay))
				reader.awaitReaders(replica)
				for range 25 {
					v++
					writer.run(fmt.Sprintf("UPDATE kv SET v = %d WHERE id = 1", v))
					for _, one := range []*client{reader, connect(t, p.addr, as("app"))} {
						if got := one.run("SELECT v FROM kv WHERE id = 1"); got != fmt.Sprint(v) {
							t.Fatalf("after a write of %d by %s, a read gave %s", v, name, got)
						}
					}
				}
			}
		}
	})
}

// A read that waited for this replica would wait for five seconds, and then be answered by it.
func TestThePrimaryAnswersWhileAReplicaIsSlow(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		primary, replica := r.Members[0], r.Members[1]
		must(t, r.Delay(t.Context(), replica, 2*time.Second))
		app := connect(t, r.start(t, setup{nodes: []string{addresses(primary, replica)}, mysql: "replica_wait: 5s", node: "max_lag: 1h"}).addr, as("app"))
		app.awaitReaders(replica)
		connect(t, primary.Addr, inShop).run("UPDATE kv SET v = 9")
		app.expect("SELECT v, @@port FROM kv WHERE id = 1", "9,"+portOf(primary))
		app.awaitReaders(replica)
	})
}

func TestEachConnectionIsJudgedByTheServerItReached(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		primary, quick, slow := r.Members[0], r.Members[1], r.Members[2]
		must(t, r.Delay(t.Context(), slow, time.Hour))
		for _, consistency := range []string{"global", "session"} {
			// The health check and the first catch-up round reach the quick replica. Most clients' connections do not.
			balancer := newTap(t, quick.Addr, quick.Addr, slow.Addr, slow.Addr, slow.Addr, primary.Addr)
			p := r.start(t, setup{nodes: []string{primary.Addr + ", " + balancer.addr}, users: appWith(consistency), node: "max_lag: 1h"})
			var running sync.WaitGroup
			for id := range 8 {
				app := connect(t, p.addr, as("app"))
				running.Go(func() {
					for v := range 30 {
						app.run(fmt.Sprintf("UPDATE kv SET v = %d WHERE id = %d", v, id))
						app.expect(fmt.Sprintf("SELECT v FROM kv WHERE id = %d", id), fmt.Sprint(v))
						app.expect(fmt.Sprintf("SELECT MAX(v) FROM kv WHERE id BETWEEN %d AND %[1]d", id), fmt.Sprint(v))
					}
				})
			}
			running.Wait()
			idle := connect(t, p.addr, as("app"))
			eventually(t, "a read through the balancer", func() bool { return idle.readers(1) != nil && balancer.logins("app") > 0 })
		}

		// Even a client that needs no write is kept from a server that is further behind than max_lag.
		balancer := newTap(t, quick.Addr, slow.Addr, slow.Addr)
		app := connect(t, r.start(t, setup{nodes: []string{primary.Addr + ", " + balancer.addr}, users: appWith("eventual")}).addr, as("app"))
		eventually(t, "a read on the quick replica", func() bool {
			counts := app.readers(1)
			if counts[portOf(slow)] > 0 {
				t.Fatal("the slow replica answered")
			}
			return counts[portOf(quick)] > 0
		})
	})
}

func TestABalancerThatLeadsToThePrimaryIsNoRival(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		primary := r.Members[0]
		s := setup{nodes: []string{primary.Addr + ", " + newTap(t, primary.Addr).addr}, mysql: "failover_timeout: 0s"}
		connect(t, r.start(t, s).addr, as("app")).run("UPDATE kv SET v = 1")
		if report := check.Run(t.Context(), r.config(t, s), nil); report.Count(check.Failure) > 0 {
			t.Error(report)
		}
	})
}

// Between the writes the node is idle, so batches are sent before the primary's position is known.
func TestMergedLookupsOnAnIdleReplicaSeeTheNextWrite(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		primary, replica := r.Members[0], r.Members[1]
		tp := newTap(t, replica.Addr)
		p := r.start(t, setup{nodes: []string{primary.Addr + ", " + tp.addr}, mysql: "replica_wait: 5s"})
		var apps []*client
		for range 8 {
			apps = append(apps, connect(t, p.addr, as("app")))
		}
		lookUp := func(want int) {
			for id, app := range apps {
				app.send(fmt.Sprintf("SELECT v FROM kv WHERE id = %d", id))
			}
			for _, app := range apps {
				if a := app.answer(false); a.err != nil || a.rows() != fmt.Sprint(want) {
					t.Fatalf("after a write of %d: %v", want, a)
				}
			}
		}
		writer := connect(t, primary.Addr, inShop)
		for v := range 6 {
			for range 20 {
				lookUp(v)
			}
			must(t, replica.Exec(t.Context(), "STOP REPLICA SQL_THREAD"))
			writer.run("UPDATE kv SET v = v + 1")
			restarted := make(chan error)
			time.AfterFunc(20*time.Millisecond, func() { restarted <- replica.Exec(t.Context(), "START REPLICA SQL_THREAD") })
			lookUp(v + 1)
			must(t, <-restarted)
		}
		if tp.take().merged() == 0 {
			t.Error("no lookups were merged on the replica")
		}
	})
}

func TestAReplicaThatIsRemovedMidLookupMustStillHaveTheWrite(t *testing.T) {
	eachReplicated(t, func(t *testing.T, r *replicated) {
		primary, replica := r.Members[0], r.Members[1]
		must(t, r.Delay(t.Context(), replica, time.Hour))
		s := setup{nodes: []string{addresses(primary, replica)}, node: "max_lag: 1h, max_connections: 1", users: appWith("global")}
		p := r.start(t, s)
		busy, app := connect(t, p.addr, as("app")), connect(t, p.addr, as("app"))
		app.awaitReaders(replica)
		busy.send("SELECT SLEEP(0.5)")
		connect(t, replica.Addr, inShop).await("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE 'SELECT SLEEP%'", "1")
		app.run("UPDATE kv SET v = 77 WHERE id = 1")
		app.send("SELECT v FROM kv WHERE id = 1")
		eventually(t, "the lookup to wait", func() bool { return p.Pools()[1].Waiting > 0 || p.Pools()[1].InUse == 0 })
		s.nodes = []string{primary.Addr}
		must(t, p.Reload(r.config(t, s)))
		if a := app.answer(false); a.err != nil || a.rows() != "77" {
			t.Errorf("got %v", a)
		}
	})
}
