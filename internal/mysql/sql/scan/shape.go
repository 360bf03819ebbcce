package scan

import (
	"bytes"
	"slices"
)

// Beyond manyHoles, counting the remaining holes and allocating once costs less than growing the slices repeatedly.
const manyHoles = 1 << 14

// A Statement is SQL reduced to its shape. Statements of one shape differ only
// in their holes, so they can share a plan. Scan reuses its memory.
type Statement struct {
	Text []byte
	Mode Mode
	// Shape is Text with each hole replaced by a zero byte and its kind.
	Shape []byte
	// Holes are the literals, parameters and comments, in order.
	Holes []Token
	// Several is set if a semicolon has more than space after it.
	Several bool
}

// Scan reads text in one pass. It reports false if text has a zero byte outside any hole, which makes Shape ambiguous.
func (s *Statement) Scan(text []byte, mode Mode) bool {
	*s = Statement{Text: text, Mode: mode, Shape: s.Shape[:0], Holes: s.Holes[:0]}
	l := NewLexer(text, mode)
	var copied int32 // how much of text is in Shape
	ended := false
	for t := l.NextRaw(); t.Kind != End; t = l.NextRaw() {
		s.Several = s.Several || ended
		if t.Kind >= Integer {
			s.Shape = append(append(s.Shape, text[copied:t.Start]...), 0, byte(t.Kind))
			s.Holes = append(s.Holes, t)
			copied = t.End
			if len(s.Holes) == manyHoles {
				s.makeRoom(l)
			}
		} else if t.Kind == Symbol && text[t.Start] == ';' {
			ended = true
		}
	}
	s.Shape = append(s.Shape, text[copied:]...)
	return bytes.Count(s.Shape, []byte{0}) == len(s.Holes)
}

// makeRoom allocates once for all that rest has yet to yield.
func (s *Statement) makeRoom(rest Lexer) {
	holes := 0
	shape := len(s.Text) - rest.at
	for t := rest.NextRaw(); t.Kind != End; t = rest.NextRaw() {
		if t.Kind >= Integer {
			holes++
			shape += 2 - int(t.End-t.Start)
		}
	}
	s.Holes = slices.Grow(s.Holes, holes)
	s.Shape = slices.Grow(s.Shape, shape)
}
