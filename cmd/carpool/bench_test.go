package main

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/carpooldb/carpool/internal/bench/report"
	"github.com/carpooldb/carpool/internal/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readResult(t *testing.T, path string) *report.Result {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	if strings.Contains(string(data), testbed.AdminPassword) {
		t.Error("the results have the password")
	}
	r, err := report.Parse(data)
	must(t, err)
	return r
}

// brief runs a short benchmark that must print want. Its arguments are split at spaces, except those after the first.
func brief(t *testing.T, want, args string, more ...string) *report.Result {
	t.Helper()
	out := filepath.Join(t.TempDir(), "run.json")
	all := append(strings.Fields("bench "+strings.Replace(args, " ", " --rounds 1 --warmup 0s --duration 100ms --out "+out+" ", 1)), more...)
	if !strings.Contains(args, "--clients") {
		all = append(all, "--clients=4")
	}
	text, err := exec.CommandContext(t.Context(), "carpool", all...).CombinedOutput()
	if !strings.Contains(string(text), want) || strings.Contains(string(text), testbed.AdminPassword) || strings.Contains(string(text), "DATA RACE") {
		t.Fatalf("%s: want %q, got %v:\n%s", args, want, err, text)
	} else if err != nil {
		return nil
	}
	return readResult(t, out)
}

func clean(t *testing.T, args string, more ...string) report.Round {
	t.Helper()
	round := brief(t, "requests/s", args, more...).Targets[0].Points[0].Rounds[0]
	if round.Errors > 0 || round.Requests == 0 {
		t.Errorf("%s: %+v", args, round)
	}
	return round
}

