package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// maxSortedText is the length, in characters, up to which servers sort by a column's whole value and not by a prefix.
const maxSortedText = 255

// A Scatter is a query that each shard runs, and the way to put the shards' rows together.
//
// The proxy evaluates no SQL. So for each expression that it must sort or group by, the query gets a hidden column
// at the end of its select list, in which the server computes a number or bytes that compare as the expression does.
type Scatter struct {
	Query, Lock   *Template // each shard's LIMIT goes between these
	Hidden        int       // the number of hidden columns, which the client does not get
	Count, Offset Operand   // of the client's LIMIT
	Order         []SortKey
	// DependsOnTypes is set if a hidden column would be wrong for another type, and its rows would not show that.
	DependsOnTypes bool

	// Regroups is set if rows with equal Groups become one row, with the values of Aggregates.
	Regroups   bool
	Groups     []SortKey
	Aggregates []Aggregate
}

// A SortKey is a column whose values compare as an expression does on the server.
type SortKey struct {
	Hidden     int // its position among the hidden columns, or -1
	Item       int // its position in the select list, if Hidden is -1
	Descending bool
	// WeightsOf is set if the key holds the collation weights, or the bytes, of this column. Otherwise it must be a number.
	WeightsOf *schema.Column
}

// An Aggregate is a call such as SUM(x) in the select list.
type Aggregate struct {
	Item     int // its position in the select list
	Function string
	// Key orders the values of MIN and MAX. For AVG it is the hidden sum, which the hidden count follows.
	Key SortKey
}

// A scatterPlanner makes a Scatter. Its methods report false if the proxy could not give exactly the server's result.
type scatterPlanner struct {
	*analysis
	scatter     *Scatter // what it makes
	q           *syntax.Query
	hiddenItems *Template
	aliases     map[string]*syntax.Expr // the first item with each alias, in lower case
	hasStar     bool                    // the select list has *, so the items' positions are not known
}

// whyNotScattered returns what keeps the shards from each answering their own part of a query, or "".
func (a *analysis) whyNotScattered(q *syntax.Query) string {
	hasToken := func(is func(syntax.Token) bool) bool { return slices.ContainsFunc(a.Tokens, is) }
	match := a.find(0, "MATCH")
	switch {
	case q.Parts != nil || q.With != nil:
		return "it has a UNION, a query in parentheses or a CTE"
	case a.drivingRef(q.From) < 0:
		return "it has a join, subquery or derived table that needs rows of other shards"
	case q.Unusual || hasToken(func(t syntax.Token) bool { return t.Is(a.SQL, "OVER") }):
		return "it has a window, ROLLUP, INTO or FETCH"
	case a.route.Volatile || hasToken(func(t syntax.Token) bool { return t.Kind == scan.SystemVar }):
		return "it uses a variable or a function that may differ between servers"
	case a.has("SQL_CALC_FOUND_ROWS"):
		return "it has SQL_CALC_FOUND_ROWS"
	case a.route.Ungatherable != "" && (q.OrderBy != nil || !q.Where.Contains(tokens(match, match))):
		return "it has " + a.route.Ungatherable
	}
	return ""
}

// planScatter sets Scatter, or else returns the reason why the query must be gathered.
func (a *analysis) planScatter(q *syntax.Query) string {
	if reason := a.whyNotScattered(q); reason != "" {
		return reason
	}
	a.route.Driving = a.drivingRef(q.From)
	s := &scatterPlanner{analysis: a, scatter: &Scatter{Lock: &Template{}}, q: q, hiddenItems: &Template{}}
	if !s.planCombining() {
		return "only a server can do its ORDER BY, GROUP BY, DISTINCT, HAVING or aggregate exactly"
	}
	// The shards' query ends before the clauses that the engine adds or does itself.
	end := len(a.Tokens)
	if !q.Lock.Empty() {
		end = q.Lock.From
		s.scatter.Lock.text(" ").add(a.part(q.Lock))
	}
	if q.Limit != nil {
		end = q.Limit.From
		s.scatter.Count = a.operand(q.Limit.Count)
		s.scatter.Offset = a.operand(q.Limit.Offset)
	}
	if s.scatter.Regroups && q.OrderBy != nil {
		end = q.OrderBy[0].From - 2 // the words ORDER BY
	}
	afterItems := q.Items[len(q.Items)-1].To
	s.scatter.Query = a.part(tokens(0, afterItems)).add(s.hiddenItems).text(" ").add(a.part(tokens(afterItems, end)))
	a.route.Scatter = s.scatter
	return ""
}

