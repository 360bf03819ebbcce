package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var (
	aggregates = wordSet(`AVG BIT_AND BIT_OR BIT_XOR COUNT GROUP_CONCAT JSON_ARRAYAGG JSON_OBJECTAGG MAX MIN STD STDDEV
		STDDEV_POP STDDEV_SAMP SUM VARIANCE VAR_POP VAR_SAMP ST_COLLECT GROUPING`)
	// These can give another result, or have another effect, in each run or on each server.
	volatileCalls = wordSet(`RAND UUID UUID_SHORT UUID_V4 UUID_V7 SYS_GUID SYSDATE RANDOM_BYTES SLEEP BENCHMARK ROWNUM NEXTVAL LASTVAL SETVAL ENCRYPT
		GET_LOCK RELEASE_LOCK RELEASE_ALL_LOCKS IS_FREE_LOCK IS_USED_LOCK LOAD_FILE USER SESSION_USER SYSTEM_USER CURRENT_USER VERSION`)
	clockCalls = wordSet(`NOW CURDATE CURTIME CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP UTC_DATE UTC_TIME
		UTC_TIMESTAMP UNIX_TIMESTAMP`)
)

// findCalls notes the built-in functions that limit where and how often the statement may run.
func (a *analysis) findCalls() {
	a.Volatile = a.DefaultNodeOnly || a.plan.AssignsID()
	for i, t := range a.Tokens {
		if t.Kind != scan.Word {
			continue
		}
		word := a.upper(i)
		called := a.Is(i+1, "(")
		switch {
		case clockCalls[word]:
			a.ReadsClock = true
		case volatileCalls[word] && (called || word == "CURRENT_USER"):
			a.Volatile = true
		case called && (word == "MATCH" || word == "DEFAULT"): // These need the real table's indexes and defaults.
			a.Ungatherable = word + "()"
		}
	}
}

// isDeterministic reports whether e gives the same result for the same row, wherever and however often it runs.
func (a *analysis) isDeterministic(e *syntax.Expr) bool {
	return !contains(e, func(e *syntax.Expr) bool {
		switch e.Kind {
		case syntax.Variable:
			return a.DefaultNodeOnly || a.At(e.From).Kind != scan.UserVar
		case syntax.Call:
			return a.callsFunction || e.Window || volatileCalls[e.Name] || e.Name == "LAST_INSERT_ID" && a.plan.AssignsID()
		}
		return e.Kind == syntax.Subquery
	})
}

func (a *analysis) allDeterministic(exprs []*syntax.Expr) bool {
	return !slices.ContainsFunc(exprs, func(e *syntax.Expr) bool { return !a.isDeterministic(e) })
}

func hasAggregate(e *syntax.Expr) bool {
	return contains(e, func(e *syntax.Expr) bool { return e.Kind == syntax.Call && (aggregates[e.Name] || e.Window) })
}

// contains reports whether e, or a part of it outside subqueries, matches. e may be nil.
func contains(e *syntax.Expr, matches func(*syntax.Expr) bool) (found bool) {
	e.Walk(func(e *syntax.Expr) bool {
		found = found || matches(e)
		return !found
	})
	return found
}
