package testbed

import (
	"context"
	"errors"
	"net"
	"os/exec"
	"strings"
	"testing"
)

func eachFlavor(t *testing.T, test func(t *testing.T, flavor Flavor)) {
	flavors, err := Flavors()
	if err != nil {
		t.Fatal(err)
	}
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) { test(t, flavor) })
	}
}

func mustStart(t *testing.T, flavor Flavor, args ...string) *Server {
	t.Helper()
	s, err := Start(t.Context(), flavor, Options{Args: args})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

func mustExec(t *testing.T, s *Server, statements ...string) {
	t.Helper()
	if err := s.Exec(t.Context(), statements...); err != nil {
		t.Fatal(err)
	}
}

func wantValue(t *testing.T, s *Server, query, want string) {
	t.Helper()
	var got string
	if err := s.DB().QueryRowContext(t.Context(), query).Scan(&got); err != nil || got != want {
		t.Errorf("%s = %q, %v; want %q", query, got, err, want)
	}
}

func TestNewServer(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		s := mustStart(t, flavor)
		isMariaDB, plugin := "1", "mysql_native_password"
		if flavor == MySQL {
			isMariaDB, plugin = "0", "caching_sha2_password"
		}
		wantValue(t, s, "SELECT VERSION() LIKE '%MariaDB%'", isMariaDB)
		wantValue(t, s, "SELECT plugin FROM mysql.user WHERE user = 'carpool' AND host = '%'", plugin)
		wantValue(t, s, "SELECT COUNT(*) FROM mysql.user WHERE user = ''", "0")
		wantValue(t, s, "SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name = 'test'", "0")
		wantValue(t, s, "SELECT CONCAT_WS(' ', @@bind_address, @@character_set_server, @@max_allowed_packet, @@max_connections)",
			"127.0.0.1 utf8mb4 268435456 1000")
		wantValue(t, s, "SELECT @@log_bin + @@performance_schema", "0")

		mustExec(t, s, "CREATE DATABASE shop", "USE shop", "CREATE TABLE t (id INT)", "CREATE USER app", "GRANT ALL ON shop.* TO app")
		wantValue(t, s, "SELECT DATABASE() IS NULL", "1")
		if err := s.Exec(t.Context(), "DROP TABLE shop.absent"); err == nil || !strings.Contains(err.Error(), "DROP TABLE shop.absent") {
			t.Errorf("Exec = %v, want an error that names the statement", err)
		}

		host, port, _ := net.SplitHostPort(s.Addr)
		out, err := exec.Command(s.Client(), "--no-defaults", "-h"+host, "-P"+port,
			"-u"+AdminUser, "-p"+AdminPassword, "-Ne", "SELECT CURRENT_USER()").Output()
		if err != nil || string(out) != "carpool@%\n" {
			t.Errorf("%s printed %q, %v; want carpool@%%", s.Client(), out, err)
		}
	})
}

func TestArgsOverrideDefaults(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		s := mustStart(t, flavor, "--max-connections=50", "--log-bin=binlog", "--server-id=7", "--lower_case_table_names=1")
		wantValue(t, s, "SELECT @@max_connections", "50")
		wantValue(t, s, "SELECT @@log_bin + 0", "1")
		wantValue(t, s, "SELECT @@lower_case_table_names", "1")
	})
}

func TestRestartKeepsAddressAndCommits(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		s := mustStart(t, flavor)
		mustExec(t, s, "CREATE DATABASE shop", "CREATE TABLE shop.t (id INT)", "INSERT INTO shop.t VALUES (7)")
		addr, pid := s.Addr, s.PID()
		s.Kill()
		if err := s.DB().PingContext(t.Context()); err == nil {
			t.Error("a killed server answers")
		}
		if err := s.Restart(t.Context()); err != nil {
			t.Fatal(err)
		}
		wantValue(t, s, "SELECT id FROM shop.t", "7")
		wantValue(t, s, "SELECT CONCAT('127.0.0.1:', @@port)", addr)
		if s.PID() == pid {
			t.Errorf("PID is still %d", pid)
		}
		s.Stop()
		if err := s.Restart(t.Context()); err == nil {
			t.Error("a stopped server restarted")
		}
	})
}

func TestTakenPortIsRecognised(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		s := mustStart(t, flavor)
		s.Kill()
		squatter, err := net.Listen("tcp", s.Addr)
		if err != nil {
			t.Fatal(err)
		}
		defer squatter.Close()
		if err := s.Restart(t.Context()); !errors.Is(err, errPortTaken) {
			t.Errorf("Restart = %v, want %v", err, errPortTaken)
		}
	})
}

func TestFailedStartNamesTheCause(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		_, err := Start(t.Context(), flavor, Options{Args: []string{"--no-such-flag=1"}})
		if err == nil || !strings.Contains(err.Error(), "no-such-flag") {
			t.Errorf("Start = %v, want an error that names the flag", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := Start(ctx, flavor, Options{}); !errors.Is(err, context.Canceled) {
			t.Errorf("Start = %v, want %v", err, context.Canceled)
		}
	})
}
