package plan

import (
	"strings"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// A LockList is what LOCK TABLES asks for.
type LockList struct {
	Tables []TableLock
	// WaitClause is MariaDB's WAIT n or NOWAIT as it was written, or "". MaxWait is its time.
	WaitClause string
	MaxWait    time.Duration
}

// A TableLock is one entry of a LockList.
type TableLock struct {
	Rule *shard.Rule // nil if the table has none
	// Quoted is the name of a table without a rule.
	Quoted string
	// Label is the alias, or else the table's name. A statement can use the table only under that.
	Label string
	// Mode is READ, WRITE or the like.
	Mode string
}

// LockedAlias returns the alias under which a physical table is locked for a label. A server wants the aliases of one
// LOCK TABLES to differ, so the shards cannot all have the client's.
func LockedAlias(label, logical, physical string) string {
	switch {
	case physical == logical:
		return label
	case strings.EqualFold(label, logical):
		return physical
	}
	return label + strings.Replace(physical, logical, "", 1)
}

// lockTables plans a LOCK TABLES that names a table with a rule.
func (b *builder) lockTables() error {
	p := b.plan
	p.Kind = LockShards
	p.Commits = true
	p.Reusable = false
	i := b.start + 2
	for more := b.Is(b.start+1, "TABLE", "TABLES"); more; i++ {
		lock, next := b.tableLockAt(i)
		if next == i {
			break
		}
		p.LockList.Tables = append(p.LockList.Tables, lock)
		i = next
		more = b.Is(i, ",")
		if !more && b.readWaitClause(i) {
			return nil
		}
	}
	return wire.Errorf(wire.CodeSyntax, "You have an error in your SQL syntax; LOCK TABLES takes a list of tables, each with READ or WRITE")
}

// tableLockAt reads the entry at token i, and returns the token after it, or i if there is none.
func (b *builder) tableLockAt(i int) (lock TableLock, next int) {
	t := b.TableAt(i)
	if t == nil {
		return lock, i
	}
	lock = TableLock{Rule: b.rule(t), Quoted: string(b.Text(t.Span)), Label: b.folded(t.Name)}
	next = b.skip(t.To, "AS")
	if b.At(next).Kind.IsName() && !b.Is(next, "READ", "WRITE", "LOW_PRIORITY") {
		lock.Label = b.folded(b.Name(next))
		next++
	}
	for _, mode := range []string{"READ LOCAL", "READ", "WRITE CONCURRENT", "WRITE", "LOW_PRIORITY WRITE"} {
		if words := strings.Fields(mode); b.Phrase(next, words...) {
			lock.Mode = mode
			return lock, next + len(words)
		}
	}
	return lock, i
}

// readWaitClause reports whether the statement ends at token i, perhaps with a limit on its wait.
func (b *builder) readWaitClause(i int) bool {
	list := &b.plan.LockList
	seconds, isNumber := scan.ParseUint(b.At(i + 1).In(b.SQL))
	switch remaining := len(b.Tokens) - i; {
	case remaining == 0:
		return true
	case remaining == 2 && b.Is(i, "WAIT") && isNumber:
		const year = 365 * 24 * 60 * 60
		list.MaxWait = time.Duration(min(seconds, year)) * time.Second
	case remaining != 1 || !b.Is(i, "NOWAIT"):
		return false
	}
	list.WaitClause = " " + string(b.Text(b.rest(i)))
	return true
}
