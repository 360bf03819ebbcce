package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

var (
	aggregates = syntax.WordSet(`AVG BIT_AND BIT_OR BIT_XOR COUNT GROUP_CONCAT JSON_ARRAYAGG JSON_OBJECTAGG MAX MIN STD STDDEV
		STDDEV_POP STDDEV_SAMP SUM VARIANCE VAR_POP VAR_SAMP ST_COLLECT GROUPING`)
	// These can give another result, or have another effect, in each run or on each server.
	volatileCalls = syntax.WordSet(`RAND UUID UUID_SHORT UUID_V4 UUID_V7 SYS_GUID SYSDATE RANDOM_BYTES SLEEP BENCHMARK ROWNUM NEXTVAL LASTVAL SETVAL ENCRYPT
		GET_LOCK RELEASE_LOCK RELEASE_ALL_LOCKS IS_FREE_LOCK IS_USED_LOCK LOAD_FILE USER SESSION_USER SYSTEM_USER CURRENT_USER VERSION`)
	clockCalls = syntax.WordSet(`NOW CURDATE CURTIME CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP UTC_DATE UTC_TIME
		UTC_TIMESTAMP UNIX_TIMESTAMP`)
)

// findCalls notes the built-in functions that limit where and how often the statement may run.
func (a *analysis) findCalls() {
	a.route.Volatile = a.route.DefaultNodeOnly || a.plan.AssignsID()
	for i, t := range a.Tokens {
		a.route.ExaminesJSON = a.route.ExaminesJSON || a.Is(i, "->", "MEMBER", "JSON")
		if t.Kind != scan.Word {
			continue
		}
		word := a.upper(i)
		called := a.Is(i+1, "(")
		switch {
		case called && strings.HasPrefix(word, "JSON_"):
			a.route.ExaminesJSON = true
		case clockCalls[word]:
			a.route.ReadsClock = true
		case volatileCalls[word] && (called || word == "CURRENT_USER"):
			a.route.Volatile = true
		case called && (word == "MATCH" || word == "DEFAULT"): // These need the real table's indexes and defaults.
			a.route.Ungatherable = word + "()"
		}
	}
}

// isDeterministic reports whether e gives the same result for the same row, wherever and however often it runs.
func (a *analysis) isDeterministic(e *syntax.Expr) bool {
	return !e.Has(func(e *syntax.Expr) bool {
		switch e.Kind {
		case syntax.Variable:
			return a.route.DefaultNodeOnly || a.At(e.From).Kind != scan.UserVar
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
	return e.Has(func(e *syntax.Expr) bool { return e.Kind == syntax.Call && (aggregates[e.Name] || e.Window) })
}

var (
	// These describe the server that is asked, so a replica would give another answer than the primary.
	localDatabases = []string{catalogDatabase, "performance_schema", "mysql", "sys"}
	localFunctions = []string{
		"IS_FREE_LOCK", "IS_USED_LOCK", "LASTVAL", "SETVAL", "LOAD_FILE", "UUID_SHORT", "BINLOG_GTID_POS",
		"MASTER_GTID_WAIT", "MASTER_POS_WAIT", "SOURCE_POS_WAIT", "WAIT_FOR_EXECUTED_GTID_SET",
	}
	// Plugins offer their commands as functions.
	commandPrefixes = []string{"GROUP_REPLICATION_", "ASYNCHRONOUS_CONNECTION_", "SERVICE_", "KEYRING_", "AUDIT_", "VERSION_TOKENS_"}
	// A replica may answer for these system variables alone, since clients read them to learn which server answered.
	namingVariables = []string{"server_id", "server_uuid", "hostname", "port"}
)

// suitsReplica reports whether the statement is a query that takes no lock, changes nothing, and reads only what is replicated.
func (b *builder) suitsReplica() bool {
	p := b.plan
	if !b.isDML || !p.Reads || len(p.Pins) > 0 || p.LocksChange || p.ReadsInsertID || b.start > 0 || slices.ContainsFunc(b.tables, b.isLocal) {
		return false
	}
	for i := range b.Tokens {
		if b.needsPrimary(i) {
			return false
		}
	}
	return true
}

func (b *builder) isLocal(t *syntax.Table) bool {
	return slices.Contains(localDatabases, strings.ToLower(b.databaseOf(t)))
}

func (b *builder) needsPrimary(i int) bool {
	switch kind := b.At(i).Kind; {
	case kind == scan.SystemVar:
		_, name := systemVariable(strings.ToLower(b.Name(i)))
		return !slices.Contains(namingVariables, name)
	case !kind.IsName():
		return false
	case b.Is(i+1, "("):
		name := strings.ToUpper(b.Name(i))
		return slices.Contains(localFunctions, name) || slices.ContainsFunc(commandPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	locks := b.locksAt(i)
	readsSequence := b.Phrase(i-1, "VALUE", "FOR") || b.Phrase(i-1, ".", "CURRVAL")
	return locks || readsSequence || b.Is(i, "INTO")
}

// fixDatabase makes DATABASE() right on a node that lacks the client's database, where the connection has none.
func (a *analysis) fixDatabase() {
	if a.Database == "" || len(a.Layout.NodesOf(a.Database, a.Mode.FoldsNames)) == len(a.Layout.NodeNames) {
		return
	}
	for i := range a.Tokens {
		if a.Is(i, "DATABASE", "SCHEMA") && a.Phrase(i+1, "(", ")") {
			a.replace(tokens(i, i+3), newTemplate(fmt.Sprintf("IFNULL(DATABASE(),_utf8mb4 X'%x')", a.Database)))
		}
	}
}

// findNullIDTests notes whether the statement asks if a generated id IS NULL.
func (a *analysis) findNullIDTests() {
	for _, e := range a.where.Conjuncts() {
		if e.Kind == syntax.IsNull && !e.Negated {
			tested := a.columns[e.Args[0]]
			a.route.TestsNullID = a.route.TestsNullID || tested.column != nil && tested.column.AutoIncrement
		}
	}
}

// isPortable reports whether a span gives the same result on any server, however often it runs.
func (a *analysis) isPortable(s syntax.Span) bool {
	if a.callsFunction || a.plan.AssignsID() {
		return false
	}
	isTarget := false // of INTO
	for i := s.From; i < s.To; i++ {
		kind := a.At(i).Kind
		isTarget = a.Is(i, "INTO") || isTarget && (kind == scan.UserVar || a.Is(i, ","))
		switch {
		case kind == scan.SystemVar, kind == scan.UserVar && a.route.DefaultNodeOnly && !isTarget,
			kind == scan.Word && volatileCalls[a.upper(i)] && (a.Is(i+1, "(") || a.Is(i, "CURRENT_USER")), a.Phrase(i, "VALUE", "FOR"):
			return false
		}
	}
	return true
}
