package plan

import "github.com/carpooldb/carpool/internal/mysql/sql/scan"

// A Transaction describes a statement that begins or ends one.
type Transaction struct {
	// Simple is set if the proxy knows every word, and so may answer for a server.
	Simple              bool
	ReadOnly, ReadWrite bool
	Rollback, Chain     bool
	// Release is set if the server will disconnect.
	Release bool
}

// A Savepoint is a statement on one.
type Savepoint struct{ Verb, Name string }

// The verbs, besides ROLLBACK TO.
const (
	SetSavepoint     = "SAVEPOINT"
	ReleaseSavepoint = "RELEASE SAVEPOINT"
)

func (b *builder) transaction() {
	p, i := b.plan, b.skip(b.start+1, "WORK")
	switch {
	case b.Is(b.start, "BEGIN"):
		p.Kind = Begin
	case b.phrase(b.start, "START", "TRANSACTION"):
		p.Kind, p.Transaction.ReadOnly = Begin, b.has("ONLY")
		i = b.skip(b.start+2, "READ", "ONLY")
	case b.Is(b.start, "START"):
		return
	case b.Is(b.start, "COMMIT", "ROLLBACK") && !b.Is(i, "TO"):
		release := b.find(i, "RELEASE")
		p.Kind, p.Transaction.Release = End, release < len(b.Tokens) && !b.Is(release-1, "NO")
		p.Transaction.Rollback, p.Transaction.Chain = b.Is(b.start, "ROLLBACK"), b.phrase(i, "AND", "CHAIN")
		p.Unpins = []Pin{{Reason: NextIsolation}}
	default: // a savepoint, whose name is often used only once
		p.UsesTables, p.Savepoint, p.Reusable = true, true, false
		p.SavepointCommand = Savepoint{Verb: SetSavepoint, Name: scan.QuoteName(b.Name(len(b.Tokens) - 1))}
		if b.Is(b.start, "RELEASE") {
			p.SavepointCommand.Verb = ReleaseSavepoint
		} else if !b.Is(b.start, "SAVEPOINT") {
			p.SavepointCommand.Verb = "ROLLBACK TO"
		}
		return
	}
	if p.Kind == Begin {
		p.Unpins = []Pin{{Reason: TableLocks}}
	}
	p.Transaction.Simple = i == len(b.Tokens) && b.start == 0
}

// characteristics reads what follows SET TRANSACTION, and returns the variables that it sets.
// It returns nil for what it does not know.
func (b *builder) characteristics(i int) (variables []string) {
	for {
		next := i
		for _, level := range [][]string{{"READ", "COMMITTED"}, {"READ", "UNCOMMITTED"}, {"REPEATABLE", "READ"}, {"SERIALIZABLE"}} {
			next = max(next, b.skip(i, append([]string{"ISOLATION", "LEVEL"}, level...)...))
		}
		name := "transaction_isolation"
		if next == i {
			name, next = "transaction_read_only", max(b.skip(i, "READ", "ONLY"), b.skip(i, "READ", "WRITE"))
		}
		if name = b.canonical(name); next == i || len(variables) > 0 && variables[0] == name {
			return nil
		}
		if variables = append(variables, name); next == len(b.Tokens) {
			return variables
		}
		if !b.Is(next, ",") || len(variables) == 2 {
			return nil
		}
		i = next + 1
	}
}
