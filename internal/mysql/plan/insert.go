package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// An Insert is one into a table with a rule, taken apart so that each shard can get its rows.
type Insert struct {
	// Head and Tail take the shard's name. The rows go between them.
	Head, Tail *Template
	// Empty stands for Head and the rows, when there are none.
	Empty *Template
	Rows  []Row
	// Select gives the rows instead. Key and ID are then their places in its result, or -1.
	Select  *Template
	Key, ID int
	Width   int
	// Targets are the columns of those places. Divides is set if the query may have digits that it does not show.
	Targets []*schema.Column
	Divides bool
	// AddsID and AddsKey are set if Head names those columns and the rows lack them.
	AddsID, AddsKey bool
	// DefaultKey is an expression for the key's default, if that is known.
	DefaultKey string
	// Resolves is set if a duplicate is no error. Conditional is set if a row may then not be inserted.
	Resolves, Conditional bool
	Ignores, Returns      bool
	// VolatileTail is set if an upsert can give each copy other values.
	VolatileTail bool
}

// A Row is one of VALUES. Neighbouring values that the proxy need not know share a cell.
type Row []Cell

// A Cell is one value or several.
type Cell struct {
	SQL         *Template
	Operand     Operand
	IsKey, IsID bool
	IsDefault   bool
	// Evaluate is set if its shard could not compute it, or every copy would get another value.
	Evaluate bool
}

func (a *analysis) planInsert(in *syntax.Insert) error {
	ref := a.Refs[0]
	plan := &Insert{Resolves: in.Ignore || in.Replace || in.OnDuplicate != nil, Conditional: in.Ignore || in.OnDuplicate != nil, Ignores: in.Ignore, Returns: in.Returning != nil, Key: -1, ID: -1}
	columns := in.Columns
	if columns == nil && len(in.Rows) > 0 && len(in.Rows[0].Values) == 0 {
		columns = []string{}
	} else if columns == nil || len(columns) == 0 && (in.Query != nil || len(in.Rows[0].Values) > 0) {
		for _, c := range ref.Table.Columns {
			if !c.Invisible {
				columns = append(columns, c.Name)
			}
		}
	}
	plan.Width = len(columns)
	if id := ref.Table.AutoIncrement(); id != nil {
		if plan.ID = ref.Table.Position(id, columns); plan.ID < 0 {
			plan.AddsID, columns = true, append(slices.Clip(columns), id.Name)
		}
	}
	if ref.Key != nil {
		key := ref.Key.Column
		if plan.Key, plan.DefaultKey = ref.Table.Position(key, columns[:plan.Width:plan.Width]), defaultOf(key); plan.Key < 0 && !key.AutoIncrement {
			plan.AddsKey, columns = true, append(slices.Clip(columns), key.Name)
		}
	}
	if err := a.checkUpsert(in); err != nil {
		return err
	}
	if in.Query != nil {
		plan.Select = a.part(in.Query.Span)
		plan.Divides = slices.ContainsFunc(a.Tokens[in.Body.From:in.Body.To], func(t syntax.Token) bool { return t.IsAny(a.SQL, "/", "AVG") })
		for _, name := range columns {
			plan.Targets = append(plan.Targets, ref.Table.Column(name))
		}
	}
	if err := a.planRows(in, plan); err != nil {
		return err
	}
	a.rename()
	quoted := make([]string, len(columns))
	for i, name := range columns {
		quoted[i] = scan.QuoteName(name)
	}
	list := " (" + strings.Join(quoted, ",") + ") "
	plan.Head = a.part(syntax.Span{To: in.Table.To}).text(list + "VALUES ")
	plan.Empty = a.part(syntax.Span{To: in.Table.To}).text(list + "SELECT " + strings.TrimSuffix(strings.Repeat("NULL,", len(columns)), ",") + " FROM DUAL WHERE FALSE ")
	plan.VolatileTail = slices.ContainsFunc(assignmentExprs(in.OnDuplicate), func(e *syntax.Expr) bool { return !a.steady(e) })
	if len(a.SQL) <= MaxReusable || a.params != nil {
		a.plan.Rewrite = a.whole() // only to be prepared
	} else {
		a.plan.Rewrite = new(Template).add(plan.Empty).add(a.part(syntax.Span{From: in.Body.To, To: len(a.Tokens)}))
	}
	plan.Tail = new(Template).text(" ").add(a.part(syntax.Span{From: in.Body.To, To: len(a.Tokens)}))
	a.Insert = plan
	return nil
}

