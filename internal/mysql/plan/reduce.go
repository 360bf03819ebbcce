package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// A Reduction has the shards group or limit the rows of one block before a gather, so that far fewer of them travel.
//
// The gathered tables keep their own columns, and so the block's expressions keep their text and their types. Where the
// shards group, each sends one real row of each group, on which the block's GROUP BY has the same value as on the
// others. Beside that row are the group's totals, and the block's aggregates are rewritten to add those up.
//
// If each shard can run the block's joins and conditions, it does, and the gather skips them. Otherwise one table is
// reduced alone, and its rows are also grouped by every column that the other conditions read.
type Reduction struct {
	// Each shard of Driving runs one query, which reads the tables of Covers.
	Driving int
	Covers  []int
	// The query selects the columns of Kept, and then Totals. Those are stored with the first of Kept, which is Driving.
	Kept   []KeptTable
	Totals []Total
	// From ends in a condition, so that AND can follow. Rest comes after that, and then the LIMIT.
	From, Rest    *Template
	Count, Offset Operand
	// OneRow is set if any one row of a shard is enough.
	OneRow bool
}

// RowNumber is the column that tells which rows of several kept tables came from one row of a shard's query.
const RowNumber = "carpool_row"

// A KeptTable is one that the rewritten block still reads.
type KeptTable struct {
	Ref     int
	Columns []*schema.Column
}

// A reducer plans the Reduction of one block. Its methods report false if that could change the block's result.
type reducer struct {
	*selectList
	reduction *Reduction // what it makes
	// alone is set if the shards read only the driving table, and the gather does the joins.
	alone bool
	// complete is set if each group lies in one shard.
	complete bool
	// countsAddUp is set if the shards can count the distinct values.
	countsAddUp bool

	keys       []*syntax.Expr   // the shards group by these
	exactKeys  []*schema.Column // and by these columns of the driving table, byte for byte
	totalled   []syntax.Span    // the arguments that the gather no longer evaluates
	totalNames map[any]string   // by the identity of the function and its argument
	rewrites   []lateEdit
}

// A lateEdit is one that must wait until every shard's query has been made.
type lateEdit struct {
	at   syntax.Span
	with *Template
}

// planReductions returns the reducers of the blocks that have a Reduction, and plans any Prefix.
func (a *analysis) planReductions() (reduced []*reducer) {
	labels := a.labels
	a.labels = nil // The copy of an item must not get the item's alias.
	defer func() { a.labels = labels }()
	for _, q := range a.tree.Blocks {
		here := a.blocks[q]
		if here == nil || len(here.refs) == 0 || a.isCovered(here.refs[0]) {
			continue
		}
		hasNamedWindow := a.findIn(q.Span, "WINDOW") < q.To // The parser does not keep its expressions.
		if a.aggregatesOuter || hasNamedWindow || !a.isPortable(q.Span) {
			continue
		}
		list := a.selectListOf(q)
		r := list.reduceWhole()
		if r == nil && here == a.top {
			a.planPrefix(q)
		}
		if r == nil {
			r = list.reduceOneTable()
		}
		if r != nil {
			reduced = append(reduced, r)
			a.route.Reductions = append(a.route.Reductions, r.reduction)
		}
	}
	return reduced
}

func (a *analysis) isCovered(ref int) bool {
	return slices.ContainsFunc(a.route.Reductions, func(r *Reduction) bool { return slices.Contains(r.Covers, ref) })
}

// rewriteReduced makes the statement that runs on reduced rows.
func (a *analysis) rewriteReduced(reduced []*reducer) {
	if reduced == nil {
		return
	}
	for _, r := range reduced {
		for _, one := range r.rewrites {
			a.replace(one.at, one.with)
		}
		a.keepLabels(r.q.Items)
	}
	a.keepLabels(a.resultItems())
	a.route.Reduced = a.whole()
}

func (s *selectList) newReducer(driving int, alone bool) *reducer {
	return &reducer{selectList: s, alone: alone, reduction: &Reduction{Driving: driving, Rest: &Template{}}, totalNames: map[any]string{}}
}

