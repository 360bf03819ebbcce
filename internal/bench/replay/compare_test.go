package replay

import (
	"fmt"
	"testing"
)

func rows(column string, values ...string) (a Answer) {
	a.AddColumn([]byte(column), 0)
	for _, value := range values {
		a.AddRow([]byte(value))
	}
	return a
}

func TestVerdicts(t *testing.T) {
	ab, ba, ac := rows("c", "a", "b"), rows("c", "b", "a"), rows("c", "a", "c")
	failed := Answer{Error: 1146}
	const plain, ordered = "SELECT c FROM t", "SELECT c FROM t ORDER BY d"
	for _, c := range []struct {
		sql              string
		writes           bool
		baseline, target []Answer
		want             verdict
		detail           string
	}{
		{sql: plain, baseline: []Answer{ab, ab}, target: []Answer{ab}, want: same},
		{sql: plain, baseline: []Answer{failed}, target: []Answer{failed}, want: sameError},
		{sql: plain, baseline: []Answer{ab}, target: []Answer{ac}, want: differs, detail: "the values in rows"},
		{sql: plain, baseline: []Answer{rows("c", "a", "a")}, target: []Answer{rows("c", "b", "b")}, want: differs, detail: "the values in rows"},
		{sql: plain, baseline: []Answer{ab}, target: []Answer{rows("c", "a")}, want: differs, detail: "1 row instead of 2 rows"},
		{sql: plain, baseline: []Answer{ab}, target: []Answer{rows("C", "a", "b")}, want: differs, detail: "the names or types of columns"},
		{sql: plain, baseline: []Answer{ab}, target: []Answer{failed}, want: differs, detail: "error 1146 instead of 2 rows"},
		{sql: plain, baseline: []Answer{ab}, target: nil, want: differs, detail: "no answer"},
		{sql: plain, baseline: []Answer{ab, ab}, target: []Answer{ab, ac, ab}, want: differs, detail: "the rows, in some runs"},
		{sql: plain, baseline: []Answer{ab, ba}, target: []Answer{ac}, want: differs, detail: "the values in rows"},
		{sql: plain, baseline: []Answer{ab}, target: []Answer{ba}, want: onlyOrder, detail: "the order of rows"},
		{sql: "SELECT c FROM (" + ordered + ") s", baseline: []Answer{ab}, target: []Answer{ba}, want: onlyOrder, detail: "the order of rows"},
		{sql: ordered, baseline: []Answer{ab}, target: []Answer{ba}, want: differs, detail: "the order of rows, which ORDER BY may leave tied"},
		{sql: plain, baseline: []Answer{ab, ac}, target: []Answer{ac}, want: varies, detail: "the values in rows"},
		{sql: plain, baseline: []Answer{ab, ac}, target: []Answer{failed}, want: differs, detail: "error 1146 instead of 2 rows"},
		{sql: "SELECT RAND() > 0.5", baseline: []Answer{ab, ab}, target: []Answer{ac}, want: varies, detail: "the values in rows"},
		{sql: "SELECT c FROM t WHERE d < NOW()", baseline: []Answer{ab, ab}, target: []Answer{ac}, want: differs, detail: "the values in rows"},
		{sql: "SELECT NOW()", writes: true, baseline: []Answer{ab}, target: []Answer{ac}, want: varies, detail: "the values in rows"},
	} {
		script := readScript(t, generalLog("1 Query "+c.sql), c.writes, DefaultLimits)
		step := &script.Sessions[0].Steps[0]
		record := func(given []Answer) stepAnswers {
			answers := NewAnswers(script)
			for _, answer := range given {
				answers.Add(step, answer)
			}
			return answers.steps[0]
		}
		if got, detail := judge(script, step, record(c.baseline), record(c.target)); got != c.want || detail != c.detail {
			t.Errorf("%+v: got %d, %q", c, got, detail)
		}
	}
}

func TestTheListOfDifferencesIsBounded(t *testing.T) {
	var entries []string
	for i := range 3 * 2 * maxListed {
		entries = append(entries, fmt.Sprintf("1 Query SELECT c%d FROM t WHERE id = %d", i/3, i))
	}
	script := readScript(t, generalLog(entries...), false, DefaultLimits)
	found := Compare(script, NewAnswers(script), NewAnswers(script)).Different
	if found.Count != len(entries) || len(found.Examples) != maxListed || found.Examples[1].Count != 3 || found.Examples[1].Line != 4 {
		t.Errorf("%+v", found)
	}
}
