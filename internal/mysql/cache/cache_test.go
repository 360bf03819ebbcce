package cache

import (
	"fmt"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/binlog"
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

func tokenize(t testing.TB, sql string) *syntax.Source {
	source, err := syntax.Tokenize([]byte(sql), scan.Mode{})
	if err != nil {
		t.Skip(err)
	}
	return source
}

const createTable = "CREATE TABLE `c` (`a` int COMMENT 'REFERENCES x (y) ON DELETE CASCADE', `references` int," +
	" CONSTRAINT `f1` FOREIGN KEY (`a`) REFERENCES `quiet` (`id`) ON DELETE NO ACTION," +
	" CONSTRAINT `f2` FOREIGN KEY (`a`, `b`) REFERENCES `other`.`p` (`X`, `y`) ON DELETE RESTRICT ON UPDATE CASCADE," +
	" CONSTRAINT `f3` FOREIGN KEY (`a`) REFERENCES `q` (`id`) ON DELETE SET NULL) ENGINE=InnoDB"

func TestFindCascades(t *testing.T) {
	const want = "[{{other p} [x y] false true} {{shop q} [id] true false}]"
	if got := fmt.Sprint(findCascades(tokenize(t, createTable), "shop")); got != want {
		t.Errorf("got %s", got)
	}
}

func newTestChanges() *changes {
	h := &history{versions: newVersions(1 << 16), visibility: binlog.NewVisibility(false, 0)}
	h.definitions = newDefinitions(h)
	return newChanges(h)
}

func TestWhatAStatementMayChange(t *testing.T) {
	for sql, want := range map[string]string{
		"TRUNCATE t":                         "t",
		"ALTER ONLINE TABLE `T` ADD c INT":   "t",
		"CREATE UNIQUE INDEX i ON shop.t(a)": "t",
		"DROP TABLE u":                       "",
		"CREATE TABLE u SELECT f()":          "rows",
		"UPDATE u SET a = 1":                 "rows", // It may have a trigger.
		"DROP DATABASE shop":                 "all",
		"CREATE TRIGGER x AFTER INSERT ON u": "all",
		"REVOKE SELECT ON shop.* FROM app":   "all",
		markerSQL:                            "all",
	} {
		c := newTestChanges()
		c.apply(&binlog.Event{Kind: binlog.Statement, Position: 1, SQL: []byte(sql)})
		got := ""
		for what, s := range map[string]slot{"t": c.versions.slotOf(nameOf("t"), definitionOf), "rows": allRows, "all": allDefinitions} {
			if !c.versions.areWithin([]slot{s}, 0) {
				got += what
			}
		}
		if got != want {
			t.Errorf("%s changes %q, want %q", sql, got, want)
		}
	}
}

func TestAPayoffPausesAndResumes(t *testing.T) {
	var p payoff
	const outsideSample = 1
	for range missesToJudge {
		p.countMiss(0)
	}
	if p.allowsFill(outsideSample, 0) || !p.allowsFill(sampleSize, 0) || !p.allowsFill(outsideSample, time.Minute) {
		t.Error("a shape that never hits should fill only its sample, until its next try")
	}
	for range 10 * missesToJudge {
		p.countHit()
		p.countMiss(0)
	}
	if !p.allowsFill(outsideSample, 0) {
		t.Error("a shape that hits half the time is paused")
	}
}

func TestASlowdownFollowsRecentReads(t *testing.T) {
	var s slowdown
	s.record(0, time.Hour)
	if got := s.current(0); got <= 0 || got > maxCheckWait/4 {
		t.Errorf("one read that waited for a lock makes a slowdown of %s", got)
	}
	for range 100 {
		s.record(0, 10*time.Millisecond)
	}
	if got := s.current(0).Round(time.Millisecond); got != 10*time.Millisecond {
		t.Errorf("reads that are 10 ms slower make a slowdown of %s", got)
	}
	later := 2 * slowdownLifetime
	if got := s.current(later); got != 0 {
		t.Errorf("a slowdown of %s outlasts its lifetime", got)
	}
	s.record(later, -time.Millisecond)
	if got := s.current(later); got != 0 {
		t.Errorf("a quick read makes a slowdown of %s", got)
	}
}

func FuzzStatements(f *testing.F) {
	f.Add(createTable)
	f.Add("CREATE TABLE t (a INT GENERATED ALWAYS AS (rand()) VIRTUAL)")
	f.Add("UPDATE a JOIN b USING (c) SET d = f(1)")
	f.Fuzz(func(t *testing.T, sql string) {
		c := newTestChanges()
		c.apply(&binlog.Event{Kind: binlog.Statement, Position: 1, SQL: []byte(sql)})
		if len(c.touched) == 0 {
			t.Error("the statement changed nothing")
		}
		findCascades(tokenize(t, sql), "shop")
		hasChangingColumn(tokenize(t, sql), &schema.Table{Columns: []*schema.Column{{Generated: true}}})
	})
}
