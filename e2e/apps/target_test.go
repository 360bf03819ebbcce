package apps

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

// The applications' account has privileges on their databases and nothing else.
const (
	appUser     = "app"
	appPassword = "app-secret"
)

const poolSize = 4

// A target is what a client connects to: a plain server, or a proxy.
type target struct {
	name     string // for messages
	addr     string
	database string
	servers  []*testbed.Server // those that hold the data
}

func (to target) use(database string) target {
	to.database = database
	return to
}

func startPlain(t *testing.T, flavor testbed.Flavor, databases []string) target {
	server := startServer(t, flavor, databases)
	return target{name: "a plain server", addr: server.Addr, servers: []*testbed.Server{server}}
}

func startProxied(t *testing.T, flavor testbed.Flavor, layout layout, databases []string) target {
	var nodes []*testbed.Server
	for range layout.nodes {
		nodes = append(nodes, startServer(t, flavor, databases))
	}
	proxy := harness.StartProxy(t, harness.Carpool, proxyConfig(layout, nodes, databases))
	return target{name: "the proxy", addr: proxy.Addr, servers: nodes}
}

func startServer(t *testing.T, flavor testbed.Flavor, databases []string, args ...string) *testbed.Server {
	server, err := testbed.Start(t.Context(), flavor, testbed.Options{Args: args})
	must(t, err)
	t.Cleanup(server.Stop)
	setup := []string{fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", appUser, appPassword)}
	for _, name := range databases {
		setup = append(setup, "CREATE DATABASE "+name, fmt.Sprintf("GRANT ALL ON %s.* TO %s", name, appUser))
	}
	must(t, server.Exec(t.Context(), setup...))
	// An account's first login to MySQL needs TLS or RSA, which not every client is set up for.
	must(t, connect(t, server.Addr, "").PingContext(t.Context()))
	return server
}

// connect opens a pool as the applications' account. options is the query part of a DSN.
func connect(t *testing.T, addr, options string) *sql.DB {
	db, err := sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/?%s", appUser, appPassword, addr, options))
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func proxyConfig(layout layout, nodes []*testbed.Server, databases []string) []byte {
	config := fmt.Appendf(nil, "network: {loops: 2}\nmysql:\n  listen: 127.0.0.1:0\n  users: [{name: %s, password: %s}]\n  nodes:\n",
		appUser, appPassword)
	for i, node := range nodes {
		config = fmt.Appendf(config, "    - {name: n%d, primary: %q, user: %s, password: %s, max_connections: %d}\n",
			i+1, node.Addr, testbed.AdminUser, testbed.AdminPassword, poolSize)
	}
	if layout.shards > 0 {
		config = append(config, "  tables:\n"...)
		for _, name := range databases {
			config = fmt.Appendf(config, "    - {name: %s.%s, key: id, by: hash, shards: %d}\n", name, mainTable, layout.shards)
		}
	}
	return config
}
