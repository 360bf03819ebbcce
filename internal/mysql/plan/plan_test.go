package plan

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

var rewrite = flag.Bool("rewrite", false, "replace the expected answers in testdata")

var (
	testMode   = scan.Mode{MariaDB: true, Version: 101119}
	testLayout = shard.NewLayout(&config.MySQL{
		Nodes: []config.Node{{Name: "n1"}, {Name: "n2"}}, DefaultNode: "n1",
		Tables: []config.Table{
			{Database: "shop", Name: "orders", Key: "id", By: config.ByHash, Nodes: []string{"n1", "n2"}, Shards: []int{1, 1}},
			{Database: "shop", Name: "countries", By: config.ByCopy, Nodes: []string{"n1", "n2"}},
		},
	})
)

// Every table has the same columns.
type testCatalog struct{}

func (testCatalog) Known(_, _ string) *schema.Table {
	id := &schema.Column{Name: "id", DataType: "int", Definition: "int", AutoIncrement: true}
	name := &schema.Column{Name: "name", DataType: "varchar", Charset: "utf8mb4", Length: 9, Nullable: true}
	return &schema.Table{InnoDB: true, Columns: []*schema.Column{id, name},
		Unique:    []schema.Index{{Name: "PRIMARY", Unique: true, Columns: []*schema.Column{id}, Descending: []bool{false}, Searchable: 1, Seekable: true}},
		NonUnique: []schema.Index{{Name: "name", Columns: []*schema.Column{name}, Descending: []bool{false}, Searchable: 1, Seekable: true}},
	}
}

func (c testCatalog) Table(_, _ string) (*schema.Table, error) { return c.Known("", ""), nil }

func (c testCatalog) Sharded(*shard.Rule) (*schema.Table, error) { return c.Known("", ""), nil }

func (testCatalog) Sizes([]*shard.Rule) map[*shard.Rule]Size { return nil }
func (testCatalog) Programs(string) (*schema.Programs, error) {
	return &schema.Programs{Routines: map[string]schema.Effect{"pure": schema.NoState}, Triggers: map[string]schema.Effect{"audited": schema.LeavesState}}, nil
}

func (testCatalog) TimeZone() string { return "" }

func (testCatalog) Weigh(_ *schema.Column, text []byte, _ int) ([]byte, error) { return text, nil }

func build(sql string) (*Plan, *Args, error) {
	args := &Args{}
	args.Reset(wire.Request{SQL: []byte(sql)}, testMode)
	p, err := Build(args.Text, testMode, Scope{Layout: testLayout, Catalog: testCatalog{}, Database: "shop", Work: func(fn func()) { fn() }})
	return p, args, err
}

// answer is the SQL that could be sent for EXPLAIN ROUTE, or else the traits that are set.
func answer(sql string) string {
	p, args, err := build(sql)
	if err != nil {
		return err.Error()
	}
	if p.Kind == Explain {
		return describe(p.Explained, args)
	}
	var set []string
	for field, value := range reflect.ValueOf(p.Traits).Fields() {
		if field.IsExported() && value.Kind() == reflect.Bool && value.Bool() {
			set = append(set, field.Name)
		} else if field.IsExported() && !value.IsZero() && field.Name != "Locks" {
			set = append(set, fmt.Sprint(field.Name, "=", value))
		}
	}
	return strings.Join(append(set, [...]string{"KeepsID", "GeneratesID", "UnknownID"}[p.IDEffect(args, false)]), " ")
}

func describe(p *Plan, args *Args) string {
	names := make([]string, maxRefs+2)
	for i := range names {
		names[i] = fmt.Sprint("$", i)
	}
	var lines []string
	add := func(label string, t *Template) {
		if t != nil {
			lines = append(lines, label+": "+t.Text(args, names...))
		}
	}
	add("whole", p.Rewrite)
	for _, ddl := range p.DDL {
		add("fan-out", ddl.SQL)
	}
	if s := p.Sharded; s != nil {
		for i, set := range s.Prune(args, testCatalog{}) {
			add(fmt.Sprintf("$%d, shards %v", i, set), new(Template).text(s.Refs[i].Name).add(s.Refs[i].Filters))
		}
		if s.Scatter != nil {
			add("merge", s.Scatter.Query)
		}
		if s.Change != nil {
			add("find", s.Change.Find)
		}
	}
	return strings.Join(lines, "\n")
}