// planCombining plans the grouping and the sorting that the proxy does.
func (s *scatterPlanner) planCombining() bool {
	q := s.q
	s.aliases = map[string]*syntax.Expr{}
	for _, item := range slices.Backward(q.Items) {
		s.hasStar = s.hasStar || item.Expr.Kind == syntax.Star
		if item.Aliased {
			s.aliases[strings.ToLower(item.Alias)] = item.Expr
		}
	}
	groupBy, groupOK := s.resolveTerms(q.GroupBy, true)
	orderBy, orderOK := s.resolveTerms(q.OrderBy, false)
	if !groupOK || !orderOK {
		return false
	}
	if q.OrderBy == nil && s.Mode.MariaDB { // MariaDB sorts groups even without ORDER BY.
		orderBy = groupBy
	}
	items := itemExprs(q.Items)
	groups := orderExprs(groupBy)
	order := orderExprs(orderBy)
	findItem := s.finder(items)
	grouped := groups != nil || slices.ContainsFunc(slices.Concat(items, order, []*syntax.Expr{q.Having}), hasAggregate)
	if q.Distinct { // DISTINCT is GROUP BY of every item.
		if grouped || slices.ContainsFunc(order, func(e *syntax.Expr) bool { return findItem(e) < 0 }) {
			return false
		}
		groups = items
		grouped = true
	}
	findGroup := s.finder(groups)
	// A group that includes the shard key lies within one shard, which then does all the work.
	s.scatter.Regroups = grouped && !slices.ContainsFunc(groups, s.isDrivingKey)
	if s.scatter.Regroups && !s.planGroups(items, groups, findGroup) {
		return false
	}
	for _, term := range orderBy {
		key, ok := s.orderKey(term.Expr, findItem(term.Expr), findGroup)
		if !ok {
			return false
		}
		key.Descending = term.Descending
		s.scatter.Order = append(s.scatter.Order, key)
	}
	return true
}

// orderKey returns the key for a term of ORDER BY. item is the term's position in the select list, or -1.
func (s *scatterPlanner) orderKey(e *syntax.Expr, item int, findGroup func(*syntax.Expr) int) (SortKey, bool) {
	i, isTotal := slices.BinarySearchFunc(s.scatter.Aggregates, item, func(t Aggregate, item int) int { return t.Item - item })
	switch {
	case isTotal && (s.scatter.Aggregates[i].Function == "MIN" || s.scatter.Aggregates[i].Function == "MAX"):
		return s.scatter.Aggregates[i].Key, true
	case isTotal:
		return SortKey{Hidden: -1, Item: item}, true
	case s.scatter.Regroups && findGroup(e) < 0:
		return SortKey{}, false
	}
	return s.addSortKey(e, e)
}

func (s *scatterPlanner) isDrivingKey(e *syntax.Expr) bool {
	key := s.route.Refs[s.route.Driving].Key
	return s.columns[e] == columnRef{s.route.Driving, key.Column} && !key.Loose()
}

