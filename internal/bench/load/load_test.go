package load

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestTargets(t *testing.T) {
	for text, want := range map[string]string{
		"a=mysql://u:p%40ss@db/shop":                 "a db:3306 u p@ss shop false",
		"mysql://u:x=/?#@y@[::1]:1/?tls=true":        "[::1]:1 [::1]:1 u x=/?#@y  true",
		"s=mysql://u@/shop?socket=/run/mysqld.sock ": "s unix:/run/mysqld.sock u  shop false",
	} {
		target, err := ParseTarget(text, "mysql")
		if got := fmt.Sprintf("%s %s %s %s %s %t", target.Name, target.Address, target.User, target.Password, target.Path, target.TLS != nil); got != want || err != nil {
			t.Errorf("%s: got %s (%v)", text, got, err)
		}
	}
	for _, text := range []string{"u:hunter2@db", "redis://:hunter2@db", "mysql://u:hunter2", "mysql://db?password=hunter2", "mysql://u:hunter2@db:99999", "<b>=mysql://db"} {
		if _, err := ParseTarget(text, "mysql"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestStatements(t *testing.T) {
	s, err := parseStatement("SELECT '{a}', {key}, {key+5}, {int:-3..-3}, {text:4} /* {x} */ FROM {table};", []string{"t1", "t2"})
	if err != nil {
		t.Fatal(err)
	}
	got := s.appendText(nil, 1, newGenerator(Keys{Count: 1}, newRandom()).next(s))
	if !regexp.MustCompile(`^SELECT '\{a\}', 1, 6, -3, '[a-z]{4}' /\* \{x\} \*/ FROM t2;$`).Match(got) {
		t.Errorf("%s", got)
	}
	for text, want := range map[string]string{
		" ": "empty", "SELECT ?": "in place of ?", "SELECT {id}": "{id}", "SELECT {int:2..1}": "more than", "SELECT {text:99999999}": "more than", "SELECT 1; SELECT 2": "several",
		"SELECT 'a": "does not end", "DELETE FROM t": "--allow-writes", "WITH a AS (SELECT 1) UPDATE t SET k=1": "--allow-writes", "CALL p()": "--allow-writes",
		"SELECT 1 INTO OUTFILE 'f'": "--allow-writes", "START REPLICA": "--allow-writes", "(SELECT 'delete' FROM {table} FOR UPDATE)": "<nil>", "begin": "<nil>",
		"SELECT 1 /*!50000 INTO @a */": "--allow-writes", "SELECT 'u{key}'": "no quotes", "EXPLAIN SELECT 1": "<nil>",
	} {
		if err := (&SQL{Queries: []string{text}, Tables: 1}).Compile(1); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestZipfKeysAreSkewedAndInRange(t *testing.T) {
	counts, draw := map[int64]int{}, Keys{Count: 50, Skew: 1.5}.chooser(newRandom())
	for range 20000 {
		counts[draw()]++
	}
	if counts[0]+counts[51] > 0 || counts[50] == 0 || counts[1] < 2*counts[2] {
		t.Error(counts)
	}
}

// misbehave answers each GET, of five lines, with what answer returns. It hangs up at "".
func misbehave(t *testing.T, answer func(n int) string) Plan {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ln.Close() })
	go func() {
		for n := 0; ; {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				reply := "+PONG\r\n"
				if strings.HasPrefix(lines.Text(), keyPrefix) {
					n++
					reply = answer(n)
				} else if lines.Text() != "PING" {
					continue
				}
				if _, _ = io.WriteString(conn, strings.TrimPrefix(reply, silence)); reply == "" {
					break
				}
			}
			conn.Close()
		}
	}()
	w, _ := NewKV("get", Keys{Count: 1}, 11, 11)
	plan, err := w.Prepare(t.Context(), Target{Scheme: "redis", Address: ln.Addr().String()}, false)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func runOne(t *testing.T, plan Plan, rate float64, duration time.Duration) Measurement {
	group, err := Connect(t.Context(), plan, 1, Options{Threads: 1, Window: 1, Rate: rate, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	defer group.Close()
	return group.Run(duration)
}

const rightValue, silence = "$11\r\n00000000001\r\n", "..."

func TestRepliesAreChecked(t *testing.T) {
	odd := map[int]string{2: "$11\r\n00000000002\r\n", 3: "-ERR no\r\n", 4: "$-1\r\n", 5: "", 6: ":1\r\n"}
	m := runOne(t, misbehave(t, func(n int) string {
		if reply, ok := odd[n]; ok {
			return reply
		}
		return rightValue
	}), 0, time.Second)
	if m.Errors != 4 || m.Misses != 1 || m.Connections != 3 || !strings.Contains(fmt.Sprint(m.FirstError), "wrong value") || m.Latency.TotalCount() != m.Requests+2 {
		t.Errorf("%+v", m)
	}
}

func TestAStallAtTheEndOfARunShows(t *testing.T) {
	m := runOne(t, misbehave(t, func(n int) string {
		if n == 1 {
			time.Sleep(300 * time.Millisecond)
		}
		return rightValue
	}), 1000, 200*time.Millisecond)
	if m.Requests+m.Unsent != 200 || m.Latency.TotalCount() != 200 || m.Latency.Min() < int64(99*time.Millisecond) {
		t.Errorf("%+v", m)
	}
}

// The server answers the first request only once the second has come.
func TestNoReplyHoldsUpAPlannedRequest(t *testing.T) {
	plan := misbehave(t, func(n int) string { return map[int]string{1: silence, 2: rightValue + rightValue}[n] })
	group, err := Connect(t.Context(), plan, 1, Options{Threads: 1, Window: 2, Rate: 2, Timeout: 5 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	defer group.Close()
	if m := group.Run(time.Second); m.Requests != 2 {
		t.Errorf("%+v", m)
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{rightValue, "*2\r\n", "a=mysql://u:p@h:1/d?tls=true", "SELECT {key}, {int:1..9}, {text:3} FROM {table}", "get=1,set"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, size, err := parseReply([]byte(text)); err == nil && (size < 1 || len(r.text) > size) {
			t.Errorf("a reply of %d bytes", size)
		}
		_, _ = ParseTarget(text, "mysql")
		_, _ = NewKV(text, Keys{Count: 1}, 0, 0)
		if s, err := parseStatement(text, []string{"t"}); err == nil {
			s.appendText(nil, 0, newGenerator(Keys{Count: 9}, newRandom()).next(s))
		}
	})
}
