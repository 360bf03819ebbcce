package apps

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

// tool makes the command for one of the server's own client programs.
func tool(t *testing.T, to target, path string, args ...string) *exec.Cmd {
	host, port, err := net.SplitHostPort(to.addr)
	must(t, err)
	login := []string{"--no-defaults", "--host=" + host, "--port=" + port, "--user=" + appUser, "--default-character-set=utf8mb4"}
	cmd := bounded(t, path, slices.Concat(login, args)...)
	cmd.Env = append(cmd.Environ(), "MYSQL_PWD="+appPassword) // as a flag it would draw a warning
	return cmd
}

func client(t *testing.T, to target, input string, args ...string) *exec.Cmd {
	path := to.servers[0].Client()
	if path == "" {
		t.Fatal("no command-line client is installed: run scripts/install", to.servers[0].Flavor)
	}
	cmd := tool(t, to, path, args...)
	cmd.Stdin = strings.NewReader(input)
	return cmd
}

func dumper(t *testing.T, to target, args ...string) *exec.Cmd {
	name := map[testbed.Flavor]string{testbed.MariaDB: "mariadb-dump", testbed.MySQL: "mysqldump"}[to.servers[0].Flavor]
	return tool(t, to, findProgram(t, to, name), args...)
}

func findProgram(t *testing.T, to target, name string) string {
	for _, dir := range []string{filepath.Dir(to.servers[0].Client()), filepath.Join(harness.ToolsCache(t), "bin"), ""} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed: run scripts/install clients", name)
	return ""
}

func script(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return string(text)
}

func wantParts(t *testing.T, to target, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("on %s, no %q in:\n%s", to.name, part, text)
		}
	}
}

func typeSession(t *testing.T, to target) string {
	// The second --verbose adds row counts; a third would add timings.
	cmd := client(t, to, script(t, "session.sql"), "--table", "--verbose", "--verbose", "--show-warnings", "--force", "--unbuffered")
	out, err := cmd.CombinedOutput()
	transcript := string(out)
	if err != nil || strings.Count(transcript, "ERROR ") != 2 {
		t.Fatalf("on %s, want two errors and a clean exit; got %v:\n%s", to.name, err, transcript)
	}
	wantParts(t, to, transcript, "| Café 🚗", "Rows matched: 2  Changed: 1", "published: 2024-02-29 17:30:00",
		"(Code 1292)", "ERROR 1054 (42S22)", "ERROR 1062 (23000)", "| and another |", "| hello Ada |")

	// The status report is full of ids and counters, so it stays out of the transcript.
	wantParts(t, to, output(t, to, client(t, to, "status", to.database)), "Current database:\t"+to.database, "Uptime:")
	return transcript
}

// interruptQuery presses Ctrl-C, at which the client connects again to send KILL QUERY.
func interruptQuery(t *testing.T, to target) string {
	const slow = "SELECT 1 FROM (SELECT 1 UNION SELECT 2) AS two WHERE SLEEP(600)"
	running := func() bool {
		return slices.ContainsFunc(to.servers, func(server *testbed.Server) bool {
			const query = "SELECT COUNT(*) > 0 FROM information_schema.processlist WHERE info = ? AND state = 'User sleep'"
			var found bool
			must(t, server.DB().QueryRowContext(t.Context(), query, slow).Scan(&found))
			return found
		})
	}

	var transcript strings.Builder
	cmd := client(t, to, "SET time_zone = '+01:23';\n"+slow+";\nSELECT @@time_zone;\n", "--force", "--unbuffered", to.database)
	cmd.Stdout, cmd.Stderr = &transcript, &transcript
	must(t, cmd.Start())
	await(t, "the query to start", running)
	must(t, cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); err != nil {
		t.Fatalf("on %s, the client ended with %v:\n%s", to.name, err, &transcript)
	}
	if running() {
		t.Errorf("on %s, the query outlived Ctrl-C", to.name)
	}
	wantParts(t, to, transcript.String(), "ERROR 1317 (70100)", "+01:23")
	return transcript.String()
}

// await polls, for what a server announces in no other way.
func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", timeout, what)
		}
	}
}

var nextID = regexp.MustCompile(` AUTO_INCREMENT=\d+`)

func dumpAndRestore(t *testing.T, to target) string {
	run := func(sql string) string { return output(t, to, client(t, to, sql, "--binary-mode", to.database)) }
	dump := func(consistency string) string {
		text := output(t, to, dumper(t, to, consistency, "--routines", "--order-by-primary", "--no-tablespaces", "--skip-comments", to.database))
		return nextID.ReplaceAllString(text, "")
	}

	run(script(t, "blog.sql"))
	before := dump("--lock-tables")
	run("DROP TABLE " + mainTable + "; DROP VIEW names; DROP PROCEDURE count_authors; UPDATE addresses SET city = 'lost'")
	run(before)
	if diff := firstDifference(dump("--single-transaction"), before); diff != "" {
		t.Errorf("on %s, after the restore, %s", to.name, diff)
	}

	restored := run(`SET time_zone = '+00:00';
		SELECT id, title, price, published, HEX(cover) FROM articles ORDER BY id;
		SELECT name, city FROM names JOIN addresses ORDER BY name;
		CALL count_authors()`)
	wantParts(t, to, restored, "\n0\tNULL\t", "Café 🚗\t9.5000\t2024-02-29 07:00:45.123456\t00FF275C0A1A80BF27\n", "Zoë\tKöln!\n")
	return before + restored
}
