package plan

// A Reason is a kind of session state that cannot be moved to another connection. A client that has such state is
// pinned: it keeps its connection between statements.
type Reason string

// The reasons for pinning.
const (
	UserVariable   Reason = "user variable"
	TemporaryTable Reason = "temporary table"
	NamedLock      Reason = "named lock"
	TableLocks     Reason = "LOCK TABLES"
	ReadLock       Reason = "read lock"
	Prepared       Reason = "PREPARE"
	Handler        Reason = "HANDLER"
	Role           Reason = "role"
	Cursor         Reason = "cursor"
	// NextIsolation lasts until a transaction ends.
	NextIsolation Reason = "variable of the next transaction"
	// The last three end only with the session.
	Sequence      Reason = "sequence"
	StoredProgram Reason = "stored program"
	OtherState    Reason = "session state"
)

// Reasons lists every Reason.
var Reasons = []Reason{UserVariable, TemporaryTable, NamedLock, TableLocks, ReadLock, Prepared, Handler, Role, Cursor, NextIsolation, Sequence, StoredProgram, OtherState}

// A Pin is one piece of state that pins a client, such as one user variable.
type Pin struct {
	Reason Reason
	Name   string
}

// SurvivesError reports whether a statement that fails may still have made the state.
func (p Pin) SurvivesError() bool {
	return p.Reason == UserVariable || p.Reason == Sequence || p.Reason == StoredProgram
}

func (p Pin) String() string {
	if p.Name == "" {
		return string(p.Reason)
	}
	return string(p.Reason) + " " + p.Name
}
