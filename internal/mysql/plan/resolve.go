package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/scan"
	"github.com/carpooldb/carpool/internal/mysql/schema"
	"github.com/carpooldb/carpool/internal/mysql/syntax"
)

// An analysis finds which rows of each table a statement can need. It may find too many, never too few.
type analysis struct {
	*builder
	*Spread
	top       *block
	columns   map[*syntax.Expr]resolved
	qualified map[int]int // the ref of each qualified column, by the token after it
	starred   map[*Ref]bool
	inCTE     bool
	// entangled is set if a subquery may aggregate the rows of an outer one.
	entangled bool
}

type resolved struct {
	ref    int
	column *schema.Column
}

// A block is the tables of one SELECT, UPDATE or DELETE.
type block struct {
	refs    []int
	derived []string // the labels of the others
	merges  bool     // by USING or NATURAL
	outer   *block
}

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var (
	aggregates = wordSet(`AVG BIT_AND BIT_OR BIT_XOR COUNT GROUP_CONCAT JSON_ARRAYAGG JSON_OBJECTAGG MAX MIN STD STDDEV
		STDDEV_POP STDDEV_SAMP SUM VARIANCE VAR_POP VAR_SAMP ST_COLLECT GROUPING`)
	volatileCalls = wordSet(`RAND UUID UUID_SHORT UUID_V4 UUID_V7 SYS_GUID SYSDATE RANDOM_BYTES SLEEP BENCHMARK ROWNUM NEXTVAL LASTVAL SETVAL ENCRYPT
		GET_LOCK RELEASE_LOCK RELEASE_ALL_LOCKS IS_FREE_LOCK IS_USED_LOCK LOAD_FILE USER SESSION_USER SYSTEM_USER CURRENT_USER VERSION`)
	clockCalls = wordSet(`NOW CURDATE CURTIME CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP UTC_DATE UTC_TIME
		UTC_TIMESTAMP UNIX_TIMESTAMP`)
)

func (a *analysis) findCalls() {
	a.Volatile = a.Homebound || a.plan.insertID.change == assigned
	for i, t := range a.Tokens {
		if t.Kind != scan.Word {
			continue
		}
		word, called := a.upper(i), a.Is(i+1, "(")
		a.Clocked = a.Clocked || clockCalls[word]
		a.Volatile = a.Volatile || volatileCalls[word] && (called || word == "CURRENT_USER")
		if called && (word == "MATCH" || word == "DEFAULT") {
			a.Ungatherable = word + "()"
		}
	}
}

// steady reports whether e gives the same for the same row, wherever and however often it runs.
func (a *analysis) steady(e *syntax.Expr) bool {
	steady := true
	e.Walk(func(e *syntax.Expr) bool {
		switch e.Kind {
		case syntax.Subquery:
			steady = false
		case syntax.Variable:
			steady = steady && !a.Homebound && a.At(e.From).Kind == scan.UserVar
		case syntax.Call:
			steady = steady && !a.calls && !e.Window && !volatileCalls[e.Name] && (e.Name != "LAST_INSERT_ID" || a.plan.insertID.change != assigned)
		}
		return steady
	})
	return steady
}

func (a *analysis) resolve() {
	a.qualified, a.starred = map[int]int{}, map[*Ref]bool{}
	switch in, change := a.tree.Insert, a.tree.Change; {
	case in != nil:
		a.Refs[0].Written = true
		a.top = &block{refs: []int{0}}
		a.query(in.Query, nil)
		a.visit(a.top, slices.Concat(in.Exprs, assignmentExprs(in.OnDuplicate), itemExprs(in.Returning))...)
	case change != nil:
		a.top = a.block(change.From, change.Where, nil)
		a.visit(a.top, slices.Concat(assignmentExprs(change.Set), orderExprs(change.OrderBy), itemExprs(change.Returning))...)
	default:
		a.top = a.query(a.tree.Query, nil)
	}
}

func exprsOf[T any](all []T, expr func(T) *syntax.Expr) (exprs []*syntax.Expr) {
	for _, one := range all {
		exprs = append(exprs, expr(one))
	}
	return exprs
}

func itemExprs(items []syntax.Item) []*syntax.Expr {
	return exprsOf(items, func(i syntax.Item) *syntax.Expr { return i.Expr })
}

func orderExprs(orders []syntax.Order) []*syntax.Expr {
	return exprsOf(orders, func(o syntax.Order) *syntax.Expr { return o.Expr })
}

