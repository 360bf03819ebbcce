package plan

import (
	"fmt"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A Template is SQL made of the client's own text, with room for what varies.
type Template struct{ pieces []piece }

// A piece is text, and then perhaps something that varies.
type piece struct {
	text  []byte
	then  filler
	hole  int32 // or which name
	param int32
	fact  SessionValue
	list  *keyList
	asked string // the expression that fact replaces
}

type filler uint8

const (
	nothing filler = iota
	holeFiller
	nameFiller
	factFiller
	listFiller
)

// A SessionValue is a value of the client's session that a shared connection would get wrong.
type SessionValue uint8

// The facts.
const (
	RowCount SessionValue = iota
	FoundRows
	ConnectionID
	WarningCount
	ErrorCount
)

// SessionValues holds a value for each SessionValue.
type SessionValues [ErrorCount + 1]int64

// A Substitution is a rewrite that a column's label may repeat.
type Substitution struct{ Sent, Asked string }

// Append adds the text to r, with its parameters written out unless r is binary. names are those of its tables.
func (t *Template) Append(r *wire.Request, a *Args, names []string) {
	t.AppendFor(r, a, names, ShardKeys{})
}

// AppendFor is Append for a statement whose tables with keys are all of one shard.
func (t *Template) AppendFor(r *wire.Request, a *Args, names []string, keys ShardKeys) {
	for i := range t.pieces {
		p := &t.pieces[i]
		r.SQL = append(r.SQL, p.text...)
		switch p.then {
		case holeFiller:
			a.appendHole(r, p.hole, p.param)
		case listFiller:
			keys.appendList(r, a, p.list)
		case nameFiller:
			r.SQL = append(r.SQL, names[p.hole]...)
		case factFiller:
			// The branch not taken keeps the result's type.
			format := "IF(1,%d,%s)"
			if p.fact >= ConnectionID {
				format = "IF(1,CAST(%d AS UNSIGNED),%s)"
			}
			sent := fmt.Sprintf(format, a.SessionValues[p.fact], p.asked)
			r.SQL, a.Substituted = append(r.SQL, sent...), append(a.Substituted, Substitution{sent, p.asked})
		}
	}
}

func (a *Args) appendHole(r *wire.Request, hole, param int32) {
	token := a.Holes[hole]
	if bound := token.Kind == scan.Param && int(param) < len(a.Params); bound && !r.Binary {
		r.SQL = a.appendParam(r.SQL, a.Params[param])
	} else if r.SQL = append(r.SQL, token.In(a.Text)...); bound {
		r.Params = append(r.Params, a.Params[param])
	}
}

// open returns the last piece, if more can be added to it, or else a new one.
func (t *Template) open() *piece {
	if n := len(t.pieces); n == 0 || t.pieces[n-1].then != nothing {
		t.pieces = append(t.pieces, piece{})
	}
	return &t.pieces[len(t.pieces)-1]
}

func (t *Template) text(s string) *Template {
	p := t.open()
	p.text = append(p.text, s...)
	return t
}

func (t *Template) fill(with piece) *Template {
	p := t.open()
	with.text = append(p.text, with.text...)
	*p = with
	return t
}

func (t *Template) add(other *Template) *Template {
	for _, p := range other.pieces {
		t.fill(p)
	}
	return t
}

func (t *Template) name(i int) *Template { return t.fill(piece{then: nameFiller, hole: int32(i)}) }

// Text returns the SQL, with its parameters written out.
func (t *Template) Text(a *Args, names ...string) string {
	var r wire.Request
	t.Append(&r, a, names)
	return string(r.SQL)
}

// An edit replaces the tokens from its place in builder.edits up to to.
type edit struct {
	to   int
	with *Template
}

func (b *builder) replace(s syntax.Span, with *Template) {
	if b.edits == nil {
		b.edits = map[int]edit{}
	}
	b.edits[s.From] = edit{s.To, with}
}

// whole is the statement with its edits and its comments.
func (b *builder) whole() *Template {
	t, last := &Template{}, len(b.Tokens)-1
	b.copyGap(t, b.lead, b.Tokens[0].Start, true)
	b.copySpan(t, b.All(), true)
	b.copyGap(t, b.Tokens[last].End, int32(len(b.SQL)), true)
	return b.count(t)
}

// part is a span with its edits, and without comments.
func (b *builder) part(s syntax.Span) *Template {
	t := &Template{}
	b.copySpan(t, s, false)
	return b.count(t)
}

func (b *builder) count(t *Template) *Template {
	for _, p := range t.pieces {
		b.plan.Size += pieceBytes + cap(p.text)
	}
	return t
}

func (b *builder) copySpan(t *Template, s syntax.Span, comments bool) {
	for i := s.From; i < s.To; i++ {
		if i > s.From {
			b.copyGap(t, b.Tokens[i-1].End, b.Tokens[i].Start, comments)
		}
		token := b.Tokens[i]
		if e, ok := b.edits[i]; ok {
			t.add(e.with)
			i = e.to - 1
		} else if token.Kind == scan.Param {
			t.fill(piece{then: holeFiller, hole: token.Hole, param: b.paramAt(token.Hole)})
		} else if token.Kind.IsValue() && b.plan.Reusable {
			t.fill(piece{then: holeFiller, hole: token.Hole})
		} else {
			t.fill(piece{text: token.In(b.SQL)})
		}
		if label, ok := b.labels[i+1]; ok {
			t.text(label)
		}
	}
}

// copyGap drops the marks of versioned comments, since a span may hold one end only.
func (b *builder) copyGap(t *Template, from, to int32, comments bool) {
	i, _ := slices.BinarySearchFunc(b.Asides, from, func(aside syntax.Token, from int32) int { return int(aside.Start - from) })
	for ; i < len(b.Asides) && b.Asides[i].Start < to; i++ {
		aside := b.Asides[i]
		t.fill(piece{text: b.SQL[from:aside.Start]})
		switch from = aside.End; {
		case aside.Kind == scan.Hint:
			t.fill(piece{text: aside.In(b.SQL)})
		case aside.Kind == scan.Comment && comments:
			t.fill(piece{then: holeFiller, hole: aside.Hole})
		default:
			t.text(" ")
		}
	}
	t.fill(piece{text: b.SQL[from:to]})
}
