package schema

import (
	"bytes"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// A server gives a view's string constants the collation_connection of its creator. When the proxy puts the view's query
// into a client's statement, they would get that client's instead. COLLATE cannot prevent that, since it would also
// overrule the collations of columns. An introducer, such as _latin1, does, but it gives only a character set's default.

// DependsOnCollation reports whether a view's query, as a server prints it, could give other rows under another collation_connection.
func DependsOnCollation(query string) bool { return dependentStrings([]byte(query)) != nil }

// WithIntroducers gives the constants of a view's query the default collation of a character set. It reports false if
// their bytes, which are UTF-8, would mean something else in that.
func WithIntroducers(query, charset string) (_ string, ok bool) {
	extendsASCII := charset == "latin1" || charset == "ascii" || charset == "binary"
	var result strings.Builder
	copied := int32(0)
	for _, constant := range dependentStrings([]byte(query)) {
		keepsMeaning := strings.HasPrefix(charset, "utf8") || extendsASCII && scan.IsASCII(query[constant.Start:constant.End])
		if !keepsMeaning {
			return "", false
		}
		result.WriteString(query[copied:constant.Start] + " _" + charset)
		copied = constant.Start
	}
	return result.String() + query[copied:], true
}

// dependentStrings leaves out the constants that are compared with a table's column, whose own collation then counts.
// Those must stay as they are, so that they still choose shards.
func dependentStrings(sql []byte) (constants []scan.Token) {
	computed := computedNames(sql)
	var previous scan.Token
	var comparison columnComparison
	lexer := scan.NewLexer(sql, scan.Mode{})
	for t := lexer.Next(); t.Kind != scan.End; t = lexer.Next() {
		ahead := lexer
		if t.Kind == scan.String && comparison == notComparing && takesConnectionCollation(sql, previous, t, ahead.Next()) {
			constants = append(constants, t)
		}
		comparison = comparison.after(sql, previous, t)
		if computed[string(t.In(sql))] {
			comparison = notComparing
		}
		previous = t
	}
	return constants
}

// computedNames returns the quoted aliases that may stand for a constant: all but those that repeat a column's name.
func computedNames(sql []byte) map[string]bool {
	names := map[string]bool{}
	var beforeLast, last scan.Token
	lexer := scan.NewLexer(sql, scan.Mode{})
	for t := lexer.Next(); t.Kind != scan.End; t = lexer.Next() {
		if t.Kind == scan.QuotedName && last.Is(sql, "AS") && !bytes.Equal(beforeLast.In(sql), t.In(sql)) {
			names[string(t.In(sql))] = true
		}
		beforeLast, last = last, t
	}
	return names
}

// takesConnectionCollation is false for a string that has a collation of its own, or that is not an expression.
func takesConnectionCollation(sql []byte, previous, t, next scan.Token) bool {
	hasIntroducer := previous.Kind == scan.Word && sql[previous.Start] == '_'
	isSyntax := previous.IsAny(sql, "DATE", "TIME", "TIMESTAMP", "ZONE", "SEPARATOR", "ESCAPE", "PATH", "DEFAULT") || next.Is(sql, "COLUMNS")
	return !hasIntroducer && !isSyntax && !next.Is(sql, "COLLATE") && string(t.In(sql)) != "'"+ViewNotice+"'"
}

// A columnComparison says how the tokens so far compare a column with a constant that may come next.
type columnComparison uint8

const (
	notComparing columnComparison = iota
	byOperator                    // `a` = or `a` not like
	byList                        // `a` in ('x',
	byRange                       // `a` between
)

func (c columnComparison) after(sql []byte, previous, t scan.Token) columnComparison {
	switch {
	case t.Kind == scan.QuotedName:
		return byOperator
	case c == byOperator && t.Is(sql, "BETWEEN"):
		return byRange
	case c == byOperator && previous.Is(sql, "IN") && t.Is(sql, "("):
		return byList
	case c == byRange && t.Is(sql, "AND"):
		return byOperator
	case c == byOperator && t.IsAny(sql, "=", "<>", "<", ">", "<=", ">=", "<=>", "NOT", "LIKE", "IN"),
		c == byList && (t.Kind == scan.String || t.Is(sql, ",")),
		c == byRange && t.Kind == scan.String:
		return c
	}
	return notComparing
}
