package scan

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

var (
	mySQL   = Mode{Version: 80402}
	mariaDB = Mode{Version: 101119, MariaDB: true}
)

func TestAPlainRunStopsAtEachSpecialByte(t *testing.T) {
	for _, quote := range []byte("'\"`") {
		for c := range 256 {
			for at := range 16 {
				text, want := bytes.Repeat([]byte("a"), 16), 16
				if text[at] = byte(c); c >= 0x80 || c == '\\' || byte(c) == quote {
					want = at
				}
				if got := plainRun(text, quote); got != want {
					t.Fatalf("%q within %c: %d, want %d", text, quote, got, want)
				}
			}
		}
	}
}

func TestTokens(t *testing.T) {
	for _, c := range []struct {
		mode      Mode
		sql, want string
	}{
		{mySQL, "a.1e3 1e3 1x .5 t.5 0x1F x'1f' b'01' 0xZ", "a . 1e3 1e3 1x .5 t . 5 0x1F x'1f' b'01' 0xZ"},
		{mySQL, "a<=>b->>'x' @v:=@@session.x", "a <=> b ->> 'x' @v := @@session.x"},
		{mySQL, "1--1 -- c\n2 # c\n/* c */3", "1 - - 1 2 3"},
		{mySQL, `'a''b\'c' "d" @'x y'`, `'a''b\'c' "d" @'x y'`},
		{mySQL.With("NO_BACKSLASH_ESCAPES", "utf8mb4", "utf8mb4_bin"), `'a\' b`, `'a\' b`},
		{mySQL.With("", "gbk", "gbk_bin"), "'\xbf\\' b", "'\xbf\\' b"},
		{mySQL, "/*!80000 a */ /*!90000 b */ /*M! c */ /*! d*/", "a d"},
		{mariaDB, "/*!80000 a */ /*!40000 b */ /*M!100100 c */ /*M!990000 d */", "b c"},
	} {
		var got []string
		l := NewLexer([]byte(c.sql), c.mode)
		for token := l.Next(); token.Kind != End && token.Kind != Unclosed; token = l.Next() {
			got = append(got, c.sql[token.Start:token.End])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q: got %q", c.sql, got)
		}
	}
}

func TestShapes(t *testing.T) {
	shape := func(sql string) string {
		var s Statement
		s.Scan([]byte(sql), mySQL)
		return string(s.Shape)
	}
	const sql = "/* a */ SELECT c1 FROM t WHERE id = 1 AND s = 'x'"
	if shape(sql) != shape("/* bb */ SELECT c1 FROM t WHERE id = 234 AND s = 'it''s'") {
		t.Error("values change the shape")
	}
	for _, edit := range [][2]string{{"c1", "c2"}, {"= 1", "= '1'"}, {"= 1", "= 1.0"}, {"= 1", "= -1"}, {"/* a", "/*! a"}, {"/* a", "/*+ a"}} {
		if shape(sql) == shape(strings.Replace(sql, edit[0], edit[1], 1)) {
			t.Errorf("%q has the shape of %q", edit[1], edit[0])
		}
	}
	var s Statement
	text := []byte(sql)
	if n := testing.AllocsPerRun(10, func() { s.Scan(text, mySQL) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestSplit(t *testing.T) {
	for _, want := range [][]string{
		{"SELECT ';'", "SELECT 2;"},
		{"BEGIN", "SELECT IF(1, 2, 3) end", "COMMIT"},
		{"CREATE PROCEDURE p() BEGIN IF (a) THEN SELECT CASE 1 WHEN 1 THEN 2 END; END IF; DROP TABLE IF EXISTS t; END", "CALL p()"},
		{"CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.end = IF(1, 2, 3)", "DO 1"},
		{"BEGIN NOT ATOMIC l: LOOP LEAVE l; END LOOP; END", "DO 1"},
	} {
		var got []string
		for rest := []byte(strings.Join(want, "; ")); len(rest) > 0; {
			var first []byte
			first, rest = Split(rest, mariaDB)
			got = append(got, string(first))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	}
}

// Reading either again from each parenthesis would outlast the test.
func TestDeepParenthesesAreReadOnce(t *testing.T) {
	const depth = 1 << 19
	if _, rest := Split([]byte("IF "+strings.Repeat("IF(", depth)+";x"), mariaDB); rest != nil {
		t.Errorf("%q was cut from an open block", rest)
	}
	if digest := AppendDigest(nil, []byte("DO 1 IN (1"+strings.Repeat(")", 4*depth)), mySQL); !bytes.HasPrefix(digest, []byte("do ? in (...)))")) {
		t.Errorf("got %.20s", digest)
	}
}

func TestManyHolesTakeLittleMoreThanTheirRoom(t *testing.T) {
	const n = 20 * manyHoles
	var s Statement
	if !s.Scan(bytes.Repeat([]byte("1,"), n), mySQL) || len(s.Holes) != n || cap(s.Holes) > n+n/100 || cap(s.Shape) > 3*n+n/10 {
		t.Errorf("%d holes in room for %d, and %d bytes of shape", len(s.Holes), cap(s.Holes), cap(s.Shape))
	}
}

func FuzzScan(f *testing.F) {
	f.Add([]byte("SELECT 'a\\'', `b`, @c, 1.e3 /*!50000 x */ -- y\n; BEGIN END"), byte(0))
	f.Add([]byte("'\xbf\\' \"x\" /*M! /* */"), byte(0xFF))
	f.Fuzz(func(t *testing.T, sql []byte, flags byte) {
		mode := Mode{Version: 80402, MariaDB: flags&1 != 0, ANSIQuotes: flags&2 != 0, NoBackslashEscapes: flags&4 != 0, Charset: Charset(flags>>3) % (shiftJIS + 1)}
		l, end := NewLexer(sql, mode), int32(0)
		for token := l.NextRaw(); token.Kind != End; token = l.NextRaw() {
			if token.Start < end || token.End <= token.Start || int(token.End) > len(sql) {
				t.Fatalf("token %+v after %d", token, end)
			}
			end = token.End
			mode.Name(sql, token)
		}
		new(Statement).Scan(sql, mode)
		if first, rest := Split(sql, mode); !bytes.HasPrefix(sql, first) || len(sql) > 0 && len(rest) >= len(sql) {
			t.Fatalf("split into %q and %q", first, rest)
		}

		// Any bytes, once quoted, are one token that gives them back.
		forms := map[Kind][]byte{String: mode.AppendQuoted(nil, sql)}
		if name, ok := mode.AppendQuotedName(nil, sql); ok || mode.Charset < gbk {
			forms[QuotedName] = name
		}
		for kind, quoted := range forms {
			l = NewLexer(quoted, mode)
			if token := l.Next(); token.Kind != kind || int(token.End) != len(quoted) || mode.Name(quoted, token) != string(sql) {
				t.Fatalf("%q reads as %+v", quoted, token)
			}
		}
	})
}
