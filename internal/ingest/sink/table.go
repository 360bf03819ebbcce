package sink

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/check/login"
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/scan"
)

const (
	// While one batch waits for its commit, others can be written.
	tableWorkers    = 4
	deadlockRetries = 3
)

const (
	codeUnknownColumn = 1054
	codeDuplicate     = 1062
	codeNoSuchTable   = 1146
	codeDeadlock      = 1213
	codeRefused       = 1235
)

// Whatever the servers' defaults, an INSERT commits, and fails rather than change a value.
var sessionVariables = map[string]string{
	"autocommit":       "1",
	"sql_mode":         "'STRICT_ALL_TABLES,NO_ZERO_DATE,NO_ZERO_IN_DATE,NO_ENGINE_SUBSTITUTION'",
	"sql_select_limit": "18446744073709551615",
	"time_zone":        "'+00:00'",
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
	t := &Table{topic: topic, name: prefix + scan.QuoteName(name), receipts: prefix + scan.QuoteName(name+"_receipts"), db: sql.OpenDB(connector)}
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
	if code := login.ServerCode(err); code == codeNoSuchTable || code == codeUnknownColumn || code != codeDuplicate && l.blames(err) {
		if l, err = t.describe(ctx, began, code == codeNoSuchTable); err != nil {
			return err
		}
		rows = l.encode(events)
		err = t.commit(ctx, l, rows)
	}
	if err = t.resolve(ctx, l, rows, err); err == nil && !l.keyed {
		t.purge(ctx)
	}
	return err
}

// commit stores all the rows or none.
func (t *Table) commit(ctx context.Context, l *layout, rows []row) (err error) {
	for attempt := 0; len(rows) > 0; attempt++ {
		if l.keyed {
			_, err = t.db.ExecContext(ctx, insert(l.head, rows))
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

// resolve takes the outcome of committing rows. It sets aside those that were stored before, and halves the rest until it has the bad ones.
func (t *Table) resolve(ctx context.Context, l *layout, rows []row, outcome error) error {
	if !l.blames(outcome) {
		return outcome
	}
	var parts [][]row
	if login.ServerCode(outcome) == codeDuplicate {
		fresh, repeats, err := t.setAsideResends(ctx, l, rows)
		if err != nil {
			return err
		} else if len(fresh) < len(rows) {
			parts = [][]row{fresh, repeats}
		}
	}
	if parts == nil && len(rows) == 1 {
		rows[0].reject(outcome)
		return nil
	} else if parts == nil {
		parts = [][]row{rows[:len(rows)/2], rows[len(rows)/2:]}
	}
	for _, part := range parts {
		if err := t.resolve(ctx, l, part, t.commit(ctx, l, part)); err != nil {
			return err
		}
	}
	return nil
}

// blames reports whether an error comes of some row's values. In doubt it does not, for a rejected event is lost.
func (l *layout) blames(err error) bool {
	const truncated, packetTooLarge, noDefault, noPartition, badValue, signalled, failedCheck = 1265, 1153, 1364, 1526, 1366, 1644, 3819
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return false
	}
	switch class := string(e.SQLState[:2]); e.Number {
	case truncated, packetTooLarge, badValue, signalled, failedCheck:
		return true
	case noDefault, noPartition: // a raw event chooses neither its columns nor its place
		return l.json
	case codeRefused:
		return l.json && slices.ContainsFunc(refusalsOfARow, func(text string) bool { return strings.Contains(e.Message, text) })
	default:
		return class == "22" || class == "23"
	}
}

var refusalsOfARow = []string{"has no shard for a row", "must be a whole number"}
