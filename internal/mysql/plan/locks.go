package plan

import (
	"cmp"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// ShareLock is the clause by which a query locks what a write would, if that read the same rows.
const ShareLock = " LOCK IN SHARE MODE"

// locksAt reports whether a clause that makes a query lock its rows starts at token i.
func (b *builder) locksAt(i int) bool {
	return b.Is(i, "FOR") && b.Is(i+1, "UPDATE", "SHARE") || b.Phrase(i, "LOCK", "IN")
}

// findReadKind says how the statement reads rows: by locking them, from a snapshot, or both.
func (b *builder) findReadKind() {
	p := b.plan
	for i := b.start; i < len(b.Tokens) && b.isDML; i++ {
		p.LocksRows = p.LocksRows || b.locksAt(i)
	}
	locksAll := p.LocksRows && b.tree != nil && !slices.ContainsFunc(b.tree.Blocks, lacksLock)
	namesData := slices.ContainsFunc(b.tables, func(t *syntax.Table) bool { return !b.isLocal(t) })
	// A stored program may run any query.
	p.ReadsSnapshot = b.isQuery && namesData && !locksAll || p.MultiResult || b.callsFunction
}

// lacksLock reports whether a block reads a table without locking it. A locking clause covers only its own block.
func lacksLock(block *syntax.Query) bool { return block.From.NamesTable() && block.Lock.Empty() }

// WithShareLocks returns a query that locks every row that it reads. It returns any other text as it is.
func WithShareLocks(sql string, mode scan.Mode) string {
	source, err := syntax.Tokenize([]byte(sql), mode)
	if err != nil {
		return sql
	}
	tree, err := syntax.Parse(source, 0)
	if err != nil {
		return sql
	}
	type insertion struct {
		at   int32
		text string
	}
	var insertions []insertion
	for _, block := range tree.Blocks {
		end := source.At(block.To - 1).End
		switch {
		case !lacksLock(block):
		case block.BareOperand: // Without parentheses, the clause is an error or belongs to the whole.
			insertions = append(insertions, insertion{source.At(block.Span.From).Start, "("}, insertion{end, ShareLock + ")"})
		default:
			insertions = append(insertions, insertion{end, ShareLock})
		}
	}
	slices.SortStableFunc(insertions, func(a, b insertion) int { return cmp.Compare(a.at, b.at) })
	var locking []byte
	copied := int32(0)
	for _, one := range insertions {
		locking = append(locking, sql[copied:one.at]...)
		locking = append(locking, one.text...)
		copied = one.at
	}
	return string(locking) + sql[copied:]
}

// applyLock gives a query's locking clause to the refs that it covers: those of its FROM, unless it names others with
// OF or they have a clause of their own.
func (a *analysis) applyLock(q *syntax.Query) {
	of := a.findIn(q.Lock, "OF")
	rest := a.findIn(tokens(of, q.Lock.To), "NOWAIT", "SKIP")
	// The clause is for reading one table, so it leaves out OF.
	lock := newTemplate(" ").add(a.part(tokens(q.Lock.From, of))).text(" ").add(a.part(tokens(rest, q.Lock.To)))
	for _, ref := range a.route.Refs {
		covered := q.Parts != nil && q.Contains(ref.syntax.Span) || q.From != nil && q.From.Contains(ref.syntax.Span)
		named := of == q.Lock.To
		for i := of + 1; i < rest; i++ {
			named = named || a.folded(a.Name(i)) == a.folded(ref.Label)
		}
		if covered && named && !ref.Locked {
			ref.Lock = lock
			ref.Locked = true
			ref.LockedForUpdate = a.Is(q.Lock.From+1, "UPDATE")
		}
	}
}

// A SkipLocked is a query with LIMIT and SKIP LOCKED, taken apart so that the rows of its first table can be
// locked one by one. Its templates have logical names, and each begins with a space, except Select.
type SkipLocked struct {
	Select *Template // up to the end of the select list
	// From is as the client wrote it. FromByKey reads the first table through the key that tells its rows apart.
	From, FromByKey *Template
	Where           *Template // always there, so that AND can follow
	OrderBy         *Template
	Limit, Lock     *Template
	Count, Offset   Operand
}

func (a *analysis) planSkipLocked(q *syntax.Query) {
	first := a.route.Refs[0]
	skips := !q.Lock.Empty() && a.Phrase(q.Lock.To-2, "SKIP", "LOCKED")
	if !skips || q.Limit == nil || q.From == nil || q.With != nil || q.Unusual || a.has("SQL_CALC_FOUND_ROWS") {
		return
	}
	groups := q.Distinct || q.GroupBy != nil || q.Having != nil || slices.ContainsFunc(itemExprs(q.Items), hasAggregate)
	readsSession := a.route.DefaultNodeOnly || a.plan.UserVariables != nil
	if groups || readsSession || first.Key == nil || !first.Locked || first.Table.Identity() == nil || !slices.Contains(a.preserved(q.From), 0) {
		return
	}
	clause := func(words string, s syntax.Span) *Template { return newTemplate(" " + words).add(a.part(s)) }
	table := first.syntax
	beforeHints := table.To
	if !table.Hints.Empty() {
		beforeHints = table.Hints.From
	}
	plan := &SkipLocked{
		Select:    a.part(tokens(0, q.Items[len(q.Items)-1].To)),
		From:      clause("FROM ", q.From.Span),
		FromByKey: clause("FROM ", tokens(q.From.From, beforeHints)),
		Where:     newTemplate(" WHERE TRUE"),
		OrderBy:   &Template{},
		Limit:     clause("", q.Limit.Span),
		Lock:      clause("", q.Lock),
		Count:     a.operand(q.Limit.Count),
		Offset:    a.operand(q.Limit.Offset),
	}
	plan.FromByKey.text(" FORCE INDEX (" + scan.QuoteName(first.Table.IdentityIndex().Name) + ") ").add(a.part(tokens(table.To, q.From.To)))
	if q.OrderBy != nil {
		plan.OrderBy = clause("ORDER BY ", tokens(q.OrderBy[0].From, q.OrderBy[len(q.OrderBy)-1].To))
	}
	if q.Where != nil {
		plan.Where = clause("WHERE (", q.Where.Span).text(")")
	}
	a.route.SkipLocked = plan
}