func defaultOf(key *schema.Column) string {
	digits := strings.Trim(key.Default, "'")
	switch _, isInteger := scan.ParseInt([]byte(digits)); {
	case isInteger && key.Class() == schema.Integer:
		return digits
	case strings.HasPrefix(strings.ToLower(key.Default), "current_timestamp"):
		return key.Default
	case key.Default == "" && key.Nullable:
		return "NULL"
	}
	return ""
}

func (a *analysis) checkUpsert(in *syntax.Insert) error {
	ref := a.Refs[0]
	for _, other := range a.Refs[1:] {
		if other.syntax.From >= in.Body.To {
			return wire.Refusef("an INSERT into %s cannot read another table after its rows", ref.Rule)
		}
	}
	if a.DefaultNodeOnly && len(a.plan.Pins) > 0 {
		return wire.Refusef("an INSERT into %s cannot assign variables", ref.Rule)
	}
	for _, set := range in.OnDuplicate {
		column, v := ref.Table.Column(set.Column.Name), set.Value
		if v.Kind == syntax.Call && len(v.Args) == 1 && (v.Name == "VALUES" || v.Name == "VALUE" || v.Name == "LAST_INSERT_ID") {
			v = v.Args[0]
		}
		kept := v.Kind == syntax.Column && ref.Table.Column(v.Name) == column
		if column != nil && ref.Key != nil && !kept && (column == ref.Key.Column || column.AutoIncrement) {
			return errKeyChange(ref, column)
		}
	}
	return nil
}

func (a *analysis) planRows(in *syntax.Insert, plan *Insert) error {
	exprs := map[int]*syntax.Expr{}
	for _, e := range in.Exprs {
		exprs[e.From] = e
	}
	plan.Rows = make([]Row, 0, len(in.Rows))
	for n, row := range in.Rows {
		if len(row.Values) != plan.Width {
			return wire.Errorf(wire.CodeValueCount, "Column count doesn't match value count at row %d", n+1)
		}
		var cells Row
		plain := false // the last cell
		for i, value := range row.Values {
			cell := Cell{IsKey: i == plan.Key, IsID: i == plan.ID, Operand: a.operand(value), IsDefault: value.To-value.From == 1 && a.Is(value.From, "DEFAULT")}
			if e := exprs[value.From]; e != nil && !cell.Operand.Valid() && !cell.IsDefault {
				cell.Evaluate = cell.IsKey || cell.IsID || !a.steady(e)
				if cell.Evaluate && namesColumn(e) {
					return wire.Refusef("in an INSERT into %s, the value %.60q cannot refer to a column", a.Refs[0].Rule, a.Text(value))
				}
			}
			ordinary := !cell.IsKey && !cell.IsID && !cell.Evaluate
			if ordinary && plain {
				a.copySpan(cells[len(cells)-1].SQL.text(","), value, false)
				a.plan.Size += pieceBytes
				continue
			}
			// An ordinary cell may come to hold those after it too.
			cell.SQL, cell.IsDefault, plain = a.part(value), cell.IsDefault && !ordinary, ordinary
			cells = append(cells, cell)
		}
		plan.Rows = append(plan.Rows, cells)
	}
	return nil
}

func namesColumn(e *syntax.Expr) (found bool) {
	e.Walk(func(e *syntax.Expr) bool {
		found = found || e.Kind == syntax.Column
		return !found
	})
	return found
}
