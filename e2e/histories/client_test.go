package histories

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
)

const (
	codeRecordChanged = 1020 // MariaDB's answer to locking a row that is newer than the snapshot
	codeLockWait      = 1205
	codeDeadlock      = 1213
)

var beginnings = map[mode][]string{
	readCommitted:      {"SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN"},
	repeatableRead:     {"BEGIN"},
	consistentSnapshot: {"START TRANSACTION WITH CONSISTENT SNAPSHOT"},
}

// A client runs transactions on one connection, and writes the times and results into them.
type client struct {
	conn      *sql.Conn
	start     time.Time      // of the history
	conflicts map[uint16]int // how often each error ended a transaction
}

// run rolls back a transaction that meets a conflict. Nothing is broken on purpose here, so it returns any other error.
func (c *client) run(ctx context.Context, tx *transaction) error {
	err := c.attempt(ctx, tx)
	if err == nil {
		tx.committed = true
		return nil
	}
	refusal, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok || !slices.Contains([]uint16{codeRecordChanged, codeLockWait, codeDeadlock}, refusal.Number) {
		return fmt.Errorf("%w, in %s", err, tx.describe())
	}
	c.conflicts[refusal.Number]++
	_, err = c.exec(ctx, "ROLLBACK")
	return err
}

func (c *client) attempt(ctx context.Context, tx *transaction) (err error) {
	planned := tx.statements
	tx.statements = nil
	for _, text := range beginnings[tx.mode] {
		tx.begin, err = c.exec(ctx, text)
		if err != nil {
			return err
		}
	}
	for _, s := range planned {
		err := c.runStatement(ctx, s)
		// An append that failed is kept, so that its element is recognised if it shows up after all.
		if err == nil || s.action == appendTo {
			tx.statements = append(tx.statements, s)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.sql, err)
		}
	}
	if tx.mode == autocommit {
		tx.begin = planned[0].span
		tx.commit = planned[0].span
		return nil
	}
	tx.commit, err = c.exec(ctx, "COMMIT")
	return err
}

func (c *client) exec(ctx context.Context, text string) (span, error) {
	sent := time.Since(c.start)
	_, err := c.conn.ExecContext(ctx, text)
	return span{sent, time.Since(c.start)}, err
}

func (c *client) runStatement(ctx context.Context, s *statement) (err error) {
	if s.action == appendTo {
		s.span, err = c.exec(ctx, s.sql)
		return err
	}
	s.sent = time.Since(c.start)
	s.observed, err = c.read(ctx, s.sql, s.keys)
	s.answered = time.Since(c.start)
	return err
}

// read runs a query whose columns are pairs of an id and its list. The result must have all of keys and no others.
func (c *client) read(ctx context.Context, query string, keys []key) (observed []observation, err error) {
	rows, err := c.conn.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	ids := make([]int, len(columns)/2)
	lists := make([]string, len(ids))
	var into []any
	for i := range ids {
		into = append(into, &ids[i], &lists[i])
	}
	found := map[key]bool{}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		for i, id := range ids {
			o, err := parseObservation(keys, id, lists[i])
			if err != nil {
				return nil, err
			}
			observed = append(observed, o)
			found[o.key] = true
		}
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	if len(found) != len(keys) {
		return nil, fmt.Errorf("the result has only %v", observed)
	}
	return observed, nil
}

func parseObservation(keys []key, id int, items string) (observation, error) {
	i := slices.IndexFunc(keys, func(k key) bool { return k.id == id })
	if i < 0 {
		return observation{}, fmt.Errorf("the result has row %d, which was not asked for", id)
	}
	o := observation{key: keys[i]}
	for item := range strings.FieldsSeq(items) {
		element, err := strconv.Atoi(item)
		if err != nil {
			return observation{}, err
		}
		o.list = append(o.list, element)
	}
	return o, nil
}
