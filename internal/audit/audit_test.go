package audit

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/testbed"
)

func parse(t *testing.T, n1, n2, tables string) *config.MySQL {
	t.Helper()
	cfg, err := config.Parse("test.yaml", fmt.Appendf(nil,
		"mysql: {users: [{name: auditor, password: pw}], nodes: [{name: n1, primary: %q}, {name: n2, primary: %q}], tables: [%s]}",
		n1, n2, tables), nil)
	if err != nil {
		t.Fatal(err)
	}
	return cfg.MySQL
}

// startServer makes an account that can only read, which is all that an audit may need.
func startServer(t *testing.T, flavor testbed.Flavor) *testbed.Server {
	t.Helper()
	server, err := testbed.Start(t.Context(), flavor, testbed.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	execute(t, server, "CREATE USER auditor IDENTIFIED BY 'pw'; GRANT SELECT ON d.* TO auditor")
	return server
}

// execute runs a script in a new database d.
func execute(t *testing.T, server *testbed.Server, script string) {
	t.Helper()
	statements := []string{"DROP DATABASE IF EXISTS d", "CREATE DATABASE d CHARACTER SET utf8mb4", "USE d"}
	for statement := range strings.SplitSeq(script, ";") {
		if strings.TrimSpace(statement) != "" {
			statements = append(statements, statement)
		}
	}
	if err := server.Exec(t.Context(), statements...); err != nil {
		t.Fatal(err)
	}
}

// expectFindings wants one finding for each pattern, in order. In a pattern, ... stands for any text.
func expectFindings(t *testing.T, cfg *config.MySQL, patterns ...string) {
	t.Helper()
	var got []string
	if err := Run(t.Context(), cfg, func(f Finding) { got = append(got, f.String()) }); err != nil {
		t.Fatal(err)
	}
	matches := func(finding, pattern string) bool {
		return !slices.ContainsFunc(strings.Split(pattern, "..."), func(part string) bool { return !strings.Contains(finding, part) })
	}
	if !slices.EqualFunc(got, patterns, matches) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(patterns, "\n"))
	}
}

// create makes tables of one definition, each with any rows that follow its name.
func create(definition string, tables ...string) string {
	var script strings.Builder
	for _, table := range tables {
		name, rows, _ := strings.Cut(table, " ")
		fmt.Fprintf(&script, "CREATE TABLE %s (%s);", name, definition)
		if rows != "" {
			fmt.Fprintf(&script, "INSERT INTO %s VALUES %s;", name, rows)
		}
	}
	return script.String()
}

// family makes a parent and a child shard, whose constraints' names end in tag.
func family(suffix, tag, parent string) string {
	return fmt.Sprintf(`CREATE TABLE p%[1]s (k INT PRIMARY KEY);
		CREATE TABLE t%[1]s (k INT, a INT, b INT, CHECK (b > 0), CONSTRAINT c%[2]s CHECK (a > 0), CONSTRAINT c2%[2]s CHECK (a < 9),
		CONSTRAINT fk%[2]s FOREIGN KEY (k) REFERENCES p%[3]s (k), FOREIGN KEY (a) REFERENCES p%[3]s (k));`, suffix, tag, parent)
}

// series returns rows for every step-th id, enough of them to fill more than a page.
func series(first, step int) string {
	rows := make([]string, maxPage+5)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, %d)", first+i*step, first%step)
	}
	return strings.Join(rows, ",")
}

const (
	hashed   = "{name: d.t, key: k, shards: 2}"
	families = "{name: d.t, key: k, shards: 3}, {name: d.p, key: k, shards: 3}"
	copied   = "{name: d.t, by: copy}"
	withID   = "id BIGINT AUTO_INCREMENT, k INT, KEY (id)"
	mixed    = "a VARCHAR(9), b VARCHAR(9) CHARACTER SET latin1, f FLOAT, j JSON, x BLOB"
)

