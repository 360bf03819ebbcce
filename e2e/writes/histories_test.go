package writes

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

const (
	clients, operationsPerClient = 16, 80
	// The first rows are only updated, so that no deadlock on them can be a client's own doing.
	steadyRows, allRows = 6, 12
	maxStock            = 20
)

type verb int

const (
	add  verb = iota // It fails the table's check past maxStock.
	take             // It changes nothing at zero.
	read
	holdAndAdd  // It is add in a transaction that keeps the row for a while.
	holdAndUndo // The same transaction rolls back.
	insert
	upsert
	remove
	verbs
)

var statements = map[verb]string{
	add:    "UPDATE stock SET n = n + ? WHERE id = ?",
	take:   "UPDATE stock SET n = n - ? WHERE id = ? AND n > 3",
	insert: "INSERT INTO stock (n, id) VALUES (?, ?)",
	upsert: "INSERT INTO stock (n, id) VALUES (?, ?) ON DUPLICATE KEY UPDATE n = n + 1",
	remove: "DELETE FROM stock WHERE ? > 0 AND id = ?",
}

type request struct {
	verb        verb
	row, amount int
}

// An outcome is a count of rows, a value that was read, or else one of the negative numbers.
type outcome int

const (
	missing outcome = -1 - iota
	duplicate
	failedCheck
	victim // of a deadlock, so that it had no effect
)

// apply is what one server does. A row is its value of n, or missing.
func apply(row outcome, r request) (answer, after outcome) {
	amount := outcome(r.amount)
	switch {
	case r.verb == read:
		return row, row
	case row == missing && (r.verb == insert || r.verb == upsert):
		return 1, amount
	case row == missing, r.verb == take && row <= 3:
		return 0, row
	case r.verb == insert:
		return duplicate, row
	case r.verb == remove:
		return 1, missing
	case r.verb == take:
		return 1, row - amount
	case r.verb == upsert && row < maxStock:
		return 2, row + 1
	case r.verb == upsert || row+amount > maxStock:
		return failedCheck, row
	case r.verb == holdAndUndo:
		return 1, row
	}
	return 1, row + amount
}

var model = porcupine.Model{
	Init: func() any { return outcome(0) },
	Step: func(row, input, output any) (bool, any) {
		if output == victim {
			return true, row
		}
		answer, after := apply(row.(outcome), input.(request))
		return answer == output, after
	},
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byRow := make([][]porcupine.Operation, allRows)
		for _, op := range history {
			row := op.Input.(request).row
			byRow[row] = append(byRow[row], op)
		}
		return byRow
	},
}

func TestTheModelRefusesALostUpdate(t *testing.T) {
	history := []porcupine.Operation{
		{Input: request{add, 0, 2}, Output: outcome(1), Call: 1, Return: 4},
		{Input: request{add, 0, 3}, Output: outcome(1), Call: 2, Return: 3},
		{Input: request{verb: read}, Call: 5, Return: 6},
	}
	for total, want := range map[outcome]bool{5: true, 3: false} {
		history[2].Output = total
		if porcupine.CheckOperations(model, history) != want {
			t.Errorf("a total of %d was misjudged", total)
		}
	}
}

var setups = map[string]setup{
	"plain":   {},
	"sharded": {rules: "{name: shop.stock, key: id, shards: 4}"},
	// A locked row then costs a batch all that it has written so far.
	"rollback on timeout": {flags: []string{"--innodb-rollback-on-timeout"}},
}

func TestHistoriesAreLinearizable(t *testing.T) {
	harness.EachFlavor(t, func(t *testing.T, flavor testbed.Flavor) {
		for name, s := range setups {
			t.Run(name, func(t *testing.T) {
				r := newRig(t, flavor, s, "CREATE TABLE stock (id INT PRIMARY KEY, n INT NOT NULL CHECK (n <= 20))")
				dbs := []*sql.DB{r.open(false), r.open(true)}
				for run := range uint64(*runs) {
					history := record(t, dbs, run)
					if verdict := porcupine.CheckOperationsTimeout(model, history, time.Minute); verdict != porcupine.Ok {
						t.Fatalf("history %d of seed %d: %s", run, *seed, verdict)
					}
				}
				if t.Logf("%d batches", r.batches()); r.batches() == 0 {
					t.Error("no writes were merged")
				}
			})
		}
	})
}

func record(t *testing.T, dbs []*sql.DB, run uint64) (history []porcupine.Operation) {
	ctx := t.Context()
	for row := range allRows {
		_, err := dbs[0].ExecContext(ctx, "REPLACE INTO stock VALUES (?, 0)", row)
		must(t, err)
	}
	began := time.Now()
	var lock sync.Mutex
	var running sync.WaitGroup
	for client := range clients {
		random := rand.New(rand.NewPCG(*seed, run*clients+uint64(client)))
		running.Go(func() {
			for range operationsPerClient {
				r := request{verb(random.IntN(int(verbs))), random.IntN(allRows), 1 + random.IntN(3)}
				if r.row < steadyRows && r.verb >= insert || r.verb >= holdAndAdd && r.verb < insert && client != 0 {
					r.verb = verb(random.IntN(int(read)))
				}
				op := porcupine.Operation{ClientId: client, Input: r, Call: int64(time.Since(began))}
				answer, err := perform(ctx, dbs[client%2], r)
				op.Return = int64(time.Since(began))
				op.Output = outcomeOf(t, r, answer, err)
				lock.Lock()
				history = append(history, op)
				lock.Unlock()
			}
		})
	}
	running.Wait()
	return history
}

func outcomeOf(t *testing.T, r request, answer outcome, err error) outcome {
	switch code := codeOf(err); {
	case err == nil:
		return answer
	case errors.Is(err, sql.ErrNoRows):
		return missing
	case code == duplicateKey:
		return duplicate
	case code == checkOnMariaDB || code == checkOnMySQL:
		return failedCheck
	case code != deadlock || r.row < steadyRows:
		t.Errorf("%+v: %v", r, err)
	}
	return victim
}

func perform(ctx context.Context, db *sql.DB, r request) (answer outcome, err error) {
	switch r.verb {
	case read:
		err = db.QueryRowContext(ctx, "SELECT n FROM stock WHERE id = ?", r.row).Scan(&answer)
		return answer, err
	case holdAndAdd, holdAndUndo:
		return hold(ctx, db, r)
	}
	return affected(db.ExecContext(ctx, statements[r.verb], r.amount, r.row))
}

// hold keeps one row, and then locks another. A batch that had the second and waited for the first would be in a deadlock with it.
func hold(ctx context.Context, db *sql.DB, r request) (outcome, error) {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	answer, err := affected(tx.ExecContext(ctx, statements[add], r.amount, r.row))
	time.Sleep(3 * time.Millisecond)
	if err == nil && r.row < steadyRows {
		_, err = tx.ExecContext(ctx, "UPDATE stock SET n = n WHERE id = ?", (r.row+1)%steadyRows)
	}
	if err != nil || r.verb == holdAndUndo {
		return answer, errors.Join(err, tx.Rollback())
	}
	return answer, tx.Commit()
}

func affected(result sql.Result, err error) (outcome, error) {
	if err != nil {
		return 0, err
	}
	rows, err := result.RowsAffected()
	return outcome(rows), err
}
