package mysql_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/testbed"
)

// A replicated node has an empty database shop, and an ordinary account app.
type replicated struct {
	*cluster
	*testbed.Set
	group bool
}

// A group is slow to start, so tests share one.
var sharedGroup *testbed.Set

// eachReplicated runs test on a new primary with two replicas.
func eachReplicated(t *testing.T, test func(t *testing.T, r *replicated)) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		set, err := testbed.StartReplicated(t.Context(), c.flavor, 2, testbed.Options{})
		must(t, err)
		t.Cleanup(set.Stop)
		test(t, (&replicated{cluster: c, Set: set}).emptied(t))
	})
}

// eachTopology also runs it on a replication group, where MySQL is among the flavors.
func eachTopology(t *testing.T, test func(t *testing.T, r *replicated)) {
	eachReplicated(t, test)
	t.Run("group", func(t *testing.T) {
		eachFlavor(t, func(t *testing.T, c *cluster) {
			if c.mariaDB() {
				return
			}
			if sharedGroup == nil {
				var err error
				sharedGroup, err = testbed.StartGroup(context.Background(), testbed.Options{})
				must(t, err)
			}
			test(t, (&replicated{c, sharedGroup, true}).emptied(t))
		})
	})
}

func (r *replicated) emptied(t *testing.T) *replicated {
	r.exec(t, "DROP DATABASE IF EXISTS shop", "DROP DATABASE IF EXISTS _carpool", "CREATE DATABASE shop",
		"CREATE USER IF NOT EXISTS app IDENTIFIED BY 'app'", "GRANT ALL ON shop.* TO app", "USE shop",
		"CREATE TABLE kv (id INT PRIMARY KEY, v INT)", "INSERT INTO kv VALUES (0,0), (1,0), (2,0), (3,0), (4,0), (5,0), (6,0), (7,0)")
	r.addUser(t, "app", "ALL ON shop.*")
	return r
}

func (r *replicated) primary(t *testing.T) *testbed.Server {
	t.Helper()
	primary, err := r.Primary(t.Context())
	must(t, err)
	return primary
}

// replica returns the next member after the primary.
func (r *replicated) replica(t *testing.T) *testbed.Server {
	primary := r.primary(t)
	for i, member := range r.Members {
		if member == primary {
			return r.Members[(i+1)%len(r.Members)]
		}
	}
	return nil
}

// exec runs statements on the primary, and waits for the replicas to have them.
func (r *replicated) exec(t *testing.T, statements ...string) {
	t.Helper()
	must(t, r.primary(t).Exec(t.Context(), statements...))
	must(t, r.Sync(t.Context()))
}

func addresses(servers ...*testbed.Server) string {
	var all []string
	for _, server := range servers {
		all = append(all, server.Addr)
	}
	return strings.Join(all, ", ")
}

// start fills in the nodes and the user app, where s lacks them. With tables, the second node is a plain server.
func (r *replicated) start(t *testing.T, s setup) *proxy {
	if s.nodes == nil {
		if s.nodes = []string{addresses(r.Members...)}; s.tables != "" {
			s.nodes = append(s.nodes, r.n2.Addr)
		}
	}
	if s.users == "" {
		s.users = "{name: app, password: app}"
	}
	return r.proxy(t, s)
}

func appWith(consistency string) string {
	return fmt.Sprintf("{name: app, password: app, consistency: %s}", consistency)
}

func portOf(server *testbed.Server) string {
	_, port, _ := strings.Cut(server.Addr, ":")
	return port
}

// readers counts, by port, the servers that answer n reads.
func (c *client) readers(n int) map[string]int {
	c.t.Helper()
	counts := map[string]int{}
	for range n {
		counts[c.run("SELECT @@port FROM kv WHERE id = 0")]++
	}
	return counts
}

// awaitReaders waits until exactly these servers answer.
func (c *client) awaitReaders(servers ...*testbed.Server) {
	c.t.Helper()
	eventually(c.t, "reads going to "+addresses(servers...), func() bool {
		counts := c.readers(50)
		for _, server := range servers {
			if counts[portOf(server)] == 0 {
				return false
			}
		}
		return len(counts) == len(servers)
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(stallLimit); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
