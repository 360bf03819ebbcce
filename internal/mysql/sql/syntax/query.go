package syntax

import (
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// startsQuery reports whether a query, and not an expression or a join, starts at token i.
func (p *parser) startsQuery(i int) bool {
	inner := i
	for p.Is(inner, "(") && inner-i <= maxDepth {
		inner++
	}
	if !p.Is(inner, "SELECT", "WITH") {
		return false
	}
	for open := i; open < inner; open++ {
		after := p.Closing(open) + 1
		if after < len(p.Tokens) && !p.Is(after, ")", "UNION", "EXCEPT", "INTERSECT", "ORDER", "LIMIT") {
			return false
		}
	}
	return true
}

func (p *parser) query() *Query {
	defer p.nest()()
	start := p.at
	with := p.with()
	q := p.queryPart()
	if p.sees("UNION", "EXCEPT", "INTERSECT") {
		q = &Query{Parts: []*Query{q}}
		for p.take("UNION", "EXCEPT", "INTERSECT") {
			p.take("ALL", "DISTINCT")
			q.Parts = append(q.Parts, p.queryPart())
		}
		for _, part := range q.Parts {
			part.BareOperand = part.Parts == nil
		}
	}
	q.With = with
	q.OrderBy = p.orderBy()
	q.Limit = p.limit()
	p.queryTail(q)
	q.Span = p.since(start)
	for _, cte := range with {
		key := p.cteKey(cte.Name)
		p.ctes[key] = p.ctes[key][:len(p.ctes[key])-1]
	}
	return q
}

func (p *parser) with() (ctes []CTE) {
	if !p.take("WITH") {
		return nil
	}
	if p.ctes == nil {
		p.ctes = map[string][]*Query{}
	}
	recursive := p.take("RECURSIVE")
	for more := true; more; more = p.take(",") {
		name := p.name()
		key := p.cteKey(name)
		renames := p.sees("(")
		if renames {
			p.names()
		}
		p.expect("AS")
		if recursive {
			p.ctes[key] = append(p.ctes[key], nil)
		}
		q := p.parenthesisedQuery()
		ctes = append(ctes, CTE{Name: name, Query: q})
		if renames {
			q = nil
		}
		if !recursive {
			p.ctes[key] = append(p.ctes[key], q)
		}
	}
	return ctes
}

func (p *parser) parenthesisedQuery() *Query {
	p.expect("(")
	q := p.query()
	p.expect(")")
	return q
}

func (p *parser) queryPart() *Query {
	start := p.at
	q := &Query{}
	if p.sees("(") {
		q.Parts = []*Query{p.parenthesisedQuery()}
	} else {
		p.selectBlock(q)
	}
	q.Span = p.since(start)
	return q
}

func (p *parser) selectBlock(q *Query) {
	p.expect("SELECT")
	p.Blocks = append(p.Blocks, q)
	options := p.at
	for p.sees("ALL", "DISTINCT", "DISTINCTROW", "HIGH_PRIORITY", "STRAIGHT_JOIN", "SQL_SMALL_RESULT", "SQL_BIG_RESULT",
		"SQL_BUFFER_RESULT", "SQL_CACHE", "SQL_NO_CACHE", "SQL_CALC_FOUND_ROWS") {
		q.Distinct = q.Distinct || p.sees("DISTINCT", "DISTINCTROW")
		p.at++
	}
	q.Options = p.since(options)
	q.Items = commaList(p, p.item)
	p.into(q)
	if p.take("FROM") && !p.take("DUAL") {
		q.From = p.from()
	}
	q.Where = p.condition("WHERE")
	if p.takeAll("GROUP", "BY") {
		q.GroupBy = commaList(p, p.order)
		q.Unusual = p.takeAll("WITH", "ROLLUP") || q.Unusual
	}
	q.Having = p.condition("HAVING")
	for more := p.take("WINDOW"); more; more = p.take(",") {
		p.name()
		p.expect("AS")
		p.arguments(&Expr{})
		q.Unusual = true
	}
}

func (p *parser) item() Item {
	start := p.at
	item := Item{Expr: p.expr()}
	item.Alias, item.Aliased = p.alias()
	item.Span = p.since(start)
	return item
}

// into reads INTO with a list of variables. INTO a file is an error here.
func (p *parser) into(q *Query) {
	for more := p.take("INTO"); more; more = p.take(",") {
		if p.kind() != scan.UserVar {
			p.unexpected()
			return
		}
		p.at++
		q.Unusual = true
	}
}

func (p *parser) condition(keyword string) *Expr {
	if p.take(keyword) {
		return p.expr()
	}
	return nil
}

func (p *parser) orderBy() []Order {
	if p.takeAll("ORDER", "BY") {
		return commaList(p, p.order)
	}
	return nil
}

func (p *parser) order() Order {
	start := p.at
	order := Order{Expr: p.expr(), Descending: p.sees("DESC")}
	p.take("ASC", "DESC")
	order.Span = p.since(start)
	return order
}

func (p *parser) limit() *Limit {
	start := p.at
	if !p.take("LIMIT") {
		return nil
	}
	l := &Limit{Count: p.count()}
	if p.take(",") {
		l.Offset = l.Count
		l.Count = p.count()
	} else if p.take("OFFSET") {
		l.Offset = p.count()
	}
	l.Span = p.since(start)
	return l
}

func (p *parser) count() Span {
	if kind := p.kind(); kind != scan.Integer && kind != scan.Param {
		p.unexpected()
		return Span{}
	}
	p.at++
	return p.since(p.at - 1)
}

func (p *parser) queryTail(q *Query) {
	for p.take("OFFSET", "FETCH") {
		for p.kind().IsValue() || p.sees("FIRST", "NEXT", "ROW", "ROWS", "ONLY", "WITH", "TIES") {
			p.at++
		}
		q.Unusual = true
	}
	p.into(q)
	start := p.at
	for p.takeAll("FOR", "UPDATE") || p.takeAll("FOR", "SHARE") || p.takeAll("LOCK", "IN", "SHARE", "MODE") {
		for more := p.take("OF"); more; more = p.take(",") {
			p.name()
		}
		if p.take("WAIT") {
			p.count()
		} else if !p.take("NOWAIT") {
			p.takeAll("SKIP", "LOCKED")
		}
	}
	q.Lock = p.since(start)
	p.into(q)
}

// maxJoined is above the servers' own limit of 61 tables.
const maxJoined = 64

func (p *parser) from() *From {
	start := p.at
	f := p.joins()
	for p.take(",") {
		f = &From{Left: f, Right: p.joins()}
		p.endJoin(f, start)
	}
	return f
}

func (p *parser) joins() *From {
	defer p.nest()()
	start := p.at
	f := p.factor()
	for p.sees("JOIN", "STRAIGHT_JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "NATURAL") {
		f = &From{Left: f, Natural: p.take("NATURAL")}
		if p.take("LEFT") {
			f.Join = LeftJoin
		} else if p.take("RIGHT") {
			f.Join = RightJoin
		}
		p.take("INNER", "CROSS", "OUTER")
		p.expect("JOIN", "STRAIGHT_JOIN")
		f.Right = p.factor()
		if p.sees("ON") && !p.Is(p.at+1, "DUPLICATE") {
			p.at++
			f.On = p.expr()
		} else if p.take("USING") {
			f.Using = p.names()
		} else if f.Join != InnerJoin && !f.Natural {
			p.unexpected() // the condition comes later, and nests the joins another way
		}
		p.endJoin(f, start)
	}
	return f
}

func (p *parser) endJoin(f *From, start int) {
	f.Span = p.since(start)
	f.joins = f.Left.joins + f.Right.joins + 1
	if f.joins >= maxJoined {
		p.fail("it joins more than %d tables", maxJoined)
	}
}

func (p *parser) factor() *From {
	start := p.at
	f := &From{}
	switch {
	case p.sees("LATERAL") && p.Is(p.at+1, "("), p.sees("(") && p.startsQuery(p.at+1):
		p.take("LATERAL")
		f.Derived = p.parenthesisedQuery()
		f.Alias, _ = p.alias()
		if p.sees("(") {
			p.names()
		} else {
			f.Shows = f.Derived
		}
	case p.take("("):
		f = p.from()
		p.expect(")")
	case p.takeAll("JSON_TABLE", "("):
		p.expr()
		p.skipToClose()
		p.expect(")")
		f.Alias, _ = p.alias()
	default:
		if t := p.aliasedTable(); t.Database == "" && len(p.ctes[p.cteKey(t.Name)]) > 0 {
			visible := p.ctes[p.cteKey(t.Name)]
			f.Shows = visible[len(visible)-1]
			f.Alias = t.Label()
		} else {
			f.Table = t
			p.Tables = append(p.Tables, t)
		}
	}
	f.Span = p.since(start)
	return f
}

func (p *parser) cteKey(name string) string {
	if p.Mode.MariaDB {
		return strings.ToLower(name)
	}
	return name
}

func (p *parser) table() *Table {
	t := p.TableAt(p.at)
	if t == nil || t.Database == "" && !p.seesName() {
		p.unexpected()
		return &Table{}
	}
	p.at = t.To
	t.Partitioned = p.take("PARTITION")
	if t.Partitioned {
		p.names()
	}
	t.To = p.at
	return t
}

func (p *parser) aliasedTable() *Table {
	t := p.table()
	t.Alias, _ = p.alias()
	hints := p.at
	for p.sees("USE", "IGNORE", "FORCE") && p.Is(p.at+1, "INDEX", "KEY") {
		p.at += 2
		for p.take("FOR", "JOIN", "ORDER", "GROUP", "BY") {
		}
		p.names()
	}
	t.Hints = p.since(hints)
	t.To = p.at
	return t
}