// eachCase visits a file's paragraphs: a statement, ----, and its answer. It returns the file with visit's answers.
func eachCase(t testing.TB, path string, visit func(sql, want string) string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var paragraphs []string
	for paragraph := range strings.SplitSeq(strings.TrimSpace(string(data)), "\n\n") {
		sql, want, _ := strings.Cut(paragraph, "\n----\n")
		paragraphs = append(paragraphs, sql+"\n----\n"+visit(sql, want))
	}
	return strings.Join(paragraphs, "\n\n") + "\n"
}

func caseFiles() []string {
	paths, _ := filepath.Glob("testdata/*.txt")
	return paths
}

func TestPlans(t *testing.T) {
	for _, path := range caseFiles() {
		text := eachCase(t, path, func(sql, want string) string {
			got := answer(sql)
			if got != want && !*rewrite {
				t.Errorf("%s: %s\n got %s\nwant %s", path, sql, got, want)
			}
			return got
		})
		if *rewrite {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestAPlanTakesEachRunsValues(t *testing.T) {
	p, _, err := build("/* a */ UPDATE orders SET name = 'x' WHERE id = 1")
	_, args, _ := build("/* other */ UPDATE orders SET name = 'it''s' WHERE id = 20")
	if err != nil || !p.Reusable {
		t.Fatal(err)
	}
	var r wire.Request
	p.Rewrite.Append(&r, args, []string{"`orders_0000`"})
	if want := "/* other */ UPDATE `orders_0000` AS `orders` SET name = 'it''s' WHERE id = 20"; string(r.SQL) != want {
		t.Errorf("got %s", r.SQL)
	}
}

func FuzzBuild(f *testing.F) {
	for _, path := range caseFiles() {
		eachCase(f, path, func(sql, _ string) string {
			f.Add(strings.TrimPrefix(sql, "EXPLAIN ROUTE "))
			return ""
		})
	}
	f.Fuzz(func(t *testing.T, sql string) {
		answer("EXPLAIN ROUTE " + sql)
		p, args, err := build(sql)
		if err != nil || p.Lookup == nil {
			return
		}
		if keys, ok := p.Lookup.AppendKeys(nil, args); ok {
			member := Member{Lookup: p.Lookup, Args: args, Keys: keys}
			member.AppendValues(nil, nil)
			names := slices.Repeat([]string{"t"}, maxRefs)
			var byKeys, byMembers MergedQuery
			byKeys.MergeKeys(member, names, []*Key{&keys[0], &keys[len(keys)-1]})
			byMembers.MergeMembers([]Member{member, member}, names)
			for _, sql := range [][]byte{byKeys.SQL, byMembers.SQL} {
				if merged, _, err := build(string(sql)); err != nil || !merged.Reads || len(merged.Pins) > 0 {
					t.Errorf("merged as %s: %v", sql, err)
				}
			}
		}
	})
}

func FuzzShownDefinitions(f *testing.F) {
	f.Add("CREATE TABLE `t` (`a` int, CONSTRAINT `f` FOREIGN KEY (`a`) REFERENCES `p` (`a`), CONSTRAINT `c` CHECK (1)) AUTO_INCREMENT=7")
	f.Add("CREATE VIEW `v` (`a`) AS select 1 from (select `id` from `t_0000` where exp(length('" + schema.ViewNotice + "'))) `t`")
	rules := []*shard.Rule{{Table: config.Table{Name: "t"}, Model: shard.Shard{Table: "t_0000"}}}
	f.Fuzz(func(t *testing.T, shown string) {
		_, _ = DefinitionOf([]byte(shown), scan.Mode{})
		if query := schema.QueryOfView(shown); query != "" && !strings.Contains(strings.ToUpper(shown), "AS") {
			t.Errorf("found the query %q", query)
		}
		if logical := WithLogicalTables([]byte(shown), rules); !strings.Contains(shown, schema.ViewNotice) && string(logical) != shown {
			t.Errorf("changed to %q", logical)
		}
	})
}
