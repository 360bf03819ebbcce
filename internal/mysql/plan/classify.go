package plan

import (
	"strings"

	"github.com/carpooldb/carpool/internal/mysql/plan/schema"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/mysql/sql/syntax"
)

// classify goes by the statement's first words.
func (b *builder) classify() {
	p, next := b.plan, b.start+1
	if scan.IsCompound(b.SQL[b.At(b.start).Start:], b.Mode) {
		b.compound()
		return
	}
	switch verb := b.upper(b.start); verb {
	case "":
	case "SELECT", "WITH", "(", "VALUES", "TABLE":
		b.query()
	case "INSERT", "REPLACE":
		b.data, p.UsesTables, p.insertID.change = true, true, mayChange
	case "UPDATE", "DELETE":
		b.data, p.UsesTables = true, true
	case "LOAD":
		p.UsesTables, p.insertID.change, p.LocalFile = true, mayChange, b.has("LOCAL")
		b.pinEveryVariable()
	case "DO", "HELP":
		p.Reads = true
	case "EXPLAIN", "DESCRIBE", "DESC", "CHECKSUM":
		p.Reads, p.UsesTables = !b.has("ANALYZE"), true
	case "SHOW":
		b.show()
	case "SET":
		b.set()
	case "USE":
		p.Reads, p.Tracked, p.ChangesDatabase = true, true, true
	case "BEGIN", "START", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE":
		b.transaction()
	case "CALL":
		b.opaque()
		b.pinEveryVariable()
	case "PREPARE", "EXECUTE", "DEALLOCATE":
		b.dynamic(verb)
	case "CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE":
		b.definition(verb)
	case "GRANT", "REVOKE":
		p.Commits, p.ChangesServer, p.ChangesSchema, b.defines = true, true, true, true
	case "LOCK", "UNLOCK", "FLUSH":
		b.lock(verb)
	case "HANDLER":
		b.handler()
	case "GET":
		p.Diagnostic, p.ReadsDiagnostics = true, true
		b.pinEveryVariable()
	case "KILL":
		b.kill()
	case "XA", "BACKUP", "BINLOG":
		if !b.Is(next, "RECOVER") {
			b.pin(OtherState, verb)
		}
	default:
		p.UsesTables, p.Commits = true, b.Is(b.start, "OPTIMIZE", "REPAIR", "CHECK", "RESET", "INSTALL", "UNINSTALL", "CACHE") ||
			verb == "ANALYZE" && b.Is(next, "TABLE", "TABLES", "LOCAL", "NO_WRITE_TO_BINLOG")
	}
}

func (b *builder) query() {
	b.data = true
	write := b.find(b.start, "UPDATE", "DELETE")
	writes := write < len(b.Tokens) && !b.Is(write-1, "FOR")
	b.plan.Reads, b.plan.UsesTables = !writes && !b.has("OUTFILE", "DUMPFILE"), writes || b.Is(b.start, "TABLE")
	limit := b.find(b.start, "LIMIT")
	b.plan.CountsRows = b.has("SQL_CALC_FOUND_ROWS", "OFFSET", "INTO") || b.Is(limit+2, ",") || b.Is(b.start, "(")
}

// opaque marks a statement that runs others.
func (b *builder) opaque() {
	p := b.plan
	p.UsesTables, p.Calls, p.CountsRows, p.ReadsInsertID, p.insertID.change = true, true, true, true, mayChange
}

// compound reads a block of statements, as MariaDB runs outside a stored program.
func (b *builder) compound() {
	b.opaque()
	b.plan.Reusable, b.defines = false, true
	b.plan.Program, _ = schema.BodyEffect(b.Database, b.SQL, b.Mode)
}

func (b *builder) dynamic(verb string) {
	next := b.start + 1
	switch {
	case verb == "DEALLOCATE":
		b.unpin(Prepared, strings.ToLower(b.Name(next+1)))
	case verb == "PREPARE":
		b.pin(Prepared, strings.ToLower(b.Name(next)))
		b.readDynamicText(next + 2)
	case b.Is(next, "IMMEDIATE") && next+1 < len(b.Tokens):
		b.readDynamicText(next + 1)
		fallthrough
	default:
		b.opaque()
		b.pinEveryVariable()
		b.plan.Tracked, b.plan.Program = false, schema.Commits // what it runs is not known here
	}
}

// readDynamicText pins for good unless the statement at token i is written out, and leaves no state.
func (b *builder) readDynamicText(i int) {
	b.plan.Reusable = false
	if b.At(i).Kind == scan.String && (i+1 == len(b.Tokens) || b.Is(i+1, "USING")) {
		text := []byte(b.Name(i))
		if inner, err := syntax.Tokenize(text, b.Mode); err == nil { // so that a table with a rule is refused
			nested := &builder{Source: inner, Scope: b.Scope, plan: &Plan{}}
			nested.findNames()
			b.named = append(b.named, nested.named...)
		}
		l := scan.NewLexer(text, b.Mode)
		effect, _ := schema.BodyEffect(b.Database, text, b.Mode)
		if effect < schema.Keeps && l.Next().IsAny(text, "SELECT", "INSERT", "REPLACE", "UPDATE", "DELETE") {
			return
		}
	}
	b.pin(StoredProgram, "")
}

