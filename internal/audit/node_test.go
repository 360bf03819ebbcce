package audit

import (
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/testbed"
)

// testPrimary needs no replication: servers that differ show which one was read.
func testPrimary(t *testing.T, listed, promoted *testbed.Server) {
	execute(t, listed, "")
	execute(t, promoted, create("k INT", "t_0000 (0)", "t_0001 (1)"))
	cfg := parse(t, listed.Addr, promoted.Addr, hashed)
	cfg.Nodes[0].Replicas = []config.Replica{{Address: "unix:" + t.TempDir() + "/gone"}, {Address: promoted.Addr}}

	refused := func(want string) {
		t.Helper()
		if err := Run(t.Context(), cfg, func(Finding) {}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	demote := func(server *testbed.Server) {
		t.Helper()
		if err := server.Exec(t.Context(), "SET GLOBAL read_only = ON"); err != nil {
			t.Fatal(err)
		}
	}
	refused("node n1: " + listed.Addr + " and " + promoted.Addr + " each claim")
	demote(listed)
	expectFindings(t, cfg)
	demote(promoted)
	refused("node n1: there is no primary: " + listed.Addr + " is read-only")
}
