package config

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"
)

// changed applies commands such as "+allow ::1" or "+server n1 b:1 2" to a copy of cfg.
func changed(t testing.TB, cfg *Config, commands ...string) *Config {
	t.Helper()
	cfg = cfg.Clone()
	without := func(items []string, item string) []string { return itemsNotIn(items, []string{item}) }
	for _, command := range commands {
		verb, rest, _ := strings.Cut(command, " ")
		words, m := strings.Fields(rest), cfg.MySQL
		switch verb {
		case "+allow":
			m.Allow = append(without(m.Allow, rest), rest)
		case "-allow":
			m.Allow = without(m.Allow, rest)
		case "+block":
			m.Block = append(without(m.Block, rest), rest)
		case "-block":
			m.Block = without(m.Block, rest)
		case "+drain":
			n := nodeCalled(cfg, words[0])
			n.Drained = append(without(n.Drained, words[1]), words[1])
		case "-drain":
			n := nodeCalled(cfg, words[0])
			n.Drained = without(n.Drained, words[1])
		case "+server", "-server":
			n := nodeCalled(cfg, words[0])
			servers := n.Servers()
			i := slices.Index(addressesIn(servers), words[1])
			weight, _ := strconv.Atoi(words[len(words)-1])
			switch {
			case verb == "-server":
				servers, n.Drained = slices.Delete(servers, i, i+1), without(n.Drained, words[1])
			case i < 0:
				servers = append(servers, Replica{words[1], weight})
			default:
				servers[i].Weight = weight
			}
			n.Primary, n.Weight, n.Replicas = servers[0].Address, servers[0].Weight, servers[1:]
		default:
			if err := cfg.Set(verb, rest); err != nil {
				t.Fatal(err)
			}
		}
	}
	return cfg
}

const (
	saveUsers = "mysql:\n  users: [{name: app, password: '${SECRET}'}]\n"
	saveHead  = saveUsers + "  nodes: {name: n1, primary: a}\n"
	saveNodes = saveUsers + "  nodes:\n"
)

