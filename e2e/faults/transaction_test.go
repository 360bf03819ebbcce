package faults

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"testing"
)

// A step is one statement of a commit across nodes.
type step struct {
	name, prefix string
	later        bool // whether it goes to the later node rather than the first
}

var (
	xaEnd     = step{"end", "XA END ", true}
	xaPrepare = step{"prepare", "XA PREPARE ", true}
	decide    = step{"decide", "CALL _carpool.decide", false}
	commit    = step{"commit", "COMMIT", false}
	xaCommit  = step{"xa_commit", "XA COMMIT ", true}

	steps = []step{xaEnd, xaPrepare, decide, commit, xaCommit}
)

// A point is the moment before a step reaches its server, or before its answer reaches the proxy.
type point struct {
	step
	after bool
}

func (at point) String() string {
	if at.after {
		return "after_" + at.name
	}
	return "before_" + at.name
}

// node is the index of the one that the step goes to.
func (at point) node(first *node) int {
	if at.later {
		return 1 - first.index
	}
	return first.index
}

func (at point) committed() bool { return at.step == xaCommit || at == point{commit, true} }

// inDoubt reports whether the later node has a prepared branch.
func (at point) inDoubt() bool {
	return at.step != xaEnd && at != point{xaPrepare, false} && at != point{xaCommit, true}
}

// A transaction is a transfer that waits at its COMMIT.
type transaction struct {
	*attempt
	proxy  *proxy
	first  *node
	conn   *sql.Conn
	at     point
	result chan error
}

func (m *matrix) begin(t *testing.T, p *proxy, first *node) *transaction {
	later, nth := m.nodes[1-first.index], 2*shardsPerNode*len(m.attempts)
	// The payer has the lower id, and so comes first.
	tr := transfer{id: later.id(nth), payer: first.id(nth), payee: later.id(nth + shardsPerNode), amount: 1 + len(m.attempts)}
	tx := &transaction{attempt: &attempt{transfer: tr, answer: unknown}, proxy: p, first: first, result: make(chan error, 1)}
	// The proxy may still be finding its feet after the last case.
	must(t, poll(t.Context(), func(ctx context.Context) (err error) {
		tx.conn, err = tr.begin(ctx, p.db)
		return err
	}))
	m.attempts = append(m.attempts, tx.attempt)
	return tx
}

// strike starts the commit, and returns once hook has run at a point in it.
func (tx *transaction) strike(t *testing.T, at point, hook func(*link)) {
	tx.at = at
	sprung := tx.proxy.arm(at, tx.first, hook)
	go tx.commit(t.Context())
	receive(t, "the commit to get "+at.String(), sprung)
}

func (tx *transaction) commit(ctx context.Context) { tx.result <- finish(ctx, tx.conn, "COMMIT") }

func (tx *transaction) awaitAnswer(t *testing.T) {
	tx.err = receive(t, "the answer to COMMIT", tx.result)
	if tx.answer = answerTo(tx.err); tx.answer == rolledBack && errorCode(tx.err) != codeRolledBack {
		t.Errorf("COMMIT gave %v, want error %d or %d", tx.err, codeRolledBack, codeCommitUnknown)
	}
}

// readBack requires that the proxy, as soon as it answers at all, shows a transfer that it acknowledged.
func (tx *transaction) readBack(ctx context.Context) error {
	if tx.answer != acknowledged {
		return nil
	}
	for _, read := range []struct {
		statement string
		want      int
	}{
		{fmt.Sprint("SELECT balance FROM accounts WHERE id = ", tx.payee), openingBalance + tx.amount},
		{fmt.Sprint("SELECT amount FROM transfers WHERE id = ", tx.id), tx.amount},
		{fmt.Sprint("SELECT balance FROM accounts WHERE id = ", tx.payer), openingBalance - tx.amount},
	} {
		var rows [][]string
		err := poll(ctx, func(ctx context.Context) (err error) {
			rows, err = query(ctx, tx.proxy.db, read.statement)
			return err
		})
		if err != nil {
			return err
		}
		if len(rows) != 1 || rows[0][0] != strconv.Itoa(read.want) {
			return fmt.Errorf("after an acknowledged commit, %s gave %v, want %d", read.statement, rows, read.want)
		}
	}
	return nil
}
