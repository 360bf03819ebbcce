// Package replay turns a log into a script that is safe to run, and compares the answers that targets give to it. It
// uses no network: package load sends the statements.
//
// Two guards keep a replay without --writes from changing anything. This package lets through only reads, session
// settings and transaction control. And each connection is made read-only first, which stops the writes that no text
// shows, such as those of a stored function.
package replay

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/carpooldb/carpool/internal/bench/sqllog"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// ReadOnlyGuard is sent first on each connection, unless writes are allowed. Applications write SESSION where this has
// LOCAL, so a proxy's statistics keep the guard apart from the log's statements.
const ReadOnlyGuard = "SET LOCAL TRANSACTION READ ONLY"

// Limits bound the memory of a script. The part of a log that lies beyond them is not read.
type Limits struct {
	// Statements also limits the connections that the log has open at once.
	Statements int
	Bytes      int
}

// DefaultLimits are those of the command.
var DefaultLimits = Limits{Statements: 2_000_000, Bytes: 256 << 20}

// A Script is the statements of a log that will be replayed.
type Script struct {
	Format string
	Writes bool
	// Sessions are in the order of their first statements.
	Sessions []*Session
	// Statements is the number of steps in all the sessions.
	Statements int
	// Databases are those that the sessions choose.
	Databases map[string]bool
	// Skipped counts the statements that were left out, by reason.
	Skipped map[string]int64
	Notes   []string
}

// A Session is what one connection did.
type Session struct {
	// Database is the one to log in to, or "" if the log does not say.
	Database string
	Steps    []Step
}

// A Step is one statement, or a change of database if Database is set.
type Step struct {
	// Index numbers the steps of all sessions, from 0.
	Index    int
	Line     int
	SQL      []byte
	Database string
}

// A connection is the state of one logged connection while the log is read.
type connection struct {
	// session is nil until the connection has a step.
	session *Session
	// database is the one that the log last showed, and replayedDatabase is the one that the steps so far lead to.
	database, replayedDatabase string
}

type builder struct {
	script *Script
	limits Limits
	bytes  int
	open   map[string]*connection
	// full is set once a limit has been reached.
	full bool
}

// Read makes the script of a log.
func Read(log io.Reader, writes bool, limits Limits) (*Script, error) {
	script := &Script{Writes: writes, Databases: map[string]bool{}, Skipped: map[string]int64{}}
	b := &builder{script: script, limits: limits, open: map[string]*connection{}}
	summary, err := sqllog.Read(log, b.add)
	if err != nil {
		return nil, err
	}
	script.Format = summary.Format
	script.Notes = append(script.Notes, summary.Notes...)
	if writes && summary.Format == sqllog.General {
		script.Notes = append(script.Notes, "a general log also has the statements that triggers and stored functions ran, so their writes are made twice; a slow log does not")
	}
	return script, nil
}

// add takes the next entry of the log, and reports whether there is room for more.
func (b *builder) add(e sqllog.Entry) bool {
	if e.Kind == sqllog.Quit {
		delete(b.open, e.Connection)
		return true
	}
	if e.Kind == sqllog.Incomplete {
		b.script.Skipped[e.Cause]++
		return true
	}
	c := b.open[e.Connection]
	if c == nil || e.Kind == sqllog.Connect {
		if len(b.open) >= b.limits.Statements {
			b.stopAt(e.Line)
			return false
		}
		c = &connection{}
		b.open[e.Connection] = c
	}
	// No server takes a longer name, and the cut bounds what a damaged log can make each connection hold.
	const longestName = 256
	if e.Database != "" {
		c.database = strings.Clone(e.Database[:min(len(e.Database), longestName)])
	}
	switch e.Kind {
	case sqllog.Reset: // A new connection has the state that a reset leaves, and gets the guard again.
		c.session = nil
	case sqllog.InitDB:
		b.addUse(c, e.Line)
	case sqllog.Statement:
		for rest := e.SQL; len(rest) > 0 && !b.full; {
			var first []byte
			first, rest = scan.Split(rest, newestServer)
			b.addStatement(c, e, first)
		}
	}
	return !b.full
}

// newestServer reads a statement where one reading is enough, because a wrong one cannot make anything unsafe run.
var newestServer = scan.Mode{Version: 999999, MariaDB: true}

func (b *builder) addStatement(c *connection, e sqllog.Entry, sql []byte) {
	if database, ok := usedDatabase(sql); ok {
		c.database = database
		b.addUse(c, e.Line)
		return
	}
	kind := classify(sql)
	if kind == liftsGuard && !b.script.Writes && startsWith(sql, "START") {
		// Leaving the transaction out would let a proxy merge the reads in it, which it could not do for the application.
		sql = []byte("START TRANSACTION")
		kind = harmless
	}
	if kind >= callsProcedure && kind.needsWrites() && strings.EqualFold(c.database, systemDatabase) {
		kind = changesAccounts
	}
	switch {
	case kind == empty:
	case kind.neverReplayed(), kind.needsWrites() && !b.script.Writes:
		b.script.Skipped[skipReasons[kind]]++
	case e.MayBeCut && startsWith(sql, "UPDATE", "DELETE"):
		b.script.Skipped["an UPDATE or DELETE that ends the log, and may have lost its conditions"]++
	default:
		if c.session != nil && c.database != c.replayedDatabase {
			b.addUse(c, e.Line)
		}
		b.addStep(c, Step{Line: e.Line, SQL: sql})
	}
}

func (b *builder) addUse(c *connection, line int) {
	if c.database != "" {
		b.addStep(c, Step{Line: line, Database: c.database})
	}
}

func (b *builder) addStep(c *connection, step Step) {
	size := len(step.SQL) + len(step.Database)
	if b.script.Statements >= b.limits.Statements || b.bytes+size > b.limits.Bytes {
		b.stopAt(step.Line)
		return
	}
	if c.session == nil {
		c.session = &Session{}
		b.script.Sessions = append(b.script.Sessions, c.session)
		// If the first step chooses a database, the login must not, or a USE that failed in the log would fail the whole session.
		if step.Database == "" {
			c.session.Database = c.database
		}
	}
	if c.database != "" {
		b.script.Databases[c.database] = true
	}
	c.replayedDatabase = c.database
	step.Index = b.script.Statements
	step.SQL = bytes.Clone(step.SQL) // The entry's text may be much longer than this statement.
	c.session.Steps = append(c.session.Steps, step)
	b.script.Statements++
	b.bytes += size
}

func (b *builder) stopAt(line int) {
	if b.full {
		return
	}
	b.full = true
	b.script.Notes = append(b.script.Notes, fmt.Sprintf("the log was read only as far as line %d, because a replay holds at most %d statements and %d MiB of them",
		line, b.limits.Statements, b.limits.Bytes>>20))
}

func startsWith(sql []byte, verbs ...string) bool {
	lexer := scan.NewLexer(sql, newestServer)
	return lexer.Next().IsAny(sql, verbs...)
}

// usedDatabase returns the name in a USE statement.
func usedDatabase(sql []byte) (name string, ok bool) {
	mode := newestServer
	mode.ANSIQuotes = true // A USE with double quotes can only have worked in this mode.
	lexer := scan.NewLexer(sql, mode)
	if !lexer.Next().Is(sql, "USE") {
		return "", false
	}
	database := lexer.Next()
	after := lexer.Next()
	if !database.Kind.IsName() || after.Kind != scan.End && !after.Is(sql, ";") {
		return "", false
	}
	return mode.Name(sql, database), true
}
