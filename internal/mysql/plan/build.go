package plan

import (
	"errors"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// MaxReusable is the longest statement whose plan may be kept.
const MaxReusable = 16 << 10

// These are about what each part of a plan takes in memory.
const (
	planBytes  = 512
	refBytes   = 512
	pieceBytes = 128
	tokenBytes = 64 // of a statement on tables with rules, for its tests and cells
)

// A builder makes one plan.
type builder struct {
	*syntax.Source
	Scope
	plan *Plan
	// start is the statement's first token, after any SET STATEMENT ... FOR.
	start int
	lead  int32 // the first byte that goes to the server
	// defines is set if the statement's expressions are stored, and not run.
	defines bool
	// data is set for SELECT, INSERT, UPDATE and DELETE.
	data bool

	// calls is set if the statement itself calls a stored function.
	calls bool

	named    []*syntax.Table // whatever stands where a table may
	called   []*syntax.Table // whatever stands before a parenthesis
	tree     *syntax.Statement
	unparsed error
	edits    map[int]edit
	labels   map[int]string // to follow the tokens before these
	params   map[int32]int32
}

// Build plans a statement. An error is a refusal, or the catalog's.
func Build(sql []byte, mode scan.Mode, scope Scope) (*Plan, error) {
	var source *syntax.Source
	var err error
	scope.Work(func() { source, err = syntax.Tokenize(sql, mode) })
	switch {
	case errors.Is(err, syntax.ErrUnclosed):
		// The server words the error. If it has none, nothing is known of what ran.
		return &Plan{Traits: Traits{UsesTables: true, Pins: []Pin{{Reason: OtherState}}}}, nil
	case err != nil:
		return nil, wire.Refusef("the statement is too long: %v", err)
	case IsAdmin(sql, mode):
		return &Plan{Kind: Admin}, nil
	case source.Is(0, "EXPLAIN") && source.Is(1, "ROUTE") && len(source.Tokens) > 2:
		return explain(source, scope)
	}
	b := &builder{Source: source, Scope: scope}
	return b.build()
}

// IsAdmin reports whether a statement is for the proxy, in its own words or kingshard's.
func IsAdmin(sql []byte, mode scan.Mode) bool {
	l := scan.NewLexer(sql, mode)
	first := l.Next()
	return first.IsAny(sql, "CARPOOL", "ADMIN") || first.Is(sql, "SHOW") && l.Next().Is(sql, "CARPOOL")
}

func (b *builder) build() (*Plan, error) {
	b.plan = &Plan{Reusable: len(b.SQL) <= MaxReusable, Size: planBytes + len(b.SQL)}
	b.Work(b.read)
	if err := b.findPrograms(); err != nil {
		return nil, err
	}
	if err := b.place(); err != nil {
		return nil, err
	}
	b.Work(func() {
		b.plan.AnyServer = b.suitsReplica()
		b.findOffset()
		b.findSetup()
	})
	if len(b.edits) > 0 && b.plan.Rewrite == nil {
		b.Work(func() { b.plan.Rewrite = b.whole() })
	}
	return b.plan, nil
}

// read learns all that the tokens alone can tell.
func (b *builder) read() {
	b.classify()
	b.findWrapped()
	if b.data && b.plan.Reads {
		b.plan.Unmerged = NotPlain
	}
	b.findNames()
	if !b.defines {
		b.findState()
	}
	if b.data && (b.plan.Reusable || b.namesSharded() != nil || b.namesCatalog()) {
		if b.tree, b.unparsed = syntax.Parse(b.Source, b.start); b.unparsed != nil {
			b.tree = nil
		}
	}
}

func (b *builder) upper(i int) string { return strings.ToUpper(string(b.At(i).In(b.SQL))) }

// phrase reports whether the words follow one another from token i on.
func (b *builder) phrase(i int, words ...string) bool {
	for n, word := range words {
		if !b.Is(i+n, word) {
			return false
		}
	}
	return true
}

// skip returns the token after the phrase if that is at i, and else i.
func (b *builder) skip(i int, words ...string) int {
	if b.phrase(i, words...) {
		return i + len(words)
	}
	return i
}

// find returns the first of words from token i on, outside parentheses, or len(Tokens).
func (b *builder) find(i int, words ...string) int {
	return b.findIn(syntax.Span{From: i, To: len(b.Tokens)}, words...)
}

func (b *builder) findIn(s syntax.Span, words ...string) int {
	i := s.From
	for ; i < s.To && !b.Is(i, words...); i++ {
		if b.Is(i, "(") {
			i = b.Closing(i)
		}
	}
	return min(i, s.To)
}

func (b *builder) has(words ...string) bool { return b.find(b.start, words...) < len(b.Tokens) }

// databaseOf returns the database in which the server would look for t.
func (b *builder) databaseOf(t *syntax.Table) string {
	if t.Database != "" {
		return b.folded(t.Database)
	}
	return b.folded(b.Database)
}

func (b *builder) folded(name string) string {
	if b.Mode.FoldsNames {
		return strings.ToLower(name)
	}
	return name
}

func (b *builder) pin(reason Reason, name string) {
	b.plan.Pins = append(b.plan.Pins, Pin{reason, name})
	b.plan.Tracked = b.plan.Tracked || reason != Sequence
}

func (b *builder) unpin(reason Reason, name string) {
	b.plan.Unpins = append(b.plan.Unpins, Pin{reason, name})
	b.plan.Tracked = true
}
