package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/testbed"
)

var durable = []string{"--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"}

// A rig is a replicated node with the accounts keeper, for the node, and app.
type rig struct {
	*testbed.Set
	t *testing.T
}

func newRig(t *testing.T, set *testbed.Set, err error) rig {
	t.Helper()
	r := rig{set, t}
	r.must(err)
	t.Cleanup(set.Stop)
	r.replicate("CREATE DATABASE shop", "CREATE USER keeper IDENTIFIED BY '"+password+"'", "CREATE USER app IDENTIFIED BY '"+password+"'",
		"GRANT ALL ON shop.* TO keeper, app", "GRANT ALL ON `_carpool`.* TO keeper WITH GRANT OPTION")
	return r
}

func (r rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) exec(s *testbed.Server, statements ...string) {
	r.t.Helper()
	r.must(s.Exec(r.t.Context(), statements...))
}

func (r rig) replicate(statements ...string) {
	r.t.Helper()
	primary, err := r.Primary(r.t.Context())
	r.must(err)
	r.exec(primary, statements...)
	r.must(r.Sync(r.t.Context()))
}

func (r rig) node(name string) string {
	var replicas []string
	for _, s := range r.Members[1:] {
		replicas = append(replicas, fmt.Sprintf("{address: %q}", s.Addr))
	}
	return fmt.Sprintf("{name: %s, primary: %q, replicas: [%s], max_lag: 300ms, user: keeper, password: %s}",
		name, r.Members[0].Addr, strings.Join(replicas, ", "), password)
}

func (r rig) run(nodes string) Report {
	return Run(r.t.Context(), parse(r.t, fmt.Sprintf("users: [{name: app, password: %s}], %s", password, nodes)), nil)
}

func (r rig) expect(patterns ...string) Report {
	r.t.Helper()
	report := r.run("nodes: [" + r.node("n1") + "]")
	expectProblems(r.t, report, patterns...)
	return report
}

func (r rig) expectOK(message string) {
	r.t.Helper()
	if report := r.expect(); !slices.Contains(report, Finding{OK, "n1", message}) {
		r.t.Errorf("want %q in:\n%s", message, report)
	}
}

// mend runs the statements that a report ends its findings with.
func (r rig) mend(report Report) {
	r.t.Helper()
	for _, finding := range report {
		for _, verb := range []string{"GRANT ", "REVOKE "} {
			if _, rest, ok := strings.Cut(finding.Message, ": "+verb); ok {
				r.replicate(verb + rest)
			}
		}
	}
}

func TestReplicas(t *testing.T) {
	flavors, err := testbed.Flavors()
	if err != nil {
		t.Fatal(err)
	}
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) { testReplicas(t, flavor) })
	}
}

