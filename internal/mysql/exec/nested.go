package exec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/cluster"
	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// top returns the runner of the client's own statement.
func (r *Runner) top() *Runner {
	for r.parent != nil {
		r = r.parent
	}
	return r
}

// nest plans and runs a statement that is a step of the client's, with its rows going to into.
func (r *Runner) nest(request wire.Request, into sink) error {
	inner := r.Take(r.task, r.Client)
	defer inner.Close()
	inner.parent, inner.into, inner.renames, inner.inherited = r, into, inner.renames[:0], r.reading()
	p, err := inner.plan(inner.scan(request))
	if err != nil {
		return err
	}
	inner.args.Facts = r.args.Facts
	switch {
	case len(p.Pins) > 0 || p.LocksChange:
		return wire.Refusef("a write across shards cannot also assign variables, take locks or use sequences")
	case p.Spread != nil:
		return inner.route(p)
	}
	return inner.runWhole(p, inner.newPart(inner.Lease.Home(p), naming{}, p.Rewrite))
}

// under runs fn with some variables changed for its parts.
func (r *Runner) under(fn func() error, variables ...backend.Variable) error {
	l := &r.Lease
	before := slices.Clone(variables)
	for i, v := range before {
		before[i].Value = l.Settings.Value(v.Name)
	}
	l.Settings = l.Settings.With(variables...)
	defer func() { l.Settings = l.Settings.With(before...) }()
	return fn()
}

// atOneTime gives every node the same NOW().
func (r *Runner) atOneTime(needed bool, fn func() error) error {
	if !needed || r.Lease.Settings.Value("timestamp") != "" {
		return fn()
	}
	now, err := r.Cluster.Servers[r.Cluster.Default].Query(r.task, cluster.Describing, "SELECT UNIX_TIMESTAMP(NOW(6))")
	if err != nil {
		return err
	}
	return r.under(fn, backend.Variable{Name: "timestamp", Value: now.Text(0, 0)})
}

// eachRow runs a query for a write. In strict mode its warnings are errors, as they would be in that write.
// take may keep the values, but not their slice.
func (r *Runner) eachRow(sql string, lenient bool, take func([]wire.Column, []shard.Value) error) error {
	const utf8mb4 = "45"
	top := r.top()
	found, noted := &capture{budget: top.allowance()}, len(top.noted)
	err := r.under(func() error { return r.nest(wire.Request{SQL: []byte(sql)}, found) },
		backend.Variable{Name: "character_set_results", Value: utf8mb4}, backend.Variable{Name: "sql_select_limit", Value: noLimit})
	if err != nil {
		return err
	}
	for _, c := range top.noted[noted:] {
		if code, _ := strconv.Atoi(c.code); c.level == levelWarning && !lenient && strings.Contains(r.Lease.Settings.Text("sql_mode"), "STRICT_") && failsWrites[code] != "" {
			return &wire.Error{Code: wire.Code(code), State: failsWrites[code], Message: c.message}
		}
	}
	values := make([]shard.Value, len(found.columns))
	for i := range found.rows {
		for column, data := range found.values(i) {
			if values[column], err = valueOf(&found.columns[column], data); err != nil {
				return err
			}
		}
		if err := take(found.columns, values); err != nil {
			return err
		}
	}
	return nil
}

// failsWrites holds the warnings that strict mode makes errors of, with their states.
var failsWrites = map[int]string{1264: "22003", 1265: "01000", 1292: "22007", 1365: "22012", 1366: "22007", 1411: "HY000", 1441: "22008", 1260: "HY000"}

// valueOf reads a value of a text row in UTF-8.
func valueOf(column *wire.Column, data []byte) (shard.Value, error) {
	v := shard.Value{Kind: shard.String, Data: data}
	switch t := column.Type; {
	case data == nil:
		v.Kind = shard.Null
	case t == wire.TypeFloat:
		return v, wire.Refusef("the FLOAT %s would lose digits between servers; select CAST(%[1]s AS DOUBLE)", column.Name)
	case t == wire.TypeDouble:
		v.Kind = shard.Float
	case t.IsNumber() || t == wire.TypeYear:
		v.Kind = shard.Number
	case column.Collation == wire.CollationBinary && (t == wire.TypeBit || t == wire.TypeVarchar || t >= wire.TypeTinyBlob):
		v.Kind = shard.Binary
	}
	return v, nil
}

// ready takes a node's connection for a part, and gives it what the statement may read.
func (r *Runner) ready(p *plan.Plan, node int, effect plan.IDEffect) error {
	var assignments string
	var err error
	if node != r.Cluster.Default && len(p.UserVariables) > 0 && r.Lease.Pinned() {
		if assignments, err = r.userVariables(p.UserVariables); err != nil {
			return err
		}
	}
	c, err := r.Lease.Join(r.task, node, p)
	if err != nil {
		return err
	}
	if assignments != "" {
		c.Doubt("it has a client's variables")
		c.SendBlind("SET " + assignments)
	}
	return r.lead(p, c, effect)
}

// userVariables returns assignments that would give another connection the client's variables.
func (r *Runner) userVariables(names []string) (string, error) {
	c, err := r.Lease.Conn(r.task, r.Cluster.Default)
	if err != nil {
		return "", err
	}
	items := make([]string, len(names))
	for i, name := range names {
		items[i] = fmt.Sprintf("%s,CAST(%[1]s AS BINARY),CAST(CHARSET(%[1]s) AS BINARY),CAST(COLLATION(%[1]s) AS BINARY)", name)
	}
	rows, err := c.Query(r.task, "SELECT "+strings.Join(items, ",")+" LIMIT 1")
	if err != nil {
		return "", err
	}
	for i, name := range names {
		v, _ := valueOf(&wire.Column{Type: rows.Types[4*i]}, rows.Values[0][4*i+1])
		if v.Kind == shard.Float {
			v.Data = rows.Values[0][4*i]
		}
		if items[i] = name + "=" + string(plan.AppendLiteral(nil, v)); v.Kind == shard.String {
			items[i] = fmt.Sprintf("%s=_%s X'%x' COLLATE `%s`", name, rows.Text(0, 4*i+2), v.Data, rows.Text(0, 4*i+3))
		}
	}
	return strings.Join(items, ","), nil
}

// literal writes a value that a server gave, in a form that can prune where there is one.
func (r *Runner) literal(v shard.Value) string {
	if v.Kind == shard.String && scan.IsASCII(v.Data) {
		return string(r.args.Mode.AppendQuoted(nil, v.Data))
	}
	return string(plan.AppendLiteral(nil, v))
}

// placeFound places a value that a server gave, in UTF-8.
func (r *Runner) placeFound(ref *plan.Ref, v shard.Value) (int, error) {
	if ref.Rule.Dated() && v.Kind == shard.String && len(v.Data) > len("2006-01-02") {
		v.Data = v.Data[:len("2006-01-02")]
	}
	return ref.Key.Place(v, shard.Stored, scan.Mode{}, utf8Weigher{r})
}
