package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A selectList relates the GROUP BY and ORDER BY of one block to its items.
type selectList struct {
	*analysis
	q       *syntax.Query
	here    *block
	aliases map[string]*syntax.Expr // the first item with each alias, in lower case
	hasStar bool                    // there is a *, so the items' positions are not known
}

func (a *analysis) selectListOf(q *syntax.Query) *selectList {
	s := &selectList{analysis: a, q: q, here: a.blocks[q], aliases: map[string]*syntax.Expr{}}
	for _, item := range slices.Backward(q.Items) {
		s.hasStar = s.hasStar || item.Expr.Kind == syntax.Star
		if item.Aliased {
			s.aliases[strings.ToLower(item.Alias)] = item.Expr
		}
	}
	return s
}

// calls returns the block's own aggregates and window functions.
func (s *selectList) calls() (totals, windows []*syntax.Expr) {
	for _, e := range slices.Concat(itemExprs(s.q.Items), orderExprs(s.q.OrderBy), []*syntax.Expr{s.q.Having}) {
		for part := range e.All {
			switch {
			case part.Window:
				windows = append(windows, part)
			case part.Kind == syntax.Call && aggregates[part.Name] && part.Name != "GROUPING":
				totals = append(totals, part)
			}
		}
	}
	return totals, windows
}

// sortOrder returns the resolved terms by which the block's rows are sorted.
func (s *selectList) sortOrder() ([]syntax.Order, bool) {
	if s.q.OrderBy == nil && s.Mode.MariaDB { // MariaDB sorts groups even without ORDER BY.
		return s.resolveTerms(s.q.GroupBy, true)
	}
	return s.resolveTerms(s.q.OrderBy, false)
}

// sourceSpan returns the block's tables and conditions: what follows FROM, to the end of WHERE.
func (s *selectList) sourceSpan() syntax.Span {
	if s.q.Where == nil {
		return s.q.From.Span
	}
	return tokens(s.q.From.From, s.q.Where.To)
}

// finder returns a function that gives the index of the first of exprs that is certainly the same as its argument, or
// -1. It uses a map, so that planning a long select list does not take quadratic time.
func (s *selectList) finder(exprs []*syntax.Expr) func(*syntax.Expr) int {
	first := map[any]int{}
	for i, e := range slices.Backward(exprs) {
		for _, identity := range s.identities(e) {
			first[identity] = i
		}
	}
	return func(e *syntax.Expr) int {
		found := -1
		for _, identity := range s.identities(e) {
			if i, ok := first[identity]; ok && (found < 0 || i < found) {
				found = i
			}
		}
		return found
	}
}

// identities returns what e can be recognised by: its node, its column and its text. Text with a value in it does
// not count, because another run has other values.
func (s *selectList) identities(e *syntax.Expr) []any {
	identities := []any{e}
	if r := s.columns[e]; r.column != nil {
		identities = append(identities, r)
	}
	if !slices.ContainsFunc(s.Tokens[e.From:e.To], func(t syntax.Token) bool { return t.Kind.IsValue() }) {
		identities = append(identities, string(s.Text(e.Span)))
	}
	return identities
}

// resolveTerms replaces the positions and aliases in GROUP BY or ORDER BY with the items that they stand for, and
// drops repeats of them.
func (s *selectList) resolveTerms(terms []syntax.Order, grouping bool) (resolved []syntax.Order, ok bool) {
	seen := map[*syntax.Expr]bool{}
	for _, term := range terms {
		term.Expr = s.resolveTerm(term.Expr, grouping)
		if seen[term.Expr] {
			continue
		}
		if term.Expr == nil || !s.isDeterministic(term.Expr) || s.here.derived == nil && !s.usesOnly(term.Expr, s.here.refs...) {
			return nil, false
		}
		seen[term.Expr] = true
		resolved = append(resolved, term)
	}
	return resolved, true
}

// aliased returns the item whose alias e is, or nil.
func (s *selectList) aliased(e *syntax.Expr) *syntax.Expr {
	if e.Kind != syntax.Column || e.Qualifier != "" {
		return nil
	}
	return s.aliases[strings.ToLower(e.Name)]
}

// resolveTerm returns an expression that means in the select list what e means in its clause, or nil.
func (s *selectList) resolveTerm(e *syntax.Expr, grouping bool) *syntax.Expr {
	if item := s.aliased(e); item != nil {
		if grouping && s.columns[e].column != nil && s.columns[e] != s.columns[item] {
			return nil // The name is both an alias and a different column.
		}
		isSameName := item.Kind == syntax.Column && strings.EqualFold(item.Name, e.Name)
		if grouping && s.here.derived != nil && !isSameName && s.mayBeDerivedColumn(e.Name) {
			return nil
		}
		return item
	}
	if e.Kind == syntax.Call && (e.Name == "ROLLUP" || e.Name == "CUBE") {
		return nil
	}
	if s.here.derived != nil && e.Kind == syntax.Column && e.Qualifier == "" {
		return s.resolveBesideDerived(e)
	}
	if e.Kind == syntax.Literal {
		position, ok := scan.ParseUint(s.Text(e.Span))
		if !ok || position == 0 || position > uint64(len(s.q.Items)) || s.hasStar {
			return nil
		}
		s.plan.Reusable = false // The position is a hole.
		return s.q.Items[position-1].Expr
	}
	if e.Has(func(e *syntax.Expr) bool { return s.aliased(e) != nil }) {
		return nil // A hidden column cannot refer to an alias.
	}
	return e
}

// resolveBesideDerived is for a bare name in a block with derived tables, whose columns the analysis does not know.
func (s *selectList) resolveBesideDerived(e *syntax.Expr) *syntax.Expr {
	for _, item := range s.q.Items {
		if !item.Aliased && item.Expr.Kind == syntax.Column && strings.EqualFold(item.Expr.Name, e.Name) {
			return item.Expr
		}
	}
	isStored := s.columns[e].column != nil
	if isStored == s.mayBeDerivedColumn(e.Name) { // It could be either, or is the label of an expression.
		return nil
	}
	return e
}

// mayHideDigitsOf is mayHideDigits for an argument of the block, whose columns a derived table may have computed.
func (s *selectList) mayHideDigitsOf(arg *syntax.Expr) bool {
	return s.mayHideDigits(arg.Span) || s.here.derived != nil && !s.usesOnly(arg, s.here.refs...) && s.divides(s.All())
}

func (s *selectList) mayBeDerivedColumn(name string) bool {
	for _, q := range s.here.derivedQueries {
		if q == nil || q.Parts != nil {
			return true
		}
		for _, item := range q.Items {
			if item.Expr.Kind == syntax.Star || strings.EqualFold(item.Alias, name) || !item.Aliased && strings.EqualFold(item.Expr.Name, name) {
				return true
			}
		}
	}
	return false
}

func (s *selectList) hasWindow() bool {
	_, windows := s.calls()
	return windows != nil
}
