package syntax

import "github.com/carpooldb/carpool/internal/mysql/sql/scan"

func (p *parser) expr() *Expr {
	defer p.nest()()
	return p.chain(Or, p.exclusiveOr, func() bool { return p.take("OR") || !p.Mode.PipesAsConcat && p.take("||") })
}

func (p *parser) exclusiveOr() *Expr {
	return p.chain(Operation, p.conjunction, func() bool { return p.take("XOR") })
}

func (p *parser) conjunction() *Expr {
	return p.chain(And, p.negation, func() bool { return p.take("AND", "&&") })
}

// chain reads operands for as long as an operator follows. The result is flat, however long.
func (p *parser) chain(kind ExprKind, operand func() *Expr, takeOperator func() bool) *Expr {
	first := operand()
	if !takeOperator() {
		return first
	}
	e := &Expr{Kind: kind, Args: []*Expr{first, operand()}}
	for takeOperator() {
		e.Args = append(e.Args, operand())
	}
	e.Span = p.since(first.From)
	return e
}

// wrap makes an Operation of e if there are tokens around it, from start on.
func (p *parser) wrap(start int, e *Expr) *Expr {
	if e.Span == p.since(start) {
		return e
	}
	return &Expr{Span: p.since(start), Args: []*Expr{e}}
}

func (p *parser) negation() *Expr {
	start := p.at
	for p.take("NOT") {
	}
	return p.wrap(start, p.predicate())
}

func (p *parser) predicate() *Expr {
	left := p.arithmetic()
	if p.sees(",", ")") { // this saves an allocation for each item of a long list
		return left
	}
	e := &Expr{Args: []*Expr{left}}
	if !p.test(e) {
		return left
	}
	// The servers disagree on how several tests associate, so nothing is concluded from them.
	for p.test(e) {
		e.Kind = Operation
	}
	e.Span = p.since(left.From)
	return e
}

// test reads a comparison or the like, and adds its operands to e.
func (p *parser) test(e *Expr) bool {
	if p.sees("NOT") && p.Is(p.at+1, "IN", "BETWEEN", "LIKE", "REGEXP", "RLIKE") {
		p.at++
		e.Negated = true
	}
	switch {
	case p.sees("=", "<=>", "<", "<=", ">", ">=", "<>", "!="):
		e.Kind = Compare
		e.Name = p.upper()
		p.at++
		if p.Is(p.at+1, "(") && p.take("ANY", "SOME", "ALL") {
			e.Kind = Operation
		}
	case p.take("IS"):
		e.Negated = p.take("NOT")
		if p.sees("NULL") {
			e.Kind = IsNull
		}
		p.expect("NULL", "TRUE", "FALSE", "UNKNOWN")
		return true
	case p.sees("IN") && p.Is(p.at+1, "("):
		e.Kind = In
		p.at++
		if !p.startsQuery(p.at + 1) {
			e.Args = append(e.Args, p.list()...)
			return true
		}
		e.OfQuery = true
	case p.take("BETWEEN"):
		e.Kind = Between
		e.Args = append(e.Args, p.arithmetic())
		p.expect("AND")
	case p.take("LIKE", "REGEXP", "RLIKE"), p.takeAll("SOUNDS", "LIKE"), p.takeAll("MEMBER", "OF"):
	case len(e.Args) > 1 && p.take("ESCAPE"):
	default:
		return false
	}
	e.Args = append(e.Args, p.arithmetic())
	return true
}

func (p *parser) list() []*Expr {
	p.expect("(")
	items := commaList(p, p.expr)
	p.expect(")")
	return items
}

func (p *parser) arithmetic() *Expr {
	return p.chain(Operation, p.unary, func() bool {
		return p.take("+", "-", "*", "/", "%", "DIV", "MOD", "&", "|", "^", "<<", ">>", "->", "->>") ||
			p.Mode.PipesAsConcat && p.take("||")
	})
}

func (p *parser) unary() *Expr {
	start := p.at
	var e *Expr
	if kind := p.At(p.at + 1).Kind; p.sees("-", "+") && kind >= scan.Integer && kind <= scan.Float {
		p.at += 2
		e = &Expr{Kind: Literal, Span: p.since(start)}
	} else {
		for p.take("-", "+", "~", "!", "BINARY") {
		}
		operand := p.at
		e = p.primary()
		e.Span = p.since(operand)
	}
	for p.take("COLLATE") {
		p.at = min(p.at+1, len(p.Tokens))
	}
	return p.wrap(start, e)
}

// primary reads an expression that has no operator. The caller sets its span.
func (p *parser) primary() *Expr {
	kind, next := p.kind(), p.At(p.at+1).Kind
	switch {
	case kind.IsValue():
		return p.literal()
	case kind == scan.UserVar || kind == scan.SystemVar:
		p.at++
		if p.take(":=") {
			return &Expr{Kind: Variable, Args: []*Expr{p.expr()}}
		}
		return &Expr{Kind: Variable}
	case p.take("*"):
		return &Expr{Kind: Star}
	case p.take("{"): // An ODBC escape, such as {d '2025-03-01'} or {fn NOW()}.
		p.name()
		e := &Expr{Kind: Operation, Args: []*Expr{p.expr()}}
		p.expect("}")
		return e
	case p.sees("(") && p.startsQuery(p.at+1):
		return &Expr{Kind: Subquery, Query: p.parenthesisedQuery()}
	case p.sees("("):
		items := p.list()
		if len(items) == 1 {
			return items[0]
		}
		return &Expr{Kind: Operation, Args: items}
	case kind == scan.Word && (next == scan.String || next == scan.Bits) && p.seesLiteralPrefix():
		p.at++
		return p.literal()
	case kind == scan.Word && !p.Is(p.at+1, "."):
		if e := p.keywordExpr(); e != nil {
			return e
		}
	}
	if p.Is(p.at+1, "(") || p.Is(p.at+1, ".") && p.Is(p.at+3, "(") {
		return p.call()
	}
	return p.column()
}

func (p *parser) seesLiteralPrefix() bool {
	word := p.At(p.at)
	return p.sees("DATE", "TIME", "TIMESTAMP") || p.sees("N") && word.End == p.At(p.at+1).Start ||
		p.SQL[word.Start] == '_' && introducers[p.upper()]
}

var introducers = WordSet(`_BINARY _UTF8MB4 _UTF8MB3 _UTF8 _LATIN1 _LATIN2 _ASCII _UCS2 _UTF16 _UTF32 _GBK _GB2312
	_GB18030 _BIG5 _SJIS _CP932 _UJIS _EUCKR _CP1250 _CP1251 _KOI8R`)

func (p *parser) literal() *Expr {
	p.at++
	for p.At(p.at-1).Kind == scan.String && p.kind() == scan.String {
		p.at++
	}
	return &Expr{Kind: Literal}
}

func (p *parser) column() *Expr {
	start := p.at
	if !p.seesName() && !p.Is(p.at+1, ".") {
		p.unexpected()
	}
	e := &Expr{Kind: Column, Name: p.name()}
	for e.Kind == Column && p.take(".") {
		e.Database, e.Qualifier = e.Qualifier, e.Name
		if p.take("*") {
			e.Kind, e.Name = Star, ""
		} else {
			e.Name = p.name()
		}
	}
	e.Span = p.since(start)
	// The list gets a copy, because enclosing parentheses may still widen e's span.
	listed := *e
	p.Columns = append(p.Columns, &listed)
	return e
}