// finder returns a function that gives the index of the first of exprs that is certainly the same as its argument, or
// -1. It uses a map, so that planning a long select list does not take quadratic time.
func (s *scatterPlanner) finder(exprs []*syntax.Expr) func(*syntax.Expr) int {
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
func (s *scatterPlanner) identities(e *syntax.Expr) []any {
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
func (s *scatterPlanner) resolveTerms(terms []syntax.Order, grouping bool) (resolved []syntax.Order, ok bool) {
	seen := map[*syntax.Expr]bool{}
	for _, term := range terms {
		term.Expr = s.resolveTerm(term.Expr, grouping)
		if seen[term.Expr] {
			continue
		}
		if term.Expr == nil || !s.isDeterministic(term.Expr) || !s.usesOnly(term.Expr, s.top.refs...) {
			return nil, false
		}
		seen[term.Expr] = true
		resolved = append(resolved, term)
	}
	return resolved, true
}

// aliased returns the item whose alias e is, or nil.
func (s *scatterPlanner) aliased(e *syntax.Expr) *syntax.Expr {
	if e.Kind != syntax.Column || e.Qualifier != "" {
		return nil
	}
	return s.aliases[strings.ToLower(e.Name)]
}

// resolveTerm returns an expression that means in the select list what e means in its clause, or nil.
func (s *scatterPlanner) resolveTerm(e *syntax.Expr, grouping bool) *syntax.Expr {
	if item := s.aliased(e); item != nil {
		if grouping && s.columns[e].column != nil && s.columns[e] != s.columns[item] {
			return nil // The name is both an alias and a different column.
		}
		return item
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

// addHidden adds a hidden column that holds e between two pieces of text, and returns its position.
func (s *scatterPlanner) addHidden(before string, e syntax.Span, after string) int {
	labels := s.labels
	s.labels = nil // The copy of an item must not get the item's alias.
	s.hiddenItems.text("," + before).add(s.part(e)).text(after + " AS carpool_" + strconv.Itoa(s.scatter.Hidden))
	s.labels = labels
	s.scatter.Hidden++
	return s.scatter.Hidden - 1
}

// addSortKey adds a hidden column that compares as e does. typed has e's type: it is e, or the argument of MIN or MAX.
func (s *scatterPlanner) addSortKey(e, typed *syntax.Expr) (SortKey, bool) {
	column := s.columns[typed].column
	before, after := "(", ")"
	var weighs *schema.Column
	switch {
	case column == nil: // The engine checks that the result's type is a number.
	case column.Class() == schema.Integer || column.DataType == "decimal":
	case column.Class() == schema.Text && column.SimplyCollated() && column.Length <= maxSortedText && (column.Pads() || column.DataType == "varchar"):
		before = "WEIGHT_STRING("
		weighs = column
	case column.Class() == schema.Bytes && column.Length <= maxSortedText:
		weighs = column
	case column.DataType == "timestamp": // Its text is ambiguous in an hour that the clocks repeat.
		before = "UNIX_TIMESTAMP("
	case column.DataType == "float" || column.DataType == "double": // Their text may be rounded.
		after = ")+0e0"
	case slices.Contains([]string{"date", "datetime", "time", "year"}, column.DataType),
		column.DataType == "enum" && e == typed: // An ENUM sorts by position, but MIN and MAX compare its text.
		after = ")+0"
	default:
		return SortKey{}, false
	}
	if before != "(" || after != ")" || weighs != nil {
		s.scatter.DependsOnTypes = true
	}
	return SortKey{Hidden: s.addHidden(before, e.Span, after), WeightsOf: weighs}, true
}

// planGroups plans groups that span shards. Each item must be a constant, a grouped expression or one aggregate.
func (s *scatterPlanner) planGroups(items, groups []*syntax.Expr, findGroup func(*syntax.Expr) int) bool {
	if s.q.Having != nil {
		return false
	}
	for _, e := range groups {
		key, ok := s.addSortKey(e, e)
		if !ok || e.Kind == syntax.Star || !s.isDeterministic(e) {
			return false
		}
		s.scatter.Groups = append(s.scatter.Groups, key)
	}
	for i, e := range items {
		if !hasAggregate(e) && (findGroup(e) >= 0 || e.Kind == syntax.Literal) {
			continue
		}
		if e.Kind != syntax.Call || e.Distinct || len(e.Args) != 1 || !s.planTotal(i, e) {
			return false
		}
	}
	return true
}

func (s *scatterPlanner) planTotal(item int, e *syntax.Expr) (ok bool) {
	total := Aggregate{Item: item, Function: e.Name}
	arg := e.Args[0]
	switch e.Name {
	case "COUNT":
		ok = true
	case "MIN", "MAX":
		total.Key, ok = s.addSortKey(e, arg)
	case "SUM":
		ok = !s.mayHideDigits(arg.Span)
	case "AVG":
		ok = !s.mayHideDigits(arg.Span)
		total.Key.Hidden = s.addHidden("SUM(", arg.Span, ")")
		s.addHidden("COUNT(", arg.Span, ")")
	}
	s.scatter.Aggregates = append(s.scatter.Aggregates, total)
	return ok
}

// mayHideDigits reports whether an expression may have more digits than a shard's sum of it would show. A quotient
// has, and a subquery, a function or a parameter may.
func (b *builder) mayHideDigits(e syntax.Span) bool {
	for i := e.From; i < e.To; i++ {
		if b.Is(i, "/", "SELECT") || b.At(i).Kind.IsName() && b.Is(i+1, "(") || b.At(i).Kind == scan.Param {
			return true
		}
	}
	return false
}
