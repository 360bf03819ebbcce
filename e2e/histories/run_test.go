package histories

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

var (
	runTime = flag.Duration("for", 8*time.Second, "how long each test makes histories")
	seed    = flag.Uint64("seed", 1, "chooses the transactions, but not their timing")
	program = flag.String("carpool", "", "test this `program`, given by its absolute path, instead of a build of the checkout")
)

const (
	clientCount = 6
	// A history is short and has rows of its own, so neither the lists nor the cost of checking grow with the run.
	transactionsPerClient = 20
	// historyTimeout bounds one history. Only a hang comes near it.
	historyTimeout = 2 * time.Minute

	database = "lists"
	// The clients' account has privileges on that database and nothing else.
	appUser     = "app"
	appPassword = "app-secret"
)

var must = harness.Must

func TestMain(m *testing.M) { harness.Main(m) }

// TestOneServer shows that the checker asks for nothing that InnoDB itself does not give.
// All keys are on one node here, so none of a cluster's exceptions apply.
func TestOneServer(t *testing.T) {
	t.Parallel()
	harness.EachFlavor(t, func(t *testing.T, flavor testbed.Flavor) {
		server, err := testbed.Start(t.Context(), flavor, testbed.Options{})
		must(t, err)
		t.Cleanup(server.Stop)
		addDatabase(t, server)
		target{pools: []*sql.DB{connect(t, server.Addr)}}.test(t)
	})
}

// TestCluster uses two proxies and two nodes, each of which is a primary and a replica.
func TestCluster(t *testing.T) {
	t.Parallel()
	harness.EachFlavor(t, func(t *testing.T, flavor testbed.Flavor) {
		config := fmt.Appendf(nil, clusterConfig, appUser, appPassword, database, shardedTable, shardCount, copiedTable)
		for _, name := range []string{"n1", "n2"} {
			set, err := testbed.StartReplicated(t.Context(), flavor, 1, testbed.Options{})
			must(t, err)
			t.Cleanup(set.Stop)
			addDatabase(t, set.Members[0])
			must(t, set.Sync(t.Context()))
			config = fmt.Appendf(config, "    - {name: %s, primary: %q, replicas: [%q], user: %s, password: %s}\n",
				name, set.Members[0].Addr, set.Members[1].Addr, testbed.AdminUser, testbed.AdminPassword)
		}
		carpool := harness.Carpool
		if *program != "" {
			carpool = func(*testing.T) string { return *program }
		}
		cluster := target{clustered: true}
		for range 2 {
			proxy := harness.StartProxy(t, carpool, config)
			cluster.pools = append(cluster.pools, connect(t, proxy.Addr))
		}
		cluster.test(t)
	})
}

const clusterConfig = `network: {loops: 2}
mysql:
  listen: 127.0.0.1:0
  cross_node_lock_wait: 1s
  users: [{name: %s, password: %s, consistency: global}]
  tables:
    - {name: %[3]s.%[4]s, key: id, shards: %[5]d}
    - {name: %[3]s.%[6]s, by: copy}
  nodes:
`

func addDatabase(t *testing.T, server *testbed.Server) {
	must(t, server.Exec(t.Context(),
		"CREATE DATABASE "+database,
		fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", appUser, appPassword),
		fmt.Sprintf("GRANT ALL ON %s.* TO %s", database, appUser)))
}

func connect(t *testing.T, addr string) *sql.DB {
	db, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/%s", appUser, appPassword, addr, database))
	must(t, err)
	db.SetMaxIdleConns(clientCount)
	t.Cleanup(func() { db.Close() })
	return db
}

// A target is a server, or the proxies of a cluster.
type target struct {
	pools     []*sql.DB
	clustered bool
}

// test records and checks histories until the time is up. It prints the first anomaly of each kind in full.
func (to target) test(t *testing.T) {
	for _, table := range tables {
		_, err := to.pools[0].ExecContext(t.Context(), "CREATE TABLE "+table+" (id BIGINT PRIMARY KEY, items VARCHAR(2000) NOT NULL)")
		must(t, err)
	}
	committed := map[mode]int{}
	conflicts := map[uint16]int{}
	found := map[anomalyKind]int{}
	deadline := time.Now().Add(*runTime)
	nth := 0
	for ; nth == 0 || time.Now().Before(deadline); nth++ {
		h := to.record(t, nth, conflicts)
		for _, tx := range h.transactions {
			if tx.committed {
				committed[tx.mode]++
			}
		}
		for _, a := range check(h) {
			found[a.kind]++
			if found[a.kind] == 1 {
				t.Errorf("history %d of seed %d: %s", nth, *seed, a.describe())
			}
		}
	}
	total := nth * clientCount * transactionsPerClient
	t.Logf("%d transactions; committed: %v; rolled back, by error code: %v; anomalies: %v", total, committed, conflicts, found)
	// A target that refuses every transaction gives no wrong answer either.
	for _, m := range modes {
		if committed[m] == 0 {
			t.Errorf("no transaction committed in mode %s", m)
		}
	}
}

func (a anomaly) describe() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n", a.kind, a.detail)
	for _, tx := range a.involved {
		text.WriteString(tx.describe())
	}
	return text.String()
}

// record runs the nth history, and adds to the count of conflicts.
func (to target) record(t *testing.T, nth int, conflicts map[uint16]int) history {
	ctx, cancel := context.WithTimeout(t.Context(), historyTimeout)
	defer cancel()
	keys := keysOf(nth, to.clustered)
	must(t, insertRows(ctx, to.pools[0], keys))

	g := &generator{random: rand.New(rand.NewPCG(*seed, uint64(nth))), keys: keys}
	h := history{final: map[key][]int{}}
	for range clientCount * transactionsPerClient {
		h.transactions = append(h.transactions, g.transaction())
	}
	start := time.Now()
	clients := make([]*client, clientCount)
	for i := range clients {
		conn, err := to.pools[i%len(to.pools)].Conn(ctx)
		must(t, err)
		defer conn.Close()
		clients[i] = &client{conn: conn, start: start, conflicts: map[uint16]int{}}
	}
	must(t, runClients(ctx, clients, h.transactions))
	for _, c := range clients {
		for code, count := range c.conflicts {
			conflicts[code] += count
		}
	}

	// A locking read goes to the primary, and waits for any commit that is still under way.
	for _, table := range tables {
		own := inTable(table, keys)
		observed, err := clients[0].read(ctx, selectByUnion(own)+" FOR UPDATE", own)
		must(t, err)
		for _, o := range observed {
			h.final[o.key] = o.list
		}
	}
	return h
}

func insertRows(ctx context.Context, db *sql.DB, keys []key) error {
	for _, table := range tables {
		var rows []string
		for _, k := range inTable(table, keys) {
			rows = append(rows, fmt.Sprintf("(%d, '')", k.id))
		}
		_, err := db.ExecContext(ctx, "INSERT INTO "+table+" (id, items) VALUES "+strings.Join(rows, ", "))
		if err != nil {
			return err
		}
	}
	return nil
}

// runClients gives each client an equal share of the transactions. The first error stops them all.
func runClients(ctx context.Context, clients []*client, transactions []*transaction) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	errs := make([]error, len(clients))
	var running sync.WaitGroup
	for i, c := range clients {
		running.Go(func() {
			for next := i; next < len(transactions); next += len(clients) {
				err := c.run(ctx, transactions[next])
				if err == nil {
					continue
				}
				if !errors.Is(err, context.Canceled) {
					errs[i] = err
				}
				stop()
				return
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}
