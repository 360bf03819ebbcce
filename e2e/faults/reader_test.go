package faults

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const (
	codeDeadlock = 1213

	// A reader rests about this long after each read, unless -pace slows it down.
	readerRest = 50 * time.Millisecond
	// A dump starts a process and logs in, so its reader rests this many times as long.
	dumpRestFactor = 20

	selectSum = "SELECT SUM(balance) FROM accounts"
)

// A readKind is one way to read all the money in the bank. Transfers only move money, so a read
// that finds another total than the bank opened with has seen half a transfer.
type readKind struct {
	name string
	// read returns rows whose last column is an amount. With an error, it returns them only if they are complete.
	read func(context.Context, *proxy) ([][]string, error)
	rows int // how many a right answer has
	// A dump is rare, so it need not succeed between every two faults.
	dump bool
}

func readKinds(t *testing.T, c *cluster) []readKind {
	repeatable := []string{"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "BEGIN"}
	committed := []string{"SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN"}
	snapshot := []string{"START TRANSACTION WITH CONSISTENT SNAPSHOT"}
	return []readKind{
		{name: "autocommit sum", rows: 1, read: inAutocommit(selectSum)},
		{name: "autocommit rows", rows: soakAccounts, read: inAutocommit("SELECT id, balance FROM accounts")},
		{name: "repeatable read", rows: soakAccounts, read: inTransaction(repeatable, selectNode(0), selectNode(1))},
		{name: "consistent snapshot", rows: soakAccounts, read: inTransaction(snapshot, selectNode(1), selectNode(0))},
		{name: "read committed sum", rows: 1, read: inTransaction(committed, selectSum)},
		dumpKind(t, c),
	}
}

// selectNode returns a query for the accounts of one node.
func selectNode(index int) string {
	var ids []string
	for id := range soakAccounts {
		if nodeOf(id) == index {
			ids = append(ids, strconv.Itoa(id))
		}
	}
	return "SELECT id, balance FROM accounts WHERE id IN (" + strings.Join(ids, ",") + ")"
}

func inAutocommit(statement string) func(context.Context, *proxy) ([][]string, error) {
	return func(ctx context.Context, p *proxy) ([][]string, error) {
		return query(ctx, p.db, statement)
	}
}

func inTransaction(begin []string, queries ...string) func(context.Context, *proxy) ([][]string, error) {
	return func(ctx context.Context, p *proxy) (all [][]string, err error) {
		conn, err := p.db.Conn(ctx)
		if err != nil {
			return nil, err
		}
		for _, statement := range begin {
			if _, err := conn.ExecContext(ctx, statement); err != nil {
				abandon(ctx, conn)
				return nil, err
			}
		}
		for _, statement := range queries {
			rows, err := query(ctx, conn, statement)
			if err != nil {
				abandon(ctx, conn)
				return nil, err
			}
			all = append(all, rows...)
		}
		return all, finish(ctx, conn, "COMMIT")
	}
}

// verify fails unless rows hold all the money.
func (k readKind) verify(rows [][]string) error {
	if len(rows) != k.rows {
		return fmt.Errorf("it has %d rows, want %d", len(rows), k.rows)
	}
	total := 0
	for _, row := range rows {
		amount, err := strconv.Atoi(row[len(row)-1])
		if err != nil {
			return err
		}
		total += amount
	}
	if total != soakAccounts*openingBalance {
		return fmt.Errorf("the total is %d, want %d", total, soakAccounts*openingBalance)
	}
	return nil
}

// A reader makes one kind of read through one proxy, again and again.
type reader struct {
	readKind
	*pacer
	proxy       *proxy
	lastFailure atomic.Value // the text of an error

	// These are the reader's own until the workload is done.
	wrong    int
	failures map[uint16]int // by error code
}

// keepReading fails the test at a wrong answer. An error is only counted, since any read may fail during a fault.
func (w *workload) keepReading(t *testing.T, r *reader) {
	ctx := t.Context()
	shortest := readerRest
	paced := *pace
	if r.dump {
		shortest *= dumpRestFactor
		paced *= dumpRestFactor
	}
	for !w.stopped.Load() && ctx.Err() == nil {
		w.working.RLock()
		rows, err := r.read(ctx, r.proxy)
		w.working.RUnlock()
		if err == nil || rows != nil {
			r.judge(t, rows)
		}
		if err == nil {
			r.succeeded.Add(1)
		} else {
			r.failures[errorCode(err)]++
			r.lastFailure.Store(err.Error())
		}
		r.rest(ctx, shortest, paced)
	}
}

func (r *reader) judge(t *testing.T, rows [][]string) {
	err := r.verify(rows)
	if err == nil {
		return
	}
	r.wrong++
	if r.wrong == 1 { // The rest are counted, so that they do not drown the log.
		t.Errorf("%s gave a wrong answer at %s: %v", r.name, time.Now().Format(clockFormat), err)
	}
}

// awaitDumps waits until a dump has succeeded through each proxy.
func (w *workload) awaitDumps(t *testing.T) {
	t.Helper()
	must(t, poll(t.Context(), func(context.Context) error {
		for _, r := range w.readers {
			if r.dump && r.succeeded.Load() == 0 {
				return fmt.Errorf("no dump has succeeded; the last failure: %v", r.lastFailure.Load())
			}
		}
		return nil
	}))
}

// logReads sums up the readers of a workload that has stopped.
func (w *workload) logReads(t *testing.T) {
	for i, r := range w.readers {
		tried := int(r.succeeded.Load())
		for _, count := range r.failures {
			tried += count
		}
		share := 100 * float64(r.failures[codeDeadlock]) / float64(tried)
		t.Logf("%s through proxy %d: %d reads, %d wrong, %.2f%% got error %d; failures by error code: %v",
			r.name, 1+i%proxyCount, tried, r.wrong, share, codeDeadlock, r.failures)
	}
}

func TestVerify(t *testing.T) {
	const half = soakAccounts * openingBalance / 2
	row := func(amount int) []string { return []string{"1", strconv.Itoa(amount)} }
	kind := readKind{rows: 2}
	must(t, kind.verify([][]string{row(half - 5), row(half + 5)}))
	if kind.verify([][]string{row(half - 5), row(half)}) == nil {
		t.Error("half a transfer passed")
	}
	if kind.verify([][]string{row(2 * half)}) == nil {
		t.Error("a missing row passed")
	}
}
