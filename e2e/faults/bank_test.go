package faults

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
)

const (
	shardCount     = 4
	shardsPerNode  = shardCount / 2
	openingBalance = 1000

	codeCommitUnknown = 1180
	codeRolledBack    = 1402
)

func nodeOf(id int) int { return id % shardCount / shardsPerNode }

// id returns the nth key that belongs on the node.
func (n *node) id(nth int) int {
	return nth/shardsPerNode*shardCount + n.index*shardsPerNode + nth%shardsPerNode
}

func (n *node) shards(table string) (names []string) {
	for i := range shardsPerNode {
		names = append(names, fmt.Sprintf("bank.%s_%04d", table, n.id(i)))
	}
	return names
}

// openBank makes the tables through a proxy, with accounts from 0 up.
func openBank(t *testing.T, c *cluster, p *proxy, accounts int) {
	rows := make([]string, accounts)
	for id := range rows {
		rows[id] = fmt.Sprintf("(%d, %d, '')", id, openingBalance)
	}
	for _, statement := range []string{
		"CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT NOT NULL, memo MEDIUMTEXT NOT NULL)",
		"CREATE TABLE transfers (id BIGINT PRIMARY KEY, payer BIGINT NOT NULL, payee BIGINT NOT NULL, amount BIGINT NOT NULL)",
		"INSERT INTO accounts (id, balance, memo) VALUES " + strings.Join(rows, ", "),
	} {
		_, err := p.db.ExecContext(t.Context(), statement)
		must(t, err)
	}
	c.checkReplicas(t)
}

// A transfer moves money. One that is a single statement cannot add a row
// to transfers, so it leaves its id in the memo of both accounts instead.
type transfer struct {
	id, payer, payee, amount int
	single                   bool
}

// An answer is what a client was told of a transfer.
type answer string

const (
	acknowledged answer = "acknowledged"
	rolledBack   answer = "rolled back"
	unknown      answer = "unknown"
	abandoned    answer = "abandoned" // it failed before its COMMIT
)

// answerTo reads the result of a statement that commits. As on a plain server,
// an error that does not say otherwise means that it had no effect.
func answerTo(err error) answer {
	switch code := errorCode(err); {
	case err == nil:
		return acknowledged
	case code == 0 || code == codeCommitUnknown:
		return unknown
	}
	return rolledBack
}

// errorCode is 0 for an error that no server sent, such as a lost connection.
func errorCode(err error) uint16 {
	if sent, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return sent.Number
	}
	return 0
}

// begin does all of a transfer but its COMMIT. The lower account comes first, which rules out deadlocks.
func (tr transfer) begin(ctx context.Context, db *sql.DB) (*sql.Conn, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	const update = "UPDATE accounts SET balance = balance + %d WHERE id = %d"
	lower, higher := fmt.Sprintf(update, -tr.amount, tr.payer), fmt.Sprintf(update, tr.amount, tr.payee)
	if tr.payee < tr.payer {
		lower, higher = higher, lower
	}
	insert := fmt.Sprintf("INSERT INTO transfers (id, payer, payee, amount) VALUES (%d, %d, %d, %d)", tr.id, tr.payer, tr.payee, tr.amount)
	for _, statement := range []string{"BEGIN", lower, higher, insert} {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			abandon(ctx, conn)
			return nil, err
		}
	}
	return conn, nil
}

// abandon rolls a transaction back, and returns the session to its pool if that worked.
func abandon(ctx context.Context, conn *sql.Conn) {
	if _, err := conn.ExecContext(ctx, "ROLLBACK"); err != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // which keeps it out of the pool
	}
	conn.Close()
}

// finish runs a statement that commits, and returns the session to its pool.
func finish(ctx context.Context, conn *sql.Conn, statement string) error {
	defer conn.Close()
	_, err := conn.ExecContext(ctx, statement)
	return err
}

func (tr transfer) run(ctx context.Context, db *sql.DB) (answer, error) {
	var conn *sql.Conn
	var err error
	last := "COMMIT"
	if tr.single {
		conn, err = db.Conn(ctx)
		last = fmt.Sprintf("UPDATE accounts SET balance = balance + IF(id = %[1]d, -%[3]d, %[3]d), memo = CONCAT(memo, ' %[4]d') WHERE id IN (%[1]d, %[2]d)",
			tr.payer, tr.payee, tr.amount, tr.id)
	} else {
		conn, err = tr.begin(ctx, db)
	}
	if err != nil {
		return abandoned, err
	}
	err = finish(ctx, conn, last)
	return answerTo(err), err
}
