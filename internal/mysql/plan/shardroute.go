package plan

import (
	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A ShardRoute holds the ways to run a statement on tables with rules. Which one
// fits depends on the shards that each run's values leave. The templates, and
// the plan's Rewrite, take a name for each of Refs.
type ShardRoute struct {
	Refs []*Ref
	// ExactKey is valid if the only table's key is compared with this alone.
	ExactKey Operand
	// Driving is a ref whose shards, with those of the same number, each answer their own part. It is -1 if none does.
	Driving int
	// Scatter is nil unless a query's answer can be put together from such parts.
	Scatter *Scatter
	// WhyGathered says why Scatter is nil.
	WhyGathered string
	// Gather is the statement for tables that were brought to one server. Ungatherable says why it is nil.
	Gather       *Template
	Ungatherable string
	// DefaultNodeOnly is set if it must run on the default node, for its state or its stored functions.
	DefaultNodeOnly bool
	// ReadsClock is set if it may read the time, and Volatile if two runs can differ anyway.
	ReadsClock, Volatile bool

	// Either is set for a write to a table with a rule.
	Insert *Insert
	Change *Change

	lists []*keyList
}

// A Ref is one mention of a stored table.
type Ref struct {
	Database, Name, Label string
	Rule                  *shard.Rule   // nil if it has none
	Key                   *shard.Key    // nil for a copy too
	Table                 *schema.Table // nil for an unsharded one that the proxy cannot see

	// Filters hold for every row of it that the statement needs. Each starts with AND.
	Filters  *Template
	Filtered bool
	Links    []Link
	// Columns are those that the statement may read, and Indexed those that it joins by.
	Columns, Indexed []*schema.Column
	Lock             *Template
	InCTE            bool
	// Written is set for what an UPDATE, DELETE or INSERT may change.
	Written bool

	syntax *syntax.Table
	prune  []*test
}

// A Link says that a row is needed only if its Column equals OtherColumn in a row of another ref.
type Link struct {
	Column, OtherColumn *schema.Column
	Other               int
	// Alike is set if both are keys of tables that are sharded alike.
	Alike bool
}

// Quoted is an unsharded table's name.
func (r *Ref) Quoted() string { return scan.QuoteName(r.Database) + "." + scan.QuoteName(r.Name) }

// Returns reports whether a write has RETURNING.
func (s *ShardRoute) Returns() bool {
	return s.Insert != nil && s.Insert.Returns || s.Change != nil && s.Change.returns
}
