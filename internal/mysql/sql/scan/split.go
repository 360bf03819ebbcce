package scan

import "bytes"

// Split cuts the first statement from a multi-statement query. A stored
// program keeps the semicolons of its body.
//
// Servers are never asked to accept several statements at once, so a wrong cut
// can only give a syntax error, never a statement that runs unseen.
func Split(sql []byte, mode Mode) (first, rest []byte) {
	l := NewLexer(sql, mode)
	var body blocks
	program := startsProgram(sql, l)
	previous := Token{}
	for t := l.Next(); t.Kind != End; previous, t = t, l.Next() {
		if t.Is(sql, ";") && body.depth == 0 && !l.versioned {
			// An empty statement before others is a syntax error, which only the uncut text gives.
			if previous.Kind == End || len(bytes.TrimLeft(sql[t.End:], "; \t\r\n")) == 0 {
				break
			}
			return sql[:t.Start], bytes.TrimLeft(sql[t.End:], " \t\r\n")
		}
		if program && t.Kind == Word && !previous.Is(sql, ".") {
			body.track(sql, previous, t, l)
		}
	}
	return sql, nil
}

// IsCompound reports whether sql is one of MariaDB's blocks that run outside a stored program.
func IsCompound(sql []byte, mode Mode) bool {
	l := NewLexer(sql, mode)
	first, second := l.Next(), l.Next()
	if first.Is(sql, "BEGIN") {
		return second.Kind != End && !second.IsAny(sql, "WORK", ";")
	}
	return first.IsAny(sql, "IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR", "DECLARE") || second.Is(sql, ":")
}

func startsProgram(sql []byte, l Lexer) bool {
	if IsCompound(sql, l.mode) {
		return true
	}
	if !l.Next().IsAny(sql, "CREATE", "ALTER") {
		return false
	}
	for t := l.Next(); t.Kind != End && !t.IsAny(sql, ";", "TABLE", "VIEW", "INDEX", "USER", "DATABASE", "SCHEMA"); t = l.Next() {
		if t.IsAny(sql, "PROCEDURE", "FUNCTION", "TRIGGER", "EVENT") {
			return true
		}
	}
	return false
}

// blocks counts the constructs of a stored program that still await their END.
type blocks struct {
	depth int
	// expressionEnd is how far the parentheses after an IF have been read. No statement starts before it.
	expressionEnd int
}

func (b *blocks) track(sql []byte, previous, t Token, after Lexer) {
	if previous.Is(sql, "END") { // END IF, END CASE and so on
		return
	}
	next := after.Next()
	switch {
	case t.Is(sql, "END") && b.depth > 0 && !namesColumn(sql, previous, next):
		b.depth--
	case t.IsAny(sql, "CASE", "LOOP", "WHILE"),
		t.Is(sql, "BEGIN") && (next.Kind == Word && !namesColumn(sql, previous, next) || next.Kind == QuotedName),
		t.Is(sql, "REPEAT") && !next.Is(sql, "("),
		t.Is(sql, "FOR") && after.Next().Is(sql, "IN"):
		b.depth++
	case t.Is(sql, "IF") && int(t.Start) >= b.expressionEnd:
		if opensIf(sql, previous, next, &after) {
			b.depth++
		}
		b.expressionEnd = after.at
	}
}

// namesColumn guesses whether BEGIN or END, which are not reserved, is a name between these tokens.
func namesColumn(sql []byte, previous, next Token) bool {
	afterOperator := previous.Kind == Symbol && !previous.IsAny(sql, ";", ")", ":")
	afterKeyword := previous.IsAny(sql, "SELECT", "SET", "WHERE", "AND", "OR", "BY", "DECLARE", "INTO", "WHEN")
	return afterOperator || afterKeyword || next.Is(sql, ".")
}

// opensIf tells the IF statement from the IF function and from IF EXISTS.
func opensIf(sql []byte, previous, next Token, after *Lexer) bool {
	if previous.IsAny(sql, "TABLE", "TABLES", "VIEW", "PROCEDURE", "FUNCTION", "TRIGGER", "EVENT", "INDEX", "KEY",
		"COLUMN", "DATABASE", "SCHEMA", "USER", "SEQUENCE", "ADD", "DROP") {
		return false
	}
	if !next.Is(sql, "(") {
		return true
	}
	for depth := 1; depth > 0; {
		switch t := after.Next(); {
		case t.Kind == End:
			return false
		case t.Is(sql, "("):
			depth++
		case t.Is(sql, ")"):
			depth--
		case depth == 1 && t.Is(sql, "SELECT"):
			return true
		case depth == 1 && t.Is(sql, ","):
			return false
		}
	}
	return true
}
