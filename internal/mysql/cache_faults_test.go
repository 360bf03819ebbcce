package mysql_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/status"
	"github.com/carpooldb/carpool/internal/testbed"
)

func (p *proxy) awaitCacheProblem(t *testing.T, words string) {
	t.Helper()
	eventually(t, words, func() bool {
		row := p.Cache()[0]
		return row.State == status.Down && strings.Contains(row.Reason, words)
	})
}

func TestCacheIsBypassedWithoutAStream(t *testing.T) {
	eachLogged(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), cacheTables...))
		tp := newTap(t, c.n1.Addr)
		s := setup{mysql: withCache, nodes: []string{tp.addr}, network: oneLoop}
		p := c.proxy(t, s)
		reader := p.cachedClient(t, c.n1.Addr, inShop)
		for name, fault := range map[string]func(){
			"a stream that is behind": func() { tp.stallStreams(true) },
			"a cut":                   tp.cut,
			"a reload":                func() { must(t, p.Reload(c.config(t, s))) },
			"a reset of the binlog": func() {
				reader.direct.query("RESET MASTER") // Some releases refuse this while there is a stream.
				reader.direct.query("RESET BINARY LOGS AND GTIDS")
			},
		} {
			t.Log(name)
			reader.direct.run("FLUSH BINARY LOGS")
			reader.warm(lookup{sql: kv1})
			fault()
			for range 5 {
				reader.direct.run("UPDATE kv SET v = v + 1")
				reader.check(lookup{sql: kv1})
				reader.check(lookup{sql: kv1})
			}
			tp.stallStreams(false)
		}
		reader.warm(lookup{sql: kv1})
	})
}

// An overloaded server is slow to answer checks, but no quicker to answer the reads, and it needs the cache most.
func TestCacheKeepsHittingOnASlowServer(t *testing.T) {
	eachLogged(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), cacheTables...))
		tp := newTap(t, c.n1.Addr)
		p := c.proxy(t, setup{mysql: withCache, nodes: []string{tp.addr}, network: oneLoop})
		reader := p.cachedClient(t, c.n1.Addr, inShop)
		reader.warm(lookup{sql: kv1})
		tp.latency.Store(int64(15 * time.Millisecond))
		hitsInARow := 0
		eventually(t, "a run of hits", func() bool {
			hitsInARow++
			if _, isHit := reader.check(lookup{sql: kv1}); !isHit {
				hitsInARow = 0
			}
			return hitsInARow == 20
		})
	})
}

func TestCacheCoversAnXATransactionFromBeforeItsStream(t *testing.T) {
	eachLogged(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), cacheTables...))
		writer := connect(t, c.n1.Addr, inShop)
		writer.run("XA START 'early'", "UPDATE kv SET v = 11", "XA END 'early'", "XA PREPARE 'early'")
		reader := c.proxy(t, setup{mysql: withCache}).cachedClient(t, c.n1.Addr, inShop)
		reader.warm(lookup{sql: kv1})
		writer.run("XA COMMIT 'early'")
		reader.expect(kv1, "11")
	})
}

func TestCacheNamesWhatAServerLacks(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		c.proxy(t, setup{mysql: withCache}).awaitCacheProblem(t, "log_bin")
	})
	eachLogged(t, func(t *testing.T, c *cluster) {
		must(t, c.n1.Exec(t.Context(), cacheTables...))
		c.addUser(t, "meek", "SELECT ON shop.*")
		p := c.proxy(t, setup{mysql: withCache, node: "user: meek, password: meek"})
		p.awaitCacheProblem(t, "privilege")
		reader := p.cachedClient(t, c.n1.Addr, inShop)
		reader.awaitReason(kv1, "binlog is not being followed")
		reader.expect(kv1, "10")

		// This account cannot see triggers, so any statement in the binlog may have changed any table.
		reader.direct.run("CREATE TABLE fires (id INT)", "CREATE TRIGGER hidden AFTER INSERT ON fires FOR EACH ROW UPDATE kv SET v = v + 1",
			"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO meek", "SET binlog_format = STATEMENT")
		for range 3 {
			reader.warm(lookup{sql: kv1})
			reader.direct.run("INSERT INTO fires VALUES (1)")
		}
		reader.check(lookup{sql: kv1})

		// Nor can it see what a cascade from another database starts from.
		reader.direct.run("DROP DATABASE IF EXISTS annex", "CREATE DATABASE annex", "CREATE TABLE annex.parent (id INT PRIMARY KEY)",
			"CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES annex.parent (id) ON DELETE CASCADE)")
		reader.awaitReason("SELECT * FROM child", "cannot read a table")
		reader.direct.run("DROP TABLE child", "DROP DATABASE annex")
	})
}

