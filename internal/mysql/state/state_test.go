package state_test

import (
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/state"
)

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func warnings(level string, codes ...string) state.Warnings {
	w := state.Warnings{Total: len(codes)}
	for _, code := range codes {
		w.List = append(w.List, state.Warning{Level: level, Code: code})
	}
	return w
}

func TestRowCountAndFoundRows(t *testing.T) {
	const earlier = 99
	twoRows := reply.Counts{Columns: 1, Rows: 2}
	for name, test := range map[string]struct {
		traits              plan.Traits
		result              state.Result
		sent                reply.Counts
		rowCount, foundRows int64
	}{
		"a write":       {result: state.Result{OK: wire.OK{AffectedRows: 3}}, rowCount: 3, foundRows: earlier},
		"a query":       {sent: twoRows, rowCount: -1, foundRows: 2},
		"an offset":     {result: state.Result{FoundRows: 7, HasFoundRows: true}, sent: twoRows, rowCount: -1, foundRows: 7},
		"SHOW WARNINGS": {traits: plan.Traits{Diagnostic: true}, sent: twoRows, rowCount: -1, foundRows: earlier},
	} {
		s := state.Session{ID: 5, Settings: &backend.Settings{}, FoundRows: earlier}
		s.RecordSuccess(&plan.Plan{Traits: test.traits}, &test.result, test.sent)
		want := plan.SessionValues{plan.RowCount: test.rowCount, plan.FoundRows: test.foundRows, plan.ConnectionID: 5}
		expect(t, name, s.Values(), want)
	}
}

func TestTheInsertIDLastsUntilAnotherIsGenerated(t *testing.T) {
	s := state.Session{Settings: &backend.Settings{}}
	s.RecordSuccess(&plan.Plan{}, &state.Result{GeneratedID: 7}, reply.Counts{})
	s.RecordSuccess(&plan.Plan{}, &state.Result{OK: wire.OK{InsertID: 8}}, reply.Counts{})
	expect(t, "id", s.InsertID, uint64(7))
}

func TestWhichStatementsReplaceTheWarnings(t *testing.T) {
	earlier, later := warnings("Note", "1"), warnings("Note", "2")
	for name, test := range map[string]struct {
		mariaDB   bool
		traits    plan.Traits
		own, want state.Warnings
	}{
		"MySQL without a table":   {},
		"MySQL's SHOW WARNINGS":   {traits: plan.Traits{Diagnostic: true}, want: earlier},
		"MariaDB without a table": {mariaDB: true, want: earlier},
		"MariaDB with a table":    {mariaDB: true, traits: plan.Traits{UsesTables: true}},
		"MariaDB with a warning":  {mariaDB: true, own: later, want: later},
	} {
		s := state.Session{Settings: &backend.Settings{Mode: scan.Mode{MariaDB: test.mariaDB}}, Warnings: earlier}
		s.RecordSuccess(&plan.Plan{Traits: test.traits}, &state.Result{Warnings: test.own}, reply.Counts{})
		expect(t, name, s.Warnings, test.want)
	}
}

func TestAFailureKeepsOnlyWarningsThatIncludeIt(t *testing.T) {
	var s state.Session
	s.RecordFailure(&wire.Error{Code: 1062}, warnings(state.LevelError, "1", "1062"))
	expect(t, "values", s.Values(), plan.SessionValues{plan.RowCount: -1, plan.WarningCount: 2, plan.ErrorCount: 2})

	s.RecordFailure(&wire.Error{Code: 1235}, warnings(state.LevelWarning, "1235"))
	expect(t, "warnings", s.Warnings, warnings(state.LevelError, "1235"))
}

func TestResetKeepsOnlyWhoTheClientIs(t *testing.T) {
	want := state.Session{ID: 1, User: &config.User{}, Profiles: make([]backend.Profile, 2)}
	s := want
	s.InsertID = 7
	s.Pins.Add(plan.Pin{Reason: plan.Handler})
	s.Reset()
	expect(t, "session", s, want)
}

func TestResultsAddUpInAnyLanguage(t *testing.T) {
	var r state.Result
	r.AddOK(wire.OK{AffectedRows: 1, InsertID: 4, Info: []byte("Gefunden: 9  Geändert: 1")})
	r.AddOK(wire.OK{AffectedRows: 2, InsertID: 5, Info: []byte("Gefunden: 3  Geändert: 2")})
	r.Add(state.Result{Warnings: warnings("Note", "1")})
	expect(t, "OK", r.OK, wire.OK{AffectedRows: 3, InsertID: 5, Info: []byte("Gefunden: 12  Geändert: 3")})
	expect(t, "warnings", r.Warnings.Total, 1)
}

func TestOnlyAWarningAboutTheTextIsListedOnce(t *testing.T) {
	w := warnings("Warning", "1287", "1287", "1265")
	w.Add(warnings("Warning", "1287", "1287", "1265"))
	expect(t, "warnings", w, warnings("Warning", "1287", "1287", "1265", "1265"))
}

func TestWarningsPastTheLimitAreOnlyCounted(t *testing.T) {
	var w state.Warnings
	for range math.MaxUint16 + 1 {
		w.Warn("again")
	}
	expect(t, "listed", len(w.List), state.MaxWarnings)
	expect(t, "total", w.Total, math.MaxUint16+1)
	expect(t, "count for an OK", w.Count(), uint16(math.MaxUint16))
}

func TestPinsAreListedInOrder(t *testing.T) {
	var pins state.Pins
	expect(t, "pinned", pins.Any(), false)
	for _, name := range []string{"b", "a", "b"} {
		pins.Add(plan.Pin{Reason: plan.NamedLock, Name: name})
	}
	pins.Add(plan.Pin{Reason: plan.UserVariable, Name: "v"})
	expect(t, "locks", pins.Names(plan.NamedLock), []string{"a", "b"})
	expect(t, "descriptions", len(pins.Describe()), 3)
}

func TestPinsPastTheLimitsPinForGood(t *testing.T) {
	const limit = 1024
	forGood := plan.Pin{Reason: plan.OtherState}
	var pins state.Pins
	pins.Add(plan.Pin{Reason: plan.NamedLock, Name: strings.Repeat("a", limit+1)})
	expect(t, "after a long name", pins, state.Pins{forGood: {}})

	clear(pins)
	for i := range 2 * limit {
		pins.Add(plan.Pin{Reason: plan.NamedLock, Name: strconv.Itoa(i % limit)})
	}
	expect(t, "pinned for good at the limit", pins.Has(forGood), false)
	pins.Add(plan.Pin{Reason: plan.NamedLock, Name: "more"})
	expect(t, "pinned for good past it", pins.Has(forGood), true)
	expect(t, "names", len(pins.Names(plan.NamedLock)), limit)
}
