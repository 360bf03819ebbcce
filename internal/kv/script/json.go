package script

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"
)

// Each of jsonEscaped is written as a backslash and its letter.
const jsonEscaped, jsonLetters = "\"\\/\b\f\n\r\t", `"\/bfnrt`

func encodeJSON(l *lua.LState) int {
	if l.GetTop() != 1 {
		l.ArgError(1, "expected 1 argument")
	}
	return give(l, lua.LString(appendJSON(l, nil, l.Get(1), 1)))
}

func appendJSON(l *lua.LState, out []byte, value lua.LValue, depth int) []byte {
	checkLength(l, len(out))
	switch value := value.(type) {
	case lua.LString:
		return appendJSONString(l, out, string(value))
	case lua.LNumber:
		if !finite(float64(value)) {
			fail(l, "Cannot serialise number: must not be NaN or Inf")
		}
		return append(out, spellNumber(float64(value))...)
	case lua.LBool:
		return append(out, value.String()...)
	case *lua.LNilType, *lua.LUserData: // cjson.null is the only userdata
		return append(out, "null"...)
	case *lua.LTable:
		return appendJSONTable(l, out, value, depth)
	}
	fail(l, "Cannot serialise %s: type not supported", value.Type())
	return nil
}

func appendJSONString(l *lua.LState, out []byte, text string) []byte {
	out = append(out, '"')
	for _, c := range []byte(text) {
		if c >= ' ' && c != '"' && c != '\\' && c != '/' && c != 0x7f {
			out = append(out, c)
			continue
		}
		if at := strings.IndexByte(jsonEscaped, c); at >= 0 {
			out = append(out, '\\', jsonLetters[at])
		} else {
			out = fmt.Appendf(out, `\u%04x`, c)
		}
		checkLength(l, len(out))
	}
	return append(out, '"')
}

func appendJSONTable(l *lua.LState, out []byte, t *lua.LTable, depth int) []byte {
	count, last := shape(t)
	switch {
	case depth > maxNesting:
		fail(l, "Cannot serialise, excessive nesting (%d)", depth)
	case count == 0:
		return append(out, "{}"...)
	case last > max(2*count, 10):
		fail(l, "Cannot serialise table: excessively sparse array")
	case last > 0:
		for i, before := 1, byte('['); i <= last; i, before = i+1, ',' {
			out = appendJSON(l, append(out, before), element(t, i), depth+1)
		}
		return append(out, ']')
	}
	before := byte('{')
	for key, value := range entries(t) {
		name, ok := toText(key)
		if !ok {
			fail(l, "Cannot serialise %s: table key must be a number or string", key.Type())
		}
		out, before = appendJSON(l, append(appendJSONString(l, append(out, before), name), ':'), value, depth+1), ','
	}
	return append(out, '}')
}

// A jsonReader has one token in hand: its kind as errors name it, where it began, and its value if it has one.
type jsonReader struct {
	l         *lua.LState
	null      lua.LValue
	text      string
	at, start int
	kind      string
	scalar    lua.LValue
}

func (v *vm) decodeJSON(l *lua.LState) int {
	if l.GetTop() != 1 {
		l.ArgError(1, "expected 1 argument")
	}
	r := jsonReader{l: l, null: v.null, text: textArg(l, 1)}
	r.next()
	value := r.value(1)
	r.expect(r.next() == "T_END", "the end")
	return give(l, value)
}

func (r *jsonReader) expect(found bool, what string) {
	if !found {
		fail(r.l, "Expected %s but found %s at character %d", what, r.kind, r.start+1)
	}
}

var jsonMarks = [...]string{"T_OBJ_BEGIN", "T_OBJ_END", "T_ARR_BEGIN", "T_ARR_END", "T_COMMA", "T_COLON"}