func TestCacheFollowsAFailover(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		set, err := testbed.StartReplicated(t.Context(), c.flavor, 1, testbed.Options{})
		must(t, err)
		t.Cleanup(set.Stop)
		r := (&replicated{cluster: c, Set: set}).emptied(t)
		p := r.start(t, setup{mysql: withCache, users: appWith("eventual"), node: "max_lag: 1s"})
		first, second := set.Members[0], set.Members[1]

		// The replica answers the misses, and must have every write for that, whatever the user's consistency.
		reader := p.cachedClient(t, first.Addr, as("app"))
		for n := range 20 {
			reader.direct.run(fmt.Sprint("UPDATE kv SET v = ", n))
			eventually(t, "a hit", func() bool {
				before := p.Totals().CacheHits
				got := reader.run(kv1)
				isHit := p.Totals().CacheHits > before
				if isHit && got != fmt.Sprint(n) {
					t.Fatalf("a hit gave %s after %d was written", got, n)
				}
				return isHit
			})
		}

		must(t, set.Sync(t.Context()))
		first.Kill()
		must(t, set.Promote(t.Context(), second))
		reader = p.cachedClient(t, second.Addr, as("app"))
		reader.direct.run("UPDATE kv SET v = 100")
		reader.warm(lookup{sql: kv1})
		if row := p.Cache()[0]; row.Address != second.Addr {
			t.Errorf("the cache follows %+v", row)
		}
	})
}

// A read that the cache turns away may use a replica that is behind. A fill must not take that read's answer for its own.
func TestCacheIsNotFilledByAnotherClientsEventualRead(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		set, err := testbed.StartReplicated(t.Context(), c.flavor, 1, testbed.Options{})
		must(t, err)
		t.Cleanup(set.Stop)
		r := (&replicated{cluster: c, Set: set}).emptied(t)
		p := r.start(t, setup{mysql: withCache, users: appWith("eventual"), node: "max_lag: 3s", network: oneLoop})
		const sum = "SELECT MAX(a.v + b.id * c.id * d.id * 0) FROM kv a, kv b, kv c, kv d" // This takes a while.
		reader := p.cachedClient(t, set.Members[0].Addr, as("app"))
		reader.warm(lookup{sql: sum})
		var clients []*client
		for range 12 {
			clients = append(clients, connect(t, p.addr, as("app")))
		}

		// The replica cannot apply a write while its row is locked.
		connect(t, set.Members[1].Addr, inShop).run("BEGIN", "SELECT * FROM kv LOCK IN SHARE MODE")
		for n := 1; n <= 30; n++ {
			var reading sync.WaitGroup
			for _, one := range clients {
				reading.Go(func() {
					for range 40 {
						one.query(sum)
					}
				})
			}
			// The cache turns reads away while the writes go on, and begins a fill among those reads.
			for range 5 {
				reader.direct.run(fmt.Sprint("UPDATE kv SET v = ", n, ", id = IF(id = 1, 9, 1) WHERE id IN (1, 9)"))
			}
			reading.Wait()
			before := p.Totals().CacheHits
			got := reader.run(sum)
			if p.Totals().CacheHits > before && got != fmt.Sprint(n) {
				t.Fatalf("a hit gave %s after %d was written", got, n)
			}
		}
		if n := p.Totals().CacheMismatches; n > 0 {
			t.Errorf("%d mismatches", n)
		}
	})
}

func TestCacheFollowsAServerWithTLSAndFoldedNames(t *testing.T) {
	dir := t.TempDir()
	writeCertificate(t, dir, "server")
	eachFlavor(t, func(t *testing.T, c *cluster) {
		flags := append(testbed.BinlogFlags(c.flavor), "--lower-case-table-names=1", "--ssl-cert="+dir+"/server.pem", "--ssl-key="+dir+"/server.key")
		server, err := testbed.Start(t.Context(), c.flavor, testbed.Options{Args: flags})
		must(t, err)
		t.Cleanup(server.Stop)
		must(t, server.Exec(t.Context(), "CREATE DATABASE Shop", "CREATE TABLE Shop.KV (Id INT PRIMARY KEY, v LONGTEXT) PARTITION BY HASH (id) PARTITIONS 2",
			"INSERT INTO Shop.KV VALUES (1, ''), (2, '')"))
		p := c.proxy(t, setup{dir: dir, mysql: withCache, nodes: []string{server.Addr}, node: "tls: {ca: server.pem}"})
		reader := p.cachedClient(t, server.Addr, inShop)
		const changed, kept = "SELECT LENGTH(v) FROM SHOP.Kv WHERE id = 1", "SELECT LENGTH(v) FROM SHOP.Kv WHERE id = 2"
		reader.warm(lookup{sql: changed})
		reader.warm(lookup{sql: kept})
		reader.direct.run("UPDATE kV SET v = REPEAT('a', 100000) WHERE id = 1")
		reader.expect(changed, "100000")
		if !reader.isKept(kept) {
			t.Error("the other row was dropped")
		}
	})
}
