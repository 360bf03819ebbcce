package replay

import (
	"regexp"
	"slices"
	"strings"
)

// classifyWords judges one reading of a statement. The rules are an allowlist: a statement whose first word is not
// listed here is unknown, and is never replayed. A well-formed USE does not come here, since it is a step of its own kind.
func classifyWords(w words) class {
	if len(w) == 0 {
		return empty
	}
	c := max(classifyVerb(w), classifyExpressions(w))
	if c >= callsProcedure && namesSystemDatabase(w) {
		return changesAccounts
	}
	return c
}

func classifyVerb(w words) class {
	switch w.at(0) {
	case "SELECT", "WITH", "(", "TABLE", "VALUES", "DO", "EXPLAIN", "DESCRIBE", "DESC":
		return classifyQuery(w)
	case "SHOW":
		if w.is(1, "CARPOOL") {
			return administers
		}
		return harmless
	case "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE":
		return harmless
	case "BEGIN", "START":
		return classifyBegin(w)
	case "SET":
		return classifySet(w)
	case "LOCK", "UNLOCK":
		if w.is(1, "TABLE", "TABLES") {
			return takesLocks
		}
		return administers
	case "CALL":
		return callsProcedure
	case "INSERT", "REPLACE", "UPDATE", "DELETE", "TRUNCATE", "XA":
		return changesData
	case "CREATE", "ALTER", "DROP", "RENAME":
		return classifyDefinition(w)
	case "ANALYZE", "OPTIMIZE", "CHECK", "REPAIR":
		return max(changesSchema, classifyQuery(w))
	case "PREPARE", "EXECUTE", "DEALLOCATE":
		return dynamicSQL
	case "LOAD":
		return usesFiles
	case "GRANT", "REVOKE":
		return changesAccounts
	case "CHANGE", "STOP", "RESET", "PURGE", "BINLOG":
		return replicates
	case "KILL", "SHUTDOWN", "RESTART", "FLUSH", "INSTALL", "UNINSTALL", "CLONE", "BACKUP", "CARPOOL", "ADMIN":
		return administers
	}
	return unknown
}

// classifyQuery looks for the clauses with which a query does more than read.
func classifyQuery(w words) class {
	c := harmless
	for i, word := range w {
		switch {
		case w.is(i-1, "."): // After a dot, a keyword is a name.
		case word == "OUTFILE", word == "DUMPFILE": // INTO is not required, since MariaDB lets it touch the \N before it.
			c = max(c, usesFiles)
		case word == "FOR" && w.is(i+1, "UPDATE", "SHARE"), word == "LOCK" && w.is(i+1, "IN"):
			c = max(c, takesLocks)
		case word == "DELETE", word == "UPDATE" && !w.is(i-1, "FOR"): // These can follow WITH or EXPLAIN ANALYZE.
			c = max(c, changesData)
		case (word == "INSERT" || word == "REPLACE") && !w.is(i+1, "("): // With a parenthesis they are string functions.
			c = max(c, changesData)
		}
	}
	return c
}

func classifyBegin(w words) class {
	switch {
	case w.is(0, "BEGIN") && (len(w) == 1 || len(w) == 2 && w.is(1, "WORK")):
		return harmless
	case w.is(0, "BEGIN"): // MariaDB's BEGIN NOT ATOMIC starts a block, which may hold any statement.
		return unknown
	case !w.is(1, "TRANSACTION"):
		return replicates
	case w.has("READ", "WRITE"):
		return liftsGuard
	}
	return harmless
}

// replicationVariable matches the session variables with which even an empty transaction changes a server's position.
var replicationVariable = regexp.MustCompile(`^(GTID_|PSEUDO_|WSREP_(ON|GTID)|SERVER_ID$)`)

func classifySet(w words) class {
	switch {
	case w.is(1, "PASSWORD"), w.has("DEFAULT", "ROLE"), w.has("PASSWORD", "FOR"), w.is(2, "AUTHORIZATION"):
		return changesAccounts
	case w.is(1, "RESOURCE"):
		return administers
	case w.is(1, "STATEMENT"):
		return classifySetStatement(w)
	}
	c := classifyQuery(w)
	if w.has("READ", "WRITE") {
		c = max(c, liftsGuard)
	}
	for i := range w {
		if w.is(i-1, "SET", ",") {
			c = max(c, classifyAssignment(w[i:]))
		}
	}
	return c
}

