package sink

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
	"github.com/carpooldb/carpool/internal/sqlclient"
)

const (
	// While one batch waits for its commit, others can be written.
	tableWorkers    = 4
	deadlockRetries = 3
	// Once this many consecutive rows fail alone for an unknown cause, the table is assumed to be at fault.
	maxUnexplained = 16
)

// These settings make an INSERT commit, and fail rather than change a value, whatever the servers' defaults are. The lock
// timeout is shorter than the door's own, because an abandoned INSERT would keep its pooled connection while it waits.
var sessionVariables = map[string]string{
	"lock_wait_timeout": "25",
	"autocommit":        "1",
	"sql_mode":          "'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'",
	"sql_select_limit":  "18446744073709551615",
	"time_zone":         "'+00:00'",
}

// A Table inserts events as rows, through the MySQL door.
type Table struct {
	topic          config.Topic
	name, receipts string // quoted
	db             *sql.DB

	mu       sync.Mutex
	layout   *layout
	purging  sync.Mutex // guards purgeDue
	purgeDue time.Time
}

// NewTable returns a sink that logs in to the MySQL door through connect, where no password is asked for.
func NewTable(topic config.Topic, connect func() (net.Conn, error)) (*Table, error) {
	driver := sqlclient.Config("", topic.User, "")
	driver.Params = sessionVariables
	driver.MaxAllowedPacket = 1 << 30
	driver.DialFunc = func(context.Context, string, string) (net.Conn, error) { return connect() }
	db, err := sqlclient.Open(driver)
	if err != nil {
		return nil, err
	}
	database, name, _ := strings.Cut(topic.Table, ".")
	prefix := scan.QuoteName(database) + "."
	db.SetMaxIdleConns(tableWorkers)
	return &Table{topic: topic, name: prefix + scan.QuoteName(name), receipts: prefix + scan.QuoteName(receiptsOf(name)), db: db}, nil
}

func (*Table) Workers() int { return tableWorkers }

func (t *Table) Close() { t.db.Close() }

// Store inserts the events. Without any, it only checks the table and creates it if necessary.
func (t *Table) Store(ctx context.Context, events []Event) error {
	began := time.Now()
	l, err := t.describe(ctx, began.Add(-layoutLifetime), false)
	if err != nil {
		return err
	}
	rows := l.encode(events)
	err = t.commit(ctx, l, rows)
	// The cached layout may be stale, so it is read again before any event is rejected.
	if code := sqlclient.ServerCode(err); code != codeDuplicate && mayBeCausedByRow(err) {
		l, err = t.describe(ctx, began, code == codeNoSuchTable)
		if err != nil {
			return err
		}
		rows = l.encode(events)
		err = t.commit(ctx, l, rows)
	}
	s := bisection{Table: t, layout: l}
	if err = s.resolve(ctx, rows, err); err == nil && !l.keyed {
		t.purge(ctx)
	}
	return cmp.Or(err, s.failure)
}

// commit stores all the rows or none.
func (t *Table) commit(ctx context.Context, l *layout, rows []row) (err error) {
	for attempt := 0; len(rows) > 0; attempt++ {
		if l.keyed {
			_, err = t.db.ExecContext(ctx, insert(t.name, l.columns, rows))
		} else {
			err = t.commitWithReceipts(ctx, l, rows)
		}
		if sqlclient.ServerCode(err) != codeDeadlock || attempt == deadlockRetries {
			break
		}
	}
	for i := 0; err == nil && i < len(rows); i++ {
		rows[i].Result = frame.Stored
	}
	return err
}

// A bisection finds the rows that cannot be stored, by splitting a failed batch in halves and committing each.
type bisection struct {
	*Table
	layout *layout
	// unexplained counts consecutive rows that failed alone through no known fault of theirs. failure is the latest such error.
	unexplained int
	failure     error
}

