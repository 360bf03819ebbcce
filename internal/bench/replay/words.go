package replay

import (
	"errors"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// words are a statement's tokens in capitals, without its comments. A quoted name keeps one backtick at its start, so that
// it is not taken for a keyword.
type words []string

// value stands for a literal, or for a list of them.
const value = "'"

// maxWords bounds the memory that one statement's words take.
const maxWords = 1_000_000

var (
	errUnclosed     = errors.New("the statement ends within a string or a comment")
	errTooManyWords = errors.New("the statement has too many words")
)

func readWords(sql []byte, mode scan.Mode) (w words, _ error) {
	lexer := scan.NewLexer(sql, mode)
	for t := lexer.Next(); t.Kind != scan.End; t = lexer.Next() {
		switch {
		case t.Kind == scan.Unclosed:
			return nil, errUnclosed
		case len(w) == maxWords:
			return nil, errTooManyWords
		case t.Kind == scan.QuotedName || t.Kind == scan.String && sql[t.Start] == '"': // The second is a name under ANSI_QUOTES.
			w = append(w, "`"+strings.ToUpper(mode.Name(sql, t)))
		case t.Kind.IsValue() && t.Kind != scan.Param:
			w = w.appendValue()
		default:
			w = append(w, strings.ToUpper(string(t.In(sql))))
		}
	}
	for w.at(len(w)-1) == ";" {
		w = w[:len(w)-1]
	}
	return w, nil
}

// appendValue folds a list of literals into one, so that a long list takes no memory.
func (w words) appendValue() words {
	if w.at(len(w)-2) == value && w.at(len(w)-1) == "," {
		return w[:len(w)-1]
	}
	return append(w, value)
}

// at returns "" outside the statement.
func (w words) at(i int) string {
	if i < 0 || i >= len(w) {
		return ""
	}
	return w[i]
}

// is reports whether word i is one of the choices.
func (w words) is(i int, choices ...string) bool { return slices.Contains(choices, w.at(i)) }

// name returns word i without its quoting.
func (w words) name(i int) string { return strings.TrimPrefix(w.at(i), "`") }

// has reports whether the statement has these words in a row.
func (w words) has(phrase ...string) bool {
	for i := range len(w) - len(phrase) + 1 {
		if slices.Equal(w[i:i+len(phrase)], phrase) {
			return true
		}
	}
	return false
}

// indexOutsideParentheses returns the position of a word's first use at the statement's top level, or -1.
func (w words) indexOutsideParentheses(wanted string) int {
	depth := 0
	for i, word := range w {
		switch {
		case word == "(":
			depth++
		case word == ")":
			depth--
		case word == wanted && depth == 0 && w.at(i-1) != ".":
			return i
		}
	}
	return -1
}
