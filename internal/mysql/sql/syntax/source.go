package syntax

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// Limits of the statements that are parsed. Others reach a server unread.
const (
	MaxTokens = 4 << 20
	maxDepth  = 100
)

// ErrUnclosed reports what every server takes for a syntax error.
var ErrUnclosed = errors.New("a quote or comment is not closed")

// A Source is a statement's tokens, without comments or a final semicolon.
type Source struct {
	SQL    []byte
	Mode   scan.Mode
	Tokens []Token
	// Comments are the comments, hints and markers between Tokens.
	Comments []Token
	// abridged is set if most literals and punctuation past MaxTokens were left out. Parse refuses it.
	abridged bool
}

// A Token knows its place in the statement's shape.
type Token struct {
	scan.Token
	// Hole is the index of the first of the statement's holes that starts at or after this token.
	Hole int32
	// inside is the distance from an opening parenthesis to its closing one, or 0 if there is none.
	inside int32
}

func Tokenize(sql []byte, mode scan.Mode) (*Source, error) {
	s := &Source{SQL: sql, Mode: mode}
	l := scan.NewLexer(sql, mode)
	var holes int32
	open := make([]int32, 0, 16)
	for t := l.NextRaw(); t.Kind != scan.End; t = l.NextRaw() {
		kept := len(s.Tokens) + len(s.Comments)
		s.abridged = kept >= MaxTokens
		switch {
		case kept == 2*MaxTokens:
			return nil, fmt.Errorf("it has more than %d names", MaxTokens)
		case t.Kind == scan.Unclosed:
			return nil, ErrUnclosed
		case s.abridged && s.isFiller(t):
		case t.Kind == scan.Hint || t.Kind == scan.Marker || t.Kind == scan.Comment:
			s.Comments = append(s.Comments, Token{Token: t, Hole: holes})
		default:
			at := int32(len(s.Tokens))
			if t.Is(sql, "(") {
				open = append(open, at)
			} else if last := len(open) - 1; t.Is(sql, ")") && last >= 0 {
				s.Tokens[open[last]].inside = at - open[last]
				open = open[:last]
			}
			s.makeRoom(t)
			s.Tokens = append(s.Tokens, Token{Token: t, Hole: holes})
		}
		if t.Kind >= scan.Integer {
			holes++
		}
	}
	for s.Is(len(s.Tokens)-1, ";") {
		s.Tokens = s.Tokens[:len(s.Tokens)-1]
	}
	return s, nil
}

// makeRoom grows a long list of tokens to the size that the text so far predicts, since append would copy it many times.
func (s *Source) makeRoom(next scan.Token) {
	const long, maxGrowth = 1024, 16
	if n := len(s.Tokens); n >= long && n == cap(s.Tokens) {
		expected := int(int64(n) * int64(len(s.SQL)) / int64(next.Start))
		s.Tokens = slices.Grow(s.Tokens, max(min(expected, maxGrowth*n, MaxTokens)-n, 0)+long)
	}
}

// isFiller reports whether t is part of a bulk load's rows, and not close behind a name.
func (s *Source) isFiller(t scan.Token) bool {
	last := len(s.Tokens) - 1
	named := t.Kind < scan.Symbol && !t.IsAny(s.SQL, "NULL", "DEFAULT", "TRUE", "FALSE", "_BINARY")
	return !named && t.Kind != scan.Marker && s.At(last).Kind >= scan.Symbol && s.At(last-1).Kind >= scan.Symbol
}

// All spans the whole statement.
func (s *Source) All() Span { return Span{0, len(s.Tokens)} }

// At returns token i, or one of kind End.
func (s *Source) At(i int) Token {
	if i < 0 || i >= len(s.Tokens) {
		return Token{}
	}
	return s.Tokens[i]
}

// Is reports whether token i is one of the symbols, or of the keywords given in capitals.
func (s *Source) Is(i int, words ...string) bool { return s.At(i).IsAny(s.SQL, words...) }

// Phrase reports whether the words follow one another from token i on.
func (s *Source) Phrase(i int, words ...string) bool {
	for n, word := range words {
		if !s.Is(i+n, word) {
			return false
		}
	}
	return true
}

// Name returns what token i spells.
func (s *Source) Name(i int) string { return s.Mode.Name(s.SQL, s.At(i).Token) }

// Text returns the span as the client wrote it.
func (s *Source) Text(span Span) []byte {
	if span.Empty() {
		return nil
	}
	return s.SQL[s.Tokens[span.From].Start:s.Tokens[span.To-1].End]
}

// Closing returns the index of the parenthesis that closes the one at open, or len(Tokens).
func (s *Source) Closing(open int) int {
	if inside := s.At(open).inside; inside > 0 {
		return open + int(inside)
	}
	return len(s.Tokens)
}

// TableAt reads [database .] name at token i. It returns nil if there is none.
func (s *Source) TableAt(i int) *Table {
	if !s.At(i).Kind.IsName() {
		return nil
	}
	t := &Table{Name: s.Name(i), NameSpan: Span{i, i + 1}}
	if s.Is(i+1, ".") && s.At(i+2).Kind.IsName() {
		t.Database = t.Name
		t.Name = s.Name(i + 2)
		t.NameSpan.To = i + 3
	}
	t.Span = t.NameSpan
	return t
}

// StartsAlias reports whether token i, which follows a table's name, begins its alias.
func (s *Source) StartsAlias(i int) bool {
	word := strings.ToUpper(string(s.At(i).In(s.SQL)))
	return word == "AS" || s.At(i).Kind.IsName() && !reserved[word]
}
