package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// A Transaction describes a statement that begins or ends one.
type Transaction struct {
	// Simple is set if the proxy knows every word, and so may answer for a server.
	Simple              bool
	ReadOnly, ReadWrite bool
	// Isolation is the level that SET TRANSACTION gives, or 0.
	Isolation Isolation
	// Snapshot is set for START TRANSACTION WITH CONSISTENT SNAPSHOT, if the proxy knows its other words.
	Snapshot        bool
	Rollback, Chain bool
	// Release is set if the server will disconnect.
	Release bool
}

// A Savepoint describes a statement that sets, releases or rolls back to a savepoint.
type Savepoint struct{ Verb, Name string }

// A Savepoint's Verb is one of these, or ROLLBACK TO.
const (
	SetSavepoint     = "SAVEPOINT"
	ReleaseSavepoint = "RELEASE SAVEPOINT"
)

func (b *builder) transaction() {
	p := b.plan
	next := b.skip(b.start+1, "WORK") // the first token that is not yet understood
	switch {
	case b.Is(b.start, "BEGIN"):
		p.Kind = Begin
		p.Unpins = []Pin{{Reason: TableLocks}}
	case b.Phrase(b.start, "START", "TRANSACTION"):
		p.Kind = Begin
		p.Unpins = []Pin{{Reason: TableLocks}}
		p.Transaction.ReadOnly = b.has("ONLY")
		p.Transaction.ReadWrite = b.has("WRITE")
		p.Transaction.Snapshot = b.startsSnapshot(b.start + 2)
		next = b.skip(b.start+2, "READ", "ONLY")
	case b.Is(b.start, "START"):
		return
	case b.Is(b.start, "COMMIT", "ROLLBACK") && !b.Is(next, "TO"):
		p.Kind = End
		release := b.find(next, "RELEASE")
		p.Transaction.Release = release < len(b.Tokens) && !b.Is(release-1, "NO")
		p.Transaction.Rollback = b.Is(b.start, "ROLLBACK")
		p.Transaction.Chain = b.Phrase(next, "AND", "CHAIN")
		p.Unpins = []Pin{{Reason: NextIsolation}}
	default:
		b.savepoint()
		return
	}
	p.Transaction.Simple = next == len(b.Tokens) && b.start == 0
}

// startsSnapshot reports whether the rest is WITH CONSISTENT SNAPSHOT, with perhaps an access mode on either side.
func (b *builder) startsSnapshot(i int) bool {
	const accessLength = 3 // with its comma
	isAccess := func(at int) bool { return b.Is(at, "READ") && b.Is(at+1, "ONLY", "WRITE") }
	end := len(b.Tokens)
	if isAccess(i) && b.Is(i+2, ",") {
		i += accessLength
	} else if isAccess(end-2) && b.Is(end-accessLength, ",") {
		end -= accessLength
	}
	return i < end && b.skip(i, "WITH", "CONSISTENT", "SNAPSHOT") == end
}

func (b *builder) savepoint() {
	p := b.plan
	p.UsesTables = true
	p.Savepoint = true
	p.Reusable = false // A savepoint's name is often used only once.
	p.SavepointCommand = Savepoint{Verb: SetSavepoint, Name: scan.QuoteName(b.Name(len(b.Tokens) - 1))}
	if b.Is(b.start, "RELEASE") {
		p.SavepointCommand.Verb = ReleaseSavepoint
	} else if !b.Is(b.start, "SAVEPOINT") {
		p.SavepointCommand.Verb = "ROLLBACK TO"
	}
}

// characteristics reads the list after SET TRANSACTION, from token i on, and returns the variables that it sets. It
// returns nil if the list has something unknown or repeated.
func (b *builder) characteristics(i int) (variables []string) {
	for {
		name, next := b.characteristic(i)
		if next == i || slices.Contains(variables, name) {
			return nil
		}
		variables = append(variables, name)
		if next == len(b.Tokens) {
			return variables
		}
		if !b.Is(next, ",") {
			return nil
		}
		i = next + 1
	}
}

// characteristic returns the variable that the words at token i set, and the token after them, or i if they set none.
func (b *builder) characteristic(i int) (variable string, next int) {
	if level, next := b.isolationAt(i); level != 0 {
		return "transaction_isolation", next
	}
	if b.Is(i, "READ") && b.Is(i+1, "ONLY", "WRITE") {
		return "transaction_read_only", i + 2
	}
	return "", i
}