func assignmentExprs(all []syntax.Assignment) (exprs []*syntax.Expr) {
	for _, one := range all {
		exprs = append(exprs, one.Column, one.Value)
	}
	return exprs
}

func (a *analysis) query(q *syntax.Query, outer *block) *block {
	if q == nil {
		return nil
	}
	wasInCTE := a.inCTE
	for _, cte := range q.With {
		a.inCTE = true
		a.query(cte.Query, nil)
	}
	a.inCTE = wasInCTE
	for _, part := range q.Parts {
		a.query(part, outer)
	}
	here := a.block(q.From, q.Where, outer)
	a.visit(here, slices.Concat(itemExprs(q.Items), orderExprs(q.GroupBy), orderExprs(q.OrderBy), []*syntax.Expr{q.Having})...)
	for _, item := range q.Items {
		for _, i := range here.refs {
			if e := item.Expr; e.Kind == syntax.Star && (e.Qualifier == "" || strings.EqualFold(e.Qualifier, a.Refs[i].Label)) {
				a.starred[a.Refs[i]] = true
			}
		}
	}
	if !q.Lock.Empty() {
		for _, ref := range a.Refs {
			if q.Contains(ref.syntax.Span) {
				ref.Lock = a.lockOf(q.Lock)
			}
		}
	}
	return here
}

// lockOf leaves out OF, which may name other tables.
func (a *analysis) lockOf(lock syntax.Span) *Template {
	t := new(Template).text(" ")
	if of := a.find(lock.From, "OF"); of < lock.To {
		rest := min(a.find(of, "NOWAIT", "SKIP"), lock.To)
		return t.add(a.part(syntax.Span{From: lock.From, To: of})).text(" ").add(a.part(syntax.Span{From: rest, To: lock.To}))
	}
	return t.add(a.part(lock))
}

func (a *analysis) block(from *syntax.From, where *syntax.Expr, outer *block) *block {
	here := &block{outer: outer}
	a.enter(here, from)
	a.visit(here, where)
	a.join(here, from)
	a.push(a.preserved(from), where)
	return here
}

func (a *analysis) refOf(t *syntax.Table) int { return slices.Index(a.tree.Tables, t) }

func (a *analysis) enter(here *block, f *syntax.From) {
	switch {
	case f == nil:
	case f.Table != nil:
		here.refs = append(here.refs, a.refOf(f.Table))
		a.Refs[a.refOf(f.Table)].InCTE = a.inCTE
	case f.Left != nil:
		a.enter(here, f.Left)
		a.enter(here, f.Right)
		here.merges = here.merges || f.Natural || f.Using != nil
	default:
		here.derived = append(here.derived, f.Alias)
		a.query(f.Derived, nil)
	}
}

// preserved returns the refs of f that are never filled with NULLs in it: those that a condition on f's rows can filter.
func (a *analysis) preserved(f *syntax.From) []int {
	switch {
	case f == nil || f.Table == nil && f.Left == nil:
		return nil
	case f.Table != nil:
		return []int{a.refOf(f.Table)}
	case f.Join == syntax.LeftJoin:
		return a.preserved(f.Left)
	case f.Join == syntax.RightJoin:
		return a.preserved(f.Right)
	}
	return slices.Concat(a.preserved(f.Left), a.preserved(f.Right))
}

func (a *analysis) join(here *block, f *syntax.From) {
	if f == nil || f.Left == nil {
		return
	}
	a.join(here, f.Left)
	a.join(here, f.Right)
	a.visit(here, f.On)
	filtered := a.preserved(f)
	switch f.Join {
	case syntax.LeftJoin:
		filtered = a.preserved(f.Right)
	case syntax.RightJoin:
		filtered = a.preserved(f.Left)
	}
	a.push(filtered, f.On)
	for _, name := range f.Using {
		if f.Left.Table != nil && f.Right.Table != nil {
			a.link(filtered, a.in(a.refOf(f.Left.Table), name), a.in(a.refOf(f.Right.Table), name))
		}
	}
	for _, i := range here.refs {
		a.starred[a.Refs[i]] = a.starred[a.Refs[i]] || f.Natural
	}
}

func (a *analysis) in(ref int, name string) resolved {
	if table := a.Refs[ref].Table; table != nil {
		return resolved{ref, table.Column(name)}
	}
	return resolved{ref: ref}
}

