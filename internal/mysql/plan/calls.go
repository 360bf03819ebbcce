package plan

import (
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
	volatileCalls = wordSet(`RAND UUID UUID_SHORT UUID_V4 UUID_V7 SYS_GUID SYSDATE RANDOM_BYTES SLEEP BENCHMARK ROWNUM NEXTVAL LASTVAL SETVAL ENCRYPT
		GET_LOCK RELEASE_LOCK RELEASE_ALL_LOCKS IS_FREE_LOCK IS_USED_LOCK LOAD_FILE USER SESSION_USER SYSTEM_USER CURRENT_USER VERSION`)
	clockCalls = wordSet(`NOW CURDATE CURTIME CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP UTC_DATE UTC_TIME
		UTC_TIMESTAMP UNIX_TIMESTAMP`)
)

func (a *analysis) findCalls() {
	a.Volatile = a.DefaultNodeOnly || a.plan.insertID.change == assigned
	for i, t := range a.Tokens {
		if t.Kind != scan.Word {
			continue
		}
		word, called := a.upper(i), a.Is(i+1, "(")
		a.ReadsClock = a.ReadsClock || clockCalls[word]
		a.Volatile = a.Volatile || volatileCalls[word] && (called || word == "CURRENT_USER")
		if called && (word == "MATCH" || word == "DEFAULT") {
			a.Ungatherable = word + "()"
		}
	}
}

// steady reports whether e gives the same for the same row, wherever and however often it runs.
func (a *analysis) steady(e *syntax.Expr) bool {
	steady := true
	e.Walk(func(e *syntax.Expr) bool {
		switch e.Kind {
		case syntax.Subquery:
			steady = false
		case syntax.Variable:
			steady = steady && !a.DefaultNodeOnly && a.At(e.From).Kind == scan.UserVar
		case syntax.Call:
			steady = steady && !a.calls && !e.Window && !volatileCalls[e.Name] && (e.Name != "LAST_INSERT_ID" || a.plan.insertID.change != assigned)
		}
		return steady
	})
	return steady
}

func hasAggregate(e *syntax.Expr) (found bool) {
	e.Walk(func(e *syntax.Expr) bool {
		found = found || e.Kind == syntax.Call && (aggregates[e.Name] || e.Window)
		return !found
	})
	return found
}
