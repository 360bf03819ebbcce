package check

import "testing"

func TestGalera(t *testing.T) {
	const (
		library  = "/usr/lib/galera/libgalera_smm.so"
		oneNode  = "nodes: [{name: a, primary: a}]"
		twoNodes = "nodes: [{name: a, primary: a}, {name: b, primary: b}]"
		sharded  = ", tables: [{name: d.t, key: k, shards: 2}]"
	)
	for _, test := range []struct {
		name, file, on, provider string
		want                     []string
	}{
		{"sharded over nodes", twoNodes + sharded, "ON", library, []string{"failure...Galera...XA"}},
		{"sharded on one node", oneNode + sharded, "ON", library, []string{"warning...Galera...XA"}},
		{"not sharded", oneNode, "ON", library, []string{"warning...Galera...XA"}},
		{"turned off", twoNodes + sharded, "OFF", library, nil},
		{"no provider", twoNodes + sharded, "ON", "none", nil},
		{"a build without wsrep_on", twoNodes + sharded, "", library, []string{"failure...Galera...XA"}},
		{"a build without Galera", twoNodes + sharded, "", "", nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			cfg := parse(t, "users: [{name: app, password: x}], "+test.file)
			c := nodeCheck{cfg: cfg, node: cfg.Nodes[0]}
			globals := map[string]string{"innodb_flush_log_at_trx_commit": "1", "wsrep_on": test.on, "wsrep_provider": test.provider}
			c.judgeSettings(&server{address: "a", globals: globals})
			expectProblems(t, c.report, test.want...)
		})
	}
}
