package script

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"
)

// A jsonReader is a recursive-descent parser with one current token. kind names the token as cjson's errors do, start is where it
// begins, and scalar is its value if it has one.
type jsonReader struct {
	l         *lua.LState
	settings  *jsonSettings
	null      lua.LValue
	text      string
	at, start int
	kind      string
	scalar    lua.LValue
}

func (s *jsonSettings) decode(l *lua.LState, null lua.LValue) int {
	argCheck(l, l.GetTop() == 1, 1, "expected 1 argument")
	r := jsonReader{l: l, settings: s, null: null, text: textArg(l, 1)}
	reserve(l, len(r.text))
	r.next()
	value := r.value(1)
	r.expect(r.next() == "T_END", "the end")
	return push(l, value)
}

func (r *jsonReader) expect(found bool, what string) {
	if !found {
		fail(r.l, "Expected %s but found %s at character %d", what, r.kind, r.start+1)
	}
}

var jsonMarks = [...]string{"T_OBJ_BEGIN", "T_OBJ_END", "T_ARR_BEGIN", "T_ARR_END", "T_COMMA", "T_COLON"}

// next reads the next token, and returns its kind.
func (r *jsonReader) next() string {
	rest := strings.TrimLeft(r.text[r.at:], " \t\r\n")
	r.start = len(r.text) - len(rest)
	r.at = r.start
	r.kind, r.scalar = "invalid token", nil
	if rest == "" {
		r.kind = "T_END"
		return r.kind
	}
	switch mark := strings.IndexByte("{}[],:", rest[0]); {
	case mark >= 0:
		r.accept(1, jsonMarks[mark], nil)
	case rest[0] == '"':
		r.kind = r.readString()
	case strings.HasPrefix(rest, "true"):
		r.accept(len("true"), "T_BOOLEAN", lua.LTrue)
	case strings.HasPrefix(rest, "false"):
		r.accept(len("false"), "T_BOOLEAN", lua.LFalse)
	case strings.HasPrefix(rest, "null"):
		r.accept(len("null"), "T_NULL", r.null)
	default:
		length := len(rest) - len(strings.TrimLeft(rest, "0123456789+-.eExXabcdfABCDFinINty"))
		if n, ok := parseNumber(rest[:length]); ok && (r.settings.decodeInvalid == "on" || isStrictNumber(rest[:length])) {
			r.accept(length, "T_NUMBER", lua.LNumber(n))
		} else if rest[0] == '-' || isDigit(rest[0]) {
			r.kind = "invalid number"
		}
	}
	return r.kind
}

func (r *jsonReader) accept(length int, kind string, scalar lua.LValue) {
	r.at += length
	r.kind, r.scalar = kind, scalar
}

// isStrictNumber refuses what only C reads as a number: a plus, a leading zero, hexadecimal, inf and nan.
func isStrictNumber(text string) bool {
	text = strings.TrimPrefix(text, "-")
	return isDigit(text[0]) && (text[0] != '0' || len(text) == 1 || !isDigit(text[1]) && toLower(text[1]) != 'x')
}

func (r *jsonReader) readString() (kind string) {
	var text []byte
	r.at++ // the opening quote
	for {
		plain := strings.IndexAny(r.text[r.at:], `"\`)
		if plain < 0 {
			r.start = len(r.text)
			return "unexpected end of string"
		}
		text = append(text, r.text[r.at:r.at+plain]...)
		r.at += plain
		if r.text[r.at] == '"' {
			r.at++
			r.scalar = lua.LString(text)
			return "T_STRING"
		}
		escape, letter := r.at, substring(r.text, r.at+2, r.at+2)
		switch {
		case letter == "u":
			c := r.readUnit()
			if utf16.IsSurrogate(c) {
				c = utf16.DecodeRune(c, r.readUnit())
				if c == utf8.RuneError {
					c = -1
				}
			}
			text = utf8.AppendRune(text, c)
			if c < 0 {
				r.start = escape
				return "invalid unicode escape code"
			}
		case letter != "" && strings.Contains(jsonLetters, letter):
			text = append(text, jsonEscaped[strings.Index(jsonLetters, letter)])
			r.at += 2
		default:
			r.start = escape
			return "invalid escape code"
		}
	}
}

// readUnit reads a UTF-16 code unit, written as \u and four hexadecimal digits. It returns -1 if there is none.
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
	reserve(r.l, valueCost)
	if r.scalar != nil {
		return r.scalar
	}
	r.expect(r.kind == "T_OBJ_BEGIN" || r.kind == "T_ARR_BEGIN", "value")
	if depth > min(r.settings.decodeDepth, maxNesting) {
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
	read()
	for r.next() != end {
		r.expect(r.kind == "T_COMMA", between)
		r.next()
		read()
	}
}
