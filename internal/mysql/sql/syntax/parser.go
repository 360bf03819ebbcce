package syntax

import (
	"fmt"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// A parser is a recursive descent over the tokens. At its first error it jumps to the end, which ends every loop.
type parser struct {
	*Statement
	at    int
	depth int
	ctes  map[string][]*Query // the CTEs in scope that have each name, as From.Shows has them
	err   error
}

// Parse reads the statement that starts at token from.
func Parse(source *Source, from int) (*Statement, error) {
	p := &parser{Statement: &Statement{Source: source}, at: from}
	switch {
	case source.abridged:
		p.fail("it has more than %d tokens", MaxTokens)
	case p.sees("INSERT", "REPLACE"):
		p.Insert = p.insert()
	case p.sees("UPDATE"):
		p.Change = p.update()
	case p.sees("DELETE"):
		p.Change = p.delete()
	default:
		p.Query = p.query()
	}
	if p.more() {
		p.unexpected()
	}
	return p.Statement, p.err
}

func (p *parser) more() bool                { return p.at < len(p.Tokens) }
func (p *parser) kind() scan.Kind           { return p.At(p.at).Kind }
func (p *parser) sees(words ...string) bool { return p.Is(p.at, words...) }
func (p *parser) since(from int) Span       { return Span{from, p.at} }

// take passes over the next token if it is one of words.
func (p *parser) take(words ...string) bool {
	if !p.sees(words...) {
		return false
	}
	p.at++
	return true
}

// takeAll passes over a phrase, or over nothing.
func (p *parser) takeAll(phrase ...string) bool {
	if !p.Phrase(p.at, phrase...) {
		return false
	}
	p.at += len(phrase)
	return true
}

// commaList reads one or more items, with commas between them.
func commaList[T any](p *parser, read func() T) (items []T) {
	for more := true; more; more = p.take(",") {
		items = append(items, read())
	}
	return items
}

func (p *parser) expect(words ...string) {
	if !p.take(words...) {
		p.unexpected()
	}
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
	p.at = len(p.Tokens)
}

func (p *parser) unexpected() {
	if !p.more() {
		p.fail("it ends too soon")
		return
	}
	p.fail("its syntax near %.40q is not understood", p.SQL[p.Tokens[p.at].Start:])
}

// nest counts a level of recursion until the function that it returns is called.
func (p *parser) nest() func() {
	p.depth++
	if p.depth > maxDepth {
		p.fail("it is nested more than %d deep", maxDepth)
	}
	return func() { p.depth-- }
}

func (p *parser) name() string {
	if !p.kind().IsName() {
		p.unexpected()
		return ""
	}
	p.at++
	return p.Name(p.at - 1)
}

// names reads a parenthesised list, which may be empty, of possibly qualified names.
func (p *parser) names() []string {
	names := []string{}
	p.expect("(")
	for more := !p.sees(")"); more; more = p.take(",") {
		name := p.name()
		for p.take(".") {
			name = p.name()
		}
		names = append(names, name)
	}
	p.expect(")")
	return names
}

// skipToClose passes over words that can name no table, up to the enclosing parenthesis.
func (p *parser) skipToClose() {
	for depth := 0; p.more() && (depth > 0 || !p.sees(")")); {
		switch {
		case p.take("("):
			depth++
		case p.take(")"):
			depth--
		case p.sees("SELECT", "TABLE"):
			p.unexpected()
		default:
			p.at++
		}
	}
}

func (p *parser) upper() string { return strings.ToUpper(string(p.At(p.at).In(p.SQL))) }

// seesName reports whether a name, not a keyword that continues the statement, is next.
func (p *parser) seesName() bool {
	return p.kind() == scan.QuotedName || p.kind() == scan.Word && !reserved[p.upper()]
}

func (p *parser) alias() (alias string, ok bool) {
	explicit := p.take("AS")
	// These are reserved on one server only.
	clause := p.sees("WINDOW") && p.Is(p.at+2, "AS") || p.sees("OFFSET") && p.At(p.at+1).Kind.IsValue() ||
		p.sees("RETURNING") && p.Mode.MariaDB
	if p.kind() == scan.String || p.seesName() && (explicit || !clause) {
		p.at++
		return p.Name(p.at - 1), true
	}
	if explicit {
		p.unexpected()
	}
	return "", false
}

// WordSet returns the set of the words in a text.
func WordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// reserved holds the reserved words that can follow an expression or a table.
var reserved = WordSet(`ALL AND AS ASC BETWEEN BY CASE COLLATE CROSS DESC DISTINCT DIV ELSE EXCEPT EXISTS FETCH FOR
	FORCE FROM GROUP HAVING IGNORE IN INNER INTERSECT INTO IS JOIN LEFT LIKE LIMIT LOCK MOD NATURAL NOT NULL ON OR
	ORDER OUTER PARTITION PROCEDURE REGEXP RIGHT RLIKE SELECT SEPARATOR SET STRAIGHT_JOIN TABLE THEN UNION UPDATE USE
	USING VALUES WHEN WHERE WITH XOR`)
