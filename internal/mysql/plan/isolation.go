package plan

import (
	"slices"
	"strings"
)

// An Isolation is a transaction's isolation level, or 0 if none is given.
type Isolation uint8

// The levels, from the weakest to the strongest.
const (
	ReadUncommitted Isolation = iota + 1
	ReadCommitted
	RepeatableRead
	Serializable
)

var isolationNames = []string{"", "READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"}

// ParseIsolation reads the value of the variable transaction_isolation.
func ParseIsolation(value string) Isolation {
	return Isolation(max(slices.Index(isolationNames, strings.ReplaceAll(value, "-", " ")), 0))
}

// String returns the level as SET TRANSACTION takes it.
func (i Isolation) String() string { return isolationNames[i] }

// SetSQL returns the statement that gives the level to the next transaction.
func (i Isolation) SetSQL() string { return "SET TRANSACTION ISOLATION LEVEL " + i.String() }

// isolationAt reads ISOLATION LEVEL and a level's name at token i, and returns the token after them. Otherwise it returns 0.
func (b *builder) isolationAt(i int) (level Isolation, next int) {
	for level := ReadUncommitted; level <= Serializable; level++ {
		words := strings.Fields("ISOLATION LEVEL " + level.String())
		if b.Phrase(i, words...) {
			return level, i + len(words)
		}
	}
	return 0, i
}
