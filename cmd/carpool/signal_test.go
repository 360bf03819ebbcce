package main

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/testbed"
)

// A process is a running carpool, with both its outputs on one pipe.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output *bufio.Scanner
	seen   string // what await has read
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	cmd := exec.CommandContext(ctx, "carpool", args...)
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // reaps the process of a test that failed early
	})
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return &process{t: t, cmd: cmd, output: bufio.NewScanner(pipe)}
}

// await reads up to a line that matches pattern, and returns its groups.
func (p *process) await(pattern string) []string {
	p.t.Helper()
	wanted := regexp.MustCompile(pattern)
	for p.output.Scan() {
		p.t.Log(p.output.Text())
		p.seen += p.output.Text() + "\n"
		if match := wanted.FindStringSubmatch(p.output.Text()); match != nil {
			return match[1:]
		}
	}
	p.t.Fatalf("the output ended without %q", pattern)
	return nil
}

func (p *process) signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) expectSuccess() {
	p.t.Helper()
	for p.output.Scan() {
		p.t.Log(p.output.Text())
	}
	if err := p.cmd.Wait(); err != nil {
		p.t.Fatal(err)
	}
}

func connect(t *testing.T, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func expectAnswer(t *testing.T, db *sql.DB, statement, want string) {
	t.Helper()
	var got string
	if err := db.QueryRowContext(t.Context(), statement).Scan(&got); err != nil || got != want {
		t.Fatalf("%s: got %q, error %v; want %q", statement, got, err, want)
	}
}

func TestServe(t *testing.T) {
	node, err := startNode(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer node.Stop()
	const account = testbed.AdminUser + ":" + testbed.AdminPassword
	serve := func(t *testing.T) (*process, *sql.DB) {
		p := start(t, "serve", "--backend", "mysql://"+account+"@"+node.Addr, "--listen", "0")
		address := p.await(`msg=listening door=mysql address=(\S+)`)[0]
		return p, connect(t, account+"@tcp("+address+")/")
	}

	t.Run("survives SIGHUP", func(t *testing.T) {
		p, db := serve(t)
		p.signal(syscall.SIGHUP)
		p.await("no file to reload")
		expectAnswer(t, db, "SELECT 6 * 7", "42")
		db.Close()
		p.signal(syscall.SIGTERM)
		p.expectSuccess()
	})

	t.Run("reloads its file, and commits while it drains", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "carpool.yaml")
		write := func(users string) {
			const file = "mysql:\n  listen: 0\n  nodes: {name: n1, primary: %q, user: %s, password: %s}\n  users: [%s]\n"
			if err := os.WriteFile(path, fmt.Appendf(nil, file, node.Addr, testbed.AdminUser, testbed.AdminPassword, users), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write("{name: first, password: '', backend_account: node}")
		p := start(t, "serve", "--config", path)
		address := p.await(`msg=listening door=mysql address=(\S+)`)[0]
		tx, err := connect(t, "first@tcp("+address+")/").BeginTx(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		write("{name: second, password: '', backend_account: node}")
		p.signal(syscall.SIGHUP)
		p.await("msg=reloaded")
		write("{name: third, backend_acount: node}")
		p.signal(syscall.SIGHUP)
		p.await(`nothing has changed.*carpool.yaml:4: .*backend_account`)
		expectAnswer(t, connect(t, "second@tcp("+address+")/"), "SELECT 1", "1")

		if err := node.Exec(t.Context(), "CREATE DATABASE drained", "CREATE TABLE drained.t (n INT)"); err != nil {
			t.Fatal(err)
		}
		p.signal(syscall.SIGTERM)
		p.await("msg=draining")
		if _, err := tx.ExecContext(t.Context(), "INSERT INTO drained.t VALUES (7)"); err != nil || tx.Commit() != nil {
			t.Fatalf("while draining: %v", err)
		}
		p.expectSuccess()
		expectAnswer(t, node.DB(), "SELECT n FROM drained.t", "7")
	})

	t.Run("drains a transaction until a second signal", func(t *testing.T) {
		p, db := serve(t)
		tx, err := db.BeginTx(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		p.signal(syscall.SIGTERM)
		p.await("msg=draining")
		if _, err := tx.ExecContext(t.Context(), "DO 1"); err != nil {
			t.Fatalf("while draining: %v", err)
		}
		asked := time.Now()
		p.signal(os.Interrupt)
		p.await("had not drained")
		p.expectSuccess()
		if time.Since(asked) > drainTimeout/2 {
			t.Error("the second signal did not end the wait")
		}
	})
}

func TestTheKVAndIngestDoorsNeedNoDatabase(t *testing.T) {
	path := filepath.Join(t.TempDir(), "carpool.yaml")
	write := func(topic string) {
		if err := os.WriteFile(path, []byte("admin: {listen: 0}\nkv: {listen: 0, dir: data}\ningest: {listen: 0, topics: [{name: "+topic+", sink: stream, stream: s}]}"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("old")
	p := start(t, "serve", "--config", path)
	ingest, admin := p.await(`door=ingest address=(\S+)`)[0], p.await(`door=admin address=(\S+)`)[0]
	write("new")
	p.signal(syscall.SIGHUP)
	p.await("msg=reloaded")
	if out, err := exec.CommandContext(t.Context(), "carpool", "send", "--target", "frame://"+ingest, "--topic", "new", path).Output(); string(out) != "3 stored, 0 rejected\n" {
		t.Errorf("send: %s (%v)", out, err)
	}
	response, err := http.Get("http://" + admin + "/api/v1/topics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), `"requests":3,"responses":3,"stored":3`) {
		t.Errorf("the counters are %s", body)
	}
	p.signal(syscall.SIGTERM)
	p.expectSuccess()
}

func TestDemo(t *testing.T) {
	p := start(t, "demo", "--listen", "0")
	addresses := p.await(`Carpool is on (\S+), in front of n1 \((\S+)\) and n2 \((\S+)\)`)
	server := p.await(`-h (\S+) -P (\d+) -u app -psecret shop`)
	target := p.await(`send --target (\S+) --topic readings`)[0]
	sender := exec.CommandContext(t.Context(), "carpool", "send", "--target", target, "--topic", "readings", "--name", "mine")
	sender.Stdin = strings.NewReader(`{"speed": 88}` + "\n{}\n")
	if out, err := sender.CombinedOutput(); err == nil || !regexp.MustCompile(`(?s)line 2: rejected.*1 stored, 1 rejected`).Match(out) {
		t.Errorf("send: %s (%v)", out, err)
	}
	shop := connect(t, "app:secret@tcp("+net.JoinHostPort(server[0], server[1])+")/shop")
	expectAnswer(t, shop, "SELECT speed FROM readings WHERE client = 'mine'", "88")
	for _, shown := range []string{
		`van-4 +100`,
		`Bruno +Porto\s+-- went to n1.*customers_0002`, `Goran +Porto\s+-- went to n2.*customers_0007`, `went to n2.*orders_0007`, `default node.\s+-- went to n1`,
		`Lagos +6 +442\.50\s+Taipei +4 +267\.50`, `went to n2.*_0005.*\(merge`, `Asia +8 +330\.30\s+Europe +10 +168\.20`, `went to .*\(gather`,
	} {
		if !regexp.MustCompile(shown).MatchString(p.seen) {
			t.Errorf("the tour lacks %q", shown)
		}
	}
	expectAnswer(t, shop, "SELECT name FROM customers WHERE id = 12", "Lena")
	p.signal(os.Interrupt)
	p.expectSuccess()
	for _, address := range addresses {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatalf("the demo left a listener: %v", err)
		}
		listener.Close()
	}
}

func TestDemoStopsDuringStartUp(t *testing.T) {
	p := start(t, "demo", "--listen", "0")
	p.await("Starting two")
	p.signal(syscall.SIGTERM)
	p.expectSuccess()
}
