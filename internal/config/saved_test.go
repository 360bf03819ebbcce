package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// changed applies commands such as "+allow ::1" or "+server n1 b:1 2" to a copy of cfg.
func changed(t testing.TB, cfg *Config, commands ...string) *Config {
	t.Helper()
	cfg = cfg.Clone()
	without := func(items []string, item string) []string {
		return slices.DeleteFunc(items, func(other string) bool { return other == item })
	}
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
			n := &m.Nodes[slices.Index(m.NodeNames(), words[0])]
			n.Drained = append(without(n.Drained, words[1]), words[1])
		case "-drain":
			n := &m.Nodes[slices.Index(m.NodeNames(), words[0])]
			n.Drained = without(n.Drained, words[1])
		case "+server", "-server":
			n := &m.Nodes[slices.Index(m.NodeNames(), words[0])]
			servers := n.Servers()
			i := slices.Index(n.Addresses(), words[1])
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

func write(t *testing.T, path, text string) {
	t.Helper()
	expectEqual(t, os.WriteFile(path, []byte(text), 0o644), nil)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	expectEqual(t, err, nil)
	return string(data)
}

func mainFile(t *testing.T, text string) string {
	t.Setenv("SECRET", "hunter2")
	t.Setenv("PORT", "7000")
	path := filepath.Join(t.TempDir(), "c.yaml")
	write(t, path, text)
	return path
}

func autoFile(path string) string { return filepath.Join(filepath.Dir(path), "c.auto.yaml") }

func mustLoad(t *testing.T, path string) *Config {
	t.Helper()
	cfg, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func save(t *testing.T, path string, commands ...string) error {
	t.Helper()
	running := changed(t, mustLoad(t, path), commands...)
	return running.Saved.Save(running)
}

func TestSaveWritesOnlyWhatChanged(t *testing.T) {
	path := mainFile(t, saveNodes+"  - {name: n1, primary: a, replicas: ['b:${PORT}', c]}\n  block: ['DO ${SECRET}', DO a]\n")
	expectEqual(t, save(t, path, "log.level warn", "-block DO hunter2", "+block DO '${X}'", "-server n1 a:3306", "+drain n1 b:7000", "+server n1 c:3306 5"), nil)
	expectEqual(t, read(t, autoFile(path)), savedHeader+`- {key: log.level, was: info, now: warn}
- {key: mysql.block, item: "DO '$${X}'", was: absent, now: present}
- {key: mysql.block, item: "DO ${SECRET}", was: present, now: absent}
- {key: mysql.nodes.n1.servers, item: "c:3306", was: "weight 1", now: "weight 5"}
- {key: mysql.nodes.n1.servers, item: "a:3306", was: "weight 1", now: absent}
- {key: mysql.nodes.n1.primary, item: "b:${PORT}", was: absent, now: present}
- {key: mysql.nodes.n1.primary, item: "a:3306", was: present, now: absent}
- {key: mysql.nodes.n1.drained, item: "b:${PORT}", was: absent, now: present}
`)
	expectEqual(t, mustLoad(t, path).Saved.Applied, []string{"log.level", "mysql.block", "mysql.nodes.n1.servers", "mysql.nodes.n1.primary", "mysql.nodes.n1.drained"})
	info, _ := os.Stat(autoFile(path))
	entries, _ := os.ReadDir(filepath.Dir(path))
	expectEqual(t, fmt.Sprint(info.Mode(), len(entries)), "-rw------- 2")
}

func TestLaterEditsOfTheMainFileWin(t *testing.T) {
	node := func(keys string) string { return saveNodes + "  - {name: n1, " + keys + "}\n" }
	for _, c := range []struct{ before, commands, after, want, warning string }{
		{saveHead + "  allow: [1.1.1.1, 2.2.2.2]", "-allow 1.1.1.1;+allow 3.3.3.3", saveHead + "  allow: [4.4.4.4, 1.1.1.1]", `allow: ["4.4.4.4", "3.3.3.3"]`, ""},
		{saveHead + "  allow: [1.1.1.1, 2.2.2.2]", "-allow 1.1.1.1", saveHead + "  allow: [1.1.1.1]", "allow: []", "so any client may connect"},
		{"", "log.level warn", "log: {level: error}", "level: error", `:4: this saved change to log.level is ignored, because the main file has since changed from "info" to "error"`},
		{"", "log.level warn", "log: {level: warn}", "level: warn", "now says the same"},
		{saveHead, "+block DO 1;log.level warn", "", "level: warn", "mysql.block is ignored, because the main file has no such section or node"},
		{saveHead, "+drain n1 a:3306", saveUsers + "  nodes: {name: n2, primary: a}", "primary: \"a:3306\"\n      weight", "mysql.nodes.n1.drained is ignored"},
		{node("primary: a, replicas: b"), "+drain n1 b:3306", node("primary: a"), "primary: \"a:3306\"\n      weight", "no such server"},
		{node("primary: a, replicas: b"), "-server n1 b:3306", node("primary: b"), `primary: "b:3306"`, "would have no server"},
		{node("primary: a, replicas: b"), "+server n1 b:3306 5", node("primary: a, replicas: {address: b, weight: 2}"), "weight: 2", `from "weight 1" to "weight 2"`},
		{node("primary: a, replicas: b"), "-server n1 b:3306", node("primary: a, replicas: [b, c], drained: [b, c]"), `drained: ["c:3306"]`, ""},
		{node("primary: a, replicas: '${OLD}'"), "-server n1 old:3306", node("primary: a"), `primary: "a:3306"`, "the environment variable OLD is not set"},
	} {
		t.Setenv("OLD", "old")
		path := mainFile(t, c.before)
		expectEqual(t, save(t, path, strings.Split(c.commands, ";")...), nil)
		write(t, path, c.after)
		expectEqual(t, os.Unsetenv("OLD"), nil)
		cfg := mustLoad(t, path)
		warnings := strings.Join(cfg.Saved.Warnings, "\n")
		if !strings.Contains(cfg.YAML(), c.want) || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%+v: got %q and\n%s", c, warnings, cfg.YAML())
		}
		expectEqual(t, save(t, path), nil)
		if left := strings.Join(mustLoad(t, path).Saved.Warnings, "\n"); strings.Contains(left, "ignored") {
			t.Errorf("%+v: a save left %s", c, left)
		}
	}
}

func TestDroppingSavedChanges(t *testing.T) {
	path := mainFile(t, saveHead)
	expectEqual(t, save(t, path, "+block DO 1", "mysql.online no"), nil)
	expectEqual(t, save(t, path, "-block DO 1"), nil)
	expectEqual(t, mustLoad(t, path).Saved.Applied, []string{"mysql.online"})
	expectEqual(t, os.Remove(autoFile(path)), nil)
	expectEqual(t, sorted(mustLoad(t, path)), sorted(mustParse(t, saveHead)))
}

func TestSaveFileMovesTheChanges(t *testing.T) {
	path := mainFile(t, saveHead+"save_file: state/saved.yaml")
	dir := filepath.Join(filepath.Dir(path), "state")
	expectEqual(t, fmt.Sprint(save(t, path, "log.level warn")),
		"cannot write "+dir+"/saved.yaml: no such file or directory; set save_file in the main file to a path in a writable directory")
	expectEqual(t, os.Mkdir(dir, 0o700), nil)
	expectEqual(t, save(t, path, "log.level warn"), nil)
	expectEqual(t, mustLoad(t, path).Log.Level, "warn")

	write(t, path, "save_file: c.yaml")
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "save_file names this file itself") {
		t.Errorf("got %v", err)
	}
}

