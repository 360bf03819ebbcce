package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

// SQL runs a script of statements, once for each request.
type SQL struct {
	// The script is Queries if there are any, sysbench's transaction if ReadWrite is set, and otherwise one lookup.
	Queries                []string
	ReadWrite, AllowWrites bool
	Prefix                 string
	Tables                 int
	Keys                   Keys
	Prepared               bool
	// Pool is set for database/sql.
	Pool *PoolSettings

	script                   []*statement
	usesTables, writesTables bool
}

const lookup = "SELECT c FROM {table} WHERE id={key}"

// readWrite is what sysbench's oltp_read_write does.
var readWrite = slices.Concat([]string{"BEGIN"}, slices.Repeat([]string{lookup}, 10), []string{
	"SELECT c FROM {table} WHERE id BETWEEN {key} AND {key+99}",
	"SELECT SUM(k) FROM {table} WHERE id BETWEEN {key} AND {key+99}",
	"SELECT c FROM {table} WHERE id BETWEEN {key} AND {key+99} ORDER BY c",
	"SELECT DISTINCT c FROM {table} WHERE id BETWEEN {key} AND {key+99} ORDER BY c",
	"UPDATE {table} SET k=k+1 WHERE id={key}",
	"UPDATE {table} SET c={row} WHERE id={key+0}",
	"DELETE FROM {table} WHERE id={key}",
	"INSERT INTO {table} (id, k, c, pad) VALUES ({key+0}, {int:1..100000}, {row}, {text:59})",
	"COMMIT",
})

func (w *SQL) tables() (names []string) {
	for i := range w.Tables {
		names = append(names, scan.QuoteName(w.Prefix+strconv.Itoa(i+1)))
	}
	return names
}

// Compile parses and checks the script, for clients with the given window. It must be called before any other method.
func (w *SQL) Compile(window int) error {
	texts := w.Queries
	if w.ReadWrite {
		texts = readWrite
	} else if texts == nil {
		texts = []string{lookup}
	}
	if window > 1 && (len(texts) > 1 || w.Pool != nil) {
		return errors.New("--pipeline needs a single statement and the native client")
	}
	for i, text := range texts {
		s, err := w.compile(text)
		if err != nil {
			return fmt.Errorf("--query %d: %w", i+1, err)
		}
		w.script = append(w.script, s)
	}
	return nil
}

func (w *SQL) compile(text string) (*statement, error) {
	s, err := parseStatement(text, w.tables())
	if err != nil {
		return nil, err
	}
	words := strings.FieldsFunc(strings.ToUpper(string(scan.AppendDigest(nil, []byte(text), scan.Mode{}))), func(r rune) bool { return strings.ContainsRune(" ();", r) })
	s.control = map[string]string{"BEGIN": "BEGIN", "START TRANSACTION": "BEGIN", "COMMIT": "COMMIT", "ROLLBACK": "ROLLBACK"}[strings.Join(words, " ")]
	s.looksUp = w.Queries == nil && text == lookup
	writes := s.control == "" && mayWrite(words) || strings.Contains(text, "/*!") || strings.Contains(text, "/*M!")
	if strings.Contains(text, "{table}") {
		w.usesTables = true
		w.writesTables = w.writesTables || writes
	}
	switch {
	case writes && w.Queries != nil && !w.AllowWrites:
		return nil, errors.New("it may write; if you mean that, add --allow-writes")
	case w.Pool != nil && s.control == "" && s.controlsTransaction() && !slices.Contains(words, "TO"):
		return nil, errors.New("database/sql has only a plain BEGIN, COMMIT and ROLLBACK")
	}
	return s, nil
}

// mayWrite judges a statement by its words, so it cannot know what a stored function does.
func mayWrite(words []string) bool {
	if len(words) == 0 {
		return true
	}
	for i, word := range words[1:] {
		if slices.Contains([]string{"INTO", "DELETE", "NEXT", "NEXTVAL", "SETVAL"}, word) || word == "UPDATE" && words[i] != "FOR" {
			return true
		}
	}
	return !slices.Contains([]string{"SELECT", "WITH", "SHOW", "EXPLAIN", "DO", "TABLE", "VALUES"}, words[0])
}

func (w *SQL) String() string {
	what := fmt.Sprintf("lookups on %d × %d rows", w.Tables, w.Keys.Count)
	if w.ReadWrite {
		what = fmt.Sprintf("read-write transactions of %d statements on %d × %d rows", len(readWrite), w.Tables, w.Keys.Count)
	} else if w.Queries != nil { // only their shapes, since a literal may be a secret
		texts := config.Map(w.script, func(s *statement) string { return s.withPlaceholders(0) })
		what = fmt.Sprintf("%.300s", scan.AppendDigest(nil, []byte(strings.Join(texts, "; ")), scan.Mode{}))
	}
	what += ", " + w.Keys.String() + map[bool]string{true: ", prepared", false: ", as text"}[w.Prepared]
	if w.Pool != nil {
		what += ", " + w.Pool.String()
	}
	return what
}

// Prepare lets reads use any table with sysbench's schema, but allows writes only to tables that carpool bench made.
func (w *SQL) Prepare(ctx context.Context, target Target, setup bool) (Plan, error) {
	stamped, err := w.prepareTables(ctx, target, setup)
	if err != nil {
		return Plan{}, err
	}
	run := sqlRun{w, stamped}
	if w.Pool != nil {
		return Plan{target: target, pool: run.openPool}, nil
	}
	return Plan{target: target, open: func(conn *connection, random *rand.Rand) (protocol, error) { return run.open(conn, random) }}, nil
}

// An sqlRun is the workload on one target.
type sqlRun struct {
	*SQL
	stamped bool
}

// prepares reports whether s runs as a prepared statement. BEGIN and COMMIT stay text, as applications send them.
func (r sqlRun) prepares(s *statement) bool { return r.Prepared && !s.controlsTransaction() }

func (s *statement) controlsTransaction() bool {
	return slices.Contains([]string{"BEGIN", "START", "COMMIT", "ROLLBACK"}, s.verb)
}

// checkRow checks the stamp in c, the first column of a row that s returned.
func (r sqlRun) checkRow(s *statement, key int64, c []byte) error {
	if s.looksUp && r.stamped && (len(c) < stampSize || !hasStamp(c, key)) {
		return badReplyf("the lookup of %d returned the row of %.11q", key, c)
	}
	return nil
}

func checkCount(s *statement, key int64, rows int) error {
	if s.looksUp && rows != 1 {
		return badReplyf("the lookup of %d returned %d rows", key, rows)
	}
	return nil
}
