package sqllog

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the .entries files in testdata")

// The samples were written by MariaDB 10.11, MySQL 8.4 and Carpool, for the same clients.
var samples = map[string]string{
	"mariadb-general": "general log", "mysql-general": "general log",
	"mariadb-slow": "slow log", "mysql-slow": "slow log",
	"carpool": "Carpool query log",
}

func readSample(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".log")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func readAll(log io.Reader) (entries []Entry, _ Summary, _ error) {
	summary, err := Read(log, func(e Entry) bool {
		entries = append(entries, e)
		return true
	})
	return entries, summary, err
}

// describe returns a line for each entry of a log.
func describe(t *testing.T, log []byte) string {
	t.Helper()
	entries, _, err := readAll(bytes.NewReader(log))
	if err != nil {
		t.Fatal(err)
	}
	kinds := []string{Connect: "connect", InitDB: "init db", Statement: "statement", Incomplete: "incomplete", Reset: "reset", Quit: "quit"}
	var out strings.Builder
	for _, e := range entries {
		fmt.Fprintf(&out, "%s [%s] %s %q\n", e.Connection, e.Database, kinds[e.Kind], string(e.SQL)+e.Cause)
	}
	return out.String()
}

func TestRealLogs(t *testing.T) {
	for name, format := range samples {
		log := readSample(t, name)
		got := describe(t, log)
		path := "testdata/" + name + ".entries"
		if *rewrite {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(path); err != nil || got != string(want) {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
		if _, summary, _ := readAll(iotest.OneByteReader(bytes.NewReader(log))); summary.Format != format || summary.Notes != nil {
			t.Errorf("%s: %+v", name, summary)
		}
	}
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data) // it writes only to memory
	w.Close()
	return out.Bytes()
}

func TestSavedFormsReadAlike(t *testing.T) {
	for name := range samples {
		log := readSample(t, name)
		zipped := compress(log)
		forms := map[string][]byte{
			"CRLF":                 bytes.ReplaceAll(log, []byte("\n"), []byte("\r\n")),
			"byte-order mark":      append([]byte("\ufeff"), log...),
			"gzip":                 zipped,
			"gzip without its end": zipped[:len(zipped)-4],
			"empty lines after it": append(slices.Clone(log), "\n\n"...),
		}
		for form, data := range forms {
			if got := describe(t, data); got != describe(t, log) {
				t.Errorf("%s with %s:\n%s", name, form, got)
			}
		}
	}
}

// A cut may lose statements. It must never make a new one, except for the last of a general log, which is marked.
func TestALogThatIsCutHasNoNewStatement(t *testing.T) {
	for name := range samples {
		log := readSample(t, name)
		log = log[:min(len(log), 1000)]
		whole, _, _ := readAll(bytes.NewReader(readSample(t, name)))
		for at := 0; at < len(log); at += 3 {
			for _, piece := range [][]byte{log[:at], log[at:]} {
				entries, _, _ := readAll(bytes.NewReader(piece))
				for _, e := range entries {
					isKnown := slices.ContainsFunc(whole, func(w Entry) bool { return bytes.Equal(w.SQL, e.SQL) })
					if e.Kind == Statement && !isKnown && !e.MayBeCut {
						t.Fatalf("%s cut at %d: %q", name, at, e.SQL)
					}
				}
			}
		}
	}
}

func TestUnusualEntries(t *testing.T) {
	const slowHead = "# User@Host: a[a] @ localhost []  Id:     9\n# Query_time: 0.000216  Lock_time: 0.000000\n"
	long := strings.Repeat("x", MaxStatement)
	for _, c := range []struct{ log, want string }{
		{"261231  9:06:46\t     5 Query\tSELECT 1\n", `5 [] statement "SELECT 1"`},
		{"2026-12-31T21:06:49.475908+01:00\t1234567 Query\tSELECT 1\n", `1234567 [] statement "SELECT 1"`},
		{"\t\t 5 Query\tSELECT 'a\r\nb'\n", `5 [] statement "SELECT 'a\r\nb'"`},
		{"\t\t 5 Query\tSELECT\n\t\t1 AS one\n", `5 [] statement "SELECT\n\t\t1 AS one"`},
		{"\t\t 5 Query\tDELETE FROM t", `5 [] incomplete "cut off in the log"`},
		{"\t\t 5 Connect\troot@localhost as anonymous on shop using Socket\n", `5 [shop] connect ""`},
		{"\t\t 5 Change user\tapp@localhost on blog using TCP/IP\n", `5 [blog] connect ""`},
		{"\t\t 5 Quit\n", `5 [] quit ""`},
		{"\t\t 5 Query\tDO '" + long + "'\n\t\t 5 Quit\t\n", `5 [] incomplete "longer than 16 MiB"` + "\n" + `5 [] quit ""`},
		{slowHead + "SET last_insert_id=4,insert_id=5,timestamp=1;\nuse shop;\n", `9 [] statement "use shop"`},
		{slowHead + "#\n# explain: id\n#\nuse `a``b`;\nSET timestamp=1;\n# mine\nDO 1;\n", "9 [a`b] statement \"# mine\\nDO 1\""},
		{slowHead + "SET timestamp=1;\nDELETE FROM t\n", `9 [] incomplete "cut off in the log"`},
		{`{"duration_ms":1,"session":7,"shape":"do ?"}`, "mysql.query_log.literals must be true"},
		{`{"duration_ms":1,"session":7,"sql":"` + long[:4096] + `"}`, "cut at 4 KiB"},
		{"time=1 level=INFO msg=listening\n" + `{"time":"today","duration_ms":1,"session":7,"client":"c","sql":"DO 1"}`, `7 c [] statement "DO 1"`},
	} {
		if got := describe(t, []byte(c.log)); !strings.Contains(got, c.want) {
			t.Errorf("%.100q: got %.200s", c.log, got)
		}
	}
}

func TestNotesSayWhatALogLacks(t *testing.T) {
	for log, want := range map[string]string{
		"# Query_time: 2.5\nSET timestamp=1;\nDO SLEEP(2.5);\n":            "long_query_time = 0",
		`{"msg":"slow query","duration_ms":1200,"session":7,"sql":"DO 1"}`: "mysql.query_log.mode",
		`{"duration_ms":1,"session":7,"sql":"DO 1","dropped":12}`:          "dropped 12 lines",
	} {
		if _, summary, _ := readAll(strings.NewReader(log)); !strings.Contains(fmt.Sprint(summary.Notes), want) {
			t.Errorf("%q: %v", log, summary.Notes)
		}
	}
}

func TestOtherFilesAreRefusedWithTheCause(t *testing.T) {
	header, _, _ := bytes.Cut(readSample(t, "mysql-general"), []byte("2026"))
	for file, want := range map[string]string{
		"":                            "it is empty",
		string(header):                "header and no entries",
		"\xfebin\x00\x01":             "binary log",
		"SET PASSWORD = 'hunter2';\n": "no line of it begins a log entry",
		`{"version": 1}`:              "no line of it begins a log entry",
		"\x1f\x8bnot really gzip":     "gzip",
	} {
		_, _, err := readAll(strings.NewReader(file))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func fuzz(f *testing.F, names ...string) {
	for _, name := range names {
		log := readSample(f, name)
		f.Add(log[:min(len(log), 1500)])
	}
	f.Fuzz(func(t *testing.T, log []byte) {
		entries, _, _ := readAll(bytes.NewReader(log))
		line := 0
		for _, e := range entries {
			if e.Line < line || len(e.SQL) > MaxStatement || (e.Kind == Incomplete) != (e.Cause != "") {
				t.Fatalf("after line %d: %+v", line, e)
			}
			line = e.Line
		}
	})
}

func FuzzGeneralLog(f *testing.F) { fuzz(f, "mariadb-general", "mysql-general") }
func FuzzSlowLog(f *testing.F)    { fuzz(f, "mariadb-slow", "mysql-slow") }
func FuzzQueryLog(f *testing.F)   { fuzz(f, "carpool") }
