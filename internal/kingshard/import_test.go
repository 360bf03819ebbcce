package kingshard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/carpooldb/carpool/internal/config"
)

const (
	twoNodes  = "nodes: [{name: a, master: h1, user: u, password: hunter2}, {name: b, master: h2, user: u}]\n"
	oneUser   = "user_list: [{user: root, password: hunter2}]\n"
	twoUsers  = "user_list: [{user: root, password: hunter2}, {user: till, password: hunter2}]\n"
	oneSchema = "schema_list: [{user: root, nodes: [a, b], default: a}]\n"
	smallest  = twoNodes + oneUser + oneSchema
	hashed    = "{db: d, table: t, key: k, type: hash, nodes: [a, b], locations: [1, 2]}"
)

// convert reads no real file, whatever the text names.
func convert(text, blacklist string, options Options) (*Result, error) {
	files := map[string]string{"etc/ks.yaml": text, "etc/refused.sql": blacklist}
	return (&importer{Options: options, path: "etc/ks.yaml", readFile: func(path string) ([]byte, error) {
		if text, ok := files[path]; ok {
			return []byte(text), nil
		}
		return nil, fs.ErrNotExist
	}}).run()
}

func load(t *testing.T, text, blacklist string, options Options) (*Result, *config.Config) {
	t.Helper()
	result, err := convert(text, blacklist, options)
	if err != nil {
		t.Fatalf("%v, from:\n%s", err, text)
	}
	cfg, err := config.Parse("result", []byte(result.YAML), nil)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, result.YAML)
	}
	return result, cfg
}

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func withRule(rule string) string {
	return twoNodes + oneUser + "schema:\n  nodes: [a, b]\n  default: a\n  shard:\n  - " + rule + "\n"
}

func TestAFullFile(t *testing.T) {
	result, err := Import("testdata/full.ks.yaml", Options{})
	if err != nil {
		t.Fatal(err)
	}
	if result.YAML != sample(t, "full.carpool.yaml") {
		t.Errorf("got:\n%s", result.YAML)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	text, blacklist := sample(t, "full.ks.yaml"), sample(t, "refused.sql")
	want, _ := load(t, text, blacklist, Options{})
	for name, save := range map[string]func(string) string{
		"BOM":             func(s string) string { return "\ufeff" + s },
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"trailing spaces": func(s string) string { return strings.ReplaceAll(s, "\n", "  \n") },
		"no last newline": strings.TrimSpace,
		"empty items":     func(s string) string { return strings.ReplaceAll(s, "\n-\n", "\n-\n- ~\n-\n") },
		"UTF-16": func(s string) string {
			data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+s)))
			return string(data)
		},
	} {
		if got, _ := load(t, save(text), save(blacklist), Options{}); got.YAML != want.YAML {
			t.Errorf("%s: got:\n%s", name, got.YAML)
		}
	}
}

func TestPasswordsAreKeptAsTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"007": "007", "1e3": "1e3", "0x1F": "0x1F", "1_000": "1_000", "1.50": "1.50", "on": "on", "True": "True", "2025-01-01": "2025-01-01",
		"": "", "~": "", "null": "", "'null'": "null", "' a '": " a ", "${HOME}": "${HOME}", "'$${x'": "$${x", `'a"#\'`: `a"#\`, `"a\nb"`: "a\nb", "密码": "密码",
	} {
		_, cfg := load(t, fmt.Sprintf("web_addr: 127.0.0.1:1\nweb_password: %[1]s\nuser: root\npassword: %[1]s\nschema: {default: a}\n"+
			"nodes:\n- name: a\n  password: %[1]s\n  master: h\n  user: u\n", typed), "", Options{})
		for _, got := range []string{cfg.Admin.Password, cfg.MySQL.Users[0].Password, cfg.MySQL.Nodes[0].Password} {
			if got != want {
				t.Errorf("%s: got %q", typed, got)
			}
		}
	}
}

func TestTheQueryLog(t *testing.T) {
	for want, spellings := range map[string][]string{
		"slow 0s":   {"", "log_sql:", "log_sql: on", "log_sql: 'ON'", "log_sql: true", "log_sql: yes", "slow_log_time: null"},
		"slow 1.5s": {"slow_log_time: 1500", "slow_log_time: '1500'", "slow_log_time: 1_500", "slow_log_time: 1500.0"},
		"off 1s":    {"log_sql: off", "log_sql: Off", "log_sql: false", "log_sql: no"},
		"off 5ms":   {"log_sql: off\nslow_log_time: 5"},
	} {
		for _, lines := range spellings {
			_, cfg := load(t, smallest+lines, "", Options{})
			if got := fmt.Sprint(cfg.MySQL.QueryLog.Mode, " ", cfg.MySQL.QueryLog.SlowTime); got != want {
				t.Errorf("%q: got %s, want %s", lines, got, want)
			}
		}
	}
}

func TestWhatIsCarriedOverAndNoted(t *testing.T) {
	schemas := func(root, till string) string {
		return twoNodes + twoUsers + "schema_list: [{user: root, " + root + "}, {user: till, " + till + "}]"
	}
	otherRule := strings.Replace(hashed, "[1, 2]", "[2, 1]", 1)
	for _, c := range []struct{ text, user, has, lacks, note string }{
		{text: smallest + "web_addr: :80\nprometheus_addr: 10.0.0.1:80", has: `listen: ["127.0.0.1:80"]`, note: "prometheus_addr is moved to 127.0.0.1:80"},
		{text: smallest + "web_password: hunter2", lacks: "admin:\n", note: "there is no web_addr"},
		{text: smallest + "addr: /run/ks.sock", has: `listen: "unix:/run/ks.sock"`},
		{text: smallest + "log_level: loud", lacks: "level:", note: "info applies"},
		{text: smallest + "log_path: logs", has: `file: "logs/sql.log"`, note: "log_path is relative"},
		{text: smallest + "alow_ips: 10.0.0.1", note: `Line 4 is ignored: unknown key "alow_ips"; did you mean "allow_ips"?`},
		{text: smallest + strings.Repeat("x: 1\n", 25), note: "5 more unknown keys"},
		{text: smallest + `"x\nlog: {level: debug}": 1`, lacks: "debug", note: "unknown key"},
		{text: smallest + "user: old\npassword: hunter2", lacks: "name: old", note: "top-level user"},
		{text: smallest + "schema: {default: b}", has: "default_node: a", note: "schema is ignored"},
		{text: twoNodes + "user: old\nschema: {db: old, default: b, shard: [" + strings.Replace(hashed, "db: d, ", "", 1) + "]}", has: "name: old.t", note: `no password for user "old"`},
		{text: twoNodes + twoUsers + "schema: {default: a}", has: "name: till", note: `users "root", "till" will also have node "b"`},
		{text: twoNodes + twoUsers + oneSchema, lacks: "name: till", note: `no schema: user "till"`},
		{text: twoNodes + oneUser + "schema_list: [{user: gone, default: b}, {user: root, default: a}]", has: "default_node: a", note: `the schema of user "gone"`},
		{text: schemas("default: a", "default: b"), lacks: "name: till", note: `its default node is "b", not "a"`},
		{text: schemas("default: a", "default: b"), lacks: "name: b", note: `no converted schema: node "b"`},
		{text: schemas("default: a", "default: b"), user: "till", has: "default_node: b", lacks: "name: root", note: "no user root"},
		{text: schemas("default: a", "default: a, shard: ["+hashed+"]"), has: "name: d.t", note: `user "root" will also have the rules for table "d.t" and node "b"`},
		{text: schemas("default: a, shard: ["+hashed+"]", "default: a, shard: ["+hashed+"]"), has: "name: till", lacks: "will also"},
		{text: schemas("default: a, shard: ["+hashed+"]", "default: a, shard: ["+otherRule+"]"), has: "shards: [1, 2]", lacks: "name: till", note: `another rule for "d.t"`},
		{text: schemas("default: a, shard: ["+hashed+"]", "default: a, shard: ["+otherRule+"]"), user: "till", has: "shards: [2, 1]"},
	} {
		result, _ := load(t, c.text, "", Options{User: c.user})
		notes := strings.Join(result.Notes, "\n")
		if !strings.Contains(result.YAML, c.has) || c.lacks != "" && strings.Contains(result.YAML, c.lacks) ||
			!strings.Contains(notes, c.note) || strings.Contains(notes, "hunter2") {
			t.Errorf("%+v: got:\n%s", c, result.YAML)
		}
	}
}

func TestOnlyNotesThatApply(t *testing.T) {
	if result, _ := load(t, smallest+"slow_log_time: 9", "", Options{}); len(result.Notes) != 1 {
		t.Errorf("got %q", result.Notes)
	}
}

func TestABadLineOfTheBlacklistLosesNoOther(t *testing.T) {
	result, cfg := load(t, smallest+"blacklist_sql_file: refused.sql", "\ufeffDO 1\r\nDO '\xff'\r\nDO 1\nDO 2; DO 'hunter2'\n DO a \n", Options{})
	notes := strings.Join(result.Notes, "\n")
	if !slices.Equal(cfg.MySQL.Block, []string{"DO 1", "DO a"}) || !strings.Contains(notes, "line 2 is left out") ||
		!strings.Contains(notes, "line 4 is left out") || strings.Contains(result.YAML, "DO 2") {
		t.Errorf("got:\n%s", result.YAML)
	}
}

func TestANoBreakSpaceInTheBlacklistIsNoted(t *testing.T) {
	result, _ := load(t, smallest+"blacklist_sql_file: refused.sql", "DO 'a\u00a0b'\nDELETE\u00a0FROM t\n", Options{})
	if notes := strings.Join(result.Notes, "\n"); !strings.Contains(notes, "line 2 has a no-break space") || strings.Contains(notes, "line 1") {
		t.Errorf("got %s", notes)
	}
}

func TestALargeBlacklistIsAnError(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"ks.yaml": smallest + "blacklist_sql_file: large.sql", "large.sql": strings.Repeat("DO 1\n", 1<<18)} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := Import(filepath.Join(dir, "ks.yaml"), Options{}); err == nil || !strings.Contains(err.Error(), "larger than 1MiB") {
		t.Errorf("got %v", err)
	}
}

func TestErrorsGiveTheLineAndNoSecret(t *testing.T) {
	rule := func(old, with string) string { return withRule(strings.Replace(hashed, old, with, 1)) }
	dated := func(ranges string) string {
		return withRule("{db: d, table: t, key: k, type: date_month, nodes: [a, b], date_range: " + ranges + "}")
	}
	for text, want := range map[string]string{
		"":                                    `1: "nodes" is required`,
		"hunter2":                             "1: expected keys",
		twoNodes:                              `1: "user_list" is required`,
		twoNodes + oneUser:                    "1: schema_list has no schema",
		smallest + "web_password: 'hunter2":   "4: invalid YAML",
		smallest + "web_password: [hunter2]":  "4: web_password: expected one value",
		smallest + oneUser:                    `4: duplicate key "user_list"; the first is on line 2`,
		smallest + "addr: nowhere":            `4: addr: "nowhere" is not host:port`,
		smallest + "allow_ips: 10.0.0.1,10.*": `4: allow_ips: "10.*" is not an IP address`,
		smallest + "log_sql: maybe":           "4: log_sql",
		smallest + "slow_log_time: -1":        "4: slow_log_time",
		smallest + "slow_log_time: 1e12":      "4: Carpool would refuse the result: mysql.query_log.slow_time",
		smallest + "blacklist_sql_file: gone": "4: blacklist_sql_file: cannot read",

		twoNodes + "user_list: [{user: a, password: x,hunter2}]":          "2: a key without a value",
		twoNodes + "user_list:\n- user: a\n- user: a":                     `4: duplicate user "a"; the first is on line 3`,
		twoNodes + oneUser + "schema: {default: c}":                       `3: default: unknown node "c"`,
		twoNodes + oneUser + "schema: {default: 'a,b'}":                   `3: default: unknown node "a,b"`,
		"nodes: [{name: a, user: u, master: 'u:hunter2'}]":                "1: master: an address needs a port",
		"nodes: [{name: a, user: u, master: 'mysql://u:hunter2@h/d'}]":    "1: master: an address",
		"nodes: [{name: a, user: u, master: h, slave: 'u:hunter2@h:33'}]": "1: slave: expected host:port@weight",

		rule("hash", "ring"):                 `7: type: "ring" is not`,
		rule("hash", "range"):                `7: "table_row_limit" is required`,
		rule("db: d, ", ""):                  `7: "db" is required`,
		rule("[a, b]", "[a, c]"):             `7: nodes: unknown node "c"`,
		rule("[1, 2]", "[3]"):                "7: locations: give one item for each",
		rule("[1, 2]", "[0, 0]"):             "7: locations: no node has a table",
		rule("[1, 2]", "[1000, 1000]"):       "7: Carpool would refuse the result: mysql.tables.shards: 2000 shards",
		withRule(hashed + "\n  - " + hashed): `8: duplicate rule for table "d.t"; the first is on line 7`,
		dated("[202501-, 202502]"):           "7: date_range",
		dated("[202501, 202513]"):            "7: Carpool would refuse the result: mysql.tables.periods: 202513 is not a month",
		dated("[202501-202503, 202502]"):     "7: Carpool would refuse the result: mysql.tables.periods: 202501-202503 and",
	} {
		_, err := convert(text, "", Options{})
		if _, ok := errors.AsType[*config.Error](err); !ok || !strings.HasPrefix(err.Error(), "etc/ks.yaml:"+want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot %v, want %s", text, err, want)
		}
	}
}

func TestANoteCannotLeaveItsComment(t *testing.T) {
	const name = `"x\nlog: {level: debug}\u2028\u0085\r\e[2J"`
	result, cfg := load(t, twoNodes+oneSchema+"user_list: [{user: root}, {user: "+name+"}]\nproxy_charset: "+name, "", Options{})
	if cfg.Log.Level != "info" || strings.ContainsAny(strings.Join(result.Notes, ""), "\n\r\u2028\u0085\x1b") {
		t.Errorf("got:\n%s", result.YAML)
	}
}

func FuzzImport(f *testing.F) {
	f.Add(sample(f, "full.ks.yaml"), sample(f, "refused.sql"), "")
	f.Add(withRule(hashed), "", "root")
	f.Fuzz(func(t *testing.T, text, blacklist, user string) {
		result, err := convert(text, blacklist, Options{User: user})
		if _, ok := errors.AsType[*config.Error](err); ok {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		if _, err := config.Parse("result", []byte(result.YAML), nil); err != nil {
			t.Fatal(err)
		}
		header, _, _ := strings.Cut(result.YAML, "\n\n")
		if strings.Count(header, "\n") != strings.Count(header, "\n#") {
			t.Fatalf("a note left its comment:\n%s", header)
		}
	})
}

func FuzzPassword(f *testing.F) {
	f.Add("$${a}\\\" #\t\x7f\U000e0001")
	f.Fuzz(func(t *testing.T, password string) {
		if !utf8.ValidString(password) || len(password) > 1000 || strings.Contains(password, "\ufdd0") { // config's stand-in for a brace
			return
		}
		_, cfg := load(t, twoNodes+oneSchema+"user: root\npassword: "+strconv.Quote(password), "", Options{})
		if got := cfg.MySQL.Users[0].Password; got != password {
			t.Fatalf("got %q", got)
		}
	})
}