// visit resolves the columns in expressions, and their subqueries.
func (a *analysis) visit(here *block, exprs ...*syntax.Expr) {
	for _, e := range exprs {
		e.Walk(func(e *syntax.Expr) bool {
			switch e.Kind {
			case syntax.Column, syntax.Star:
				a.columns[e] = a.column(here, e)
			case syntax.Subquery:
				a.query(e.Query, here)
			}
			return true
		})
		e.Walk(func(e *syntax.Expr) bool {
			if e.Kind == syntax.Call && aggregates[e.Name] && here.outer != nil {
				a.entangled = a.entangled || !a.within(e, here.refs...)
			}
			return true
		})
	}
}

// column leaves a column unresolved in any doubt.
func (a *analysis) column(here *block, e *syntax.Expr) resolved {
	if e.Qualifier == "" {
		var found []resolved
		for _, i := range here.refs {
			if r := a.in(i, e.Name); r.column != nil || a.Refs[i].Table == nil && here.merges {
				found = append(found, r)
			}
		}
		if len(found) != 1 || here.merges && here.derived != nil {
			return resolved{}
		}
		return found[0]
	}
	for ; here != nil && !slices.Contains(here.derived, e.Qualifier); here = here.outer {
		for _, i := range here.refs {
			ref := a.Refs[i]
			if a.folded(ref.Label) == a.folded(e.Qualifier) && (e.Database == "" || a.folded(e.Database) == ref.Database) {
				end := e.To
				for a.Is(end-1, ")") {
					end--
				}
				a.qualified[end] = i
				return a.in(i, e.Name)
			}
		}
	}
	return resolved{}
}

// within reports whether every column of e is of one of refs.
func (a *analysis) within(e *syntax.Expr, refs ...int) bool {
	within := true
	e.Walk(func(e *syntax.Expr) bool {
		if r := a.columns[e]; e.Kind == syntax.Column {
			within = within && r.column != nil && slices.Contains(refs, r.ref)
		}
		return within
	})
	return within
}

// push gives each part of a condition to the refs that it can filter.
func (a *analysis) push(refs []int, condition *syntax.Expr) {
	for _, e := range condition.Conjuncts() {
		if e.Kind == syntax.Compare && e.Name == "=" {
			a.link(refs, a.columns[e.Args[0]], a.columns[e.Args[1]])
		}
		for _, i := range refs {
			ref := a.Refs[i]
			if ref.Key != nil {
				ref.prune = append(ref.prune, a.test(e, i))
			}
			if a.steady(e) && a.within(e, i) && !hasAggregate(e) {
				ref.Filters.text(" AND (").add(a.part(e.Span)).text(")")
				ref.Filtered = true
			}
		}
	}
}

func hasAggregate(e *syntax.Expr) (found bool) {
	e.Walk(func(e *syntax.Expr) bool {
		found = found || e.Kind == syntax.Call && (aggregates[e.Name] || e.Window)
		return !found
	})
	return found
}

func (a *analysis) link(refs []int, x, y resolved) {
	if x.column == nil || y.column == nil || x.ref == y.ref {
		return
	}
	for _, pair := range [][2]resolved{{x, y}, {y, x}} {
		own, other := pair[0], pair[1]
		ref, otherRef := a.Refs[own.ref], a.Refs[other.ref]
		if !slices.Contains(ref.Indexed, own.column) {
			ref.Indexed = append(ref.Indexed, own.column)
		}
		if slices.Contains(refs, own.ref) {
			alike := ref.Key != nil && otherRef.Key != nil && own.column == ref.Key.Column && other.column == otherRef.Key.Column && ref.Key.Alike(otherRef.Key)
			ref.Links = append(ref.Links, Link{Column: own.column, OtherColumn: other.column, Other: other.ref, Alike: alike})
		}
	}
}

// anchors reports whether every row that goes with one of ref's is in a shard of the same number, or in a copy.
func (a *analysis) anchors(ref int) bool {
	if a.Refs[ref].Key == nil || a.entangled {
		return false
	}
	reached := map[int]bool{ref: true}
	for range a.Refs {
		for i, other := range a.Refs {
			reached[i] = reached[i] || other.Rule != nil && other.Rule.IsCopy() ||
				slices.ContainsFunc(other.Links, func(l Link) bool { return l.Alike && reached[l.Other] })
		}
	}
	for _, ok := range reached {
		if !ok {
			return false
		}
	}
	return true
}
