package syntax

import (
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

func parse(sql string) (*Statement, error) {
	source, err := Tokenize([]byte(sql), scan.Mode{MariaDB: true})
	if err != nil {
		return nil, err
	}
	return Parse(source, 0)
}

var tablesOf = map[string]string{
	"SELECT a, (SELECT MAX(b) FROM d.u) m FROM t x LEFT JOIN v USING (k) WHERE c IN (SELECT 1 FROM w) FOR UPDATE":          "d.u t v w",
	"WITH c AS (SELECT * FROM t) SELECT * FROM c, (SELECT 1 FROM u) d UNION (SELECT 2 FROM v LIMIT 1) ORDER BY 1":          "t u v",
	"SELECT EXTRACT(DAY FROM at), TRIM(BOTH 'x' FROM s), SUM(n) OVER (PARTITION BY k ORDER BY at ROWS 2 PRECEDING) FROM t": "t",
	"INSERT IGNORE t (a, b) VALUES (1, DEFAULT), (2, (SELECT 1 FROM u)) ON DUPLICATE KEY UPDATE b = VALUES(b) RETURNING a": "t u",
	"UPDATE t JOIN u ON t.a = u.a SET t.b = CASE WHEN u.b THEN 1 END":                                                      "t u",
	"DELETE t FROM t, u WHERE t.a BETWEEN 1 AND 2 AND NOT EXISTS (SELECT * FROM v)":                                        "t u v",
}

func TestEveryTableIsFound(t *testing.T) {
	for sql, want := range tablesOf {
		s, err := parse(sql)
		if err != nil {
			t.Fatalf("%s: %v", sql, err)
		}
		var got []string
		for _, table := range s.Tables {
			got = append(got, string(s.Text(table.NameSpan)))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q", sql, got)
		}
	}
}

func TestOnlyTopLevelConditionsAreConjuncts(t *testing.T) {
	for where, want := range map[string]int{"a = 1 AND (b = 2 AND c)": 3, "a = 1 AND b OR c": 1, "a BETWEEN 1 AND b = 2": 1, "NOT (a AND b)": 1, "a XOR b AND c": 1} {
		if s, err := parse("SELECT 1 FROM t WHERE " + where); err != nil || len(s.Query.Where.Conjuncts()) != want {
			t.Errorf("%s: %v", where, err)
		}
	}
}

func TestLimits(t *testing.T) {
	for _, deep := range []string{"SELECT " + strings.Repeat("(", 5000), strings.Repeat("(", 5000), "SELECT 1 FROM " + strings.Repeat("(", 5000), "SELECT " + strings.Repeat("f(", 5000)} {
		if _, err := parse(deep); err == nil || !strings.Contains(err.Error(), "nested") {
			t.Errorf("%.20s: %v", deep, err)
		}
	}
	source, err := Tokenize([]byte("INSERT INTO t VALUES "+strings.Repeat("(1),", MaxTokens/4+100)+"(@a:=1)"), scan.Mode{})
	if err != nil || !source.abridged || !source.Is(len(source.Tokens)-2, ":=") {
		t.Fatalf("a bulk load: %v", err)
	}
	if _, err := Parse(source, 0); err == nil {
		t.Error("an abridged statement was parsed")
	}
}

func FuzzParse(f *testing.F) {
	for sql := range tablesOf {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		s, err := parse(sql)
		if err != nil {
			return
		}
		for _, table := range s.Tables {
			if !s.All().Contains(table.Span) || !table.Contains(table.NameSpan) || s.Name(table.NameSpan.To-1) != table.Name {
				t.Errorf("table %+v", table)
			}
		}
		for _, column := range s.Columns {
			if column.Empty() || !s.All().Contains(column.Span) {
				t.Errorf("column %+v", column)
			}
		}
	})
}
