package scan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// A Lexer yields the tokens of a statement. Copying it saves its position.
type Lexer struct {
	sql       []byte
	at        int
	mode      Mode
	versioned bool // inside a comment that the server runs
	nameEnd   int  // where the last name, or the dot after it, ended
}

func NewLexer(sql []byte, mode Mode) Lexer { return Lexer{sql: sql, mode: mode, nameEnd: -1} }

var inWord = func() (table [256]bool) {
	for c := range table {
		table[c] = c >= 0x80 || c == '_' || c == '$' || isDigit(byte(c)) || c|0x20 >= 'a' && c|0x20 <= 'z'
	}
	return table
}()

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
func isSpace(c byte) bool { return c == ' ' || c >= '\t' && c <= '\r' }

// Next returns the next token that is not a comment, hint or marker.
func (l *Lexer) Next() Token {
	for {
		if t := l.NextRaw(); t.Kind != Comment && t.Kind != Hint && t.Kind != Marker {
			return t
		}
	}
}

// NextRaw returns the next token of any kind.
func (l *Lexer) NextRaw() Token {
	for l.at < len(l.sql) && isSpace(l.sql[l.at]) {
		l.at++
	}
	start := l.at
	kind := End
	if start < len(l.sql) {
		kind = l.token()
	}
	if kind.IsName() {
		l.nameEnd = l.at
	}
	return Token{Kind: kind, Start: int32(start), End: int32(l.at)}
}

func (l *Lexer) peek(ahead int) byte {
	if l.at+ahead < len(l.sql) {
		return l.sql[l.at+ahead]
	}
	return 0
}

func (l *Lexer) token() Kind {
	c, next := l.sql[l.at], l.peek(1)
	followsName := l.at == l.nameEnd
	switch {
	case isDigit(c) && !followsName:
		return l.number()
	case next == '\'' && (c|0x20 == 'x' || c|0x20 == 'b') && !followsName:
		l.at++
		return l.quoted(Bits, false)
	case inWord[c]:
		l.word()
		return Word
	case c == '\'' || c == '"' && !l.mode.ANSIQuotes:
		return l.quoted(String, !l.mode.NoBackslashEscapes)
	case c == '`' || c == '"':
		return l.quoted(QuotedName, false)
	case c == '.' && followsName: // so t.5e1 names a column
		l.at++
		l.nameEnd = l.at
		return Symbol
	case c == '.' && isDigit(next):
		return l.number()
	case c == '@':
		return l.variable()
	case c == '?':
		l.at++
		return Param
	case c == '#' || c == '-' && next == '-' && (l.peek(2) <= ' ' || l.peek(2) == 0x7F):
		for l.at < len(l.sql) && l.sql[l.at] != '\n' && l.sql[l.at] != 0 {
			l.at++
		}
		return Comment
	case c == '/' && next == '*':
		return l.comment()
	case c == '*' && next == '/' && l.versioned:
		l.at += 2
		l.versioned = false
		return Marker
	}
	l.at += symbolLength(c, next, l.peek(2))
	return Symbol
}

func symbolLength(a, b, c byte) int {
	switch [2]byte{a, b} {
	case [2]byte{'<', '='}, [2]byte{'-', '>'}:
		if c == '>' {
			return 3
		}
		return 2
	case [2]byte{'>', '='}, [2]byte{'<', '>'}, [2]byte{'!', '='}, [2]byte{':', '='},
		[2]byte{'<', '<'}, [2]byte{'>', '>'}, [2]byte{'|', '|'}, [2]byte{'&', '&'}:
		return 2
	}
	return 1
}

func (l *Lexer) word() {
	for l.at < len(l.sql) && inWord[l.sql[l.at]] {
		if l.sql[l.at] < 0x80 {
			l.at++
		} else {
			l.at += l.mode.Charset.width(l.sql[l.at:])
		}
	}
}

func (l *Lexer) digits() {
	for isDigit(l.peek(0)) {
		l.at++
	}
}

