// Package syntax finds the structure of SELECT, INSERT, UPDATE and DELETE.
//
// Every node is a span of the client's own tokens, so a rewrite can splice
// into that text: printing a tree would respell expressions, and so change
// the labels of result columns. Nothing is checked that the server will check.
package syntax

import (
	"cmp"
	"slices"
)

// A Span is the tokens from From up to, and not including, To.
type Span struct{ From, To int }

func (s Span) Empty() bool { return s.From >= s.To }

func (s Span) Contains(inner Span) bool { return s.From <= inner.From && inner.To <= s.To }

// A Statement has one of Query, Insert and Change.
type Statement struct {
	*Source
	Query  *Query
	Insert *Insert
	Change *Change
	// Tables and Columns list every reference, at any depth. Common table expressions are not tables.
	Tables  []*Table
	Columns []*Expr
	// Blocks lists every SELECT, and Calls every call of a function, at any depth.
	Blocks []*Query
	Calls  []*Expr
}

// A Query is one SELECT block, or, if it has Parts, a parenthesised query or a set operation.
type Query struct {
	Span
	With  []CTE
	Parts []*Query
	// BareOperand is set for a block that is a part of a set operation, without parentheses of its own.
	BareOperand bool

	Distinct bool
	Options  Span // SQL_NO_CACHE and the like
	Items    []Item
	From     *From
	Where    *Expr
	GroupBy  []Order
	Having   *Expr

	OrderBy []Order
	Limit   *Limit
	Lock    Span // FOR UPDATE and the like
	// Unusual marks ROLLUP, WINDOW, INTO and FETCH, whose effect is not described here.
	Unusual bool
}

// A CTE is one definition in a WITH clause.
type CTE struct {
	Name  string
	Query *Query
}

// An Item is one expression of a select list.
type Item struct {
	Span
	Expr    *Expr
	Alias   string
	Aliased bool
}

// An Order is one key of ORDER BY or GROUP BY.
type Order struct {
	Span
	Expr       *Expr
	Descending bool
}

// A Limit holds the tokens of LIMIT. Offset may be empty.
type Limit struct {
	Span
	Count, Offset Span
}

// JoinKind says which side of a join may be filled with NULLs.
type JoinKind uint8

const (
	InnerJoin JoinKind = iota
	LeftJoin
	RightJoin
)

// A From is a table, a join of Left and Right, or else a derived table, a CTE or JSON_TABLE.
type From struct {
	Span
	Table *Table

	Left, Right *From
	Join        JoinKind
	On          *Expr
	Using       []string
	Natural     bool
	joins       int // this one and those within

	Derived *Query
	// Shows is Derived, or the query of a CTE, if its select list names the columns. Otherwise it is nil.
	Shows *Query
	Alias string // of what is neither a table nor a join
}

// NamesTable reports whether f has a stored table outside its derived tables. f may be nil.
func (f *From) NamesTable() bool {
	return f != nil && (f.Table != nil || f.Left.NamesTable() || f.Right.NamesTable())
}

// A Table is a reference to a stored table.
type Table struct {
	Span                // with its alias and hints
	NameSpan       Span // [database .] name
	Database, Name string
	Alias          string // empty without one
	Hints          Span   // USE INDEX and the like
	Partitioned    bool   // has a PARTITION clause
}

// Label is the name by which the statement refers to the table.
func (t *Table) Label() string { return cmp.Or(t.Alias, t.Name) }

// An Insert is INSERT or REPLACE. It has Rows or a Query; INSERT ... SET is one row.
type Insert struct {
	Replace, Ignore bool
	Table           *Table
	Columns         []string // nil without a list
	Rows            [][]Span // the values of each row
	Exprs           []*Expr  // the values of Rows that are more than one literal
	Query           *Query
	Body            Span // VALUES ..., SET ... or the query
	OnDuplicate     []Assignment
	Returning       []Item
}

type Assignment struct{ Column, Value *Expr }

// A Change is UPDATE or DELETE.
type Change struct {
	Delete, Ignore bool
	Targets        []string // the tables that a multi-table DELETE names
	From           *From
	Set            []Assignment
	Where          *Expr
	OrderBy        []Order
	Limit          *Limit
	Returning      []Item
}

type ExprKind uint8

// Arithmetic, lists in parentheses and rare predicates are all Operation, with their operands in no particular shape.
const (
	Operation ExprKind = iota
	Literal            // a value or parameter, perhaps with a sign or introducer; NULL, TRUE or FALSE
	Column             // Qualifier and Name
	Star               // Qualifier
	Variable
	Call     // Name in capitals, and Args
	Subquery // Query
	And
	Or
	Compare // Name is the operator
	In      // the first of Args, in the others or in one Subquery
	Between
	IsNull
	Exists // of one Subquery
)

// An Expr is an expression. Parentheses around it are part of its span only.
type Expr struct {
	Span
	Kind      ExprKind
	Negated   bool // NOT IN, NOT BETWEEN, IS NOT NULL
	OfQuery   bool // IN of a Subquery's rows, and not of a list
	Distinct  bool // in a call
	Window    bool // a call with OVER
	Name      string
	Qualifier string // the table of a column
	Database  string // of a column or a stored function
	Args      []*Expr
	Query     *Query
}

// Has reports whether e, or a part of it outside subqueries, matches. e may be nil.
func (e *Expr) Has(matches func(*Expr) bool) bool {
	return e != nil && (matches(e) || slices.ContainsFunc(e.Args, func(arg *Expr) bool { return arg.Has(matches) }))
}

// All yields e and its parts outside subqueries.
func (e *Expr) All(yield func(*Expr) bool) { e.Has(func(part *Expr) bool { return !yield(part) }) }

// Conjuncts returns the conditions that must all hold for e to hold.
func (e *Expr) Conjuncts() (all []*Expr) {
	if e == nil {
		return nil
	}
	if e.Kind != And {
		return []*Expr{e}
	}
	for _, arg := range e.Args {
		all = append(all, arg.Conjuncts()...)
	}
	return all
}