func (b *builder) definition(verb string) {
	p := b.plan
	i := b.skip(b.start+1, "OR", "REPLACE")
	temporary := b.Is(i, "TEMPORARY")
	i = b.skip(i, "TEMPORARY")
	p.Reusable, p.UsesTables, p.Renames = false, true, b.has("RENAME")
	p.Commits, p.ChangesSchema = !temporary, !temporary && verb != "TRUNCATE"
	b.defines = !b.Is(i, "TABLE") || !b.has("SELECT", "AS")
	switch {
	case verb == "DROP" && b.Is(i, "PREPARE"):
		p.Commits, p.ChangesSchema, p.UsesTables = false, false, false
		b.unpin(Prepared, strings.ToLower(b.Name(i+1)))
	case verb == "DROP" && b.Is(i, "TABLE", "TABLES", "SEQUENCE"):
		for _, t := range b.tableList(b.skip(i+1, "IF", "EXISTS")) {
			b.unpin(TemporaryTable, b.fullName(t))
		}
	case verb == "CREATE" && temporary:
		if t := b.TableAt(b.skip(i+1, "IF", "NOT", "EXISTS")); t != nil {
			b.pin(TemporaryTable, b.fullName(t))
		}
	case b.Is(i, "DATABASE", "SCHEMA"):
		p.ChangesDatabase = verb == "DROP" || b.Is(b.start+1, "OR")
		p.ChangesServer, p.Tracked = verb != "CREATE", true // connections remember a database's collation
	case b.Is(i, "USER", "ROLE"):
		p.ChangesServer = verb != "CREATE"
	}
}

func (b *builder) tableList(i int) (tables []*syntax.Table) {
	for t := b.TableAt(i); t != nil; t = b.TableAt(t.To + 1) {
		if tables = append(tables, t); !b.Is(t.To, ",") {
			break
		}
	}
	return tables
}

func (b *builder) fullName(t *syntax.Table) string {
	return scan.QuoteName(b.databaseOf(t)) + "." + scan.QuoteName(b.folded(t.Name))
}

func (b *builder) lock(verb string) {
	switch tables := b.Is(b.start+1, "TABLE", "TABLES"); {
	case verb == "LOCK" && tables:
		b.plan.UsesTables = true
		b.pin(TableLocks, "")
	case verb == "UNLOCK" && tables:
		b.unpin(TableLocks, "")
		b.unpin(ReadLock, "")
	case verb == "LOCK":
		b.pin(OtherState, "LOCK INSTANCE")
	case verb == "FLUSH" && b.has("LOCK", "EXPORT"):
		b.pin(ReadLock, "")
	case verb == "FLUSH":
		b.plan.Commits, b.plan.ChangesServer = true, b.has("PRIVILEGES")
	}
}

func (b *builder) handler() {
	b.plan.UsesTables = true
	t := b.TableAt(b.start + 1)
	switch {
	case t == nil:
	case b.Is(t.To, "CLOSE"):
		b.unpin(Handler, b.folded(t.Name))
	case b.Is(t.To, "OPEN") && t.To+1 < len(b.Tokens):
		b.pin(Handler, b.folded(b.Name(len(b.Tokens)-1)))
	case b.Is(t.To, "OPEN"):
		b.pin(Handler, b.folded(t.Name))
	}
}

// kill leaves Operand invalid unless the statement names one connection by its number.
func (b *builder) kill() {
	i := b.skip(b.skip(b.start+1, "HARD"), "SOFT")
	b.plan.Kind, b.plan.KillsQuery = Kill, b.Is(i, "QUERY")
	b.plan.Operand = b.operand(syntax.Span{From: b.skip(b.skip(i, "QUERY"), "CONNECTION"), To: len(b.Tokens)})
}

// A Listing is the part of the warnings that SHOW asks for.
type Listing struct {
	ErrorsOnly    bool
	Offset, Count Operand
}

func (b *builder) show() {
	p, i := b.plan, b.start+1
	p.Reads, p.shows = true, true
	if counted := b.skip(i, "COUNT", "(", "*", ")"); counted > i && counted+1 == len(b.Tokens) {
		name := map[string]string{"WARNINGS": "@@session.warning_count", "ERRORS": "@@session.error_count"}[b.upper(counted)]
		if fact, ok := variableFacts[strings.TrimPrefix(name, "@@session.")]; ok {
			p.Diagnostic = true
			b.replace(b.All(), new(Template).text("SELECT ").fill(piece{then: factFiller, fact: fact, asked: name}).text(" LIMIT 1"))
		}
		return
	}
	if !b.Is(i, "WARNINGS", "ERRORS") {
		return
	}
	at := func(n int) Operand { return b.operand(syntax.Span{From: i + n, To: i + n + 1}) }
	p.Listing.ErrorsOnly = b.Is(i, "ERRORS")
	switch rest, limited := len(b.Tokens)-i-1, b.Is(i+1, "LIMIT"); {
	case rest == 0:
	case rest == 2 && limited:
		p.Listing.Count = at(2)
	case rest == 4 && limited && b.Is(i+3, ","):
		p.Listing.Offset, p.Listing.Count = at(2), at(4)
	case rest == 4 && limited && b.Is(i+3, "OFFSET"):
		p.Listing.Offset, p.Listing.Count = at(4), at(2)
	default:
		p.ReadsDiagnostics = limited
		return
	}
	p.Kind, p.Diagnostic = Warnings, true
}
