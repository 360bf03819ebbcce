package scan

import "bytes"

// A digester writes a statement's tokens in one spelling.
type digester struct {
	out   []byte
	start int
	// operand is set if the latest token can end an expression, so that a sign after it is an operator.
	operand bool
	// lists holds where each open parenthesis is, as far as they are tracked.
	lists [8]int
	depth int
	// rows is set after VALUES, and secret where a bare or quoted name would be a password.
	rows, secret bool
}

// A sign after one of these words belongs to its number.
var beforeOperand = []string{
	"SELECT", "DISTINCT", "ALL", "WHERE", "HAVING", "ON", "BY", "AND", "OR", "XOR", "NOT", "BETWEEN", "LIKE", "RLIKE", "REGEXP",
	"DIV", "MOD", "BINARY", "CASE", "WHEN", "THEN", "ELSE", "DO", "INTERVAL", "DEFAULT", "RETURN",
}

// AppendDigest appends a statement's digest, the form that statistics and the blocklist show. It does not depend
// on spacing, comments, letter case, the quoting of names, values, or the lengths of lists of values.
func AppendDigest(dst, sql []byte, mode Mode) []byte {
	d := digester{out: dst, start: len(dst)}
	l := NewLexer(sql, mode)
	for t := l.Next(); t.Kind != End; t = l.Next() {
		switch {
		case t.Kind.IsValue() || t.Kind == Unclosed || d.isPassword(sql, t):
			d.value()
		case t.Kind == Word || t.Kind == Symbol:
			d.word(sql, t, l)
		case t.Kind == QuotedName:
			d.space()
			from := len(d.out)
			d.out = mode.AppendUnquoted(d.out, t.In(sql), QuotedName)
			d.operand = true
			lower(d.out[from:])
		case t.Kind == UserVar && t.End-t.Start > 2 && !inWord[sql[t.Start+1]]:
			d.write(mode.AppendUnquoted([]byte("@"), t.In(sql)[1:], QuotedName), true)
		default:
			d.write(t.In(sql), true)
		}
	}
	for d.endsWith(";") {
		d.out = d.out[:len(d.out)-1]
	}
	return d.out
}

// isPassword reports whether a name stands where a password belongs. The server refuses that, but it must not be shown.
func (d *digester) isPassword(sql []byte, t Token) bool {
	d.secret = d.secret || t.Is(sql, "IDENTIFIED") || t.Is(sql, "PASSWORD") && d.endsWithWord("set") && len(d.out)-d.start == len("set")
	if t.Kind == QuotedName && d.endsWith("password =") {
		return true
	}
	return d.secret && t.Kind.IsName() && !t.IsAny(sql, "PASSWORD", "RANDOM") &&
		(d.endsWithWord("by") || d.endsWithWord("as") || d.endsWithWord("using") || d.endsWithWord("replace") || d.endsWith("=") || d.endsWith("("))
}

func (d *digester) word(sql []byte, t Token, ahead Lexer) {
	text := t.In(sql)
	switch {
	case t.IsAny(sql, "NULL", "TRUE", "FALSE") && !d.endsWithWord("is") && !d.endsWithWord("is not") && (!d.endsWithWord("not") || !t.Is(sql, "NULL")):
		d.value()
	case t.Is(sql, "N") && d.endsWith(`\`): // an old spelling of NULL
		d.out = d.out[:len(d.out)-1]
		if d.endsWith(" ") {
			d.out = d.out[:len(d.out)-1]
		}
		d.value()
	case t.IsAny(sql, "-", "+") && !d.operand && ahead.Next().Kind.IsValue(): // a sign is part of its value
	case t.Kind == Word && (text[0] == '_' || t.Is(sql, "N")) && !d.endsWith(".") && introduces(t, ahead.Next()):
	case t.Is(sql, "("):
		d.write(text, false)
		if d.depth < len(d.lists) {
			d.lists[d.depth] = len(d.out) - 1
		}
		d.depth++
	case t.Is(sql, ")"):
		d.closeList()
	case t.IsAny(sql, ",", ".", ";"):
		d.out = append(d.out, text...)
		d.operand = false
	case t.Is(sql, "!="):
		d.write([]byte("<>"), false)
	default:
		d.rows = d.rows || t.IsAny(sql, "VALUES", "VALUE")
		d.write(text, t.Kind == Word && !t.IsAny(sql, beforeOperand...))
	}
}

// introduces reports whether a word gives the character set of the string after it.
func introduces(word, next Token) bool {
	return (next.Kind == String || next.Kind == Bits) && (word.End-word.Start > 1 || word.End == next.Start)
}

func (d *digester) value() {
	if !d.endsWith("?") { // adjacent strings are one value
		d.write([]byte("?"), true)
	}
}

// closeList shortens the values after IN or VALUES, and drops a row that repeats the one before.
func (d *digester) closeList() {
	d.out = append(d.out, ')')
	d.operand = true
	if d.depth == 0 { // it closes nothing
		return
	}
	d.depth--
	if d.depth >= len(d.lists) || d.lists[d.depth] <= d.start || d.lists[d.depth] >= len(d.out) {
		return
	}
	open := d.lists[d.depth]
	before := digester{out: d.out[:open-1], start: d.start}
	list := d.out[open:]
	listed := before.endsWithWord("in") || before.endsWithWord("values") || before.endsWithWord("value") || before.endsWith("(...),")
	if listed && len(list) > len("()") && len(bytes.Trim(list, "(?,) ")) == 0 {
		d.out = append(d.out[:open], "(...)"...)
	}
	if d.inRows() && before.endsWith(",") && bytes.HasSuffix(before.out[d.start:len(before.out)-1], d.out[open:]) {
		d.out = d.out[:open-len(", ")]
	}
}

// inRows reports whether a parenthesis that has just closed is one of the rows after VALUES or IN.
func (d *digester) inRows() bool {
	if d.depth == 0 {
		return d.rows
	}
	outer := d.lists[d.depth-1]
	return outer > d.start && outer <= len(d.out) && (&digester{out: d.out[:outer-1], start: d.start}).endsWithWord("in")
}

func (d *digester) write(text []byte, operand bool) {
	d.space()
	d.out = append(d.out, text...)
	d.operand = operand
	lower(d.out[len(d.out)-len(text):])
}

func (d *digester) space() {
	if len(d.out) > d.start && !d.endsWith("(") && !d.endsWith(".") {
		d.out = append(d.out, ' ')
	}
}

func (d *digester) endsWith(text string) bool {
	return len(d.out)-d.start >= len(text) && string(d.out[len(d.out)-len(text):]) == text
}

func (d *digester) endsWithWord(word string) bool {
	at := len(d.out) - len(word)
	return d.endsWith(word) && (at == d.start || !inWord[d.out[at-1]])
}

func lower(text []byte) {
	for i, c := range text {
		if c >= 'A' && c <= 'Z' {
			text[i] = c + 'a' - 'A'
		}
	}
}
