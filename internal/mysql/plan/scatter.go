package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// maxSortedText is the longest column, in characters, that servers sort by the whole of.
const maxSortedText = 255

// A Scatter is a query that each shard runs, and the way to put their rows together.
// The shards' rows end in Hidden columns, which the client does not get.
type Scatter struct {
	// Query and Lock go on either side of a LIMIT.
	Query, Lock   *Template
	Hidden        int
	Count, Offset Operand
	Order         []SortKey
	// Combines is set if rows with equal Groups become one.
	Combines bool
	Groups   []SortKey
	Totals   []Total
}

// A SortKey is a hidden column whose values compare as an expression does on the server.
type SortKey struct {
	Hidden     int
	Descending bool
	// Weighs is set if it holds the weights of this column's text, or its bytes. Otherwise it must be a number.
	Weighs *schema.Column
	// Item is the total to sort by, if Hidden is -1.
	Item int
}

// A Total is an aggregate in the select list.
type Total struct {
	Item     int
	Function string
	// Key orders MIN and MAX. AVG has its sum there, and its count after it.
	Key SortKey
}

type scattering struct {
	*analysis
	*Scatter
	q      *syntax.Query
	hidden *Template
}

// whyNotScattered returns what keeps the shards from each answering their own part of a query, or "".
func (a *analysis) whyNotScattered(q *syntax.Query) string {
	hasToken := func(is func(syntax.Token) bool) bool { return slices.ContainsFunc(a.Tokens, is) }
	match := a.find(0, "MATCH")
	switch {
	case q.Parts != nil || q.With != nil:
		return "it has a UNION, a query in parentheses or a CTE"
	case a.anchor(q.From) < 0:
		return "it has a join, subquery or derived table that needs rows of other shards"
	case q.Unusual || hasToken(func(t syntax.Token) bool { return t.Is(a.SQL, "OVER") }):
		return "it has a window, ROLLUP, INTO or FETCH"
	case a.Volatile || hasToken(func(t syntax.Token) bool { return t.Kind == scan.SystemVar }):
		return "it uses a variable or a function that may differ between servers"
	case a.has("SQL_CALC_FOUND_ROWS"):
		return "it has SQL_CALC_FOUND_ROWS"
	case a.Ungatherable != "" && (q.OrderBy != nil || !q.Where.Contains(syntax.Span{From: match, To: match})):
		return "it has " + a.Ungatherable
	}
	return ""
}

// planScatter sets Scatter, or else returns the reason why the query must be gathered.
func (a *analysis) planScatter(q *syntax.Query) string {
	if reason := a.whyNotScattered(q); reason != "" {
		return reason
	}
	a.Driving = a.anchor(q.From)
	s := &scattering{analysis: a, Scatter: &Scatter{Lock: &Template{}}, q: q, hidden: &Template{}}
	if !s.plan() {
		return "only a server can do its ORDER BY, GROUP BY, DISTINCT, HAVING or aggregate exactly"
	}
	end := len(a.Tokens)
	if !q.Lock.Empty() {
		end = q.Lock.From
		s.Lock.text(" ").add(a.part(q.Lock))
	}
	if q.Limit != nil {
		end, s.Count, s.Offset = q.Limit.From, a.operand(q.Limit.Count), a.operand(q.Limit.Offset)
	}
	if s.Combines && q.OrderBy != nil {
		end = q.OrderBy[0].From - 2
	}
	items := q.Items[len(q.Items)-1].To
	s.Query = a.part(syntax.Span{To: items}).add(s.hidden).text(" ").add(a.part(syntax.Span{From: items, To: end}))
	a.Scatter = s.Scatter
	return ""
}

func (s *scattering) plan() bool {
	q := s.q
	groupBy, ok := s.keys(q.GroupBy, true)
	orderBy, orderOK := s.keys(q.OrderBy, false)
	if !ok || !orderOK {
		return false
	}
	if q.OrderBy == nil && s.Mode.MariaDB { // which sorts groups unasked
		orderBy = groupBy
	}
	items, groups, order := itemExprs(q.Items), orderExprs(groupBy), orderExprs(orderBy)
	amongItems := s.among(items)
	grouped := groups != nil || slices.ContainsFunc(slices.Concat(items, order, []*syntax.Expr{q.Having}), hasAggregate)
	switch {
	case q.Distinct && (grouped || slices.ContainsFunc(order, func(e *syntax.Expr) bool { return amongItems(e) < 0 })):
		return false
	case q.Distinct:
		groups, grouped = items, true
	}
	amongGroups := s.among(groups)
	// A group that has the key lies within one shard.
	if s.Combines = grouped && !slices.ContainsFunc(groups, s.isAnchorKey); s.Combines && !s.planTotals(items, groups, amongGroups) {
		return false
	}
	for i, e := range order {
		key, ok := SortKey{Hidden: -1, Item: amongItems(e)}, true
		switch total, isTotal := slices.BinarySearchFunc(s.Totals, key.Item, func(t Total, item int) int { return t.Item - item }); {
		case isTotal && strings.HasPrefix(s.Totals[total].Function, "M"):
			key = s.Totals[total].Key
		case isTotal:
		case s.Combines && amongGroups(e) < 0:
			return false
		default:
			key, ok = s.sortKey(e, e)
		}
		if key.Descending = orderBy[i].Descending; !ok {
			return false
		}
		s.Order = append(s.Order, key)
	}
	return true
}

func (s *scattering) isAnchorKey(e *syntax.Expr) bool {
	return s.columns[e] == resolved{s.Driving, s.Refs[s.Driving].Key.Column} && !s.Refs[s.Driving].Key.Loose()
}

