package replay

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

var classNames = map[string]class{
	"empty": empty, "harmless": harmless, "liftsGuard": liftsGuard, "takesLocks": takesLocks, "callsProcedure": callsProcedure,
	"changesData": changesData, "changesSchema": changesSchema, "hasParameters": hasParameters, "dynamicSQL": dynamicSQL,
	"usesFiles": usesFiles, "unknown": unknown, "administers": administers, "replicates": replicates, "changesAccounts": changesAccounts,
}

func eachClassified(t testing.TB, visit func(sql, className string)) {
	data, err := os.ReadFile("testdata/classes.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, section := range strings.Split(string(data), "\n== ")[1:] {
		lines := strings.Split(strings.TrimSpace(section), "\n")
		for _, sql := range lines[1:] {
			visit(sql, lines[0])
		}
	}
}

func TestClasses(t *testing.T) {
	eachClassified(t, func(sql, className string) {
		want, ok := classNames[className]
		if got := classify([]byte(sql)); !ok || got != want {
			t.Errorf("%s: want %s, got class %d: %s", sql, className, got, skipReasons[got])
		}
	})
	// In GBK the backslash is the second byte of a character, so the string ends at the quote after it.
	if got := classify([]byte("SELECT '\xbf\\', 'a\\'' INTO OUTFILE \"f\" -- '")); got != usesFiles {
		t.Error("GBK:", got)
	}
	if got := classify([]byte("SELECT " + strings.Repeat("(", maxWords))); got != tooManyWords {
		t.Error("a long statement:", got)
	}
}

// generalLog makes a log of entries such as "5 Query SELECT 1".
func generalLog(entries ...string) string {
	var log strings.Builder
	for _, entry := range entries {
		fields := append(strings.SplitN(entry, " ", 3), "")
		fmt.Fprintf(&log, "\t\t%6s %s\t%s\n", fields[0], strings.ReplaceAll(fields[1], "_", " "), fields[2])
	}
	return log.String()
}

func readScript(t *testing.T, log string, writes bool, limits Limits) *Script {
	t.Helper()
	script, err := Read(strings.NewReader(log), writes, limits)
	if err != nil {
		t.Fatal(err)
	}
	return script
}

func sessionsOf(script *Script) string {
	var sessions []string
	for _, session := range script.Sessions {
		text := "[" + session.Database + "]"
		for _, step := range session.Steps {
			text += " " + step.String() + ";"
		}
		sessions = append(sessions, text)
	}
	return strings.Join(sessions, "\n")
}

func TestSessions(t *testing.T) {
	log := generalLog(
		"5 Connect app@h on shop using TCP/IP",
		"6 Query SELECT 6; DELETE FROM t; use `my blog`; SELECT 7",
		"5 Query START TRANSACTION READ WRITE",
		"5 Init_DB mysql",
		"5 Query DELETE FROM user",
		"5 Reset_Connection",
		"5 Query SELECT 8",
		"6 Query KILL 5",
		"6 Connect app@h on  using Socket",
		"6 Query SELECT 9",
		"6 Query UPDATE t SET a = 1",
	)
	for writes, want := range map[bool]string{
		false: "[] SELECT 6; USE `my blog`; SELECT 7;\n[shop] START TRANSACTION; USE `mysql`;\n[mysql] SELECT 8;\n[] SELECT 9;",
		true:  "[] SELECT 6; DELETE FROM t; USE `my blog`; SELECT 7;\n[shop] START TRANSACTION READ WRITE; USE `mysql`;\n[mysql] SELECT 8;\n[] SELECT 9;",
	} {
		script := readScript(t, log, writes, DefaultLimits)
		if got := sessionsOf(script); got != want {
			t.Errorf("writes %t:\n%s", writes, got)
		}
		if script.Skipped[skipReasons[administers]] != 1 || script.Skipped[skipReasons[changesAccounts]] != 1 {
			t.Errorf("writes %t: %v", writes, script.Skipped)
		}
	}
}

func TestASessionFollowsTheDatabaseOfEachEntry(t *testing.T) {
	const entry = `{"duration_ms":1,"session":7,"database":%q,"sql":%q}` + "\n"
	log := fmt.Sprintf(entry+entry+entry, "a", "SELECT 1", "b", "SELECT 2", "c", "USE c")
	if got := sessionsOf(readScript(t, log, false, DefaultLimits)); got != "[a] SELECT 1; USE `b`; SELECT 2; USE `c`;" {
		t.Error(got)
	}
}

func TestReadingStopsAtALimit(t *testing.T) {
	log := generalLog("1 Query SELECT 1", "1 Query SELECT 2", "1 Query SELECT 3", "1 Query DO 4")
	for _, limits := range []Limits{{Statements: 2, Bytes: 100}, {Statements: 100, Bytes: 20}} {
		script := readScript(t, log, false, limits)
		if sessionsOf(script) != "[] SELECT 1; SELECT 2;" || !strings.Contains(fmt.Sprint(script.Notes), "as far as line 3") {
			t.Errorf("%+v: %s %v", limits, sessionsOf(script), script.Notes)
		}
	}
}

func TestAStatementIsShownWithoutSecrets(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT a\n  FROM t WHERE b = 'caf\xe9'":       "SELECT a FROM t WHERE b = 'caf\uFFFD'",
		"SELECT id FROM u WHERE user_pass = 'hunter2'": "select id from u where user_pass = ?",
		"SELECT SHA2('hunter2', 256)":                  "select sha2 (?, ?)",
		strings.Repeat("é", 300):                       strings.Repeat("é", maxShown) + "...",
	} {
		step := Step{SQL: []byte(sql)}
		if got := step.String(); got != want {
			t.Errorf("%q: %q", sql, got)
		}
	}
}

func FuzzScript(f *testing.F) {
	eachClassified(f, func(sql, _ string) { f.Add(sql) })
	f.Fuzz(func(t *testing.T, sql string) {
		for _, session := range readScript(t, generalLog("1 Query "+sql), false, DefaultLimits).Sessions {
			for _, step := range session.Steps {
				if step.Database == "" && classify(step.SQL) != harmless {
					t.Errorf("a read-only script has %s", step.String())
				}
			}
		}
	})
}
