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
		in.Rows = commaList(p, p.row)
	case p.take("SET"):
		var row []Span
		for _, set := range commaList(p, p.assignment) {
			in.Columns = append(in.Columns, set.Column.Name)
			row = append(row, set.Value.Span)
			in.Exprs = append(in.Exprs, set.Value)
		}
		in.Rows = [][]Span{row}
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
		in.OnDuplicate = commaList(p, p.assignment)
	}
	in.Returning = p.returning()
	return in
}

func (p *parser) row() (row []Span) {
	p.take("ROW")
	p.expect("(")
	for more := !p.sees(")"); more; more = p.take(",") {
		value := p.at
		if p.kind().IsValue() && p.Is(p.at+1, ",", ")") { // a bulk load needs no tree
			p.at++
		} else {
			p.Insert.Exprs = append(p.Insert.Exprs, p.expr())
		}
		row = append(row, p.since(value))
	}
	p.expect(")")
	return row
}

func (p *parser) assignment() Assignment {
	column := p.column()
	p.expect("=", ":=")
	return Assignment{Column: column, Value: p.expr()}
}

func (p *parser) returning() []Item {
	if p.take("RETURNING") {
		return commaList(p, p.item)
	}
	return nil
}

func (p *parser) update() *Change {
	p.at++
	c := &Change{Ignore: p.modifiers(), From: p.from()}
	p.expect("SET")
	c.Set = commaList(p, p.assignment)
	c.Where = p.condition("WHERE")
	c.OrderBy = p.orderBy()
	c.Limit = p.limit()
	return c
}

func (p *parser) delete() *Change {
	p.at++
	c := &Change{Delete: true, Ignore: p.modifiers()}
	if !p.take("FROM") {
		c.Targets = commaList(p, p.deleteTarget)
		p.expect("FROM")
	} else if p.targetsPrecedeUsing() {
		c.Targets = commaList(p, p.deleteTarget)
		p.expect("USING")
	}
	c.From = p.from()
	c.Where = p.condition("WHERE")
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

func (p *parser) deleteTarget() string {
	name := p.name()
	for p.take(".") && !p.take("*") {
		name = p.name()
	}
	return name
}