// reduceWhole returns nil unless each shard can run the block's joins and conditions.
func (s *selectList) reduceWhole() *reducer {
	source := s.sourceSpan()
	driving := s.drivingRef(s.q.From, source)
	if driving < 0 || s.here.derived != nil || s.here.sharesColumns || !s.standsAlone(source) || s.readsCTEWithin(source) {
		return nil
	}
	r := s.newReducer(driving, false)
	r.reduction.Covers = s.refsWithin(source)
	// The shard's query has one locking clause, which would not cover its subqueries.
	isLocked := func(i int) bool { return s.route.Refs[i].Locked || s.route.Writes }
	if len(r.reduction.Covers) > 1 && slices.ContainsFunc(r.reduction.Covers, isLocked) {
		return nil
	}
	if planned := r.planFirstRows() || r.planGroups(); !planned {
		return nil
	}
	r.reduction.From = newTemplate(" FROM ").add(s.part(s.q.From.Span)).text(" WHERE TRUE")
	if s.q.Where != nil {
		r.reduction.From.text(" AND (").add(s.part(s.q.Where.Span)).text(")")
	}
	r.keepTables(append(r.totalled, source))
	if s.hasStar && !s.isExists() && (len(s.here.refs) > 1 || r.reduction.Totals != nil) {
		return nil // The star would show the added columns.
	}
	r.rewrites = append(r.rewrites, lateEdit{source, r.joinOfKept()})
	return r
}

// standsAlone reports whether a span of the block reads no column of a block around it.
func (s *selectList) standsAlone(span syntax.Span) bool {
	if s.here == s.top {
		return true
	}
	inside := s.refsWithin(span)
	return !slices.ContainsFunc(s.columnsWithin(span), func(e *syntax.Expr) bool { return !s.usesOnly(e, inside...) })
}

// readsCTEWithin reports whether a subquery in a span names a CTE, which another statement would take for a table.
func (a *analysis) readsCTEWithin(span syntax.Span) bool {
	for q, here := range a.blocks {
		if here.readsCTE && span.Contains(q.Span) {
			return true
		}
	}
	return false
}

func (a *analysis) columnsWithin(span syntax.Span) (columns []*syntax.Expr) {
	for e := range a.columns {
		if e.Kind == syntax.Column && span.Contains(e.Span) {
			columns = append(columns, e)
		}
	}
	return columns
}

func (s *selectList) isExists() bool {
	return s.here.tested != nil && s.here.tested.Kind == syntax.Exists
}

// reduceOneTable groups the first table whose rows that would make fewer. It returns nil if there is none.
func (s *selectList) reduceOneTable() *reducer {
	for _, i := range s.here.refs {
		ref := s.route.Refs[i]
		isPrefix := s.route.Prefix != nil && s.route.Prefix.Ref == i
		if ref.Key == nil || isPrefix || ref.Starred && !s.isExists() || s.hasNaturalJoin(s.q.From) {
			continue
		}
		r := s.newReducer(i, true)
		if !r.addExactKeys(s.sourceSpan(), ref.filterSpans) || !r.planGroups() || r.groupsByIdentity() {
			continue
		}
		r.reduction.Covers = []int{i}
		r.reduction.From = newTemplate(" FROM ").name(i).text(" AS " + scan.QuoteName(ref.Label) + " WHERE TRUE").add(ref.Filters)
		r.keepTables(r.totalled)
		return r
	}
	return nil
}

func (s *selectList) hasNaturalJoin(f *syntax.From) bool {
	return f != nil && (f.Natural || s.hasNaturalJoin(f.Left) || s.hasNaturalJoin(f.Right))
}

func (r *reducer) driving() *Ref { return r.route.Refs[r.reduction.Driving] }

// groupsByIdentity reports whether each group of the shards would have one row.
func (r *reducer) groupsByIdentity() bool {
	isNoKey := func(c *schema.Column) bool {
		isColumn := func(e *syntax.Expr) bool { return r.columns[e] == columnRef{r.reduction.Driving, c} }
		return !slices.Contains(r.exactKeys, c) && !slices.ContainsFunc(r.keys, isColumn)
	}
	return slices.ContainsFunc(r.driving().Table.Unique, func(index schema.Index) bool { return !slices.ContainsFunc(index.Columns, isNoKey) })
}

