package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A statement across nodes can read so many user variables.
const maxUserVariables = 256

var (
	functionFacts = map[string]SessionValue{"ROW_COUNT": RowCount, "FOUND_ROWS": FoundRows, "CONNECTION_ID": ConnectionID}
	variableFacts = map[string]SessionValue{"warning_count": WarningCount, "error_count": ErrorCount}
)

// findState looks in every expression for what reads or changes the session.
func (b *builder) findState() {
	into := false // in the list after INTO
	for i, token := range b.Tokens {
		switch token.Kind {
		case scan.UserVar:
			if name := b.Name(i); len(b.plan.UserVariables) <= maxUserVariables && !slices.Contains(b.plan.UserVariables, name) {
				b.plan.UserVariables = append(b.plan.UserVariables, name)
			}
			into = b.Is(i-1, "INTO") || into && b.Is(i-1, ",") && b.At(i-2).Kind == scan.UserVar
			if into || b.Is(i+1, ":=") {
				b.pin(UserVariable, b.userVariable(i))
			}
		case scan.SystemVar:
			b.readSystemVariable(i)
		case scan.Word, scan.QuotedName:
			if b.Is(i+1, "(") && !b.Is(i-1, ".") {
				b.readFunction(i)
			} else if b.phrase(i, "NEXT", "VALUE", "FOR") || b.Is(i, "NEXTVAL") && b.Is(i-1, ".") {
				b.pin(Sequence, "")
			}
		}
	}
}

func (b *builder) readSystemVariable(i int) {
	_, name := systemVariable(strings.ToLower(b.Name(i)))
	if fact, ok := variableFacts[name]; ok {
		b.substitute(syntax.Span{From: i, To: i + 1}, fact)
	}
	if name == "last_insert_id" || name == "identity" {
		b.plan.ReadsInsertID = true
	}
}

func (b *builder) readFunction(i int) {
	p, bare := b.plan, b.Is(i+2, ")")
	switch name := strings.ToUpper(b.Name(i)); name {
	case "LAST_INSERT_ID":
		if p.ReadsInsertID = true; !bare {
			p.insertID.change = assigned
		}
	case "GET_LOCK":
		var lock Operand
		if b.Is(i+3, ",") {
			lock = b.operand(syntax.Span{From: i + 2, To: i + 3})
		}
		p.Locks, p.LocksChange = append(p.Locks, lock), true
	case "RELEASE_LOCK":
		p.LocksChange = true
	case "RELEASE_ALL_LOCKS":
		p.LocksChange = true
		if b.Is(i-1, "SELECT", "DO") && i+3 == len(b.Tokens) {
			b.unpin(NamedLock, "")
		}
	case "NEXTVAL":
		b.pin(Sequence, "")
	case "SERVICE_GET_READ_LOCKS", "SERVICE_GET_WRITE_LOCKS":
		b.pin(OtherState, name)
	default:
		if fact, ok := functionFacts[name]; ok && bare && !b.Is(i-1, "CALL", "INTO") {
			b.substitute(syntax.Span{From: i, To: i + 3}, fact)
		}
	}
}

func (b *builder) substitute(s syntax.Span, fact SessionValue) {
	b.replace(s, new(Template).fill(piece{then: factFiller, fact: fact, asked: string(b.withoutComments(s))}))
}

// withoutComments is a span's text, unless that would tie a shared plan to one statement's comment.
func (b *builder) withoutComments(s syntax.Span) (text []byte) {
	for _, p := range b.part(s).pieces {
		text = append(text, p.text...)
	}
	return text
}

func (b *builder) userVariable(i int) string {
	name := b.At(i).In(b.SQL)[1:]
	if len(name) > 1 && strings.IndexByte("`'\"", name[0]) >= 0 {
		name = b.Mode.AppendUnquoted(nil, name, scan.QuotedName)
	}
	if !scan.IsASCII(name) { // whose case folds by the server's own rules
		return "@" + string(name)
	}
	return "@" + strings.ToLower(string(name))
}

// pinEveryVariable is for statements that can assign to any user variable that they name.
func (b *builder) pinEveryVariable() {
	for i, token := range b.Tokens {
		if token.Kind == scan.UserVar {
			b.pin(UserVariable, b.userVariable(i))
		}
	}
}