// resolve takes the outcome of committing rows, and retries their parts if it failed. An error gives up the whole batch.
func (s *bisection) resolve(ctx context.Context, rows []row, outcome error) error {
	if outcome == nil && len(rows) > 0 {
		s.unexplained = 0
	}
	if !mayBeCausedByRow(outcome) {
		return outcome
	}
	parts := [][]row{rows[:len(rows)/2], rows[len(rows)/2:]}
	if sqlclient.ServerCode(outcome) == codeDuplicate {
		fresh, repeats, err := s.markResends(ctx, s.layout, rows)
		if err != nil {
			return err
		} else if len(fresh) < len(rows) {
			parts = [][]row{fresh, repeats}
			outcome = nil
		}
	}
	switch {
	case outcome == nil || len(rows) > 1:
	case s.layout.causedByPayload(outcome):
		rows[0].reject(outcome)
		return nil
	default:
		s.failure = outcome
		s.unexplained++
		if s.unexplained == maxUnexplained {
			return outcome
		}
		return nil
	}
	for _, part := range parts {
		if err := s.resolve(ctx, part, s.commit(ctx, s.layout, part)); err != nil {
			return err
		}
	}
	return nil
}

// receiptsOf returns the name of a table's table of receipts, shortened to fit MySQL's 64 characters.
func receiptsOf(table string) string {
	const prefix, room = "_carpool_receipts_", 46
	if letters := []rune(table); len(letters) > room {
		return fmt.Sprintf("%s%s_%08x", prefix, string(letters[:room-len("_01234567")]), crc32.ChecksumIEEE([]byte(table)))
	}
	return prefix + table
}

const (
	codeDuplicate   = 1062
	codeNoSuchTable = 1146
	codeDeadlock    = 1213
	codeRefused     = 1235
	codeNoDefault   = 1364
	codeNoPartition = 1526
)

var (
	// These errors are caused by a value, though their SQLSTATE does not say so. The value is truncated, of the wrong type,
	// not a date, not JSON or too deep, or is refused by a trigger, a check or an index.
	badValueCodes = []uint16{1265, 1366, 1411, 1644, 3157, 3751, 3819, 4037, 4038, 4040, 4078}
	// These errors say nothing about the rows: the server is locked, gone, stopping, full of clients or read-only.
	outageCodes = []uint16{1040, 1053, 1158, 1180, 1205, 1213, 1290, 1317, 1402, 1429, 1927, 3169}

	namedColumn = regexp.MustCompile("(?:[Cc]olumn|Field) (?:`[^`]*`\\.`[^`]*`\\.)?[`']([^`']+)[`'](?: at row \\d+| doesn't.*| cannot.*)?$|no shard for a row whose (\\S+)")
	// A table that has run out of AUTO_INCREMENT ids repeats its last one, and so reports a duplicate.
	lastID = regexp.MustCompile(`^Duplicate entry '(127|255|32767|65535|8388607|16777215|2147483647|4294967295|9223372036854775807)' `)
)

// mayBeCausedByRow reports whether err may be caused by some of the rows, so that the others could be stored without them.
func mayBeCausedByRow(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && !slices.Contains(outageCodes, e.Number)
}

// causedByPayload reports whether err is certainly caused by an event's payload. In doubt it says no, since a rejected event is lost.
func (l *layout) causedByPayload(err error) bool {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok || e.Number == codeDuplicate && lastID.MatchString(e.Message) {
		return false
	}
	match := namedColumn.FindStringSubmatch(e.Message)
	if match != nil && !l.isFromPayload(match[1]+match[2]) {
		return false
	}
	switch e.Number {
	case codeNoDefault, codeRefused:
		return match != nil
	case codeNoPartition:
		return l.partitionedByPayload
	default:
		class := string(e.SQLState[:2]) // 22 is a data exception, and 23 a violated constraint
		return class == "22" || class == "23" || slices.Contains(badValueCodes, e.Number)
	}
}

// isFromPayload reports whether a column is filled or computed from the payload.
func (l *layout) isFromPayload(name string) bool {
	named := func(other string) bool { return strings.EqualFold(other, name) }
	return slices.ContainsFunc(l.computed, named) || slices.ContainsFunc(l.columns, func(c column) bool { return named(c.name) && c.source >= fromPayload })
}
