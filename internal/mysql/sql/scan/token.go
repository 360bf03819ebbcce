// Package scan splits SQL into tokens the way the server would, without allocating. The split depends on the
// session's Mode. On top of the tokens it finds a statement's shape, which is the key of the plan cache, its
// digest, which is for people to read, and the ends of the statements in a multi-statement query.
package scan

type Kind uint8

// The kinds of token. Those from Integer on vary between statements of one shape.
const (
	End        Kind = iota
	Word            // a keyword or a bare name
	QuotedName      // `name`, or "name" under ANSI_QUOTES
	UserVar         // @name
	SystemVar       // @@name or @@scope.name
	Symbol          // an operator or punctuation
	Hint            // /*+ ... */
	Marker          // the start or end of a versioned comment that the server runs
	Unclosed        // a quote or comment without its end
	Integer
	Decimal // 1.5
	Float   // 1e5
	String
	Bits // 0x1F, X'1F', 0b1 or b'1'
	Param
	Comment
)

// A Token is a range of the statement's bytes.
type Token struct {
	Kind       Kind
	Start, End int32
}

// IsValue reports whether tokens of kind k are literals or parameters.
func (k Kind) IsValue() bool { return k >= Integer && k <= Param }

func (k Kind) IsName() bool { return k == Word || k == QuotedName }

// In returns the token's bytes.
func (t Token) In(sql []byte) []byte { return sql[t.Start:t.End] }

// Is reports whether t is the given symbol, or the keyword given in capitals.
func (t Token) Is(sql []byte, word string) bool {
	if int(t.End-t.Start) != len(word) || t.Kind != Word && t.Kind != Symbol {
		return false
	}
	for i, c := range t.In(sql) {
		if c >= 'a' && c <= 'z' {
			c -= 'a' - 'A'
		}
		if c != word[i] {
			return false
		}
	}
	return true
}

func (t Token) IsAny(sql []byte, words ...string) bool {
	for _, word := range words {
		if t.Is(sql, word) {
			return true
		}
	}
	return false
}
