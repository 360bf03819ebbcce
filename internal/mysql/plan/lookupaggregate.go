package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// canAggregateByKey reports whether GROUP BY the key gives each lookup the row that it would have got alone. The
// merged query may read the rows in another order, so no result may depend on that.
func (a *lookupAnalysis) canAggregateByKey() bool {
	if a.query.OrderBy != nil || !a.keyed.canName(a.access.key.column) {
		return false
	}
	// The row for a key that finds nothing is remembered, so it cannot show the time.
	readsClock := func(e *syntax.Expr) bool {
		return e.Has(func(e *syntax.Expr) bool { return e.Kind == syntax.Call && clockCalls[e.Name] })
	}
	items := itemExprs(a.query.Items)
	return !slices.ContainsFunc(items, a.dependsOnOrder) && !slices.ContainsFunc(items, readsClock) && !a.needsOnlyIndexEnds()
}

// needsOnlyIndexEnds reports whether every aggregate is a MIN or MAX that one entry of an index may answer. The merged
// query would read all of the key's rows instead.
func (a *lookupAnalysis) needsOnlyIndexEnds() bool {
	for _, call := range a.tree.Calls {
		if !aggregates[call.Name] {
			continue
		}
		if call.Name != "MIN" && call.Name != "MAX" || len(call.Args) != 1 {
			return false
		}
		table, column := a.resolve(call.Args[0])
		comesNext := func(index schema.Index) bool {
			held := slices.Concat(index.Columns, table.Identity())
			next := slices.IndexFunc(held, func(c *schema.Column) bool { return !slices.Contains(table.fixed, c) })
			return next > 0 && held[next] == column
		}
		if table != a.keyed || !slices.ContainsFunc(table.indexes(), comesNext) {
			return false
		}
	}
	return true
}

func (a *lookupAnalysis) dependsOnOrder(e *syntax.Expr) bool {
	switch {
	case e.Kind == syntax.Column || e.Kind == syntax.Star:
		return true // Outside an aggregate, it is the value of whichever row came first.
	case e.Kind != syntax.Call || !aggregates[e.Name]:
		return slices.ContainsFunc(e.Args, a.dependsOnOrder)
	}
	switch e.Name {
	case "COUNT":
		return false
	case "MIN", "MAX":
		// Strings can be equal without having the same bytes.
		return len(e.Args) != 1 || !a.isExactNumber(e.Args[0]) && !a.isTimeColumn(e.Args[0])
	case "SUM", "AVG", "BIT_AND", "BIT_OR", "BIT_XOR":
		// The sum of floating-point numbers depends on their order.
		return len(e.Args) != 1 || !a.isExactNumber(e.Args[0])
	}
	return true
}

var (
	exactOperators = syntax.WordSet(`+ - * ( )`)
	// Each of these returns one of its arguments.
	choosingFunctions = syntax.WordSet(`COALESCE IFNULL GREATEST LEAST ABS`)
)

// isExactNumber reports whether e is known to be an integer or a DECIMAL that nothing has rounded.
func (a *lookupAnalysis) isExactNumber(e *syntax.Expr) bool {
	allExact := func(args []*syntax.Expr) bool {
		return !slices.ContainsFunc(args, func(arg *syntax.Expr) bool { return !a.isExactNumber(arg) })
	}
	switch e.Kind {
	case syntax.Column:
		_, column := a.resolve(e)
		return column != nil && (column.Class() == schema.Integer || column.DataType == "decimal")
	case syntax.Literal:
		operand := a.operand(e.Span)
		isNumber := func(t syntax.Token) bool { return t.Kind == scan.Integer || t.Kind == scan.Decimal }
		return operand.Valid() && (operand.form != holeOperand || slices.ContainsFunc(a.Tokens[e.From:e.To], isNumber))
	case syntax.Call:
		return choosingFunctions[e.Name] && allExact(e.Args) || e.Name == "IF" && len(e.Args) == 3 && allExact(e.Args[1:])
	case syntax.Operation:
		return a.hasOnlyExactOperators(e) && allExact(e.Args)
	}
	return e.Kind != syntax.Star // A test gives 0, 1 or NULL.
}

// hasOnlyExactOperators looks at the tokens between the operands of e.
func (a *lookupAnalysis) hasOnlyExactOperators(e *syntax.Expr) bool {
	for i := e.From; i < e.To; i++ {
		isOperand := slices.ContainsFunc(e.Args, func(arg *syntax.Expr) bool { return arg.Contains(tokens(i, i+1)) })
		if !isOperand && !exactOperators[a.upper(i)] && !a.Is(i, "CASE", "WHEN", "THEN", "ELSE", "END") {
			return false
		}
	}
	return true
}

func (a *lookupAnalysis) isTimeColumn(e *syntax.Expr) bool {
	table, column := a.resolve(e)
	if column != nil && column.DataType == "timestamp" {
		return !table.isIndexed(column) // An index sorts the hour that the clocks repeat differently.
	}
	return column != nil && slices.Contains([]string{"date", "datetime", "time"}, column.DataType)
}