// number also reads the names that start with a digit.
func (l *Lexer) number() Kind {
	start := l.at
	kind := Integer
	l.digits()
	if l.peek(0) == '.' {
		l.at++
		l.digits()
		kind = Decimal
	}
	if sign := l.peek(1); l.peek(0)|0x20 == 'e' && (isDigit(sign) || (sign == '+' || sign == '-') && isDigit(l.peek(2))) {
		l.at += 2
		l.digits()
		return Float
	}
	if kind == Decimal || !inWord[l.peek(0)] {
		return kind
	}
	l.word()
	if text := l.sql[start:l.at]; len(text) > 2 && text[0] == '0' {
		if text[1] == 'x' && len(bytes.Trim(text[2:], "0123456789abcdefABCDEF")) == 0 ||
			text[1] == 'b' && len(bytes.Trim(text[2:], "01")) == 0 {
			return Bits
		}
	}
	return Word
}

func (l *Lexer) quoted(kind Kind, backslashEscapes bool) Kind {
	quote := l.sql[l.at]
	for l.at++; l.at < len(l.sql); {
		switch c := l.sql[l.at]; {
		case c == quote && (l.peek(1) != quote || kind == Bits):
			l.at++
			return kind
		case c == quote || c == '\\' && backslashEscapes:
			l.at += 2
		case c >= 0x80:
			l.at += l.mode.Charset.width(l.sql[l.at:])
		default:
			l.at += 1 + plainRun(l.sql[l.at+1:], quote)
		}
	}
	l.at = len(l.sql)
	return Unclosed
}

// plainRun counts, eight at a time, the leading bytes that are ASCII and neither quote nor a backslash. It may stop short.
func plainRun(text []byte, quote byte) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(text); n += 8 {
		// XOR turns each wanted byte into zero. Subtracting 1 sets a zero byte's high bit, and borrows only from later bytes.
		word := binary.LittleEndian.Uint64(text[n:])
		if special := (word | ((word ^ ones*uint64(quote)) - ones) | ((word ^ ones*'\\') - ones)) & highs; special != 0 {
			return n + bits.TrailingZeros64(special)/8
		}
	}
	return n
}

func (l *Lexer) variable() Kind {
	kind := UserVar
	l.at++
	if l.peek(0) == '@' {
		l.at++
		kind = SystemVar
	}
	for {
		if c := l.peek(0); c == '`' || kind == UserVar && (c == '\'' || c == '"') {
			return l.quoted(kind, c != '`' && !l.mode.NoBackslashEscapes)
		}
		l.word()
		if l.peek(0) != '.' {
			return kind
		}
		l.at++
	}
}

func (l *Lexer) comment() Kind {
	l.at += 2
	mariaDBOnly := l.mode.MariaDB && l.peek(0) == 'M' && l.peek(1) == '!'
	if l.peek(0) != '!' && !mariaDBOnly {
		if l.peek(0) == '+' {
			return l.skipComment(Hint, 0)
		}
		return l.skipComment(Comment, 0)
	}
	l.at++
	if mariaDBOnly {
		l.at++
	}
	if !l.mode.runs(l.version(), mariaDBOnly) {
		return l.skipComment(Comment, 1)
	}
	l.versioned = true
	return Marker
}

// version takes the five or six digits of a versioned comment. Fewer are part of its SQL.
func (l *Lexer) version() int32 {
	var version int32
	n := 0
	for ; isDigit(l.peek(n)) && (n < 5 || n == 5 && (l.mode.MariaDB || isSpace(l.peek(6)))); n++ {
		version = version*10 + int32(l.peek(n)-'0')
	}
	if n < 5 {
		return 0
	}
	l.at += n
	return version
}

// skipComment passes over the rest of a comment, in which others may be nested to the given depth.
func (l *Lexer) skipComment(kind Kind, nesting int) Kind {
	for l.at < len(l.sql) {
		c, next := l.sql[l.at], l.peek(1)
		switch {
		case c == '*' && next == '/':
			l.at += 2
			return kind
		case c == '/' && next == '*' && nesting > 0:
			l.at += 2
			l.skipComment(kind, nesting-1)
		default:
			l.at++
		}
	}
	return Unclosed
}
