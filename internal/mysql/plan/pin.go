package plan

// A PinReason is a kind of session state that cannot be moved to another connection. A client that has such state is
// pinned: it keeps its connection between statements.
type PinReason string

// The reasons for pinning.
const (
	UserVariable   PinReason = "user variable"
	TemporaryTable PinReason = "temporary table"
	NamedLock      PinReason = "named lock"
	TableLocks     PinReason = "LOCK TABLES"
	ReadLock       PinReason = "read lock"
	Prepared       PinReason = "PREPARE"
	Handler        PinReason = "HANDLER"
	Role           PinReason = "role"
	Cursor         PinReason = "cursor"
	// NextIsolation lasts until a transaction ends.
	NextIsolation PinReason = "variable of the next transaction"
	// The last three end only with the session.
	Sequence      PinReason = "sequence"
	StoredProgram PinReason = "stored program"
	OtherState    PinReason = "session state"
)

// PinReasons lists every Reason.
var PinReasons = []PinReason{UserVariable, TemporaryTable, NamedLock, TableLocks, ReadLock, Prepared, Handler, Role, Cursor, NextIsolation, Sequence, StoredProgram, OtherState}

// A Pin is one piece of state that pins a client, such as one user variable.
type Pin struct {
	Reason PinReason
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
