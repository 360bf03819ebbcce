package schema

import (
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

func TestEffectsFollowCalls(t *testing.T) {
	bodies := map[string]string{
		"reads": "SELECT t.a FROM other.t WHERE b = '@x'", "sets": "BEGIN DECLARE n INT; SET n = 1; END", "assigns": "SELECT 1 INTO @x",
		"calls": "CALL Deeper()", "deeper": "SELECT `assigns`()", "writes": "DELETE FROM audited", "elsewhere": "CALL other.p", "hidden": "",
		"own": "CALL shop.reads()",
	}
	programs := []Program{{Name: "audited", Trigger: true, Body: []byte("DO GET_LOCK('a', 0)")}}
	for name, body := range bodies {
		programs = append(programs, Program{Name: name, Body: []byte(body)})
	}
	p := NewPrograms("shop", programs)
	for name, want := range map[string]Effect{
		"reads": NoState, "own": NoState, "sets": SetsVariables, "assigns": LeavesState, "calls": LeavesState, "writes": LeavesState, "elsewhere": LeavesState, "hidden": LeavesState, "audited": NoProgram,
	} {
		if got := p.Routines[name]; got != want {
			t.Errorf("%s: effect %d, want %d", name, got, want)
		}
	}
}

func TestReachOf(t *testing.T) {
	for body, want := range map[string]string{
		"INSERT INTO a (x) SELECT x FROM b ON DUPLICATE KEY UPDATE c = 1":            "a",
		"UPDATE (SELECT 1 FROM x WHERE y) d JOIN other.b SET c = 1; SELECT a FROM c": "other.b",
		"SELECT REPLACE(a, b, c) FROM a FOR UPDATE; IF x THEN TRUNCATE c; END IF":    "c",
		"DELETE a FROM a, b WHERE c; DROP TABLE IF EXISTS other.b":                   "a b other.b",
	} {
		var got []string
		for _, table := range ReachOf("", []byte(body), scan.Mode{}).Writes {
			if slices.Contains([]string{"a", "b", "c"}, table.Name) {
				got = append(got, strings.TrimPrefix(table.Database+"."+table.Name, "."))
			}
		}
		if written := strings.Join(slices.Compact(got), " "); written != want {
			t.Errorf("%s writes %q, want %q", body, written, want)
		}
	}
}

func FuzzReachOf(f *testing.F) {
	f.Add("BEGIN UPDATE a.b SET c = d.e(); CALL f; PREPARE s FROM @q; END")
	f.Fuzz(func(t *testing.T, body string) {
		if reach := ReachOf("shop", []byte(body), scan.Mode{}); reach.Hidden != (body == "") {
			t.Errorf("hidden: %v", reach.Hidden)
		}
	})
}
