package engine

import (
	"strconv"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/gateway"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/state"
	"github.com/carpooldb/carpool/internal/netloop"
)

const noLimit = "18446744073709551615"

// A StepRunner plans, binds and executes a statement that the proxy has written as a step of the client's. The
// statement names logical tables, so it may itself need several shards.
type StepRunner func(t *netloop.Task, servers Servers, request wire.Request, sink reply.RowSink) (state.Result, error)

// A ValueReader runs the queries that compute what a write needs to know before it can be sent.
type ValueReader struct {
	RunStep StepRunner
	Budget  *reply.Budget
	// Strict is set if the session's sql_mode makes errors of the warnings in a write.
	Strict bool
	// Locks is set if the write reads other tables, and a server would lock those rows. Mode is how its text is read.
	Locks bool
	Mode  scan.Mode
}

// These make a server send every row, in UTF-8.
var valueSettings = []backend.Variable{{Name: "character_set_results", Value: "45"}, {Name: "sql_select_limit", Value: noLimit}}

// strictErrors holds the warnings that strict mode makes errors of, with their SQL states.
var strictErrors = map[int]string{
	1260: "HY000", 1264: "22003", 1265: "01000", 1292: "22007", 1365: "22012", 1366: "22007", 1411: "HY000", 1441: "22008",
}

// valueRows are the result of such a query.
type valueRows struct {
	columns  []wire.Column
	rows     reply.Buffer
	warnings state.Warnings
}

func (r ValueReader) query(t *netloop.Task, servers Servers, sql string, lenient bool) (_ *valueRows, err error) {
	found := &valueRows{rows: reply.Buffer{Budget: r.Budget}}
	found.warnings, err = r.run(t, servers, sql, lenient, &found.rows)
	if err != nil {
		return nil, err
	}
	if found.rows.Header != nil {
		found.columns = found.rows.Header.Columns
	}
	return found, nil
}

// run fails for a warning that would fail the write, unless that is lenient, as with IGNORE.
func (r ValueReader) run(t *netloop.Task, servers Servers, sql string, lenient bool, sink reply.RowSink) (warnings state.Warnings, err error) {
	if r.Locks {
		sql = plan.WithShareLocks(sql, r.Mode)
	}
	err = servers.WithVariables(valueSettings, func() error {
		result, err := r.RunStep(t, servers, wire.Request{SQL: []byte(sql)}, sink)
		warnings = result.Warnings
		return err
	})
	for _, warning := range warnings.List {
		code, _ := strconv.Atoi(warning.Code)
		if err == nil && r.Strict && !lenient && warning.Level == state.LevelWarning && strictErrors[code] != "" {
			err = &wire.Error{Code: wire.Code(code), State: strictErrors[code], Message: warning.Message}
		}
	}
	return warnings, err
}

// each visits the rows. visit may keep the values, but not their slice.
func (v *valueRows) each(visit func(values []shard.Value) error) error { return v.eachFrom(0, visit) }

// eachFrom is each without the first columns.
func (v *valueRows) eachFrom(first int, visit func(values []shard.Value) error) (err error) {
	values := make([]shard.Value, len(v.columns)-first)
	for row := range v.rows.Rows {
		for i, data := range v.rows.Values(row)[first:] {
			values[i], err = gateway.ValueOf(&v.columns[first+i], data)
			if err != nil {
				return err
			}
		}
		if err := visit(values); err != nil {
			return err
		}
	}
	return nil
}
