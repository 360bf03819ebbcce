package plan

import "github.com/carpooldb/carpool/internal/mysql/sql/scan"

// maxWraps bounds the levels of nested statements that the blocklist sees.
const maxWraps = 8

// findWrapped notes the statements that this one runs or prepares, so that the blocklist applies to them too.
func (b *builder) findWrapped() {
	for sql := b.SQL; len(b.plan.InnerDigests) < maxWraps; {
		l := scan.NewLexer(sql, b.Mode)
		switch t := l.Next(); {
		case t.Is(sql, "SET") && l.Next().Is(sql, "STATEMENT"):
			for t.Kind != scan.End && !t.Is(sql, "FOR") {
				t = l.Next()
			}
			sql = sql[t.End:]
		case t.Is(sql, "ANALYZE"), t.IsAny(sql, "EXPLAIN", "DESCRIBE", "DESC") && l.Next().Is(sql, "ANALYZE"):
			t = l.Next()
			if t.Is(sql, "FORMAT") && l.Next().Is(sql, "=") && l.Next().Kind != scan.End {
				t = l.Next()
			}
			sql = sql[t.Start:]
		case t.Is(sql, "EXECUTE") && l.Next().Is(sql, "IMMEDIATE"),
			t.Is(sql, "PREPARE") && l.Next().Kind.IsName() && l.Next().Is(sql, "FROM"):
			sql = leadingStrings(sql, &l, b.Mode)
			b.plan.Reusable = false
		default:
			return
		}
		b.plan.InnerDigests = append(b.plan.InnerDigests, scan.AppendDigest(nil, sql, b.Mode))
	}
}

// leadingStrings joins the strings that come next, which may have a character set before them.
func leadingStrings(sql []byte, l *scan.Lexer, mode scan.Mode) (text []byte) {
	t := l.Next()
	if t.Kind == scan.Word {
		t = l.Next()
	}
	for ; t.Kind == scan.String; t = l.Next() {
		text = mode.AppendUnquoted(text, t.In(sql), scan.String)
	}
	return text
}
