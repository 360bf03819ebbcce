package plan

import (
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A ShardRoute holds the ways to run a statement on tables with rules. Which way fits depends on the shards that
// remain after Prune has seen a run's values:
//
//   - If each table needs one shard, and all are on one node, the plan's Rewrite runs there.
//   - If Driving is a ref, each of its shards can run its own part, and Scatter puts a query's parts together.
//   - Counted and SubqueriesFirst split a query into simpler ones, each of which is planned by itself.
//   - Otherwise the needed rows are brought to one server, which runs Gather. If the shards can first group or limit
//     those rows, by Reductions, it runs Reduced.
//
// These templates take a name for each of Refs.
type ShardRoute struct {
	Refs      []*Ref
	ExactKey  Operand // valid if there is one table, and its key must equal this constant
	lists     []*keyList
	ValueList *ValueList

	// Driving is a ref whose rows join only rows of copies, or of shards with the same number. It is -1 if none does.
	Driving     int
	Scatter     *Scatter
	WhyGathered string // why Scatter is nil
	Gather      *Template
	Reduced     *Template // nil without Reductions
	Reductions  []*Reduction
	Prefix      *Prefix

	Counted         *Counted
	SubqueriesFirst *SubqueriesFirst
	// SkipLocked is set for a query that takes the first few rows that no other transaction has locked.
	SkipLocked   *SkipLocked
	Ungatherable string // the feature that makes Gather nil

	DefaultNodeOnly bool // the statement must run on the default node, for its session state or its stored functions
	ReadsClock      bool // it may read the time
	TestsNullID     bool // its WHERE asks if a generated id IS NULL
	ExaminesJSON    bool // it may tell the types inside a JSON value apart
	Volatile        bool // two runs can differ even at the same time

	// Writes is set for INSERT, UPDATE and DELETE.
	Writes bool
	// One of these is set for a write to a table with a rule.
	Insert *Insert
	Change *Change
}

// A Ref is one mention of a stored table. A self-join has two.
type Ref struct {
	Database, Name string
	Label          string        // its alias, or else its name
	Rule           *shard.Rule   // nil if the table has none
	Key            *shard.Key    // nil unless the table is sharded
	Table          *schema.Table // nil for a table without a rule that the proxy cannot see
	Written        bool          // an INSERT, UPDATE or DELETE may change it
	InCTE          bool
	InOutermost    bool // it is in the FROM of the outermost block
	syntax         *syntax.Table

	// Every row that the statement needs meets all of these.
	Filters       *Template // conditions on this table alone, each of which starts with AND
	Filtered      bool      // Filters is not empty
	filterSpans   []syntax.Span
	Links         []Link
	keyConditions []*keyCondition
	fixed         []*schema.Column // the integer columns that the statement's own WHERE makes equal to a constant

	// A gather uses these to read the rows and to store them.
	Columns []*schema.Column // those that the statement may read
	Named   []*schema.Column // those of them that it may name
	Starred bool             // it reads every visible column, with * or a natural join
	Indexed []*schema.Column // those that it joins by
	Lock    *Template        // FOR UPDATE or the like; it may be empty

	Locked, LockedForUpdate bool // Lock is not empty, and it is exclusive
}

// A Link says that a row is needed only if its Column equals OtherColumn in a row of another ref.
type Link struct {
	Column, OtherColumn *schema.Column
	Other               int
	// Alike is set if both columns are the keys of tables that are sharded alike.
	Alike bool
}

func (r *Ref) isKey(column *schema.Column) bool { return r.Key != nil && r.Key.Column == column }

// Quoted is the table's logical name, with its database.
func (r *Ref) Quoted() string { return scan.QuoteName(r.Database) + "." + scan.QuoteName(r.Name) }

// NamesOneRow reports whether the statement gives the whole primary key of its one table. If it returns or changes any
// row, it has then found all that it looks for.
func (s *ShardRoute) NamesOneRow() bool {
	isPlain := s.Change != nil || s.Scatter != nil && !s.Scatter.Regroups
	if len(s.Refs) != 1 || s.Refs[0].Key == nil || !isPlain {
		return false
	}
	identity := s.Refs[0].Table.Identity()
	isFree := func(column *schema.Column) bool { return !slices.Contains(s.Refs[0].fixed, column) }
	return identity != nil && !slices.ContainsFunc(identity, isFree)
}

func (s *ShardRoute) Returns() bool {
	return s.Insert != nil && s.Insert.Returns || s.Change != nil && s.Change.returns
}

// Tiers is a set of the ways in which statements were run, as EXPLAIN ROUTE names them.
type Tiers uint8

// Each of these is a set with one member.
const (
	Unsharded Tiers = 1 << iota
	OneShard
	EachShard
	Combined // This one is named "merge", after the merge sort.
	Gathered
	FannedOut
)

func (t Tiers) Names() []string {
	names := []string{}
	for i, name := range []string{"unsharded", "one shard", "each shard", "merge", "gather", "fan-out"} {
		if t&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}
