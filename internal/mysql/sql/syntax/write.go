package syntax

import "github.com/carpooldb/carpool/internal/mysql/sql/scan"

func (p *parser) modifiers() (ignore bool) {
	for p.sees("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE") {
		ignore = ignore || p.sees("IGNORE")
		p.at++
	}
	return ignore
}

func (p *parser) insert() *Insert {
	in := &Insert{Replace: p.sees("REPLACE")}
	p.Insert = in
	p.at++
	in.Ignore = p.modifiers()
	p.take("INTO")
	in.Table = p.table()
	p.Tables = append(p.Tables, in.Table)
	if p.sees("(") && !p.startsQuery(p.at+1) {
		in.Columns = p.names()
	}

	start := p.at
	switch {
	case p.take("VALUES", "VALUE"):
		for more := true; more; more = p.take(",") {
			in.Rows = append(in.Rows, p.row())
		}
	case p.take("SET"):
		var row Row
		for _, set := range p.assignments() {
			in.Columns = append(in.Columns, set.Column.Name)
			row.Values = append(row.Values, set.Value.Span)
			in.Exprs = append(in.Exprs, set.Value)
		}
		row.Span = p.since(start + 1)
		in.Rows = []Row{row}
	default:
		in.Query = p.query()
	}
	in.Body = p.since(start)

	if p.take("AS") {
		p.name()
		if p.sees("(") {
			p.names()
		}
	}
	if p.takeAll("ON", "DUPLICATE", "KEY", "UPDATE") {
		in.OnDuplicate = p.assignments()
	}
	in.Returning = p.returning()
	return in
}

func (p *parser) row() Row {
	var row Row
	start := p.at
	p.take("ROW")
	p.expect("(")
	for more := !p.sees(")"); more; more = p.take(",") {
		value := p.at
		if p.kind().IsValue() && p.Is(p.at+1, ",", ")") { // a bulk load needs no tree
			p.at++
		} else {
			p.Insert.Exprs = append(p.Insert.Exprs, p.expr())
		}
		row.Values = append(row.Values, p.since(value))
	}
	p.expect(")")
	row.Span = p.since(start)
	return row
}

func (p *parser) assignments() (all []Assignment) {
	for more := true; more; more = p.take(",") {
		column := p.column()
		p.expect("=", ":=")
		all = append(all, Assignment{Column: column, Value: p.expr()})
	}
	return all
}

func (p *parser) returning() []Item {
	if p.take("RETURNING") {
		return p.items()
	}
	return nil
}

func (p *parser) update() *Change {
	p.at++
	c := &Change{Ignore: p.modifiers(), From: p.from()}
	p.expect("SET")
	c.Set = p.assignments()
	c.Where = p.where()
	c.OrderBy = p.orderBy()
	c.Limit = p.limit()
	return c
}

func (p *parser) delete() *Change {
	p.at++
	c := &Change{Delete: true, Ignore: p.modifiers()}
	if !p.take("FROM") {
		c.Targets = p.deleteTargets()
		p.expect("FROM")
	} else if p.targetsPrecedeUsing() {
		c.Targets = p.deleteTargets()
		p.expect("USING")
	}
	c.From = p.from()
	c.Where = p.where()
	c.OrderBy = p.orderBy()
	c.Limit = p.limit()
	c.Returning = p.returning()
	return c
}

func (p *parser) targetsPrecedeUsing() bool {
	i := p.at
	for p.Is(i, ",", ".", "*") || p.At(i).Kind == scan.QuotedName || p.At(i).Kind == scan.Word && !p.Is(i, "USING", "WHERE") {
		i++
	}
	return p.Is(i, "USING")
}

func (p *parser) deleteTargets() (names []string) {
	for more := true; more; more = p.take(",") {
		name := p.name()
		for p.take(".") && !p.take("*") {
			name = p.name()
		}
		names = append(names, name)
	}
	return names
}
