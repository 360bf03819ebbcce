package check

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/testbed"
)

const password = "hunter2"

func parse(t *testing.T, yaml string) *config.MySQL {
	t.Helper()
	cfg, err := config.Parse("test.yaml", []byte("mysql: {"+yaml+"}"), nil)
	if err != nil {
		t.Fatal(err)
	}
	return cfg.MySQL
}

// expectProblems wants one warning or failure for each pattern, in order. In a
// pattern, ... stands for any text.
func expectProblems(t *testing.T, report Report, patterns ...string) {
	t.Helper()
	if strings.Contains(report.String(), password) {
		t.Errorf("the report shows a password:\n%s", report)
	}
	if len(report)-report.Count(OK) != len(patterns) {
		t.Fatalf("want %q, got:\n%s", patterns, report)
	}
	for _, finding := range report {
		if finding.Level == OK {
			continue
		}
		for part := range strings.SplitSeq(patterns[0], "...") {
			if !strings.Contains(finding.String(), part) {
				t.Errorf("want %q in %q", part, finding)
			}
		}
		patterns = patterns[1:]
	}
}

func startServer(t *testing.T, flavor testbed.Flavor) *testbed.Server {
	t.Helper()
	server, err := testbed.Start(t.Context(), flavor, testbed.Options{Args: []string{
		"--log-bin=binlog", "--server-id=1", "--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1", "--max-connections=100",
		"--max-allowed-packet=16M",
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	statements := []string{
		"CREATE DATABASE shop", "CREATE DATABASE blog",
		"CREATE TABLE shop.orders_0000 (id INT PRIMARY KEY)", "INSERT INTO shop.orders_0000 VALUES (4)",
		"CREATE TABLE shop.orders_0001 LIKE shop.orders_0000", "CREATE TABLE shop.orders_0002 LIKE shop.orders_0000",
		"CREATE TABLE shop.orders_0003 LIKE shop.orders_0000", "CREATE TABLE shop.days_2025 LIKE shop.orders_0000",
		"CREATE TABLE shop.orders (id INT PRIMARY KEY)", "CREATE TABLE blog.posts (id INT PRIMARY KEY)",
	}
	for user, grants := range map[string][]string{
		"app":     {"SELECT, INSERT, UPDATE, DELETE, CREATE TEMPORARY TABLES ON shop.*"},
		"reader":  {"SELECT, CREATE TEMPORARY TABLES ON shop.*"},
		"plain":   {"SELECT, INSERT, UPDATE, DELETE ON shop.*"},
		"keeper":  {"ALL ON `_carpool`.*", "ALL ON shop.*"},
		"mended":  nil,
		"logical": {"ALL ON shop.orders", "ALL ON blog.*"},
		"blogger": {"ALL ON blog.*"},
		"nobody":  nil,
	} {
		statements = append(statements, fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", user, password))
		for _, grant := range grants {
			statements = append(statements, fmt.Sprintf("GRANT %s TO %s", grant, user))
		}
	}
	if err := server.Exec(t.Context(), statements...); err != nil {
		t.Fatal(err)
	}
	return server
}

func TestRealServers(t *testing.T) {
	const (
		sharded  = ", tables: [{name: shop.orders, key: id, shards: 4}]"
		admin    = ", user: " + testbed.AdminUser + ", password: " + testbed.AdminPassword
		nobody   = ", user: nobody, password: " + password
		ranged   = ", tables: [{name: shop.items, key: id, by: range, shards: 2, width: 10}]"
		dated    = ", tables: [{name: shop.events, key: at, by: month}]"
		copied   = ", tables: [{name: shop.orders, by: copy}]"
		noSchema = "warning...GRANT ALL ON `_carpool`.* TO ...WITH GRANT OPTION"
		noLayout = "failure...cannot keep the stored layout...GRANT ALL ON `_carpool`.* TO ...WITH GRANT OPTION"
	)
	cases := []struct {
		name, user, node, rest string
		want                   []string
	}{
		{"all is well", "app", admin, sharded, nil},
		{"one account for both", "app", "", sharded, []string{noSchema, noLayout}},
		{"unknown user", "stranger", admin, "", []string{"failure: node n1: ...refused user stranger: Error"}},
		{"node account refused", "app", ", user: app, password: wrong", "", []string{"failure...refused the node's account app...1045"}},
		{"read-only user", "reader", admin, sharded, []string{"warning...GRANT INSERT, UPDATE, DELETE ON `shop`.* TO 'reader'@'%'"}},
		{"no grants", "nobody", admin, sharded, []string{"failure...GRANT SELECT, INSERT, UPDATE, DELETE ON `shop`.* TO 'nobody'@'%'"}},
		{"grant on the logical table", "logical", admin, sharded, []string{"failure...logical lacks SELECT"}},
		{"user of another database", "blogger", admin, sharded, []string{"warning...blogger lacks SELECT"}},
		{"user on the node's account", "stranger, backend_account: node", nobody, sharded, []string{"failure...nobody lacks SELECT", noSchema, noLayout}},
		{"shards hidden from the node", "app", nobody, sharded, []string{"warning...not merged: GRANT SELECT ON `shop`.* TO 'nobody'@'%'", noSchema, noLayout}},
		{"tables hidden from the node", "blogger", nobody, "", []string{"warning...not merged: GRANT SELECT ON `blog`.*"}},
		{"hidden but not merging", "app", nobody, sharded + ", merge_reads: off", []string{noSchema, noLayout}},
		{"no grant option", "keeper", "", dated, []string{noSchema}},
		{"no temporary tables", "plain", admin, sharded, []string{"warning...GRANT CREATE TEMPORARY TABLES ON `shop`.* TO 'plain'@'%'"}},
		{"range", "app", admin, ranged, nil},
		{"range, read-only", "reader", admin, ranged, []string{"warning...GRANT INSERT, UPDATE, DELETE ON `shop`.*"}},
		{"dated", "app", admin, dated, nil},
		{"dated, no grants", "nobody", admin, dated, []string{"failure...nobody lacks SELECT"}},
		{"dated, node cannot create", "app", "", dated, []string{noSchema, "warning...GRANT CREATE ON `shop`.* TO 'app'@'%'", noLayout}},
		{"copy", "plain", admin, copied, nil},
		{"copy, grant on the table", "logical", admin, copied, nil},
		{"copy, read-only", "reader", admin, copied, []string{"warning...GRANT INSERT, UPDATE, DELETE ON `shop`.*"}},
		{"missing database", "x, backend_account: node", admin, ", tables: [{name: gone.t, key: id, shards: 2}]", []string{"warning...CREATE DATABASE `gone`"}},
		{"key of the wrong type", "app", admin, ", tables: [{name: shop.days, key: id, by: year}]", []string{"failure...shop.days cannot be served...DATE", "failure...shop.days cannot be served"}},
		{"log out of reach", "app", admin, ", query_log: {file: /nonexistent/sql.log}", []string{"failure: mysql.query_log.file"}},
		{"large pool", "app", admin + ", max_connections: 101", "", []string{"warning...101 connections...max_connections=100"}},
	}
	flavors, err := testbed.Flavors()
	if err != nil {
		t.Fatal(err)
	}
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) {
			server := startServer(t, flavor)
			run := func(t *testing.T, address, user, node, rest string) Report {
				return Run(t.Context(), parse(t, fmt.Sprintf("users: [{password: %s, name: %s}], nodes: [{name: n1, primary: %q%s}]%s",
					password, user, address, node, rest)), nil)
			}
			for _, c := range cases {
				t.Run(c.name, func(t *testing.T) { expectProblems(t, run(t, server.Addr, c.user, c.node, c.rest), c.want...) })
			}
			t.Run("topics", func(t *testing.T) {
				cfg := parse(t, fmt.Sprintf("users: [{name: reader, password: %s}, {name: app, password: %[1]s}], nodes: [{name: n1, primary: %q%s}]", password, server.Addr, admin))
				var topics []config.Topic
				for _, user := range []string{"", "reader", "app"} {
					topics = append(topics, config.Topic{Name: "by-" + user, Sink: config.SinkTable, Table: "shop.events", User: user})
				}
				topics = append(topics, config.Topic{Name: "lost", Sink: config.SinkTable, Table: "gone.events"})
				expectProblems(t, Run(t.Context(), cfg, &config.Ingest{Topics: topics, MaxFrame: 1 << 20}),
					"warning...topic lost...CREATE DATABASE `gone`", "failure...by-reader: GRANT INSERT, CREATE ON `shop`.*", "warning...by-app: GRANT CREATE ON")
			})
			t.Run("large events", func(t *testing.T) {
				cfg := parse(t, fmt.Sprintf("max_packet: 32MiB, users: [{name: app, password: %s}], nodes: [{name: n1, primary: %q%s}, {name: n2, primary: %q%[3]s}]",
					password, server.Addr, admin, "unix:"+server.Socket))
				ingest := &config.Ingest{MaxFrame: 16 << 20, Topics: []config.Topic{{Name: "t", Sink: config.SinkDiscard}}}
				expectProblems(t, Run(t.Context(), cfg, ingest))
				ingest.Topics[0].Sink, ingest.Topics[0].Table = config.SinkTable, "shop.events"
				expectProblems(t, Run(t.Context(), cfg, ingest), "warning: mysql.max_packet...34603008", "warning: node n1: max_allowed_packet=16777216...34603008")
			})
			t.Run("unix socket", func(t *testing.T) { expectProblems(t, run(t, "unix:"+server.Socket, "app", admin, sharded)) })
			t.Run("the grants mend", func(t *testing.T) {
				const node = ", user: mended, password: " + password
				for _, finding := range run(t, server.Addr, "plain", node, dated) {
					if _, grant, ok := strings.Cut(finding.Message, ": GRANT "); ok {
						if err := server.Exec(t.Context(), "GRANT "+grant); err != nil {
							t.Fatal(err)
						}
					}
				}
				expectProblems(t, run(t, server.Addr, "plain", node, dated))
			})
			t.Run("probes change nothing", func(t *testing.T) {
				var rows int
				const made = "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema IN ('shop', '_carpool')"
				if err := server.DB().QueryRowContext(t.Context(), made).Scan(&rows); err != nil || rows != 6 {
					t.Errorf("%d tables, error %v", rows, err)
				}
				if err := server.DB().QueryRowContext(t.Context(), "SELECT COUNT(*) FROM shop.orders_0000 WHERE id = 4").Scan(&rows); err != nil || rows != 1 {
					t.Errorf("%d rows, error %v", rows, err)
				}
			})
			t.Run("durability", func(t *testing.T) {
				if err := server.Exec(t.Context(), "SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 2"); err != nil {
					t.Fatal(err)
				}
				expectProblems(t, run(t, server.Addr, "app", admin, ""), "warning...sync_binlog=0", "warning...innodb_flush_log_at_trx_commit=2")
			})
		})
	}
}

func TestUnreachableNodes(t *testing.T) {
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	report := Run(t.Context(), parse(t, fmt.Sprintf(
		"users: [{name: app, password: %s}], nodes: [{name: gone, primary: 'unix:%s/s'}, {name: mute, primary: %q, connect_timeout: 50ms}]",
		password, t.TempDir(), silent.Addr())), nil)
	expectProblems(t, report, "failure: node gone: ...unreachable", "failure: node mute: ...unreachable: no login within connect_timeout (50ms)")
}

func TestNodesOnOneServerShareItsLimit(t *testing.T) {
	cfg := parse(t, "users: [{name: app, password: pw}], nodes: [{name: a, primary: db}, {name: b, primary: x, replicas: [{address: db}]}, {name: c, primary: other}]")
	for i, want := range [][]string{{"128 connections"}, nil, nil} {
		c := nodeCheck{cfg: cfg, node: cfg.Nodes[i]}
		c.judgeSettings(&server{address: c.node.Primary, globals: map[string]string{"innodb_flush_log_at_trx_commit": "1", "max_connections": "100"}})
		expectProblems(t, c.report, want...)
	}
}

func TestCompareReleases(t *testing.T) {
	nodes := []config.Node{{Name: "a"}, {Name: "b"}, {Name: "unreached"}}
	compare := func(a, b string) Report {
		return compareReleases(nodes, map[string]string{"a": releaseOf(a), "b": releaseOf(b)})
	}
	expectProblems(t, compare("10.11.6-MariaDB-log", "10.11.6-MariaDB-0+deb12u1"))
	expectProblems(t, compare("10.11.6-MariaDB", "8.4.2"), "warning...a is MariaDB 10.11.6, b is MySQL 8.4.2")
	expectProblems(t, compare("8.0.36-log", "8.4.2"), "warning...a is MySQL 8.0.36, b is MySQL 8.4.2")
}

func TestTheDefaultNodeHoldsTheModel(t *testing.T) {
	cfg := parse(t, "users: [{name: app, password: pw}], nodes: [{name: a, primary: a}, {name: b, primary: b}, {name: c, primary: c}],"+
		"tables: [{name: d.t, key: k, shards: 3, nodes: [b]}]")
	for i, want := range [][]string{{"_cp_t"}, {"t_0000", "t_0002"}, nil} {
		c := nodeCheck{cfg: cfg, node: cfg.Nodes[i]}
		if got := c.sampleTables(cfg.Tables[0]); !slices.Equal(got, want) {
			t.Errorf("node %s: got %q, want %q", c.node.Name, got, want)
		}
	}
}

func TestOwnsSchema(t *testing.T) {
	for grants, want := range map[string]bool{
		"GRANT ALL PRIVILEGES ON `\\_carpool`.* TO `a`@`%` WITH GRANT OPTION":                                          true,
		"GRANT ALL PRIVILEGES ON `%`.* TO `a`@`%` WITH GRANT OPTION":                                                   true,
		"GRANT ALL PRIVILEGES ON *.* TO `a`@`%`\nGRANT USAGE ON `_carpool`.* TO `a`@`%` WITH GRANT OPTION":             true,
		"GRANT ALL PRIVILEGES ON `carpool`.* TO `a`@`%` WITH GRANT OPTION":                                             false,
		"GRANT SELECT, EXECUTE ON `_carpool`.* TO `a`@`%` WITH GRANT OPTION":                                           false,
		"GRANT ALL PRIVILEGES ON *.* TO `a`@`%` WITH GRANT OPTION\nREVOKE INSERT, UPDATE ON `_carpool`.* FROM `a`@`%`": false,
	} {
		if got := ownsSchema(strings.Split(grants, "\n")); got != want {
			t.Errorf("%s: got %v", grants, got)
		}
	}
}
