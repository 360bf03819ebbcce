package sink

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"hash/crc32"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/check/login"
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/sql/scan"
)

const (
	// While one batch waits for its commit, others can be written.
	tableWorkers    = 4
	deadlockRetries = 3
	// After so many rows fail alone for an unknown cause, it is taken to be the table's.
	maxUnexplained = 16
)

// Whatever the servers' defaults, an INSERT commits, and fails rather than change a value.
// It also gives up on a locked table before the door does, or each abandoned one would keep a pooled connection.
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

	mu      sync.Mutex
	layout  *layout
	purging purging
}

// NewTable takes a way into the MySQL door that asks for no password.
func NewTable(topic config.Topic, connect func() (net.Conn, error)) (*Table, error) {
	driver := mysql.NewConfig()
	driver.User, driver.Params, driver.Logger, driver.MaxAllowedPacket = topic.User, sessionVariables, &mysql.NopLogger{}, 1<<30
	driver.DialFunc = func(context.Context, string, string) (net.Conn, error) { return connect() }
	connector, err := mysql.NewConnector(driver)
	if err != nil {
		return nil, err
	}
	database, name, _ := strings.Cut(topic.Table, ".")
	prefix := scan.QuoteName(database) + "."
	t := &Table{topic: topic, name: prefix + scan.QuoteName(name), receipts: prefix + scan.QuoteName(receiptsOf(name)), db: sql.OpenDB(connector)}
	t.db.SetMaxIdleConns(tableWorkers)
	return t, nil
}

// Workers is how many INSERTs run at once.
func (*Table) Workers() int { return tableWorkers }

// Close ends its connections.
func (t *Table) Close() { t.db.Close() }

// Store without events only makes sure of the table.
func (t *Table) Store(ctx context.Context, events []Event) error {
	began := time.Now()
	l, err := t.describe(ctx, began.Add(-layoutLifetime), false)
	if err != nil {
		return err
	}
	rows := l.encode(events)
	err = t.commit(ctx, l, rows)
	// No event is rejected by a description that may be out of date.
	if code := login.ServerCode(err); code != codeDuplicate && mayComeOfARow(err) {
		if l, err = t.describe(ctx, began, code == codeNoSuchTable); err != nil {
			return err
		}
		rows = l.encode(events)
		err = t.commit(ctx, l, rows)
	}
	s := search{Table: t, layout: l}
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
		if login.ServerCode(err) != codeDeadlock || attempt == deadlockRetries {
			break
		}
	}
	for i := 0; err == nil && i < len(rows); i++ {
		rows[i].Result = frame.Stored
	}
	return err
}

// A search finds the rows of a batch that cannot be stored, by halving it.
type search struct {
	*Table
	layout *layout
	// unexplained counts the rows in a row that failed alone, for no known fault of theirs. failure is the latest such error.
	unexplained int
	failure     error
}

// resolve takes the outcome of committing rows. It returns an error to give up on the whole batch.
func (s *search) resolve(ctx context.Context, rows []row, outcome error) error {
	if outcome == nil && len(rows) > 0 {
		s.unexplained = 0
	}
	if !mayComeOfARow(outcome) {
		return outcome
	}
	parts := [][]row{rows[:len(rows)/2], rows[len(rows)/2:]}
	if login.ServerCode(outcome) == codeDuplicate {
		fresh, repeats, err := s.setAsideResends(ctx, s.layout, rows)
		if err != nil {
			return err
		} else if len(fresh) < len(rows) {
			parts, outcome = [][]row{fresh, repeats}, nil
		}
	}
	switch {
	case outcome == nil || len(rows) > 1:
	case s.layout.blames(outcome):
		rows[0].reject(outcome)
		return nil
	default:
		if s.failure, s.unexplained = outcome, s.unexplained+1; s.unexplained == maxUnexplained {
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

// receiptsOf names a table that no user would, within MySQL's 64 characters.
func receiptsOf(table string) string {
	const prefix, room = "_carpool_receipts_", 46
	if letters := []rune(table); len(letters) > room {
		return fmt.Sprintf("%s%s_%08x", prefix, string(letters[:room-len("_01234567")]), crc32.ChecksumIEEE([]byte(table)))
	}
	return prefix + table
}
