package syntax

import "strings"

var (
	// These are called with or without parentheses.
	bareCalls = WordSet(`CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER CURRENT_ROLE LOCALTIME LOCALTIMESTAMP
		UTC_DATE UTC_TIME UTC_TIMESTAMP DEFAULT`)
	// The first argument of these is a keyword.
	unitFirst     = WordSet(`EXTRACT TIMESTAMPADD TIMESTAMPDIFF GET_FORMAT`)
	intervalUnits = WordSet(`MICROSECOND SECOND MINUTE HOUR DAY WEEK MONTH QUARTER YEAR SECOND_MICROSECOND
		MINUTE_MICROSECOND MINUTE_SECOND HOUR_MICROSECOND HOUR_SECOND HOUR_MINUTE DAY_MICROSECOND DAY_SECOND DAY_MINUTE
		DAY_HOUR YEAR_MONTH`)
)

// keywordExpr reads an expression that starts with a keyword, or returns nil.
func (p *parser) keywordExpr() *Expr {
	word := p.upper()
	switch {
	case p.take("NULL", "TRUE", "FALSE"):
		return &Expr{Kind: Literal}
	case p.take("EXISTS"):
		start := p.at
		q := p.parenthesisedQuery()
		return &Expr{Kind: Exists, Args: []*Expr{{Kind: Subquery, Span: p.since(start), Query: q}}}
	case p.take("CASE"):
		e := &Expr{}
		p.take("WHEN")
		for more := true; more; more = p.take("WHEN", "THEN", "ELSE") {
			e.Args = append(e.Args, p.expr())
		}
		p.expect("END")
		return e
	case p.take("INTERVAL"):
		e := &Expr{Args: []*Expr{p.expr()}}
		if intervalUnits[p.upper()] {
			p.at++
		}
		return e
	case p.takeAll("NEXT", "VALUE", "FOR"), p.takeAll("PREVIOUS", "VALUE", "FOR"):
		p.table()
		return p.newCall("NEXTVAL")
	case bareCalls[word] && !p.Is(p.at+1, "("):
		p.at++
		return p.newCall(word)
	}
	return nil
}

func (p *parser) newCall(name string) *Expr {
	e := &Expr{Kind: Call, Name: name}
	p.Calls = append(p.Calls, e)
	return e
}

func (p *parser) call() *Expr {
	e := p.newCall(p.name())
	if p.take(".") {
		e.Database = e.Name
		e.Name = p.name()
	}
	e.Name = strings.ToUpper(e.Name)
	p.arguments(e)
	if e.Name == "MATCH" && p.takeAll("AGAINST", "(") {
		e.Args = append(e.Args, p.arithmetic())
		p.skipToClose()
		p.expect(")")
	}
	if p.takeAll("WITHIN", "GROUP") {
		p.arguments(e)
	}
	p.takeAll("RESPECT", "NULLS")
	e.Window = p.take("OVER")
	if e.Window && p.sees("(") {
		p.arguments(e)
	} else if e.Window {
		p.name()
	}
	return e
}

// arguments reads any function's parentheses, or a window's. Many have a
// grammar of their own, so it collects the expressions and passes over the
// keywords between them.
func (p *parser) arguments(e *Expr) {
	p.expect("(")
	if unitFirst[e.Name] {
		p.name()
	}
	for p.more() && !p.sees(")") {
		switch {
		case p.take("DISTINCT"):
			e.Distinct = true
		case p.sees("AS", "USING"), p.sees(",") && e.Name == "CONVERT", p.seesFrame(),
			p.sees("RETURNING") && e.Name == "JSON_VALUE":
			p.skipToClose()
		case p.take(",", "ALL", "FROM", "FOR", "IN", "BOTH", "LEADING", "TRAILING", "PARTITION", "ORDER", "BY", "ASC",
			"DESC", "SEPARATOR", "LIMIT"):
		default:
			e.Args = append(e.Args, p.expr())
		}
	}
	p.expect(")")
}

func (p *parser) seesFrame() bool {
	return p.sees("ROWS", "RANGE") && (p.Is(p.at+1, "BETWEEN", "UNBOUNDED", "CURRENT", "INTERVAL") || p.At(p.at+1).Kind.IsValue())
}
