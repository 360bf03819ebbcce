package replay

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/carpooldb/carpool/internal/bench/report"
)

// maxListed is how many shapes of statement a comparison lists for each verdict.
const maxListed = 20

// A verdict is the outcome of comparing the answers to one step.
type verdict uint8

const (
	same verdict = iota
	sameError
	differs
	// onlyOrder is for the same rows in another order, where the statement asks for none.
	onlyOrder
	// varies is for a statement whose answer changes from run to run on the baseline itself.
	varies
)

// Compare sets a target's answers against the baseline's. It leaves the names of the two for the caller to fill in.
//
// Unless the script writes, the baseline is expected to have run both before and after the target. Whatever changes with
// time has then changed between the baseline's own answers too, and is not blamed on the target. An answer that varies
// only on the target is a difference, since that is how a fault under concurrency would look.
func Compare(script *Script, baseline, target *Answers) report.AnswerComparison {
	groups := map[verdict]*findings{differs: {}, onlyOrder: {}, varies: {}}
	result := report.AnswerComparison{}
	for _, session := range script.Sessions {
		for i := range session.Steps {
			step := &session.Steps[i]
			v, detail := judge(script, step, baseline.steps[step.Index], target.steps[step.Index])
			switch v {
			case same:
				result.Same++
			case sameError:
				result.SameError++
			default:
				groups[v].add(step, detail)
			}
		}
	}
	result.Different = groups[differs].sorted()
	result.OnlyOrder = groups[onlyOrder].sorted()
	result.Varying = groups[varies].sorted()
	return result
}

func judge(script *Script, step *Step, baseline, target stepAnswers) (_ verdict, detail string) {
	switch {
	case !baseline.answered && !target.answered:
		return differs, "no answer from either"
	case !baseline.answered:
		return differs, "no answer from the first target"
	case !target.answered:
		return differs, "no answer"
	}
	found := baseline.first.differences(target.first) | target.varied
	if found == 0 && target.first.Error != 0 {
		return sameError, ""
	}
	if found == 0 {
		return same, ""
	}
	w, _ := readWords(step.SQL, newestServer)
	excused := baseline.varied
	// A random choice among few values can repeat by chance, and a script that writes is run only once.
	if callsAny(w, randomFunctions) || script.Writes && callsAny(w, changingFunctions) {
		excused |= inRows | inOrder
	}
	unexplained := found &^ excused
	isOrdered := w.indexOutsideParentheses("ORDER") >= 0 || w.is(0, "(") && w.has("ORDER", "BY")
	switch {
	case found == inOrder && !isOrdered:
		return onlyOrder, "the order of rows"
	case unexplained == 0:
		return varies, describeDifference(found, baseline.first, target.first)
	}
	return differs, describeDifference(unexplained, baseline.first, target.first)
}

var (
	randomFunctions   = []string{"RAND", "UUID", "UUID_SHORT", "SYS_GUID", "RANDOM_BYTES"}
	changingFunctions = []string{
		"NOW", "SYSDATE", "CURTIME", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP", "UNIX_TIMESTAMP",
		"UTC_TIME", "UTC_TIMESTAMP", "CONNECTION_ID",
	}
)

func callsAny(w words, functions []string) bool {
	for i := range w {
		// The standard's functions, such as CURRENT_TIME, need no parentheses. The others could be the names of columns.
		isCall := w.is(i+1, "(") || w.is(i, "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP", "UTC_TIME", "UTC_TIMESTAMP")
		if isCall && w.is(i, functions...) {
			return true
		}
	}
	return false
}

// describeDifference names the most serious of the aspects. It shows no values, since rows may hold secrets.
func describeDifference(found aspects, baseline, target Answer) string {
	switch {
	case baseline.Error != target.Error:
		return outcome(target) + " instead of " + outcome(baseline)
	case found&inError != 0:
		return "an error in some runs"
	case found&inColumns != 0:
		return "the names or types of columns"
	case found&inRows != 0 && baseline.Rows != target.Rows:
		return outcome(target) + " instead of " + outcome(baseline)
	case found&inRows != 0 && baseline.rowSet == target.rowSet:
		return "the rows, in some runs"
	case found&inRows != 0:
		return "the values in rows"
	}
	return "the order of rows, which ORDER BY may leave tied"
}

func outcome(a Answer) string {
	switch {
	case a.Error != 0:
		return fmt.Sprint("error ", a.Error)
	case a.Rows == 1:
		return "1 row"
	}
	return fmt.Sprint(a.Rows, " rows")
}

// findings collects the steps that have one verdict. Steps of one shape share a row, which shows the first of them.
type findings struct {
	report.Findings
	rowOfShape map[string]int
}

func (f *findings) add(step *Step, detail string) {
	f.Count++
	shape := step.shape()
	if row, ok := f.rowOfShape[shape]; ok {
		f.Examples[row].Count++
		return
	}
	if len(f.Examples) == maxListed {
		return
	}
	if f.rowOfShape == nil {
		f.rowOfShape = map[string]int{}
	}
	f.rowOfShape[shape] = len(f.Examples)
	f.Examples = append(f.Examples, report.Example{Line: step.Line, Count: 1, Difference: detail, Statement: step.String()})
}

func (f *findings) sorted() report.Findings {
	slices.SortStableFunc(f.Examples, func(a, b report.Example) int { return cmp.Compare(a.Line, b.Line) })
	return f.Findings
}