var cases = []struct {
	name, tables, n1, n2 string
	want                 []string
}{
	{"clean", hashed, create("k INT", "t_0000 (0), (NULL), (-2)", "t_2024", "t_old", "t_01"), create("k INT", "t_0001 (1), (-1)"), nil},
	{"never created", hashed, "", "", []string{"d.t: is on no node"}},
	{"wrong shard", hashed, create("k INT", "t_0000 (1), (1), (2), (3)"), create("k INT", "t_0001 (NULL)"),
		[]string{"n1.t_0000 has 3 rows on the wrong shard, such as k = 1, 3", "n2.t_0001 has 1 row ...k = NULL"}},
	{"layout", hashed, create("k INT", "t", "t_0000", "t_0001"), create("k INT", "t_0002"),
		[]string{"n1.t has no place", "n1.t_0001 is on the wrong node: it belongs on n2", "n2.t_0002 has no place", "n2.t_0001 is missing"}},
	{"unfit key", hashed, create("k DOUBLE", "t_0000"), create("j INT", "t_0001"),
		[]string{"schema", "n1.t_0000 could not be audited: its key k is double", "n2.t_0001 could not be audited: it has no column k"}},
	{"range", "{name: d.t, key: k, by: range, shards: 2, width: 10}",
		create("k INT", "t_0000 (0), (9), (10), (-1), (NULL)"), create("k INT", "t_0001 (9), (10), (19), (20)"),
		[]string{"t_0000 has 3 rows...k = 10, -1, NULL", "t_0001 has 2 rows...k = 9, 20"}},
	{"years", "{name: d.t, key: k, by: year}",
		create("k DATE", "_cp_t ('2026-01-01')", "t_2026 ('2026-12-31'), ('2027-01-01')", "t_2025"), create("k DATE", "t_2027 ('2027-01-01')"),
		[]string{"n1.t_2025 is on the wrong node", "n1._cp_t is a model and must be empty, but has 1 row", "t_2026 has 1 row...k = '2027-01-01'"}},
	{"months", "{name: d.t, key: k, by: month}",
		create("k DATETIME", "t_202601 ('2026-01-31 23:59:59')"), create("k DATETIME", "t_202602 ('2025-02-01'), (NULL)"),
		[]string{"t_202602 has 2 rows"}},
	{"days", "{name: d.t, key: k, by: day}",
		create("k DATE", "_cp_t", "t_19700101 ('1970-01-01')"), create("k DATE", "t_19691231 ('1969-12-31')", "t_19700102 ('1970-01-03')"),
		[]string{"t_19700102 has 1 row"}},
	{"periods", "{name: d.t, key: k, by: year, periods: [2020-2025, 2026-]}",
		create("k DATE", "_cp_t", "t_2019", "t_2025", "t_2026"), create("k DATE", "t_2028"),
		[]string{"n1.t_2019 has no place", "n1.t_2026 is on the wrong node: it belongs on n2"}},
	{"off the default node", "{name: d.t, key: k, shards: 1, nodes: [n2]}", create("k INT", "_cp_t"), create("k INT, v INT", "t_0000"),
		[]string{"the schema of n2.t_0000 differs from that of n1._cp_t: it has `v` int"}},
	{"column order", hashed, create("k INT, v INT", "t_0000"), create("v INT, k INT", "t_0001"), []string{"in another order"}},
	{"constraints", families, family("_0000", "", "_0000") + family("_0001", "_0001", "_0001"), family("_0002", "_0002", "_0002"), nil},
	{"constraints from the model", "{name: d.t, key: k, by: year}",
		create("k DATE, CONSTRAINT _cp_t_chk_1 CHECK (k > '2000-01-01')", "_cp_t"),
		create("k DATE, CONSTRAINT _cp_t_chk_1_2027 CHECK (k > '2000-01-01')", "t_2027"), nil},
	{"another shard's parent", families, family("_0000", "", "_0000") + family("_0001", "_0001", "_0000"), family("_0002", "_0002", "_0002"),
		[]string{"the schema of n1.t_0001 differs...REFERENCES `p_0000`"}},
	{"collation spelled out", hashed, "CREATE TABLE t_0000 (k INT, s CHAR(1)) COLLATE utf8mb4_bin",
		"CREATE TABLE t_0001 (k INT, s CHAR(1) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin) COLLATE utf8mb4_bin", nil},
	{"other collation", hashed, create("k INT, s CHAR(1)", "t_0000"), create("k INT, s CHAR(1) COLLATE utf8mb4_bin", "t_0001"),
		[]string{"it has `s` char(1) COLLATE utf8mb4_bin...it lacks `s`"}},
	{"equal copies", copied, create(mixed, "t ('a', 'é', 1, '[1]', X'FF'), (NULL, '', 2, NULL, '')"),
		create(mixed, "t (NULL, '', 2, NULL, ''), ('a', 'é', 1, '[1]', X'FF')"), nil},
	{"missing copy", copied, create("a INT", "t"), "", []string{"n2.t is missing"}},
	{"copies differ in case", copied, create("a CHAR(1)", "t ('a')"), create("a CHAR(1)", "t ('A')"),
		[]string{"the copy n2.t (1 row) has other contents than n1.t (1 row)"}},
	{"copies differ in NULL", copied, create("a INT, b INT", "t (1, NULL)"), create("a INT, b INT", "t (NULL, 1)"), []string{"other contents"}},
	{"copies differ in a pair", copied, create("a INT", "t (1), (1)"), create("a INT", "t (2), (2)"), []string{"other contents"}},
	{"copies differ in a float", copied, create("f FLOAT", "t (16777216)"), create("f FLOAT", "t (16777218)"), []string{"other contents"}},
	{"distinct ids", hashed, create(withID, "t_0000 (1, 0), (1, 2)"), create(withID, "t_0001 (50, 1)"), nil},
	{"repeated ids", hashed, create(withID, "t_0000 (-4, 0),"+series(2, 2)), create(withID, "t_0001 (-4, 1), (20000, 1), (20002, 1),"+series(1, 2)),
		[]string{"has 3 AUTO_INCREMENT ids on more than one shard: id = -4 (n1.t_0000, n2.t_0001), id = 20000 ...id = 20002 "}},
}

func TestRealServers(t *testing.T) {
	flavors, err := testbed.Flavors()
	if err != nil {
		t.Fatal(err)
	}
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) {
			n1, n2 := startServer(t, flavor), startServer(t, flavor)
			for _, c := range cases {
				t.Run(c.name, func(t *testing.T) {
					execute(t, n1, c.n1)
					execute(t, n2, c.n2)
					expectFindings(t, parse(t, n1.Addr, n2.Addr, c.tables), c.want...)
				})
			}
			t.Run("two nodes on one server", func(t *testing.T) {
				execute(t, n1, create("k INT", "t_0000 (0)", "t_0001 (1)"))
				expectFindings(t, parse(t, n1.Addr, n1.Addr, hashed))
			})
			t.Run("placement", func(t *testing.T) { testPlacement(t, n1) })
			t.Run("primary", func(t *testing.T) { testPrimary(t, n1, n2) })
		})
	}
}
