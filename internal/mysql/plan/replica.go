package plan

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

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
	for i, token := range b.Tokens {
		switch token.Kind {
		case scan.SystemVar:
			_, name := systemVariable(strings.ToLower(b.Name(i)))
			if !slices.Contains(namingVariables, name) {
				return false
			}
		case scan.Word, scan.QuotedName:
			if b.needsPrimary(i) {
				return false
			}
		}
	}
	return true
}

func (b *builder) isLocal(t *syntax.Table) bool {
	return slices.Contains(localDatabases, strings.ToLower(b.databaseOf(t)))
}

func (b *builder) needsPrimary(i int) bool {
	if b.Is(i+1, "(") {
		name := strings.ToUpper(b.Name(i))
		return slices.Contains(localFunctions, name) || slices.ContainsFunc(commandPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	locks := b.Is(i, "FOR") && b.Is(i+1, "UPDATE", "SHARE") || b.phrase(i, "LOCK", "IN")
	readsSequence := b.phrase(i-1, "VALUE", "FOR") || b.phrase(i-1, ".", "CURRVAL")
	return locks || readsSequence || b.Is(i, "INTO")
}
