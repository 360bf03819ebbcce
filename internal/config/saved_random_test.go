package config

import (
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func oneOf[T any](r *rand.Rand, items ...T) T { return items[r.IntN(len(items))] }

// A stylist writes strings, lists ([]any) and sections ([][2]any) in random styles.
type stylist struct {
	*rand.Rand
	comments int
}

func (s *stylist) lineEnd() string {
	s.comments++
	return oneOf(s.Rand, "\n", "\n", "\n", "\n\n", fmt.Sprintf(" # c%d\n", s.comments), fmt.Sprintf("\n   # c%d\n", s.comments))
}

func (s *stylist) flow(value any, margin string) string {
	var parts []string
	brackets := "[]"
	switch value := value.(type) {
	case string:
		return oneOf(s.Rand, value, "'"+value+"'", `"`+value+`"`)
	case []any:
		parts = Map(value, func(item any) string { return s.flow(item, margin+" ") })
	case [][2]any:
		brackets, parts = "{}", Map(value, func(pair [2]any) string { return pair[0].(string) + ": " + s.flow(pair[1], margin+" ") })
	}
	if len(parts) == 0 || s.IntN(3) > 0 {
		return brackets[:1] + strings.Join(parts, ", ") + brackets[1:]
	}
	text := brackets[:1]
	for i, part := range parts {
		text += s.lineEnd() + margin + "  " + part
		if i < len(parts)-1 || s.IntN(2) == 0 {
			text += ","
		}
	}
	return text + s.lineEnd() + margin + " " + brackets[1:]
}

// block writes what follows a colon or a dash at margin.
func (s *stylist) block(value any, margin string, afterDash bool) string {
	inner := margin + oneOf(s.Rand, "  ", "    ")
	if _, ok := value.(string); ok || s.IntN(4) == 0 {
		return " " + s.flow(value, inner) + s.lineEnd()
	}
	if reflect.ValueOf(value).Len() == 0 {
		return oneOf(s.Rand, "", " ~", " null") + s.lineEnd()
	}
	text := s.lineEnd()
	if list, ok := value.([]any); ok {
		inner = oneOf(s.Rand, inner, margin)
		for _, item := range list {
			text += inner + "-" + s.block(item, inner, true)
		}
		return text
	}
	for i, pair := range value.([][2]any) {
		if text += inner; i == 0 && afterDash && s.IntN(2) == 0 {
			text = inner[len(margin)+1:]
		}
		text += pair[0].(string) + ":" + s.block(pair[1], inner, false)
	}
	return text
}

func (s *stylist) file() string {
	some := func(items ...any) any {
		if items = items[:s.IntN(len(items)+1)]; len(items) == 1 && s.IntN(2) == 0 {
			return items[0]
		}
		return items
	}
	section := func(required int, pairs ...[2]any) [][2]any {
		pairs = append(pairs[:required:required], slices.DeleteFunc(pairs[required:], func([2]any) bool { return s.IntN(3) == 0 })...)
		s.Shuffle(len(pairs), func(i, j int) { pairs[i], pairs[j] = pairs[j], pairs[i] })
		return pairs
	}
	replica := func(address string) any {
		return oneOf[any](s.Rand, address, section(1, [2]any{"address", address}, [2]any{"weight", "2"}))
	}
	node := func(name string) any {
		return section(2, [2]any{"name", name}, [2]any{"primary", "a"}, [2]any{"weight", "3"}, [2]any{"drained", some("a")},
			[2]any{"replicas", some(replica("b:${PORT}"), replica("c"), replica("d:1"))})
	}
	mysql := section(2, [2]any{"users", [][2]any{{"name", "app"}, {"password", "${SECRET}"}}},
		[2]any{"nodes", oneOf[any](s.Rand, node("n1"), []any{node("n1"), node("n2")})},
		[2]any{"online", "yes"}, [2]any{"allow", some("1.1.1.1", "10.0.0.0/8", "2.2.2.2")}, [2]any{"block", some("DO é", "DO ${SECRET}", "DO c")},
		[2]any{"query_log", section(0, [2]any{"mode", "all"}, [2]any{"literals", "no"})})
	return oneOf(s.Rand, "", "---\n", "log:\n", "log: {level: error}\n") + "mysql:" + s.block(mysql, "", false)
}

func randomlyChanged(t testing.TB, r *rand.Rand, cfg *Config) *Config {
	for range 1 + r.IntN(8) {
		commands := []string{"log.level " + oneOf(r, "warn", "debug")}
		if m := cfg.MySQL; m != nil {
			n := oneOf(r, m.Nodes...)
			server := n.Name + " " + oneOf(r, n.Servers()...).Address
			commands = append(commands, "mysql.online no", "mysql.query_log.mode off", "mysql.query_log.slow_time 1.5ms", "mysql.query_log.literals yes",
				"+allow "+oneOf(r, "::1", "3.0.0.0/8"), "-allow "+oneOf(r, append([]string{""}, m.Allow...)...),
				"+block DO "+oneOf(r, "'${X}$${'", "\"a\\\"\" # b\n+ 1", "'\t\u00a0\u2028😀: [,'"), "-block "+oneOf(r, append([]string{""}, m.Block...)...))
			if len(strings.Fields(server)) == 2 {
				commands = append(commands, "+drain "+server, "-drain "+server, "+server "+server+oneOf(r, " 0", " 1", " 7"),
					"+server "+n.Name+oneOf(r, " a:3306", " [::1]:1", " unix:/s")+oneOf(r, " 1", " 4"))
				if len(n.Replicas) > 0 {
					commands = append(commands, "-server "+server, "-server "+server)
				}
			}
		}
		cfg = changed(t, cfg, oneOf(r, commands...))
	}
	return cfg
}

// sorted returns cfg in a form to compare. The order of the lists that change at run time has no meaning, and is not saved.
func sorted(cfg *Config) *Config {
	cfg = cfg.Clone()
	cfg.Saved = nil
	if m := cfg.MySQL; m != nil {
		m.Allow = slices.Sorted(slices.Values(m.Allow))
		m.Block = slices.Sorted(slices.Values(m.Block))
		for i, n := range m.Nodes {
			m.Nodes[i].Drained = slices.Sorted(slices.Values(n.Drained))
			m.Nodes[i].Replicas = slices.SortedFunc(slices.Values(n.Replicas), func(a, b Replica) int { return strings.Compare(a.Address, b.Address) })
		}
	}
	return cfg
}

func TestSavingThenLoadingGivesWhatWasRunning(t *testing.T) {
	path := mainFile(t, "")
	for seed := range uint64(200) {
		s := stylist{Rand: rand.New(rand.NewPCG(seed, 1))}
		text := s.file()
		write(t, path, text)
		write(t, autoFile(path), "")
		running := mustLoad(t, path)
		for range 3 {
			running = randomlyChanged(t, s.Rand, running)
			expectEqual(t, running.Saved.Save(running), nil)
			loaded := mustLoad(t, path)
			saved := read(t, autoFile(path))
			if !reflect.DeepEqual(sorted(loaded), sorted(running)) || loaded.Saved.Warnings != nil && len(loaded.MySQL.Allow) > 0 {
				t.Fatalf("seed %d: %v differ, with %q, from:\n%s\n%s", seed, Changes(loaded, running), loaded.Saved.Warnings, text, saved)
			}
			if strings.Contains(saved, "hunter2") || strings.Contains(saved, "7000") || read(t, path) != text {
				t.Fatalf("seed %d: the main file changed, or the environment is expanded in:\n%s", seed, saved)
			}
			running = oneOf(s.Rand, running, loaded) // it goes on running, or restarts
		}

		// Whatever the main file becomes, the result is a valid configuration.
		write(t, path, s.file())
		mustParse(t, mustLoad(t, path).YAML())
	}
}

// FuzzSavedChanges wants any file refused by name, or else applied to give a configuration that is valid.
func FuzzSavedChanges(f *testing.F) {
	main, err := Parse("c.yaml", []byte(readFull(f)), os.LookupEnv)
	if err != nil {
		f.Fatal(err)
	}
	f.Add([]byte(`[{key: log.level, was: warn, now: info}, {key: mysql.nodes.n1.servers, item: "db1:3307", was: weight 3, now: absent},
{key: mysql.nodes.n1.primary, item: db3, was: absent, now: present}, {key: mysql.nodes.n2.drained, item: db2, was: absent, now: present}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		cfg, _, err := (&Saved{Path: "c.auto.yaml", main: main}).apply(data)
		if err == nil {
			mustParse(t, cfg.YAML())
		} else if !strings.HasPrefix(err.Error(), "c.auto.yaml:") {
			t.Fatal(err)
		}
	})
}