// mentioned returns the columns of a ref that a span may name outside the skipped ones. It goes by the names, so that it also
// finds those in USING and in subqueries.
func (a *analysis) mentioned(ref *Ref, span syntax.Span, skipped []syntax.Span) []*schema.Column {
	skipTo := map[int]int{}
	for _, s := range skipped {
		skipTo[s.From] = max(skipTo[s.From], s.To)
	}
	names := map[string]bool{}
	for i := span.From; i < span.To; i++ {
		if skipTo[i] > i {
			i = skipTo[i] - 1
			continue
		}
		ofOtherTable := a.Is(i-1, ".") && !strings.EqualFold(a.Name(i-2), ref.Label)
		if a.At(i).Kind.IsName() && !ofOtherTable {
			names[strings.ToLower(a.Name(i))] = true
		}
	}
	// A name that is not ASCII may be spelled in another character set.
	return slices.DeleteFunc(slices.Clone(ref.Named), func(c *schema.Column) bool { return !names[strings.ToLower(c.Name)] && scan.IsASCII(c.Name) })
}

// keepTables chooses the tables and columns that the block still needs, once the skipped spans have been rewritten.
func (r *reducer) keepTables(skipped []syntax.Span) {
	driving := r.reduction.Driving
	refs := []int{driving}
	if !r.alone {
		refs = append(refs, slices.DeleteFunc(slices.Clone(r.here.refs), func(i int) bool { return i == driving })...)
	}
	for _, i := range refs {
		ref := r.route.Refs[i]
		columns := r.mentioned(ref, r.q.Span, skipped)
		if ref.Starred && !r.isExists() {
			columns = ref.Columns
		}
		if len(columns) == 0 && (i == driving && r.reduction.Totals == nil || ref.Starred) {
			columns = ref.Columns[:1]
		}
		if len(columns) > 0 || i == driving {
			r.reduction.Kept = append(r.reduction.Kept, KeptTable{Ref: i, Columns: columns})
		}
	}
	// Without GROUP BY, a shard that has no row sends totals of nothing, beside NULLs that no row has.
	hasColumns := len(r.reduction.Kept) > 1 || len(r.reduction.Kept[0].Columns) > 0
	if r.reduction.Totals != nil && r.keys == nil && r.exactKeys == nil && (hasColumns || r.alone || r.q.GroupBy != nil) {
		r.reduction.Rest = newTemplate(" HAVING COUNT(*)>0")
	}
}

// joinOfKept returns what takes the place of the block's tables and conditions.
func (r *reducer) joinOfKept() *Template {
	join := &Template{}
	for n, kept := range r.reduction.Kept {
		label := scan.QuoteName(r.route.Refs[kept.Ref].Label)
		if n == 0 {
			join.name(kept.Ref).text(" AS " + label + " ")
		} else {
			join.text("JOIN ").name(kept.Ref).text(" AS " + label + " USING (" + RowNumber + ") ")
		}
	}
	return join
}

// planFirstRows plans a block that only sorts and limits. Its rows are among the first of each shard.
func (r *reducer) planFirstRows() bool {
	totals, windows := r.calls()
	groups := totals != nil || r.q.GroupBy != nil || r.q.Having != nil || r.q.Distinct || windows != nil
	return !groups && r.pushLimit()
}

// pushLimit gives the shards the block's ORDER BY and LIMIT.
func (r *reducer) pushLimit() bool {
	order, ok := r.sortOrder()
	isForeign := func(term syntax.Order) bool { return !r.usesOnly(term.Expr, r.here.refs...) }
	if !ok || r.q.Limit == nil || r.findIn(r.q.Options, "SQL_CALC_FOUND_ROWS") < r.q.Options.To || slices.ContainsFunc(order, isForeign) {
		return false
	}
	r.reduction.Rest.add(r.orderClause(order))
	r.reduction.Count = r.operand(r.q.Limit.Count)
	r.reduction.Offset = r.operand(r.q.Limit.Offset)
	return true
}

// orderClause returns ORDER BY for a query that has another select list.
func (s *selectList) orderClause(order []syntax.Order) *Template {
	clause := &Template{}
	before := " ORDER BY "
	for _, term := range order {
		if term.Expr.Kind == syntax.Literal { // A number would be taken for a position.
			continue
		}
		clause.text(before).add(s.part(term.Expr.Span))
		if term.Descending {
			clause.text(" DESC")
		}
		before = ","
	}
	return clause
}
