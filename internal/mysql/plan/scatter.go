package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/scan"
	"github.com/carpooldb/carpool/internal/mysql/schema"
	"github.com/carpooldb/carpool/internal/mysql/syntax"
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

func (a *analysis) planScatter(q *syntax.Query) {
	anchors := slices.DeleteFunc(a.preserved(q.From), func(ref int) bool { return !a.anchors(ref) })
	if len(anchors) == 0 || q.Parts != nil || q.With != nil || q.Unusual || a.Volatile || a.has("SQL_CALC_FOUND_ROWS") ||
		slices.ContainsFunc(a.Tokens, func(t syntax.Token) bool { return t.Is(a.SQL, "OVER") || t.Kind == scan.SystemVar }) ||
		a.Ungatherable != "" && (q.OrderBy != nil || !q.Where.Contains(syntax.Span{From: a.find(0, "MATCH"), To: a.find(0, "MATCH")})) {
		return
	}
	a.Anchor = anchors[0]
	s := &scattering{analysis: a, Scatter: &Scatter{Lock: &Template{}}, q: q, hidden: &Template{}}
	if !s.plan() {
		return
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
}

func (s *scattering) plan() bool {
	q := s.q
	groups, ok := s.exprs(q.GroupBy, true)
	order, orderOK := s.exprs(q.OrderBy, false)
	if !ok || !orderOK {
		return false
	}
	items, directions := itemExprs(q.Items), q.OrderBy
	if q.OrderBy == nil && s.Mode.MariaDB { // which sorts groups unasked
		order, directions = groups, q.GroupBy
	}
	grouped := groups != nil || slices.ContainsFunc(slices.Concat(items, order, []*syntax.Expr{q.Having}), hasAggregate)
	switch {
	case q.Distinct && (grouped || slices.ContainsFunc(order, func(e *syntax.Expr) bool { return s.among(e, items) < 0 })):
		return false
	case q.Distinct:
		groups, grouped = items, true
	}
	// A group that has the key lies within one shard.
	if s.Combines = grouped && !slices.ContainsFunc(groups, s.isAnchorKey); s.Combines && !s.planTotals(items, groups) {
		return false
	}
	for i, e := range order {
		key, ok := SortKey{Hidden: -1, Item: s.among(e, items)}, true
		switch total := slices.IndexFunc(s.Totals, func(t Total) bool { return t.Item == key.Item }); {
		case total >= 0 && strings.HasPrefix(s.Totals[total].Function, "M"):
			key = s.Totals[total].Key
		case total >= 0:
		case s.Combines && s.among(e, groups) < 0:
			return false
		default:
			key, ok = s.sortKey(e, e)
		}
		if key.Descending = directions[i].Descending; !ok {
			return false
		}
		s.Order = append(s.Order, key)
	}
	return true
}

func (s *scattering) isAnchorKey(e *syntax.Expr) bool {
	return s.columns[e] == resolved{s.Anchor, s.Refs[s.Anchor].Key.Column} && !s.Refs[s.Anchor].Key.Loose()
}

// among returns the index of an expression that is certainly the same as e, or -1.
func (s *scattering) among(e *syntax.Expr, others []*syntax.Expr) int {
	return slices.IndexFunc(others, func(other *syntax.Expr) bool {
		if r := s.columns[e]; e == other || r.column != nil && r == s.columns[other] {
			return true
		}
		hasValue := slices.ContainsFunc(s.Tokens[e.From:e.To], func(t syntax.Token) bool { return t.Kind.IsValue() })
		return !hasValue && string(s.Text(e.Span)) == string(s.Text(other.Span))
	})
}

// exprs replaces positions and aliases by what they stand for.
func (s *scattering) exprs(keys []syntax.Order, grouping bool) (all []*syntax.Expr, ok bool) {
	items := s.q.Items
	aliased := func(e *syntax.Expr) int {
		return slices.IndexFunc(items, func(item syntax.Item) bool {
			return e.Kind == syntax.Column && e.Qualifier == "" && item.Aliased && strings.EqualFold(item.Alias, e.Name)
		})
	}
	for _, key := range keys {
		e := key.Expr
		if i := aliased(e); i >= 0 {
			if grouping && s.columns[e].column != nil && s.columns[e] != s.columns[items[i].Expr] {
				return nil, false
			}
			e = items[i].Expr
		} else if e.Kind == syntax.Literal {
			position, ok := scan.ParseUint(s.Text(e.Span))
			if !ok || position == 0 || position > uint64(len(items)) || slices.ContainsFunc(items, func(i syntax.Item) bool { return i.Expr.Kind == syntax.Star }) {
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
		if !s.steady(e) || !s.within(e, s.top.refs...) {
			return nil, false
		}
		all = append(all, e)
	}
	return all, true
}

func (s *scattering) hide(before string, e syntax.Span, after string) int {
	labels := s.labels
	s.labels = nil
	s.hidden.text("," + before).add(s.part(e)).text(after + " AS carpool_" + string(rune('a'+s.Hidden%26)) + strings.Repeat("_", s.Hidden/26))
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

func (s *scattering) planTotals(items, groups []*syntax.Expr) bool {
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
		case !hasAggregate(e) && (s.among(e, groups) >= 0 || e.Kind == syntax.Literal):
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
