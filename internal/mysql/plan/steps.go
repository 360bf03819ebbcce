package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// Counted is a query with SQL_CALC_FOUND_ROWS, as two queries without it. Both have logical names.
type Counted struct {
	Page, Count *Template
	// Size and Offset are those of its LIMIT.
	Size, Offset Operand
}

func (a *analysis) planCounted(q *syntax.Query) {
	keyword := a.findIn(q.Options, "SQL_CALC_FOUND_ROWS")
	if q.Parts != nil || keyword == q.Options.To || q.From == nil || q.Unusual || a.plan.LocksRows || a.aggregatesOuter || !a.isPortable(a.All()) {
		return
	}
	list := a.selectListOf(q)
	aggregates, _ := list.calls()
	selectWord := q.Options.From - 1
	count := a.part(tokens(0, selectWord)).text(" SELECT COUNT(*) FROM ")
	a.replace(tokens(keyword, keyword+1), &Template{})
	switch end := len(a.Tokens); {
	case aggregates == nil && q.GroupBy == nil && q.Having == nil && !q.Distinct:
		count.add(a.part(list.sourceSpan()))
	case !list.hasDistinctNames():
		return
	default:
		if q.Limit != nil {
			end = q.Limit.From
		}
		count.text("(SELECT ")
		if q.Distinct { // A derived table cannot have the other options.
			count.text("DISTINCT ")
		}
		count.add(a.part(tokens(q.Options.To, end))).text(") AS counted")
	}
	a.route.Counted = &Counted{Page: a.whole(), Count: count.text(" LIMIT 1")}
	if q.Limit != nil {
		a.route.Counted.Size = a.operand(q.Limit.Count)
		a.route.Counted.Offset = a.operand(q.Limit.Offset)
	}
}

// hasDistinctNames reports whether the block could be a derived table.
func (s *selectList) hasDistinctNames() bool {
	seen := map[string]bool{}
	for _, item := range s.q.Items {
		name := item.Alias
		switch {
		case item.Expr.Kind == syntax.Star:
			return len(s.q.Items) == 1 && (item.Expr.Qualifier != "" || s.q.From.Left == nil)
		case !item.Aliased && item.Expr.Kind == syntax.Literal: // A string is its own name.
			return len(s.q.Items) == 1
		case !item.Aliased:
			name = item.Expr.Name // Expressions of one kind count as the same, since their values may be.
		}
		if seen[strings.ToLower(name)] {
			return false
		}
		seen[strings.ToLower(name)] = true
	}
	return true
}

// SubqueriesFirst is a query whose conditions compare with subqueries that do not depend on its rows. Once their
// values stand in their place, the shards can apply those conditions.
type SubqueriesFirst struct {
	Subqueries []Subquery
	// Rest takes the values of each of Subqueries as a name. All the templates have logical table names.
	Rest *Template
}

// A Subquery is one of SubqueriesFirst.
type Subquery struct {
	SQL *Template
	// IsList is set for the subquery of IN. Its SQL gives each value once, and a LIMIT may follow.
	IsList bool
	// Family is what its values are compared with. A literal can stand only for a value of the same one.
	Family Family
	// Divides is set if its value may have more digits than it shows.
	Divides bool
}

// A Family is a set of types whose values compare in the same way, whether they are in a subquery or a literal.
type Family uint8

const (
	NoFamily Family = iota
	ExactNumbers
	Doubles
	Dates
	Strings // of one collation
)

func (a *analysis) familyOf(e *syntax.Expr) Family {
	column := a.columns[e].column
	isInexact := func(part *syntax.Expr) bool {
		switch part.Kind {
		case syntax.Column:
			return a.familyOf(part) != ExactNumbers
		case syntax.Literal:
			kind := a.At(part.To - 1).Kind
			return kind < scan.Integer || kind >= scan.Float
		}
		return part.Kind != syntax.Operation || a.findIn(part.Span, "/", "INTERVAL") < part.To
	}
	switch {
	case e.Kind == syntax.Call && e.Name == "DATE":
		return Dates
	case e.Kind != syntax.Column && !e.Has(isInexact):
		return ExactNumbers
	case column == nil:
		return NoFamily
	case column.Class() == schema.Integer || column.DataType == "decimal":
		return ExactNumbers
	case column.DataType == "double":
		return Doubles
	case column.DataType == "date" || column.DataType == "datetime" || column.DataType == "timestamp":
		return Dates
	case column.Class() == schema.Text:
		return Strings
	}
	return NoFamily
}

