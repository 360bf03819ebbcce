package config

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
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
		parts = namesOf(value, func(item any) string { return s.flow(item, margin+" ") })
	case [][2]any:
		brackets, parts = "{}", namesOf(value, func(pair [2]any) string { return pair[0].(string) + ": " + s.flow(pair[1], margin+" ") })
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

func commentsOf(data []byte) (comments []string) {
	text, _ := decodeText(data)
	for _, tk := range lexer.Tokenize(maskReferences(text)) {
		if tk.Type == token.CommentType {
			comments = append(comments, strings.TrimSpace(tk.Value))
		}
	}
	return comments
}

// saveRandomChanges returns the refusal, if any, and fails on a wrong result.
func saveRandomChanges(t *testing.T, r *rand.Rand, before []byte, loaded *Config) error {
	running := randomlyChanged(t, r, loaded)
	after, err := rewrite(before, loaded, running, testEnv)
	if err != nil {
		return err
	}
	got := mustParse(t, string(after))
	again, err := rewrite(after, loaded, running, testEnv)
	switch {
	case Changes(got, running) != nil:
		t.Fatalf("%v differ in:\n%s\nfrom:\n%s", Changes(got, running), after, before)
	case !slices.Equal(commentsOf(before), commentsOf(after)):
		t.Fatalf("comments differ in:\n%s\nfrom:\n%s", after, before)
	case err != nil || string(again) != string(after):
		t.Fatalf("%v on saving twice:\n%s\nfrom:\n%s", err, again, after)
	case strings.Contains(string(after), "hunter2") && !strings.Contains(string(before), "hunter2"):
		t.Fatalf("a secret is expanded in:\n%s", after)
	}
	return nil
}

func TestSaveInAnyStyle(t *testing.T) {
	for seed := range uint64(500) {
		s := stylist{Rand: rand.New(rand.NewPCG(seed, 1))}
		text := s.file()
		if err := saveRandomChanges(t, s.Rand, []byte(text), mustParse(t, text)); err != nil {
			t.Errorf("seed %d: %v in:\n%s", seed, err, text)
		}
	}
}

func FuzzSave(f *testing.F) {
	f.Add([]byte(readFull(f)), uint64(0))
	for i, c := range saveCases {
		f.Add([]byte(c.head+c.before), uint64(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, seed uint64) {
		if loaded, err := Parse("c.yaml", data, testEnv); err == nil {
			_ = saveRandomChanges(t, rand.New(rand.NewPCG(seed, 2)), data, loaded)
		}
	})
}
