package main

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/bench/report"
	"github.com/carpooldb/carpool/internal/testbed"
)

// A replayRun is the outcome of one carpool bench replay.
type replayRun struct {
	*report.Result
	stdout, stderr, html string
}

// runReplay runs a short replay that must exit with the given status.
func runReplay(t *testing.T, status int, log, args string) replayRun {
	t.Helper()
	out := filepath.Join(t.TempDir(), "run")
	all := fmt.Sprintf("bench replay %s --rounds 1 --warmup 20ms --duration 100ms --out %[2]s.json --html %[2]s.html %s", log, out, args)
	cmd := exec.CommandContext(t.Context(), "carpool", strings.Fields(all)...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := cmd.Run()
	html, _ := os.ReadFile(out + ".html")
	run := replayRun{stdout: stdout.String(), stderr: stderr.String(), html: string(html)}
	everything := run.stdout + run.stderr + run.html
	if cmd.ProcessState.ExitCode() != status || strings.Contains(everything, "hunter2") || strings.Contains(everything, ":"+testbed.AdminPassword) {
		t.Fatalf("%s: %v\n%s%s", args, err, run.stdout, run.stderr)
	}
	run.Result = readResult(t, out+".json")
	return run
}

// recordLogs has the server log the sessions, each on a connection of its own, and returns its general and slow logs.
func recordLogs(t *testing.T, node *testbed.Server, name string, sessions ...[]string) (general, slow string) {
	t.Helper()
	// The server may run as another user, who can write beside its socket.
	general = filepath.Join(filepath.Dir(node.Socket), name+".general")
	slow = filepath.Join(filepath.Dir(node.Socket), name+".slow")
	open := func() *sql.DB {
		db := connect(t, testbed.AdminUser+":"+testbed.AdminPassword+"@tcp("+node.Addr+")/shop")
		db.SetMaxOpenConns(1)
		return db
	}
	admin := open()
	_, err := admin.Exec(fmt.Sprintf("SET GLOBAL general_log_file = '%s', GLOBAL slow_query_log_file = '%s', "+
		"GLOBAL long_query_time = 0, GLOBAL general_log = 1, GLOBAL slow_query_log = 1", general, slow))
	must(t, err)
	for _, statements := range sessions {
		db := open()
		for _, statement := range statements {
			_, _ = db.Exec(statement) // some are meant to fail
		}
		// The slow log gets a statement after its reply is sent, but before the next command is read.
		must(t, db.Ping())
		db.Close()
	}
	_, err = admin.Exec("SET GLOBAL general_log = 0, GLOBAL slow_query_log = 0, GLOBAL long_query_time = 10")
	must(t, err)
	return general, slow
}

func queryText(t *testing.T, node *testbed.Server, query string) (text string) {
	t.Helper()
	must(t, node.DB().QueryRow(query).Scan(&text))
	return text
}

func TestBenchReplay(t *testing.T) {
	node, err := startNode(t.Context())
	must(t, err)
	t.Cleanup(node.Stop)
	for _, database := range []string{"shop", "copy"} {
		must(t, node.Exec(t.Context(), "CREATE DATABASE "+database, "USE "+database,
			"CREATE TABLE items (id INT PRIMARY KEY, name VARBINARY(20), pass CHAR(9))",
			"INSERT INTO items (id, name) VALUES (1, 'a'), (2, 'b'), (3, X'E9')",
			"CREATE TABLE visits (n INT)",
			"CREATE FUNCTION visit() RETURNS INT DETERMINISTIC BEGIN INSERT INTO visits VALUES (0); RETURN 1; END"))
	}
	must(t, node.Exec(t.Context(), "CREATE USER plain IDENTIFIED BY 'hunter2'", "GRANT SELECT ON shop.* TO plain"))

	// The logs are recorded before the proxy starts, so that they have none of its own statements.
	session := []string{"SET NAMES latin1", "SELECT id FROM items WHERE name = '\xe9'", "BEGIN", "SELECT name FROM items WHERE id = 1", "COMMIT"}
	for i := range 20 {
		session = append(session, fmt.Sprintf("SELECT name\nFROM items WHERE id = %d", i%4))
	}
	general, slow := recordLogs(t, node, "lookups", session, session)
	_, writes := recordLogs(t, node, "writes", []string{
		"SET SESSION TRANSACTION READ WRITE", "SELECT visit()", "SET @n = 5", "INSERT INTO visits VALUES (@n)",
		"CREATE USER late IDENTIFIED BY 'hunter2'", "SET GLOBAL max_connect_errors = 77",
	})
	mixed, _ := recordLogs(t, node, "mixed", []string{
		"SELECT name FROM items WHERE id = 1",
		"SELECT name FROM items WHERE id = 2 /* <script> \x1b[2J */",
		"SELECT id FROM items WHERE pass = 'hunter2'",
		"SELECT n FROM extra",
		"SELECT n FROM sorted",
		"SELECT NOW(6)",
	})

	account := "mysql://" + testbed.AdminUser + ":" + testbed.AdminPassword + "@"
	direct := " --target direct=" + account + node.Addr
	queryLog := filepath.Join(t.TempDir(), "query.log")
	proxy := serveFile(t, fmt.Sprintf("mysql: {listen: 0, query_log: {mode: all, file: %q}, nodes: [{name: n, primary: %q}],"+
		"users: [{name: %s, password: %s, admin: true}, {name: plain, password: hunter2}]}", queryLog, node.Addr, testbed.AdminUser, testbed.AdminPassword))
	door := proxy.await(`door=mysql address=(\S+)`)[0]

	t.Run("an ordinary user is told who can see merging, and the query log replays", func(t *testing.T) {
		run := runReplay(t, 0, general, "--clients 2 --target mysql://plain:hunter2@"+door)
		if !strings.Contains(run.stderr, "needs admin: true") {
			t.Error(run.stderr)
		}
		if run = runReplay(t, 0, queryLog, direct); !strings.Contains(run.Workload, "Carpool query log") || run.Targets[0].Points[0].Rounds[0].Errors > 0 {
			t.Error(run.stdout, run.stderr)
		}
	})

	t.Run("lookups are merged and give the same answers", func(t *testing.T) {
		both := " --compare" + direct + " --target proxy=" + account + door
		// A new proxy merges nothing until it has read the table, which takes a while on a busy machine.
		run := runReplay(t, 0, general, both+" --duration 300ms")
		point := run.Targets[1].Points[0]
		round := point.Rounds[0]
		if m := point.Merging; m.Merged == 0 || m.Total() != round.Requests || len(m.NotMerged) < 2 || round.Errors > 0 || round.Requests%50 != 0 {
			t.Errorf("%+v in %+v", m, round)
		}
		if c := run.Replay.Comparisons[0]; c.Same != 50 || c.Merging.Merged == 0 || run.Targets[0].Points[0].Merging != nil {
			t.Errorf("%+v", c)
		}
		if runtime.GOOS == "linux" && len(round.Processes) != 2 {
			t.Errorf("want the CPU of the proxy and its server: %+v", round.Processes)
		}
		if c := runReplay(t, 0, slow, both).Replay.Comparisons[0]; c.Same != 50 {
			t.Errorf("the slow log: %+v", c)
		}
	})

	t.Run("writes need the flag and then run once", func(t *testing.T) {
		must(t, node.Exec(t.Context(), "DELETE FROM shop.visits", "DROP USER late", "SET GLOBAL max_connect_errors = 99"))
		const state = "SELECT CONCAT_WS(' ', COUNT(*), SUM(n), @@max_connect_errors, (SELECT user FROM mysql.user WHERE user = 'late')) FROM shop.visits"
		run := runReplay(t, 0, writes, direct+" --target proxy="+account+door)
		if got := queryText(t, node, state); got != "0 99" || !strings.Contains(run.stdout, "1  writes (needs --writes)") || !strings.Contains(run.stderr, "error 1792") {
			t.Error(got, run.stdout, run.stderr)
		}
		runReplay(t, 0, writes, "--writes --compare --rounds 3"+direct+" --target copy="+account+door+"/copy")
		if got := queryText(t, node, state) + ", " + queryText(t, node, "SELECT COUNT(*) FROM copy.visits"); got != "2 5 99, 2" {
			t.Error(got)
		}
	})

	t.Run("wrong answers are found", func(t *testing.T) {
		must(t, node.Exec(t.Context(), "USE copy", "UPDATE items SET name = 'x', pass = 'hunter2' WHERE id = 2",
			"CREATE VIEW sorted AS SELECT 2 AS n UNION ALL SELECT 1", "CREATE VIEW shop.sorted AS SELECT 1 AS n UNION ALL SELECT 2", "CREATE TABLE extra (n INT)"))
		run := runReplay(t, 1, mixed, "--compare"+direct+" --target copy="+account+door+"/copy")
		c := run.Replay.Comparisons[0]
		if c.Same != 1 || c.Different.Count != 3 || c.OnlyOrder.Count != 1 || c.Varying.Count != 1 {
			t.Errorf("%+v", c)
		}
		for _, want := range []string{"the values in rows", "WHERE id = 2 /* <script>", "where pass = ?", "0 rows instead of error 1146"} {
			if !strings.Contains(run.stdout, want) {
				t.Errorf("no %q in\n%s", want, run.stdout)
			}
		}
		if strings.Contains(run.stdout, "\x1b") || strings.Contains(run.html, "<script>") || !strings.Contains(run.html, "&lt;script&gt;") {
			t.Error("a statement's text was not kept as text")
		}
	})

	t.Run("an outage ends the run", func(t *testing.T) {
		p := start(t, strings.Fields("bench replay "+general+" --clients 2 --rounds 1000 --warmup 0s --duration 500ms"+direct)...)
		p.await("round 1 of")
		node.Kill()
		// On a busy machine the round may end before a client has failed often enough to give up.
		p.await("carpool: target direct .*(can no longer be reached|no request succeeded)")
	})
}