// classifyAssignment judges the variable that w begins with.
func classifyAssignment(w words) class {
	// The longest way to write a variable is the three words of "@@session . name".
	const mostWords = 3
	end := slices.IndexFunc(w[:min(len(w), mostWords+1)], func(word string) bool { return word == "=" || word == ":=" })
	if w.is(0, "GLOBAL", "PERSIST", "PERSIST_ONLY") {
		return administers
	}
	isUserVariable := strings.HasPrefix(w[0], "@") && !strings.HasPrefix(w[0], "@@")
	if end < 0 || isUserVariable {
		return harmless
	}
	c := harmless
	for _, part := range strings.FieldsFunc(strings.Join(w[:end], " "), func(r rune) bool { return strings.ContainsRune(" @.`", r) }) {
		switch {
		case part == "GLOBAL", part == "PERSIST", part == "PERSIST_ONLY":
			c = max(c, administers)
		case part == "PASSWORD":
			c = max(c, changesAccounts)
		case part == "TX_READ_ONLY", part == "TRANSACTION_READ_ONLY":
			c = max(c, liftsGuard)
		case replicationVariable.MatchString(part):
			c = max(c, replicates)
		}
	}
	return c
}

// classifySetStatement judges both parts of MariaDB's SET STATEMENT variable = value FOR statement.
func classifySetStatement(w words) class {
	at := w.indexOutsideParentheses("FOR")
	if at < 0 || w.is(at+1, "SET") || w.is(2, "STATEMENT") {
		return unknown
	}
	assignments := append(words{"SET"}, w[2:at]...)
	return max(classifySet(assignments), classifyVerb(w[at+1:]))
}

// classifyDefinition judges CREATE, ALTER, DROP and RENAME by the first word that names a kind of object.
func classifyDefinition(w words) class {
	if w.has("SONAME") { // It loads a library into the server.
		return administers
	}
	for _, word := range w[1:] {
		switch word {
		case "USER", "ROLE":
			return changesAccounts
		case "SERVER", "INSTANCE", "RESOURCE", "TABLESPACE", "LOGFILE":
			return administers
		case "PREPARE":
			return dynamicSQL
		case "TABLE", "TABLES", "INDEX", "VIEW", "DATABASE", "SCHEMA", "SEQUENCE", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT":
			return changesSchema
		}
	}
	return unknown
}

// A read-only session does not stop these functions, or the families that the patterns match.
var (
	lockFunction        = regexp.MustCompile(`^(GET_LOCK$|RELEASE_(LOCK|ALL_LOCKS)$|SERVICE_(GET|RELEASE)_)`)
	replicationFunction = regexp.MustCompile(`^((MASTER|SOURCE)_(POS|GTID)_WAIT$|WAIT_(FOR|UNTIL)_|GROUP_REPLICATION_|ASYNCHRONOUS_CONNECTION_)`)
	pluginFunction      = regexp.MustCompile(`^(KEYRING_|AUDIT_LOG_|VERSION_TOKENS_|SPIDER_|MYSQL_FIREWALL_|SET_FIREWALL_|SYS_(EXEC|EVAL)$)`)
)

// classifyExpressions looks for what may appear in a statement of any kind.
func classifyExpressions(w words) class {
	c := empty
	for i, word := range w {
		switch {
		case word == "?":
			c = max(c, hasParameters)
		case word == "NEXT" && w.is(i+1, "VALUE"), w.name(i) == "NEXTVAL" && w.is(i-1, "."):
			c = max(c, changesData)
		case w.is(i+1, "(") && !w.is(i-1, "INTO", "TABLE", "EXISTS", "REFERENCES", "KEY", "INDEX", "."):
			c = max(c, classifyFunction(w.name(i)))
		}
	}
	return c
}

func classifyFunction(name string) class {
	switch {
	case name == "NEXTVAL", name == "SETVAL":
		return changesData
	case !strings.Contains(name, "_"): // This spares most names the patterns.
		return empty
	case lockFunction.MatchString(name):
		return takesLocks
	case replicationFunction.MatchString(name):
		return replicates
	case pluginFunction.MatchString(name):
		return administers
	}
	return empty
}

// systemDatabase holds a server's accounts and grants.
const systemDatabase = "MYSQL"

func namesSystemDatabase(w words) bool {
	for i := range w {
		if w.name(i) == systemDatabase && (w.is(i+1, ".") || w.is(i-1, "DATABASE", "SCHEMA", "EXISTS")) {
			return true
		}
	}
	return false
}