// maxSubqueriesFirst bounds those of one statement.
const maxSubqueriesFirst = 16

func (a *analysis) planSubqueriesFirst() {
	if a.readsCTEWithin(a.All()) || a.route.DefaultNodeOnly || !a.isPortable(a.All()) {
		return
	}
	first := &SubqueriesFirst{}
	var taken []syntax.Span
	for _, q := range a.tree.Blocks {
		if slices.ContainsFunc(taken, func(s syntax.Span) bool { return s.Contains(q.Span) }) {
			continue
		}
		for e := range q.Where.All {
			if subquery, at := a.independentSubquery(e); subquery.SQL != nil && len(taken) < maxSubqueriesFirst {
				first.Subqueries = append(first.Subqueries, subquery)
				taken = append(taken, at)
			}
		}
	}
	if taken == nil {
		return
	}
	for i, at := range taken {
		a.replace(at, newTemplate(" ").name(i).text(" "))
	}
	a.keepLabels(a.resultItems())
	first.Rest = a.whole()
	a.route.SubqueriesFirst = first
}

// independentSubquery returns the subquery that a comparison or IN has, and its place, if that can run first.
func (a *analysis) independentSubquery(e *syntax.Expr) (found Subquery, at syntax.Span) {
	if e.Kind != syntax.Compare && (e.Kind != syntax.In || !e.OfQuery) {
		return found, at
	}
	other, subquery := e.Args[0], e.Args[1]
	if e.Kind == syntax.Compare && other.Kind == syntax.Subquery {
		other, subquery = subquery, other
	}
	q := subquery.Query
	if q == nil || q.Parts != nil || len(q.Items) != 1 || q.Items[0].Expr.Kind == syntax.Star || !a.isIndependent(q) {
		return found, at
	}
	item := q.Items[0].Expr
	if item.Kind == syntax.Call && isExtreme(item) && len(item.Args) == 1 {
		item = item.Args[0]
	}
	own, compared := a.columns[item].column, a.columns[other].column
	comparesAlike := own != nil && compared != nil && own.Class() == compared.Class() && own.Collation == compared.Collation
	found.Family = a.familyOf(other)
	if found.Family == NoFamily || found.Family == Strings && !comparesAlike {
		return found, at
	}
	if e.Kind == syntax.Compare {
		found.SQL = a.part(q.Span)
		found.Divides = a.divides(q.Span)
		return found, subquery.Span
	}
	isPlain := q.Limit == nil && q.Lock.Empty() && q.OrderBy == nil && q.With == nil && !q.Unusual
	if isPlain && comparesAlike && own.Class() != schema.Other {
		found.SQL = newTemplate("SELECT DISTINCT ").add(a.part(tokens(q.Options.To, q.To)))
		found.IsList = true
	}
	return found, subquery.Span
}

func (a *analysis) divides(s syntax.Span) bool {
	return slices.ContainsFunc(a.Tokens[s.From:s.To], func(t syntax.Token) bool { return t.IsAny(a.SQL, "/", "AVG") })
}

// isIndependent reports whether a subquery reads a table that is not on every node, and no column that is known to be
// another block's. Run by itself, it fails if it has one that is not known.
func (a *analysis) isIndependent(q *syntax.Query) bool {
	inside := a.refsWithin(q.Span)
	isOuter := func(e *syntax.Expr) bool {
		return a.columns[e].column != nil && !slices.Contains(inside, a.columns[e].ref)
	}
	isNoCopy := func(i int) bool { return a.route.Refs[i].Rule == nil || a.route.Refs[i].Key != nil }
	return slices.ContainsFunc(inside, isNoCopy) && !slices.ContainsFunc(a.columnsWithin(q.Span), isOuter)
}
