package mysql_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// A trial is a statement to put to both the proxy and the plain server.
type trial struct {
	sql      string
	values   []any
	prepared bool
	ordered  bool // the statement fixes the order of its rows
	// The width of a computed integer or string changes when a plan passes it through a temporary table,
	// so one server does not determine it for every statement.
	anyWidth bool
}

func (q trial) String() string {
	if !q.prepared {
		return q.sql
	}
	shown := make([]string, len(q.values))
	for i, value := range q.values {
		if p, ok := value.(wire.Param); ok {
			shown[i] = fmt.Sprintf("decimal(%s)", p.Value)
		} else {
			shown[i] = fmt.Sprintf("%T(%#[1]v)", value)
		}
	}
	return fmt.Sprintf("%s\nprepared, with [%s]", q.sql, strings.Join(shown, ", "))
}

func (q trial) on(c *client) answer {
	c.t.Helper()
	if q.prepared {
		return c.prepared(q.sql, q.values...)
	}
	return c.query(q.sql)
}

func (a answer) isRefusal() bool {
	return a.err != nil && a.err.Code == wire.CodeNotSupported && strings.HasPrefix(a.err.Message, "carpool:")
}

// mismatch says how got differs from want, or nothing if an application could take one for the other.
func (q trial) mismatch(got, want answer) string {
	switch {
	case got.err != nil && want.err != nil && got.err.Code == want.err.Code && !got.isRefusal():
		return ""
	case got.err != nil || want.err != nil:
		return fmt.Sprintf("got error %v, want %v", got.err, want.err)
	case len(got.results) != 1 || len(want.results) != 1:
		return fmt.Sprintf("got %d results and want %d, but a trial has one", len(got.results), len(want.results))
	}
	g, w := got.results[0], want.results[0]
	if len(g.columns) != len(w.columns) {
		return fmt.Sprintf("got %d columns, want %d", len(g.columns), len(w.columns))
	}
	for i, column := range g.columns {
		anyWidth := q.anyWidth && (len(column.OrgTable) == 0 || len(w.columns[i].OrgTable) == 0)
		if got, want := describeColumn(column, anyWidth), describeColumn(w.columns[i], anyWidth); got != want {
			return fmt.Sprintf("column %d is %s, want %s", i+1, got, want)
		}
	}
	if g.end.AffectedRows != w.end.AffectedRows {
		return fmt.Sprintf("got %d affected rows, want %d", g.end.AffectedRows, w.end.AffectedRows)
	}
	gotRows, wantRows := q.quotedRows(got), q.quotedRows(want)
	if q.ordered {
		return firstWrongRow(gotRows, wantRows)
	}
	extra, missing := surplusRows(gotRows, wantRows), surplusRows(wantRows, gotRows)
	if len(extra)+len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf("got %d rows, want %d\n%d extra: %.300s\n%d missing: %.300s",
		len(gotRows), len(wantRows), len(extra), strings.Join(extra, " "), len(missing), strings.Join(missing, " "))
}

func describeColumn(c wire.Column, anyWidth bool) string {
	isString := c.Type >= wire.TypeTinyBlob && c.Type <= wire.TypeString
	if isString {
		c.Decimals = 0 // servers send 0, 31 or 39, depending on the plan
	}
	switch {
	case anyWidth && isString:
		c.Type = wire.TypeVarString
	case anyWidth && c.Type.IsInteger():
		c.Type = wire.TypeLongLong
	}
	return fmt.Sprintf("%q (type %#x, unsigned %t, decimals %d)", c.Name, c.Type, c.Flags&wire.FlagUnsigned != 0, c.Decimals)
}

// quotedRows goes back to the packets, because result.rows shows NULL and 'NULL' alike.
func (q trial) quotedRows(a answer) (rows []string) {
	r, format, end := a.results[0], wire.RowFormat{Binary: q.prepared}, len(a.packets)-1
	for _, column := range r.columns {
		format.Types = append(format.Types, column.Type)
	}
	for _, packet := range a.packets[end-len(r.rows) : end] {
		values, _ := format.Split(nil, packet) // readRows has checked it
		shown := make([]string, len(values))
		for i, value := range values {
			if shown[i] = show(value, r.columns[i], q.prepared); value != nil {
				shown[i] = strconv.Quote(shown[i])
			}
		}
		rows = append(rows, "("+strings.Join(shown, ",")+")")
	}
	return rows
}