var saveCases = []struct{ name, head, before, commands, after string }{
	{"empty file", "", "", "log.level warn", "log:\n  level: warn\n"},
	{"only a comment", "", "# hi", "log.level warn", "# hi\nlog:\n  level: warn"},
	{"flow file", "", "{}\n", "log.level warn", "{log: {level: warn}}\n"},
	{"value", "", "log:\n    'level' :  'info'  # why\n\n", "log.level warn", "log:\n    'level' :  warn  # why\n\n"},
	{"null section", "", "log: ~ # why\nnetwork:\n", "log.level warn", "log: # why\n  level: warn\nnetwork:\n"},
	{"blank value", "", "log:\n  level: # why\n", "log.level warn", "log:\n  level: warn # why\n"},
	{"explicit key", "", "log:\n  ? level\n  : info\n", "log.level warn", "log:\n  ? level\n  : warn\n"},
	{"emptied anchor", saveHead, "  allow: &a # x\n    - 1.1.1.1\n  online: no\n", "-allow 1.1.1.1", "  allow: &a [] # x\n  online: no\n"},
	{"key alone", "", "log: {level}\n", "log.level warn", "log: {level: warn}\n"},
	{"folded value", "", "log:\n  level: >- # why\n    info\n", "log.level warn", "log:\n  level: warn # why\n"},
	{"new section", saveHead, "\n# end\n", "mysql.query_log.mode off;mysql.query_log.slow_time 5ms;mysql.online no",
		"  online: false\n  query_log:\n    mode: \"off\"\n    slow_time: 5ms\n\n# end\n"},
	{"block list", saveHead, "  allow:\n  # top\n  - 1.1.1.1 # one\n\n  - 2.2.2.2\n  - '::1'\n", "-allow 1.1.1.1;-allow ::1;+allow ::2",
		"  allow:\n  # top\n  # one\n\n  - 2.2.2.2\n  - \"::2\"\n"},
	{"emptied list", saveHead, "  allow:\n    - 1.1.1.1\n  online: yes\n", "-allow 1.1.1.1", "  allow:\n  online: yes\n"},
	{"flow list", saveHead, "  block: [ DO a, DO ${PORT}, DO c ] # x\n", "-block DO a;-block DO c", "  block: [ DO ${PORT} ] # x\n"},
	{"tall flow list", saveHead, "  block: [\n    DO a, # a\n    DO b # b\n  ]\n", "-block DO a;+block DO c",
		"  block: [\n    # a\n    DO b, # b\n    \"DO c\"\n  ]\n"},
	{"escapes", saveHead, "  block: [\"DO '\\u00e9\\x41\\\"'\", 'DO ''é''', DO c]\n", "-block DO 'é';+block DO '${X}' # \"\n, 1",
		"  block: [\"DO '\\u00e9\\x41\\\"'\", DO c, \"DO '$${X}' # \\\"\\n, 1\"]\n"},
	{"lone value", saveHead, "  block: DO 1, 2 # x\n", "+block DO c", "  block:\n    - DO 1, 2 # x\n    - \"DO c\"\n"},
	{"lone literal", saveHead, "  block: |\n    DO 1\n    # sql\n", "+block DO c", "  block:\n    - |\n      DO 1\n      # sql\n    - \"DO c\"\n"},
	{"lone value removed", saveHead, "  block: DO a # x\n", "-block DO a", "  block: [] # x\n"},
	{"lone node", saveUsers, "  nodes: {name: n1, primary: a, replicas: b}\n", "+server n1 b:3306 2;+server n1 c:1 1",
		"  nodes: {name: n1, primary: a, replicas: [{address: b, weight: 2}, \"c:1\"]}\n"},
	{"lone dashes", saveNodes, "  -\n    name: n1\n    primary: a\n    replicas:\n    -\n      address: b # b\n      weight: 2 # w\n    - c\n  -\n",
		"-server n1 b:3306;+server n1 c:3306 0;+drain n1 c:3306",
		"  -\n    name: n1\n    primary: a\n    replicas:\n    # b\n    # w\n    - {address: c, weight: 0}\n    drained:\n      - \"c:3306\"\n  -\n"},
	{"promotion keeps references", saveNodes, "  - {name: n1, primary: a, replicas: [{address: 'b:${PORT}', weight: 3}, c]}\n", "-server n1 a:3306;+drain n1 b:7000",
		"  - {name: n1, primary: \"b:${PORT}\", replicas: [c], drained: [\"b:${PORT}\"], weight: 3}\n"},
	{"inherited list", saveNodes, "  - &n {name: n1, primary: a, replicas: ['b:${PORT}']}\n  - {<<: *n, name: n2}\n", "+server n2 c:1 1",
		"  - &n {name: n1, primary: a, replicas: ['b:${PORT}']}\n  - {<<: *n, name: n2, replicas: [\"b:${PORT}\", \"c:1\"]}\n"},
	{"inherited from", saveNodes, "  - &n {name: n1, primary: a}\n  - <<: *n\n    name: n2\n", "+server n1 c:1 1",
		"  - &n {name: n1, primary: a, replicas: [\"c:1\"]}\n  - <<: *n\n    name: n2\n    replicas: []\n"},
	{"alias", saveHead, "  merge_reads: &on yes\n  online: *on\n", "mysql.online no", "  merge_reads: &on yes\n  online: false\n"},
}

func TestSaveEditsInPlace(t *testing.T) {
	wide := func(text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			data = binary.BigEndian.AppendUint16(data, unit)
		}
		return string(data)
	}
	forms := map[string]func(string) string{
		"plain":        func(text string) string { return text },
		"BOM and CRLF": func(text string) string { return "\ufeff# é\r\n" + strings.ReplaceAll(text, "\n", "\r\n") },
		"no last line": func(text string) string { return strings.TrimRight("#\n"+text, "\n") },
		"UTF-16":       wide,
	}
	for _, c := range saveCases {
		for name, form := range forms {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				text := form(c.head + c.before)
				loaded := mustParse(t, text)
				running := changed(t, loaded, strings.Split(c.commands, ";")...)
				for range 2 {
					data, err := rewrite([]byte(text), loaded, running, testEnv)
					if text = string(data); err != nil || text != form(c.head+c.after) {
						t.Fatalf("%v\ngot  %q\nwant %q", err, text, form(c.head+c.after))
					}
				}
			})
		}
	}
}

