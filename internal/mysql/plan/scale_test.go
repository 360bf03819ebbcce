package plan

import (
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// series joins n copies of text, with each one's number in place of #.
func series(n int, text, separator string) string {
	all := make([]string, n)
	for i := range all {
		all[i] = strings.ReplaceAll(text, "#", strconv.Itoa(i))
	}
	return strings.Join(all, separator)
}

// In these statements each {text|separator} is a series.
var growing = []string{
	"SELECT * FROM orders WHERE id IN ({#|,})",
	"SELECT * FROM orders WHERE name IN ({?|,}) ORDER BY id",
	"SELECT * FROM orders WHERE {id=#| OR }",
	"SELECT * FROM orders a, orders b WHERE {a.id=b.id| AND }",
	"SELECT DISTINCT {id+#|,} FROM orders",
	"SELECT {id+# c#|,} FROM orders ORDER BY {c#|,}",
	"SELECT CASE id {WHEN # THEN 1| } END c FROM orders ORDER BY {c|,}",
	"SELECT id FROM orders UNION {SELECT #| UNION }",
	"WITH c AS (SELECT id FROM orders), {c# AS (SELECT 1 FROM c a, c b)|,} SELECT * FROM c",
	"INSERT orders VALUES {(#,'')|,}",
	"UPDATE orders SET {id=1|,} WHERE {name<>#| AND } AND id=1",
}

func grown(pattern string, n int) string {
	return regexp.MustCompile(`\{.*?\}`).ReplaceAllStringFunc(pattern, func(braces string) string {
		text, separator, _ := strings.Cut(strings.Trim(braces, "{}"), "|")
		return series(n, text, separator)
	})
}

// measure returns a statement's plan, the bytes allocated to make it, and those that it keeps.
func measure(t *testing.T, sql string) (p *Plan, allocated, kept int) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	p, _, err := build(sql)
	if err != nil {
		t.Fatalf("%.60s: %v", sql, err)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	return p, int(after.TotalAlloc - before.TotalAlloc), int(after.HeapAlloc) - int(before.HeapAlloc)
}

func TestPlanningGrowsWithTheStatement(t *testing.T) {
	for _, pattern := range growing {
		p, small, kept := measure(t, grown(pattern, 200))
		if p.Size < kept {
			t.Errorf("%s: the plan keeps %d bytes, and its Size is %d", pattern, kept, p.Size)
		}
		// A long slice grows in smaller steps, so it allocates somewhat more for each element.
		if _, large, _ := measure(t, grown(pattern, 2000)); large > 20*small {
			t.Errorf("%s: ten times the length took %d times the memory", pattern, large/small)
		}
	}
}

func TestLimitsAreNamed(t *testing.T) {
	for sql, words := range map[string]string{
		series(maxRefs+1, "SELECT 1 FROM orders", " UNION "):                                              "at most 128 tables",
		series(maxRefs+1, "SELECT 1 FROM information_schema.TABLES", " UNION "):                           "at most 128 tables",
		"SELECT " + series(maxUserVariables+1, "@v#", ",") + " FROM orders":                               "at most 256 variables",
		"SELECT 1 FROM orders, " + series(8, "("+series(8, "(SELECT 1) d", " JOIN ")+")", ","):            "more than 64 tables",
		"CREATE TABLE orders (" + series(maxRefs+1, "FOREIGN KEY (id) REFERENCES orders (id)", ",") + ")": "at most 128 foreign keys",
	} {
		if got := answer(sql); !strings.Contains(got, words) {
			t.Errorf("%.60s: got %.200s", sql, got)
		}
	}
}

func TestAFunctionOfAnUnreadDatabasePins(t *testing.T) {
	if got := answer("SELECT " + series(maxDatabases+1, "d#.f()", ",")); !strings.Contains(got, string(StoredProgram)) {
		t.Errorf("got %s", got)
	}
}
