package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A Replay is the part of a result that only carpool bench replay has.
type Replay struct {
	// Skipped counts the log's statements that were not replayed, by reason.
	Skipped     map[string]int64   `json:"skipped,omitempty"`
	Comparisons []AnswerComparison `json:"comparisons,omitempty"`
}

// Merging counts the statements that a Carpool proxy merged, and the rest by the proxy's own reasons.
type Merging struct {
	Merged    int64            `json:"merged"`
	NotMerged map[string]int64 `json:"not_merged"`
}

// Total counts all the statements.
func (m *Merging) Total() int64 { return m.Merged + sum(m.NotMerged) }

// AddChange adds what was counted between two readings. A count that has fallen, as after a reset, adds nothing.
func (m *Merging) AddChange(before, after Merging) {
	m.Merged += max(after.Merged-before.Merged, 0)
	if m.NotMerged == nil {
		m.NotMerged = map[string]int64{}
	}
	for reason, count := range after.NotMerged {
		if change := count - before.NotMerged[reason]; change > 0 {
			m.NotMerged[reason] += change
		}
	}
}

// An AnswerComparison says how one target's answers differ from those of the first.
type AnswerComparison struct {
	Baseline  string   `json:"baseline"`
	Target    string   `json:"target"`
	Same      int      `json:"same"`
	SameError int      `json:"same_error"`
	Different Findings `json:"different"`
	// OnlyOrder have no ORDER BY, and the same rows in another order. Varying differ between runs on the baseline too.
	OnlyOrder Findings `json:"only_order"`
	Varying   Findings `json:"varying"`
	// Merging is what the target merged while its answers were taken, if that is known.
	Merging *Merging `json:"merging,omitempty"`
}

// Findings count some statements, and list a bounded number of them.
type Findings struct {
	Count    int       `json:"count"`
	Examples []Example `json:"examples,omitempty"`
}

// An Example is the first of Count statements that have one shape.
type Example struct {
	Line       int    `json:"line"`
	Count      int    `json:"count"`
	Difference string `json:"difference"`
	Statement  string `json:"statement"`
}

// DifferentAnswers returns an error if a replay found answers that differ.
func (r *Result) DifferentAnswers() error {
	if r.Replay == nil {
		return nil
	}
	var failures []error
	for _, c := range r.Replay.Comparisons {
		if c.Different.Count > 0 {
			failures = append(failures, fmt.Errorf("%s and %s differ in their answers to %s", c.Target, c.Baseline, Count(c.Different.Count, "statement")))
		}
	}
	return errors.Join(failures...)
}

func sum(counts map[string]int64) (total int64) {
	for _, count := range counts {
		total += count
	}
	return total
}

// commonestFirst returns the keys of counts.
func commonestFirst(counts map[string]int64) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
}

func whole[T int | int64](n T) string { return english.Sprint(n) }

func share(part, total int64) string {
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(total, 1)))
}

// SkippedTable lists why statements were not replayed.
func (r *Replay) SkippedTable() Table {
	table := Table{Title: "Statements that were skipped: " + whole(sum(r.Skipped)), Headings: []string{" statements", "reason"}}
	for _, reason := range commonestFirst(r.Skipped) {
		table.add(whole(r.Skipped[reason]), reason)
	}
	return table
}

func (r *Result) replayTables() (tables []Table) {
	if r.Replay == nil {
		return nil
	}
	r.eachPoint(func(t *Target, p *Point) {
		if p.Merging != nil {
			tables = append(tables, p.Merging.table(t.Name+" with "+Clients(p.Clients)))
		}
	})
	tables = append(tables, r.Replay.SkippedTable())
	for _, c := range r.Replay.Comparisons {
		tables = append(tables, c.tables()...)
	}
	return tables
}

func (m *Merging) table(where string) Table {
	table := Table{Title: "Merging by " + where, Headings: []string{" share", " statements", "outcome"}}
	table.add(share(m.Merged, m.Total()), whole(m.Merged), "merged")
	for _, reason := range commonestFirst(m.NotMerged) {
		table.add(share(m.NotMerged[reason], m.Total()), whole(m.NotMerged[reason]), "not merged: "+reason)
	}
	return table
}

func (c AnswerComparison) tables() []Table {
	summary := Table{Title: fmt.Sprintf("Answers of %s against %s", c.Target, c.Baseline), Headings: []string{" statements", "answer"}}
	summary.add(whole(c.Same), "the same")
	if c.SameError > 0 {
		summary.add(whole(c.SameError), "the same error")
	}
	summary.add(whole(c.Different.Count), "different")
	if c.OnlyOrder.Count > 0 {
		summary.add(whole(c.OnlyOrder.Count), "only the order of rows differs, with no ORDER BY")
	}
	if c.Varying.Count > 0 {
		summary.add(whole(c.Varying.Count), "varies from run to run on "+c.Baseline+" too")
	}
	if c.Merging != nil {
		summary.Notes = []string{fmt.Sprintf("%s merged %s of the statements while they were compared.", c.Target, share(c.Merging.Merged, c.Merging.Total()))}
	}
	return []Table{
		summary,
		c.Different.table("Statements whose answers differ on " + c.Target),
		c.OnlyOrder.table("Statements with no ORDER BY whose rows come in another order on " + c.Target),
		c.Varying.table("Statements whose answers vary from run to run"),
	}
}

func (f Findings) table(title string) Table {
	table := Table{Title: title, Headings: []string{" line", " statements", "difference", "the first of them"}}
	unlisted := f.Count
	for _, e := range f.Examples {
		table.add(fmt.Sprint(e.Line), whole(e.Count), e.Difference, e.Statement)
		unlisted -= e.Count
	}
	if unlisted > 0 {
		table.Notes = []string{whole(unlisted) + " more, of other shapes, are not listed."}
	}
	return table
}
