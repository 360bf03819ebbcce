package scan

import (
	"encoding/hex"
	"strings"
)

// Name returns what a Word, QuotedName or String token spells.
func (m Mode) Name(sql []byte, t Token) string {
	if t.Kind == QuotedName || t.Kind == String {
		return string(m.AppendUnquoted(nil, t.In(sql), t.Kind))
	}
	return string(t.In(sql))
}

// AppendUnquoted appends the value of a String or QuotedName.
func (m Mode) AppendUnquoted(dst, text []byte, kind Kind) []byte {
	quote, body := text[0], text[1:len(text)-1]
	for i := 0; i < len(body); i++ {
		switch c := body[i]; {
		case m.Charset.width(body[i:]) == 2:
			dst = append(dst, c, body[i+1])
			i++
		case c == quote:
			dst = append(dst, c)
			i++
		case c == '\\' && kind == String && !m.NoBackslashEscapes && i+1 < len(body):
			i++
			dst = appendEscaped(dst, body[i])
		default:
			dst = append(dst, c)
		}
	}
	return dst
}

func appendEscaped(dst []byte, c byte) []byte {
	if i := strings.IndexByte("0bnrtZ", c); i >= 0 {
		return append(dst, "\x00\b\n\r\t\x1a"[i])
	}
	if c == '%' || c == '_' { // kept for LIKE
		return append(dst, '\\', c)
	}
	return append(dst, c)
}

// AppendQuoted appends a string literal whose value, under m, is value.
func (m Mode) AppendQuoted(dst, value []byte) []byte { return m.appendQuoted(dst, value, '\'') }

func (m Mode) appendQuoted(dst, value []byte, quote byte) []byte {
	dst = append(dst, quote)
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case m.Charset.width(value[i:]) == 2:
			dst = append(dst, c, value[i+1])
			i++
		case c == quote || c == '\\' && !m.NoBackslashEscapes:
			dst = append(dst, c, c)
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, quote)
}

// AppendQuotedName appends a name, in m's character set, in backticks.
// It reports false for a name that ends in half a character, which would swallow the closing backtick.
func (m Mode) AppendQuotedName(dst, name []byte) ([]byte, bool) {
	m.NoBackslashEscapes = true
	quoted := m.appendQuoted(dst, name, '`')
	l := NewLexer(quoted[len(dst):], m)
	return quoted, l.Next().Kind == QuotedName
}

// QuoteName returns a UTF-8 name in backticks.
func QuoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// QuoteText returns a literal for UTF-8 text that reads the same in every mode and character set.
func QuoteText(text string) string {
	if text != "" && IsASCII(text) && !strings.ContainsAny(text, "'\\\x00") {
		return "'" + text + "'"
	}
	return "_utf8mb4 X'" + hex.EncodeToString([]byte(text)) + "'"
}

// IsASCII reports whether s means the same in every client character set.
func IsASCII[T ~string | ~[]byte](s T) bool {
	for i := range len(s) {
		if s[i] >= 0x80 {
			return false
		}
	}
	return true
}

// ParseInt reads an optional minus and decimal digits, without allocating.
func ParseInt(text []byte) (v int64, ok bool) {
	if len(text) > 0 && text[0] == '-' {
		magnitude, ok := ParseUint(text[1:])
		return -int64(magnitude), ok && magnitude <= 1<<63
	}
	magnitude, ok := ParseUint(text)
	return int64(magnitude), ok && magnitude < 1<<63
}

// ParseUint reads decimal digits, without allocating.
func ParseUint(text []byte) (v uint64, ok bool) {
	const limit = 1<<64 - 1
	for _, c := range text {
		digit := uint64(c - '0')
		if !isDigit(c) || v > (limit-digit)/10 {
			return 0, false
		}
		v = v*10 + digit
	}
	return v, len(text) > 0
}