func (r *jsonReader) next() string {
	rest := strings.TrimLeft(r.text[r.at:], " \t\r\n")
	r.start = len(r.text) - len(rest)
	r.at, r.kind, r.scalar = r.start, "invalid token", nil
	if rest == "" {
		r.kind = "T_END"
		return r.kind
	}
	switch mark := strings.IndexByte("{}[],:", rest[0]); {
	case mark >= 0:
		r.at, r.kind = r.at+1, jsonMarks[mark]
	case rest[0] == '"':
		r.kind = r.readString()
	case strings.HasPrefix(rest, "true"):
		r.at, r.kind, r.scalar = r.at+len("true"), "T_BOOLEAN", lua.LTrue
	case strings.HasPrefix(rest, "false"):
		r.at, r.kind, r.scalar = r.at+len("false"), "T_BOOLEAN", lua.LFalse
	case strings.HasPrefix(rest, "null"):
		r.at, r.kind, r.scalar = r.at+len("null"), "T_NULL", r.null
	default:
		length := len(rest) - len(strings.TrimLeft(rest, "0123456789+-.eExXabcdfABCDFinINty"))
		if n, ok := parseNumber(rest[:length]); ok {
			r.at, r.kind, r.scalar = r.at+length, "T_NUMBER", lua.LNumber(n)
		} else if rest[0] == '-' || isDigit(rest[0]) {
			r.kind = "invalid number"
		}
	}
	return r.kind
}

func (r *jsonReader) readString() (kind string) {
	var text []byte
	for r.at++; ; {
		plain := strings.IndexAny(r.text[r.at:], `"\`)
		if plain < 0 {
			r.start = len(r.text)
			return "unexpected end of string"
		}
		text = append(text, r.text[r.at:r.at+plain]...)
		if r.at += plain; r.text[r.at] == '"' {
			r.at, r.scalar = r.at+1, lua.LString(text)
			return "T_STRING"
		}
		switch escape, letter := r.at, substring(r.text, r.at+2, r.at+2); {
		case letter == "u":
			c := r.readUnit()
			if utf16.IsSurrogate(c) {
				if c = utf16.DecodeRune(c, r.readUnit()); c == utf8.RuneError {
					c = -1
				}
			}
			if text = utf8.AppendRune(text, c); c < 0 {
				r.start = escape
				return "invalid unicode escape code"
			}
		case letter != "" && strings.Contains(jsonLetters, letter):
			text, r.at = append(text, jsonEscaped[strings.Index(jsonLetters, letter)]), r.at+2
		default:
			r.start = escape
			return "invalid escape code"
		}
	}
}

// readUnit reads \u and four digits, or returns -1.
func (r *jsonReader) readUnit() rune {
	digits, ok := strings.CutPrefix(substring(r.text, r.at+1, r.at+6), `\u`)
	n, err := strconv.ParseUint(digits, 16, 16)
	if !ok || len(digits) < 4 || err != nil {
		return -1
	}
	r.at += 6
	return rune(n)
}

func (r *jsonReader) value(depth int) lua.LValue {
	if r.scalar != nil {
		return r.scalar
	}
	if r.expect(r.kind == "T_OBJ_BEGIN" || r.kind == "T_ARR_BEGIN", "value"); depth > maxNesting {
		fail(r.l, "Found too many nested data structures (%d) at character %d", depth, r.at)
	}
	if r.kind == "T_ARR_BEGIN" {
		t := r.l.CreateTable(4, 0)
		r.items("T_ARR_END", "comma or array end", func() { t.Append(r.value(depth + 1)) })
		return t
	}
	t := r.l.CreateTable(0, 4)
	r.items("T_OBJ_END", "comma or object end", func() {
		r.expect(r.kind == "T_STRING", "object key string")
		key := r.scalar
		r.expect(r.next() == "T_COLON", "colon")
		r.next()
		t.RawSet(key, r.value(depth+1))
	})
	return t
}

func (r *jsonReader) items(end, between string, read func()) {
	if r.next() == end {
		return
	}
	for read(); r.next() != end; read() {
		r.expect(r.kind == "T_COMMA", between)
		r.next()
	}
}