// among returns a search of exprs for the first that is certainly the same as another. That gives -1 for none.
func (s *scattering) among(exprs []*syntax.Expr) func(*syntax.Expr) int {
	first := map[any]int{}
	for i, e := range slices.Backward(exprs) {
		for _, form := range s.forms(e) {
			first[form] = i
		}
	}
	return func(e *syntax.Expr) int {
		found := -1
		for _, form := range s.forms(e) {
			if i, ok := first[form]; ok && (found < 0 || i < found) {
				found = i
			}
		}
		return found
	}
}

// forms returns what e is known by. Text with a value in it is not, since another run has other values.
func (s *scattering) forms(e *syntax.Expr) []any {
	forms := []any{e}
	if r := s.columns[e]; r.column != nil {
		forms = append(forms, r)
	}
	if !slices.ContainsFunc(s.Tokens[e.From:e.To], func(t syntax.Token) bool { return t.Kind.IsValue() }) {
		forms = append(forms, string(s.Text(e.Span)))
	}
	return forms
}

// keys replaces positions and aliases by what they stand for, and drops repeats of them.
func (s *scattering) keys(keys []syntax.Order, grouping bool) (all []syntax.Order, ok bool) {
	items, aliases, starred := s.q.Items, map[string]int{}, false
	for i, item := range slices.Backward(items) {
		if starred = starred || item.Expr.Kind == syntax.Star; item.Aliased {
			aliases[strings.ToLower(item.Alias)] = i
		}
	}
	aliased := func(e *syntax.Expr) int {
		if i, ok := aliases[strings.ToLower(e.Name)]; ok && e.Kind == syntax.Column && e.Qualifier == "" {
			return i
		}
		return -1
	}
	seen := map[*syntax.Expr]bool{}
	for _, key := range keys {
		e := key.Expr
		if i := aliased(e); i >= 0 {
			if grouping && s.columns[e].column != nil && s.columns[e] != s.columns[items[i].Expr] {
				return nil, false
			}
			e = items[i].Expr
		} else if e.Kind == syntax.Literal {
			position, ok := scan.ParseUint(s.Text(e.Span))
			if !ok || position == 0 || position > uint64(len(items)) || starred {
				return nil, false
			}
			s.builder.plan.Reusable, e = false, items[position-1].Expr
		} else {
			shadowed := false
			e.Walk(func(e *syntax.Expr) bool { shadowed = shadowed || aliased(e) >= 0; return true })
			if shadowed {
				return nil, false
			}
		}
		if seen[e] {
			continue
		}
		if !s.steady(e) || !s.within(e, s.top.refs...) {
			return nil, false
		}
		key.Expr, seen[e] = e, true
		all = append(all, key)
	}
	return all, true
}

func (s *scattering) hide(before string, e syntax.Span, after string) int {
	labels := s.labels
	s.labels = nil
	s.hidden.text("," + before).add(s.part(e)).text(after + " AS carpool_" + strconv.Itoa(s.Hidden))
	s.labels = labels
	s.Hidden++
	return s.Hidden - 1
}

// sortKey adds a hidden column for e, whose type is that of typed.
func (s *scattering) sortKey(e, typed *syntax.Expr) (SortKey, bool) {
	column := s.columns[typed].column
	before, after := "(", ")"
	var weighs *schema.Column
	switch {
	case column == nil || column.Class() == schema.Integer || column.DataType == "decimal":
	case column.Class() == schema.Text && column.SimplyCollated() && column.Length <= maxSortedText && (column.Pads() || column.DataType == "varchar"):
		before, weighs = "WEIGHT_STRING(", column
	case column.Class() == schema.Bytes && column.Length <= maxSortedText:
		weighs = column
	case column.DataType == "timestamp":
		before = "UNIX_TIMESTAMP("
	case column.DataType == "float" || column.DataType == "double":
		after = ")+0e0"
	case slices.Contains([]string{"date", "datetime", "time", "year"}, column.DataType), column.DataType == "enum" && e == typed:
		after = ")+0"
	default:
		return SortKey{}, false
	}
	return SortKey{Hidden: s.hide(before, e.Span, after), Weighs: weighs}, true
}

func (s *scattering) planTotals(items, groups []*syntax.Expr, amongGroups func(*syntax.Expr) int) bool {
	if s.q.Having != nil {
		return false
	}
	for _, e := range groups {
		key, ok := s.sortKey(e, e)
		if s.Groups = append(s.Groups, key); !ok || e.Kind == syntax.Star || !s.steady(e) {
			return false
		}
	}
	for i, e := range items {
		switch {
		case !hasAggregate(e) && (amongGroups(e) >= 0 || e.Kind == syntax.Literal):
		case e.Kind != syntax.Call || e.Distinct || len(e.Args) != 1 || !s.planTotal(i, e):
			return false
		}
	}
	return true
}

func (s *scattering) planTotal(item int, e *syntax.Expr) bool {
	total, arg, ok := Total{Item: item, Function: e.Name}, e.Args[0], true
	switch e.Name {
	case "COUNT":
	case "MIN", "MAX":
		total.Key, ok = s.sortKey(e, arg)
	case "SUM", "AVG":
		// A quotient has more digits than a shard's sum would show.
		for i := arg.From; i < arg.To; i++ {
			ok = ok && !s.Is(i, "/", "SELECT") && (!s.At(i).Kind.IsName() || !s.Is(i+1, "(")) && s.At(i).Kind != scan.Param
		}
		if e.Name == "AVG" {
			total.Key.Hidden = s.hide("SUM(", arg.Span, ")")
			s.hide("COUNT(", arg.Span, ")")
		}
	default:
		ok = false
	}
	s.Totals = append(s.Totals, total)
	return ok
}
