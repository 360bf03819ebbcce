// Package plan decides what a statement needs: where it goes, what it does to
// its session, and whether it can be merged with others. It knows no network.
package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
)

// Kind says which part of the proxy runs a statement.
type Kind uint8

// The kinds of statement.
const (
	Pass            Kind = iota // to one server
	Begin                       // BEGIN or START TRANSACTION
	End                         // COMMIT or ROLLBACK
	Autocommit                  // SET autocommit = Operand, alone
	NextTransaction             // SET TRANSACTION
	Warnings                    // SHOW WARNINGS or SHOW ERRORS
	Kill
	FanOut // DDL for several shards or nodes
	Explain
	Admin      // for the proxy itself
	LockShards // LOCK TABLES with a table that has a rule
)

// A Plan serves every statement of one shape. It never changes.
type Plan struct {
	Kind Kind
	Traits
	// Reusable is false if the plan depends on the values in its statement.
	Reusable bool
	// Size is about the bytes that it holds.
	Size int
	// Rewrite is nil if the statement goes as it was written.
	Rewrite *Template
	// Sharded is nil unless the statement reads or writes a table with a rule.
	Sharded *ShardRoute
	// Lookup is nil if the statement cannot be merged.
	Lookup *Lookup
	// Unmerged says why Lookup is nil.
	Unmerged Merging
	// Setup is nil unless the statement's answer and effect can be remembered.
	Setup *Setup
	// Wraps has the digests of the statements inside PREPARE, EXECUTE IMMEDIATE, ANALYZE or SET STATEMENT.
	Wraps [][]byte

	Transaction      Transaction // of Begin, End and NextTransaction
	Operand          Operand     // of Autocommit and Kill
	KillsQuery       bool        // and not the connection
	Listing          Listing     // of Warnings
	DDL              []DDL       // of FanOut
	SavepointCommand Savepoint   // of a statement on one
	// ShowsModels is set if its rows name models, in place of logical tables.
	ShowsModels bool
	Explained   *Plan

	offset Operand // of a query whose FOUND_ROWS() can be worked out from it
}

// Traits are what a statement does besides answering.
type Traits struct {
	// Reads is set if it changes no data.
	Reads bool
	// AnyServer is set for a query that a replica could answer.
	AnyServer bool
	// UsesTables is set if it can start a transaction.
	UsesTables bool
	// Savepoint is set if it sets, releases or returns to one.
	Savepoint bool
	// Commits is set if it ends the open transaction.
	Commits bool
	// Variables are the session's system variables that it sets.
	Variables []string
	// Pins and Unpins are the state that it makes and ends. Unpins come first.
	Pins, Unpins []Pin
	// Locks are the names that it gives to GET_LOCK. LocksChange is also set by releases.
	Locks       []Operand
	LocksChange bool
	// Renames is set if it may give a temporary table another name.
	Renames bool
	// Program is the effect of the stored programs that it may run.
	Program schema.Effect
	// Calls is set if it may return several results, or OUT parameters.
	Calls bool
	// Tracked is set if the server is expected to report that the session changed.
	Tracked bool

	ChangesDatabase bool // the current one
	ChangesSchema   bool
	ChangesServer   bool // in a way that only new connections see

	// UserVariables are those that it names, as it spells them.
	UserVariables []string
	ReadsInsertID bool
	insertID      insertID
	// CountsRows is set if FOUND_ROWS() may differ from the number of rows sent.
	CountsRows bool
	// Diagnostic is set if it leaves the warnings as they are.
	Diagnostic bool
	shows      bool
	// ReadsDiagnostics is set if it must follow the last statement on the same connection.
	ReadsDiagnostics bool
	// LocalFile is set for LOAD DATA LOCAL.
	LocalFile bool
}

// Writes reports whether the statement may change what is replicated.
func (t *Traits) Writes() bool {
	return !t.Reads && ((t.UsesTables || t.Commits) && !t.Savepoint || t.IsXA())
}

// IsXA reports whether it is a step of the client's own XA transaction.
func (t *Traits) IsXA() bool { return slices.Contains(t.Pins, Pin{OtherState, "XA"}) }

// MayCommit reports whether the statement could commit the open transaction.
func (p *Plan) MayCommit() bool {
	return p.Kind == End && !p.Transaction.Rollback || p.Kind == Begin || p.Kind == Autocommit || p.Commits || p.Program >= schema.Commits || p.IsXA() ||
		slices.Contains(p.Variables, "autocommit") || slices.Contains(p.Pins, Pin{Reason: TableLocks}) || slices.Contains(p.Unpins, Pin{Reason: TableLocks})
}

// IsUse reports whether the statement is USE.
func (t *Traits) IsUse() bool { return t.ChangesDatabase && t.Reads }

// ClearsWarnings reports whether a run without warnings drops the earlier ones. MariaDB does so only if it opens a table.
func (t *Traits) ClearsWarnings(mariaDB bool) bool {
	return !t.Diagnostic && (!mariaDB || t.shows || t.UsesTables && !t.Savepoint)
}

// A Catalog describes what is on the servers.
type Catalog interface {
	// Known returns an unsharded table if it is known without waiting.
	Known(database, name string) *schema.Table
	// Table waits for an unsharded table, and returns nil if it is missing.
	Table(database, name string) (*schema.Table, error)
	// Sharded describes a rule's model, or returns nil if that is missing.
	Sharded(rule *shard.Rule) (*schema.Table, error)
	// Programs returns nil if they cannot be read.
	Programs(database string) (*schema.Programs, error)
}

// A Scope is all that a plan depends on besides its statement.
type Scope struct {
	Layout   *shard.Layout
	Catalog  Catalog
	Database string
	// Work runs fn, which may be long and touches no catalog.
	Work func(fn func())
}