func TestSaveKeepsEditsMadeSinceLoading(t *testing.T) {
	loaded := mustParse(t, saveNodes+"  - {name: n1, primary: a, replicas: [b, c]}\n  allow: [1.1.1.1, 2.2.2.2]\n")
	running := changed(t, loaded, "-server n1 a:3306", "+server n1 c:3306 5", "-allow 1.1.1.1", "+allow 3.3.3.3")
	data, err := rewrite([]byte(saveNodes+"  - {name: n0, primary: z}\n  - {name: n1, primary: c, replicas: [a, b, d], drained: [a]}\n  allow: [3.3.3.3, 1.1.1.1]\n"), loaded, running, testEnv)
	expectEqual(t, err, nil)
	expectEqual(t, string(data), saveNodes+"  - {name: n0, primary: z}\n  - {name: n1, primary: c, replicas: [b, d], drained: [], weight: 5}\n  allow: [3.3.3.3]\n")
}

func TestChangesNamesWhatDiffers(t *testing.T) {
	loaded := mustParse(t, saveHead+"  allow: [1.1.1.1, 2.2.2.2]\n")
	expectEqual(t, Changes(loaded, changed(t, loaded, "-allow 1.1.1.1", "+allow 1.1.1.1")), []string(nil))
	expectEqual(t, Changes(mustParse(t, ""), mustParse(t, "")), []string(nil))
	expectEqual(t, Changes(loaded, changed(t, loaded, "log.level warn", "+block DO 1", "+server n1 b:1 1")), []string{"log.level", "mysql.block", "mysql.nodes.n1.replicas"})
}

func TestSaveRefuses(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	for _, c := range []struct{ file, command, cause string }{
		{saveHead + "  online: [hunter2\n", "log.level warn", "invalid YAML"},
		{"", "+block DO 1", "no longer has a mysql section"},
		{saveUsers + "  nodes: {name: n2, primary: a}\n", "+drain n1 a:3306", `"n1": it is no longer in the file`},
		{saveHead + "  online: &on yes\n  merge_reads: *on\n", "mysql.online no", "shares what would change"},
		{saveUsers + "  <<: {nodes: {name: n1, primary: a, user: u, password: hunter2}}\n", "+drain n1 a:3306", "repeat a password"},
		{saveHead + "#" + strings.Repeat("x", maxFileSize-len(saveHead)-5) + "\n", "+block DO 1", "larger than 1MiB"},
		{saveHead, "+allow nobody", "would not load"},
	} {
		path := filepath.Join(t.TempDir(), "c.yaml")
		expectEqual(t, os.WriteFile(path, []byte(c.file), 0o600), nil)
		loaded := mustParse(t, saveHead)
		err := Save(path, loaded, changed(t, loaded, c.command))
		if err == nil || !strings.HasPrefix(err.Error(), path) || !strings.Contains(err.Error(), c.cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, c.cause)
		}
		expectOnlyFile(t, path, c.file)
	}
}

func expectOnlyFile(t *testing.T, path, text string) {
	t.Helper()
	data, err := os.ReadFile(path)
	entries, _ := os.ReadDir(filepath.Dir(path))
	if err != nil || string(data) != text || len(entries) != 1 {
		t.Errorf("%v: %d files, and %.200q", err, len(entries), data)
	}
}

func TestSaveKeepsLinkModeAndOwner(t *testing.T) {
	path, link := filepath.Join(t.TempDir(), "c.yaml"), filepath.Join(t.TempDir(), "link.yaml")
	expectEqual(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Chmod(path, 0o640), os.Symlink(path, link)), nil)
	_ = os.Chown(path, 1234, 5678) // only root may
	access := func() []any {
		info, err := os.Stat(path)
		expectEqual(t, err, nil)
		uid, gid, ok := ownerOf(info)
		expectEqual(t, ok, true)
		return []any{info.Mode(), uid, gid}
	}
	before, loaded := access(), mustParse(t, "")
	expectEqual(t, Save(link, loaded, changed(t, loaded, "log.level warn")), nil)
	expectOnlyFile(t, path, "log:\n  level: warn\n")
	expectEqual(t, access(), before)
}

func TestSaveYieldsToAnEditor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	expectEqual(t, os.WriteFile(path, nil, 0o600), nil)
	err := updateFile(path, func([]byte) ([]byte, error) { return []byte("ours"), os.WriteFile(path, []byte("theirs"), 0o600) })
	if err == nil {
		t.Error("the edit went unnoticed")
	}
	expectOnlyFile(t, path, "theirs")
}