func serveFile(t *testing.T, text string) *process {
	path := filepath.Join(t.TempDir(), "carpool.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return start(t, "serve", "--config", path)
}

func TestBenchSQL(t *testing.T) {
	node, err := startNode(t.Context())
	must(t, err)
	t.Cleanup(node.Stop)
	account := "mysql://" + testbed.AdminUser + ":" + testbed.AdminPassword + "@"
	direct := "sql --rows 500 --target direct=" + account + node.Addr + "/bench "

	clean(t, direct+"--setup --tables 2")
	clean(t, direct+"--prepared --tables 2 --pipeline 4 --distribution zipf")
	clean(t, "sql --rows 500 --target "+account+"/bench?socket="+node.Socket)
	for _, client := range []string{"", "--prepared ", "--client go ", "--client go --prepared "} {
		clean(t, direct+client+"--workload read-write --clients 1")
	}
	clean(t, direct+"--prepared", "--query=SELECT k, {text:5} FROM {table} WHERE id > {key} LIMIT {int:0..3}", "--query=DO 1")
	if round := clean(t, direct+"--reconnect"); round.Connections != round.Requests {
		t.Errorf("%+v", round)
	}
	if round := clean(t, direct+"--client go --max-open 3 --max-idle 3 --clients 12"); round.Connections > 3 {
		t.Errorf("%+v", round)
	}

	t.Run("a proxy is watched", func(t *testing.T) {
		proxy := serveFile(t, fmt.Sprintf("admin: {listen: 0, password: %[2]s}\nmysql: {listen: 0, users: [{name: %[1]s, password: %[2]s}], nodes: [{name: n, primary: %[3]q}]}", testbed.AdminUser, testbed.AdminPassword, node.Addr))
		door, admin := proxy.await(`door=mysql address=(\S+)`)[0], proxy.await(`door=admin address=(\S+)`)[0]
		// A new proxy merges nothing until it has read the table, which on a busy machine outlasts the usual brief run.
		r := brief(t, "CPU of proxy by function", fmt.Sprintf("%s --duration 2s --clients 32 --target proxy=%s%s/bench --pprof proxy=http://admin:%s@%s --pid proxy=%d", direct, account, door, testbed.AdminPassword, admin, node.PID()))
		alone, merged := r.Targets[0].Points[0], r.Targets[1].Points[0]
		if alone.Status["Com_select"] < alone.Rounds[0].Requests || merged.Status["Com_select"] >= merged.Rounds[0].Requests || merged.Rounds[0].Errors > 0 {
			t.Errorf("direct: %+v\nmerged: %+v", alone, merged)
		}
		if runtime.GOOS == "linux" && (len(alone.Rounds[0].Processes) != 1 || len(merged.Rounds[0].Processes) != 2) {
			t.Errorf("processes: %+v, %+v", alone.Rounds, merged.Rounds)
		}
	})

	t.Run("a stall shows at a set rate", func(t *testing.T) {
		out := filepath.Join(t.TempDir(), "run.json")
		p := start(t, strings.Fields("bench "+direct+"--clients 2 --rate 500 --rounds 50 --warmup 0s --duration 2s --out "+out)...)
		p.await("round 1 of")
		time.Sleep(500 * time.Millisecond) // into the second round
		node.Freeze()
		time.Sleep(time.Second)
		node.Thaw()
		p.await("round 2 of")
		must(t, p.cmd.Process.Signal(syscall.SIGINT))
		p.await("carpool: interrupted")
		r := readResult(t, out)
		// Counted from the real sends, only two of its thousand requests would be slow.
		if rounds := r.Targets[0].Points[0].Rounds; !r.Interrupted || len(rounds) != 2 || rounds[1].P99 < 900 {
			t.Errorf("%+v", rounds)
		}
	})

	t.Run("only its own tables are touched", func(t *testing.T) {
		must(t, node.Exec(t.Context(), "USE bench", "UPDATE sbtest1 SET c = 'other'", "CREATE TABLE sbtest3 (id INT, c TEXT COMMENT 'made by carpool bench')", "INSERT INTO sbtest3 VALUES (1, 'kept')"))
		brief(t, "no request succeeded: the lookup of", direct)
		brief(t, "returned the row of", direct+"--client go")
		brief(t, "`sbtest3` was not made by carpool bench", direct+"--tables 3 --setup")
		brief(t, "`sbtest3` was not made by carpool bench", direct+"--tables 3 --workload read-write")
		brief(t, "`none1` does not exist; --setup", direct+"--table-prefix none")
		clean(t, direct+"--tables 3 --cleanup", "--query=SELECT 1")
		var left string
		must(t, node.DB().QueryRow("SELECT GROUP_CONCAT(table_name, c) FROM information_schema.tables, bench.sbtest3 WHERE table_schema = 'bench'").Scan(&left))
		if left != "sbtest3kept" {
			t.Error(left)
		}
	})
}

func TestBenchKVAndIngest(t *testing.T) {
	server := serveFile(t, "kv: {listen: 0, persist: false, password: secret}\ningest: {listen: 0, topics: [{name: load, token: secret, sink: discard}]}")
	kv, ingest := server.await(`door=kv address=(\S+)`)[0], server.await(`door=ingest address=(\S+)`)[0]
	target := "kv --keys 3000 --target redis://:secret@" + kv + "/1 "
	clean(t, target+"--setup --pipeline 8 --value-size 0-300 --mix get,set,del,incr,ping,lpush,rpop,sadd,hset,hget,zadd=2")
	clean(t, target+"--reconnect --cleanup")
	if round := clean(t, target+"--mix get"); round.Misses != round.Requests {
		t.Errorf("keys were left: %+v", round)
	}
	clean(t, "ingest --topic load --window 16 --target frame://secret@"+ingest)
	brief(t, "target kv ("+kv+`): "NOAUTH`, "kv --target kv=redis://"+kv)
	brief(t, `topic "load": unauthorized`, "ingest --target frame://wrong@"+ingest+"/load")
	free, err := testbed.FreeAddr()
	must(t, err)
	brief(t, "target gone ("+free+"): dial", "sql --target gone=mysql://app:secret@"+free+"/db")
	brief(t, "--target number 1", "sql --target app:secret@"+free)
	brief(t, "unexpected argument", "kv --target redis://"+kv+" redis://secret@"+kv)
	brief(t, "--clients must be", "kv --clients 0 --target redis://"+kv)
}

func TestBenchReadsFilesWithAByteOrderMark(t *testing.T) {
	result, err := os.ReadFile("../../internal/bench/report/testdata/version1.json")
	must(t, err)
	for _, text := range []string{"threads,qps\r\n1,100\r\n2,190\r\n4,350\r\n", string(result)} {
		wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
		must(t, err)
		var want string
		for _, input := range []string{text, "\ufeff" + text, string(wide)} {
			fit := exec.CommandContext(t.Context(), "carpool", "bench", "fit")
			fit.Stdin = strings.NewReader(input)
			got, err := fit.CombinedOutput()
			want = cmp.Or(want, string(got))
			if err != nil || string(got) != want {
				t.Errorf("%.20q: %v\n%s", input, err, got)
			}
		}
	}
}