func firstWrongRow(got, want []string) string {
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Sprintf("got %d rows, want %d\nrow %d is %.300s, want %.300s", len(got), len(want), i+1, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		return fmt.Sprintf("got %d rows, want %d", len(got), len(want))
	}
	return ""
}

// surplusRows returns the rows that a has more often than b.
func surplusRows(a, b []string) []string {
	left := map[string]int{}
	for _, row := range b {
		left[row]++
	}
	return slices.DeleteFunc(slices.Clone(a), func(row string) bool {
		left[row]--
		return left[row] >= 0
	})
}

func TestWrongAnswersAreMismatches(t *testing.T) {
	const oneTwo, twoOne = "SELECT 1 a UNION ALL SELECT 2", "SELECT 2 a UNION ALL SELECT 1"
	eachFlavor(t, func(t *testing.T, c *cluster) {
		direct := connect(t, c.plain.Addr, inShop)
		direct.run("CREATE TABLE t (id INT, s CHAR(4), n INT, u INT UNSIGNED, b BIGINT, d1 DECIMAL(5,1), d2 DECIMAL(5,2))", "INSERT INTO t (id, s) VALUES (1, 'NULL'), (2, NULL)")
		for _, test := range []struct {
			got, want     string
			ordered, same bool
		}{
			{got: oneTwo, want: twoOne, same: true},
			{got: oneTwo, want: oneTwo, ordered: true, same: true},
			{got: "SELECT x", want: "SELECT y", same: true},
			{got: oneTwo, want: twoOne, ordered: true},
			{got: oneTwo + " LIMIT 1", want: oneTwo, ordered: true},
			{got: oneTwo + " UNION ALL SELECT 1", want: oneTwo + " UNION ALL SELECT 2"},
			{got: "SELECT 1 a", want: "SELECT 2 a"},
			{got: "SELECT 1 a", want: "SELECT 1 b"},
			{got: "SELECT 1 a", want: "SELECT '1' a"},
			{got: "SELECT 1 a", want: "SELECT 1 a, 1 b"},
			{got: "SELECT 'a,' a, 'b' b", want: "SELECT 'a' a, ',b' b"},
			{got: "SELECT n a FROM t", want: "SELECT u a FROM t"},
			{got: "SELECT n a FROM t", want: "SELECT b a FROM t"},
			{got: "SELECT d1 a FROM t", want: "SELECT d2 a FROM t"},
			{got: "SELECT s FROM t WHERE id = 1", want: "SELECT s FROM t WHERE id = 2"},
			{got: "UPDATE t SET id = id + 2", want: "DO 1"},
			{got: "SELECT x", want: "SELECT 1"},
			{got: "SELECT 1", want: "SELECT x"},
			{got: "SELECT x", want: "SELECT 1 FROM x"},
		} {
			for _, prepared := range []bool{false, true} {
				got, want := trial{sql: test.got, prepared: prepared}, trial{sql: test.want, prepared: prepared, ordered: test.ordered, anyWidth: true}
				if d := want.mismatch(got.on(direct), want.on(direct)); (d == "") != test.same {
					t.Errorf("%+v, prepared %t: the mismatch is %q", test, prepared, d)
				}
			}
		}
	})
	ours := answer{err: &wire.Error{Code: wire.CodeNotSupported, Message: "carpool: no"}}
	theirs := answer{err: &wire.Error{Code: wire.CodeNotSupported, Message: "This version doesn't yet support that"}}
	if !ours.isRefusal() || theirs.isRefusal() || (trial{}).mismatch(ours, theirs) == "" {
		t.Error("a refusal looks like a server's own error")
	}
}