func testReplicas(t *testing.T, flavor testbed.Flavor) {
	args := []string{"--rpl-semi-sync-slave-enabled=ON"}
	semiSync, privilege := "rpl_semi_sync_master_enabled", "SLAVE MONITOR"
	if flavor == testbed.MySQL {
		args = []string{"--plugin-load-add=semisync_source.so", "--plugin-load-add=semisync_replica.so", "--rpl-semi-sync-replica-enabled=ON", "--performance-schema=ON"}
		semiSync, privilege = "rpl_semi_sync_source_enabled", "REPLICATION CLIENT"
	}
	set, err := testbed.StartReplicated(t.Context(), flavor, 1, testbed.Options{Args: slices.Concat(durable, args)})
	r := newRig(t, set, err)
	a, b := r.Members[0], r.Members[1]

	denied := "...GRANT " + privilege + " ON *.* TO 'keeper'@'%'"
	r.mend(r.expect("warning..."+a.Addr+denied, "warning..."+b.Addr+denied, "warning..."+a.Addr+" commits without..."+semiSync))

	// From here on, the file's primary is the replica.
	r.must(r.Switchover(t.Context(), b))
	r.exec(b, "SET GLOBAL "+semiSync+" = ON")
	r.replicate("CREATE TABLE shop.t (id INT PRIMARY KEY)")
	waitPoint := "SET GLOBAL " + strings.Replace(semiSync, "enabled", "wait_point", 1)
	r.exec(b, waitPoint+" = AFTER_COMMIT")
	r.expect("warning..." + waitPoint + " = AFTER_SYNC")
	r.exec(b, waitPoint+" = AFTER_SYNC")
	r.expectOK(b.Addr + " is the primary")
	r.expectOK("replica " + a.Addr + " is replicating, within max_lag")

	sharded := "nodes: [" + r.node("n1") + ", " + r.node("n2") + "], tables: [{name: shop.orders, key: id, shards: 2}]"
	mendBothNodes := func(problems ...string) {
		report := r.run(sharded)
		expectProblems(t, report, slices.Repeat(problems, 2)...)
		r.mend(report)
	}
	if flavor == testbed.MySQL {
		const recovery = "failure...GRANT XA_RECOVER_ADMIN ON *.* TO 'keeper'@'%'"
		mendBothNodes(recovery, recovery, "warning...GRANT SELECT ON performance_schema.data_lock_waits TO 'keeper'@'%'")
	}
	mendBothNodes("warning...GRANT PROCESS ON *.* TO 'keeper'@'%'")
	expectProblems(t, r.run(sharded))

	if flavor == testbed.MySQL {
		r.replicate("GRANT CONNECTION_ADMIN ON *.* TO app")
		r.expect()
		r.exec(a, "SET GLOBAL super_read_only = OFF")
	} else {
		r.replicate("GRANT READ_ONLY ADMIN ON *.* TO app")
	}
	r.mend(r.expect("warning...app can write to " + b.Addr + " in spite of read_only"))
	r.expect()

	r.exec(a, "SET GLOBAL div_precision_increment = 6, GLOBAL sync_binlog = 0", "SET sql_log_bin = 0", "ALTER USER app ACCOUNT LOCK")
	r.expect("warning...sync_binlog=0 on "+a.Addr, "warning..."+a.Addr+" has div_precision_increment=6...set it to 4", "warning...replica "+a.Addr+" refused user app")
	r.exec(a, "SET GLOBAL div_precision_increment = 4, GLOBAL sync_binlog = 1", "SET sql_log_bin = 0", "ALTER USER app ACCOUNT UNLOCK")

	r.exec(a, "SET GLOBAL read_only = OFF")
	r.expect("failure..." + a.Addr + " and " + b.Addr + " each claim")
	r.exec(a, "SET GLOBAL read_only = ON")
	r.exec(b, "SET GLOBAL read_only = ON")
	r.expect("failure...no primary: " + a.Addr + " is read-only; " + b.Addr + " is read-only")
	r.exec(b, "SET GLOBAL read_only = OFF", "SET GLOBAL "+semiSync+" = OFF")

	const async = "warning...commits without"
	r.must(r.Delay(t.Context(), a, time.Hour))
	r.exec(b, "INSERT INTO shop.t VALUES (1)")
	r.must(r.Rejoin(t.Context(), a)) // which waits until it is connected
	r.expect("warning...replica "+a.Addr+" is further behind than max_lag", async)
	r.exec(a, "STOP REPLICA")
	r.expect("warning...replica "+a.Addr+" is not replicating...START REPLICA", async)
	a.Kill()
	r.expect("warning..."+a.Addr+" is unreachable", async)
}

func TestGroup(t *testing.T) {
	if flavors, err := testbed.Flavors(); err != nil || !slices.Contains(flavors, testbed.MySQL) {
		t.Skip("a group needs MySQL")
	}
	set, err := testbed.StartGroup(t.Context(), testbed.Options{Args: durable})
	r := newRig(t, set, err)
	r.mend(r.expect(slices.Repeat([]string{"warning...GRANT SELECT ON performance_schema.replication_group_members TO 'keeper'@'%'"}, 3)...))
	r.must(r.Switchover(t.Context(), r.Members[1]))
	r.expectOK(r.Members[1].Addr + " is the primary")

	// The group's verdict outranks read_only.
	r.exec(r.Members[0], "STOP GROUP_REPLICATION", "SET GLOBAL read_only = OFF")
	r.expect("warning...replica " + r.Members[0].Addr + " is not replicating...OFFLINE")
}

func TestLogsAndVersions(t *testing.T) {
	c := nodeCheck{servers: []*server{
		{address: "a", globals: map[string]string{"version": "8.4.2", "log_bin": "ON", "gtid_mode": "ON"}},
		{address: "b", globals: map[string]string{"version": "8.4.2", "log_bin": "ON", "gtid_mode": "ON_PERMISSIVE"}},
		{address: "c", globals: map[string]string{"version": "8.4.2", "log_bin": "OFF", "gtid_mode": "ON"}},
		{address: "d", globals: map[string]string{"version": "10.11.6-MariaDB", "log_bin": "ON", "log_slave_updates": "OFF"}},
	}}
	c.primary = c.servers[0]
	c.checkLogs()
	c.compareWithPrimary(c.servers[3])
	expectProblems(t, c.report, "b has gtid_mode=ON_PERMISSIVE", "c has no binlog", "d does not log...log_slave_updates",
		"d is MariaDB 10.11.6 and its primary is MySQL 8.4.2")
}