func TestSaveHoldsFullListsAndRefusesWhatWouldNotLoad(t *testing.T) {
	path := mainFile(t, saveHead)
	running := mustLoad(t, path)
	for i := range MaxRules {
		running.MySQL.Allow = append(running.MySQL.Allow, fmt.Sprintf("10.0.%d.%d", i/256, i%256))
		running.MySQL.Block = append(running.MySQL.Block, fmt.Sprintf("DO c%d", i))
	}
	expectEqual(t, running.Saved.Save(running), nil)
	expectEqual(t, sorted(mustLoad(t, path)), sorted(running))

	before := read(t, autoFile(path))
	for command, cause := range map[string]string{"+allow nobody": "is not an IP address", "+block DO 1": "more than 5000 items", "+block DO " + strings.Repeat("x", maxFileSize): "larger than 1MiB"} {
		if err := save(t, path, command); err == nil || !strings.Contains(err.Error(), cause) || read(t, autoFile(path)) != before {
			t.Errorf("got %v, want %q and an unchanged file", err, cause)
		}
	}
}

func TestMistakesInSavedChangesNameTheFile(t *testing.T) {
	for text, want := range map[string]string{
		"- {key: log.level, was: info, now: loud}":                         `:1: log.level: "loud" is not one of`,
		"\n- {key: mysql.allow, item: nobody, was: absent, now: present}":  ":2: mysql.allow: the item is not an IP address",
		"- {key: mysql.allow, item: 1.1.1.1, was: absent, now: abscent}":   `:1: mysql.allow: "abscent" is neither present nor absent`,
		"- {key: mysql.nodes.n1.servers, item: b, was: absent, now: many}": ":1: mysql.nodes.n1.servers: the weight is not",
		"- {key: log.level, now: warn}":                                    `:1: "was" is required`,
		"- {key: log.level, was: info":                                     ":1: invalid YAML",
	} {
		path := mainFile(t, saveHead)
		write(t, autoFile(path), text)
		if _, err := Load(path); err == nil || !strings.HasPrefix(err.Error(), autoFile(path)+want) || !strings.Contains(err.Error(), "delete it") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestChangesNamesWhatDiffers(t *testing.T) {
	loaded := mustParse(t, saveHead+"  allow: [1.1.1.1, 2.2.2.2]\n")
	expectEqual(t, Changes(loaded, changed(t, loaded, "-allow 1.1.1.1", "+allow 1.1.1.1")), []string(nil))
	expectEqual(t, Changes(mustParse(t, ""), mustParse(t, "")), []string(nil))
	expectEqual(t, Changes(loaded, changed(t, loaded, "log.level warn", "+block DO 1", "+server n1 b:1 1")), []string{"log.level", "mysql.block", "mysql.nodes.n1.servers"})
}
