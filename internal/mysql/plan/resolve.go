package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// An analysis finds which rows of each table a statement can need. It may find too many, never too few.
type analysis struct {
	*builder
	*ShardRoute
	top       *block
	where     *syntax.Expr // of top
	columns   map[*syntax.Expr]resolved
	qualified map[int]int // the ref of each qualified column, by the token after it
	starred   map[*Ref]bool
	linked    map[[2]resolved]bool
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

func (a *analysis) resolve() {
	a.columns, a.qualified, a.starred, a.linked = map[*syntax.Expr]resolved{}, map[int]int{}, map[*Ref]bool{}, map[[2]resolved]bool{}
	switch in, change := a.tree.Insert, a.tree.Change; {
	case in != nil:
		a.Refs[0].Written = true
		a.top = &block{refs: []int{0}}
		a.query(in.Query, nil)
		a.visit(a.top, slices.Concat(in.Exprs, assignmentExprs(in.OnDuplicate), itemExprs(in.Returning))...)
	case change != nil:
		a.where = change.Where
		a.top = a.block(change.From, change.Where, nil)
		a.visit(a.top, slices.Concat(assignmentExprs(change.Set), orderExprs(change.OrderBy), itemExprs(change.Returning))...)
	default:
		a.where = a.tree.Query.Where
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
		lock := a.lockOf(q.Lock)
		for _, ref := range a.Refs {
			if q.Contains(ref.syntax.Span) {
				ref.Lock = lock
			}
		}
	}
	return here
}

// lockOf leaves out OF, which may name other tables.
func (a *analysis) lockOf(lock syntax.Span) *Template {
	t := new(Template).text(" ")
	if of := a.findIn(lock, "OF"); of < lock.To {
		rest := a.findIn(syntax.Span{From: of, To: lock.To}, "NOWAIT", "SKIP")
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
