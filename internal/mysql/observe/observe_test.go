package observe_test

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/observe"
	"github.com/carpooldb/carpool/internal/mysql/observe/querylog"
	"github.com/carpooldb/carpool/internal/mysql/observe/stats"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/netloop"
	"github.com/carpooldb/carpool/internal/status"
)

func shapeOf(sql string) stats.Shape {
	return stats.NewShape(scan.AppendDigest(nil, []byte(sql), scan.Mode{}))
}

// The addresses are only compared. Nothing connects to them.
func TestAllows(t *testing.T) {
	var o observe.Observer
	o.Configure(&config.MySQL{Allow: []string{"192.0.2.0/25", "127.0.0.1", "2001:db8::/32"}})
	for address, want := range map[string]bool{
		"192.0.2.127": true, "192.0.2.128": false, "127.0.0.1": true, "127.0.0.2": false,
		"::ffff:192.0.2.1": true, "2001:db8::1%eth0": true, "::1": false,
	} {
		if got := o.Allows(netip.MustParseAddr(address)); got != want {
			t.Errorf("%s: got %v", address, got)
		}
	}
	o.Configure(&config.MySQL{})
	if !o.Allows(netip.IPv6Loopback()) {
		t.Error("an empty list refuses a client")
	}
}

func TestCheckBlocklist(t *testing.T) {
	var o observe.Observer
	o.Configure(&config.MySQL{Block: []string{"DELETE FROM t WHERE id > 1", "SHOW CARPOOL SESSIONS"}})
	wrapping := &plan.Plan{InnerDigests: [][]byte{[]byte(shapeOf("DELETE FROM t WHERE id > 3").Text)}}
	for _, test := range []struct {
		sql     string
		plan    *plan.Plan
		blocked bool
	}{
		{"delete /* all */ from t where id > 20", &plan.Plan{}, true},
		{"DELETE FROM t WHERE id > 2", nil, true},
		{"DELETE FROM t WHERE id = 1", nil, false},
		{"EXECUTE IMMEDIATE 'DELETE FROM t WHERE id > 3'", wrapping, true},
		{"SHOW CARPOOL SESSIONS", &plan.Plan{Kind: plan.Admin}, false},
	} {
		if err := o.CheckBlocklist(shapeOf(test.sql), test.plan); wire.HasCode(err, wire.CodeNotAllowed) != test.blocked {
			t.Errorf("%s: got %v", test.sql, err)
		}
	}
}

type alice struct{}

func (alice) Identify(line *querylog.Line) { line.User = "alice" }

// record returns the log's lines after a quick statement that fails and a slow one, and the statistics of both.
func record(t *testing.T, settings config.QueryLog) (lines []querylog.Line, queries []status.Query) {
	loops, err := netloop.Start(netloop.Options{Loops: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer loops.Close()
	file, err := querylog.Open(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	o := observe.Observer{Tables: make([]stats.Table, 1), QueryLog: querylog.Start(file)}
	settings.SlowTime = time.Second
	o.Configure(&config.MySQL{QueryLog: settings, MaxShapes: 10})
	sum := stats.Sum{}
	loops.Each(func(loop *netloop.Loop) {
		statement := observe.Statement{Shape: stats.NewShape([]byte("DO ?")), SQL: []byte("DO 7"), Err: wire.Refusef("no")}
		o.Record(loop, &statement, alice{})
		statement.Took = time.Second
		statement.Err = nil
		o.Record(loop, &statement, alice{})
		sum.Add(&o.Tables[0])
	})
	o.QueryLog.Close()
	text, _ := os.ReadFile(file.Name())
	for encoded := range bytes.Lines(text) {
		var line querylog.Line
		if err := json.Unmarshal(encoded, &line); err != nil {
			t.Fatal(err)
		}
		line.Time = time.Time{}
		lines = append(lines, line)
	}
	return lines, sum.Queries()
}

func TestRecordCountsAllAndLogsWhatIsAskedFor(t *testing.T) {
	quick := querylog.Line{Message: "query", User: "alice", Shape: "DO ?", Error: 1235}
	slow := querylog.Line{Message: "slow query", User: "alice", Shape: "DO ?", Duration: 1000}
	slowWithText := slow
	slowWithText.SQL = "DO 7"
	for settings, want := range map[config.QueryLog][]querylog.Line{
		{Mode: config.LogOff}:                  nil,
		{Mode: config.LogAll}:                  {quick, slow},
		{Mode: config.LogSlow, Literals: true}: {slowWithText},
	} {
		lines, queries := record(t, settings)
		if !slices.Equal(lines, want) {
			t.Errorf("%+v: logged %+v, want %+v", settings, lines, want)
		}
		if len(queries) != 1 || queries[0].Count != 2 || queries[0].Errors != 1 {
			t.Errorf("%+v: counted %+v", settings, queries)
		}
	}
}
