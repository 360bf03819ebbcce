package plan

import (
	"slices"
	"strconv"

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
	*selectList
	scatter     *Scatter // what it makes
	hiddenItems *Template
}

func (a *analysis) newScatterPlanner(q *syntax.Query) *scatterPlanner {
	return &scatterPlanner{selectList: a.selectListOf(q), scatter: &Scatter{Lock: &Template{}}, hiddenItems: &Template{}}
}

// whyNotScattered returns what keeps the shards from each answering their own part of a query, or "".
func (a *analysis) whyNotScattered(q *syntax.Query) string {
	hasToken := func(is func(syntax.Token) bool) bool { return slices.ContainsFunc(a.Tokens, is) }
	match := a.find(0, "MATCH")
	switch {
	case q.Parts != nil || q.With != nil:
		return "it has a UNION, a query in parentheses or a CTE"
	case a.drivingRef(q.From, a.All()) < 0:
		return "it has a join, subquery or derived table that needs rows of other shards"
	case q.Unusual || a.selectListOf(q).hasWindow():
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
	a.route.Driving = a.drivingRef(q.From, a.All())
	s := a.newScatterPlanner(q)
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
	if s.scatter.Groups != nil && q.OrderBy != nil {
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
	groupBy, groupOK := s.resolveTerms(q.GroupBy, true)
	orderBy, orderOK := s.sortOrder()
	if !groupOK || !orderOK {
		return false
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
	s.scatter.Regroups = grouped && !slices.ContainsFunc(groups, s.isInOneShard)
	if s.scatter.Regroups && !s.planGroups(items, groups, findGroup) {
		return false
	}
	if s.scatter.Regroups && groups == nil {
		return true // One row needs no sorting.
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

func (s *scatterPlanner) isInOneShard(e *syntax.Expr) bool {
	return s.isDrivingKey(e, s.q.From, s.All())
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
		if e.Kind != syntax.Call || len(e.Args) != 1 {
			return false
		}
		// No two shards have the same value of the key, so their counts of it add up.
		if e.Distinct && (e.Name != "COUNT" || !s.isInOneShard(e.Args[0])) || !s.planTotal(i, e) {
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
		ok = !s.mayHideDigitsOf(arg)
	case "AVG":
		ok = !s.mayHideDigitsOf(arg)
		total.Key.Hidden = s.addHidden("SUM(", arg.Span, ")")
		s.addHidden("COUNT(", arg.Span, ")")
	}
	s.scatter.Aggregates = append(s.scatter.Aggregates, total)
	return ok
}

// These give a whole number, or one of their arguments, and so hide no digits of their own. Some are keywords that
// a parenthesis may follow.
var exactCalls = syntax.WordSet(`IF IFNULL NULLIF COALESCE GREATEST LEAST ABS SIGN FLOOR CEIL CEILING ROUND TRUNCATE LENGTH CHAR_LENGTH
	YEAR QUARTER MONTH DAY HOUR MINUTE DATE DATEDIFF TIMESTAMPDIFF IN AND OR NOT CASE WHEN THEN ELSE`)

// mayHideDigits reports whether an expression may have more digits than a shard's sum of it would show. A quotient
// has, and a subquery, a function or a parameter may.
func (b *builder) mayHideDigits(e syntax.Span) bool {
	for i := e.From; i < e.To; i++ {
		isCall := b.At(i).Kind.IsName() && b.Is(i+1, "(") && !exactCalls[b.upper(i)]
		isCompared := b.Is(i-1, "=", "<>", "!=", "<", "<=", ">", ">=", "LIKE") && b.Is(i+1, ")", ",", "THEN", "AND", "OR")
		if b.Is(i, "/", "SELECT") || isCall || b.At(i).Kind == scan.Param && !isCompared {
			return true
		}
	}
	return false
}
