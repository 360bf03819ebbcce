package writes

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

const writers = 24

// A ledger is what one writer has been told. It inserts orders that each have a token of their own, and counts in a row of stock.
type ledger struct {
	// ids has the id of each order that was acknowledged, by its token.
	ids     map[int64]int64
	unsure  map[int64]bool
	refused int
	// The counter is at least counted, and each of mayHaveCounted may have added one.
	counted, mayHaveCounted int
}

func TestAcknowledgedWritesSurviveKills(t *testing.T) {
	harness.EachFlavor(t, func(t *testing.T, flavor testbed.Flavor) {
		r := newRig(t, flavor, setup{rules: "{name: shop.parts, key: token, shards: 4}"},
			"CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, token BIGINT NOT NULL, n INT CHECK (n > 0))",
			"CREATE TABLE parts LIKE orders", "CREATE TABLE stock (id INT PRIMARY KEY, n INT NOT NULL)")
		dbs := []*sql.DB{r.open(false), r.open(true)}
		ledgers := make([]ledger, writers)
		var acknowledged atomic.Int64
		var running sync.WaitGroup
		writing, stop := context.WithCancel(t.Context())
		defer stop()
		for writer := range ledgers {
			_, err := dbs[0].ExecContext(t.Context(), "INSERT INTO stock VALUES (?, 0)", writer)
			must(t, err)
			running.Go(func() { ledgers[writer].write(writing, dbs[writer/2%2], writer, &acknowledged) })
		}

		random := rand.New(rand.NewPCG(*seed, 0))
		for kill := range *kills + 1 {
			enough := acknowledged.Load() + 100 + random.Int64N(400)
			harness.Eventually(t, "more merged writes", func() bool { return acknowledged.Load() >= enough && r.batches() > 0 })
			if kill == *kills {
				break
			} else if kill%2 == 0 {
				r.proxy.Load().Kill()
				r.startProxy()
			} else {
				r.server.Kill()
				must(t, r.server.Restart(t.Context()))
			}
		}
		stop()
		running.Wait()
		audit(t, dbs[0], ledgers)
	})
}

func tableOf(writer int) string { return []string{"orders", "parts"}[writer%2] }

func (l *ledger) write(writing context.Context, db *sql.DB, writer int, acknowledged *atomic.Int64) {
	ctx := context.WithoutCancel(writing)
	l.ids, l.unsure = map[int64]int64{}, map[int64]bool{}
	for token := int64(writer); writing.Err() == nil; token += writers {
		// One order in 16 fails the table's check.
		result, err := db.ExecContext(ctx, "INSERT INTO "+tableOf(writer)+" (token, n) VALUES (?, ?)", token, token/writers%16)
		switch {
		case err == nil:
			l.ids[token], _ = result.LastInsertId()
			acknowledged.Add(1)
		case isRefusal(err):
			l.refused++
		default:
			l.unsure[token] = true
		}
		_, err = db.ExecContext(ctx, "UPDATE stock SET n = n + 1 WHERE id = ?", writer)
		if err == nil {
			l.counted++
			continue
		}
		if !isRefusal(err) {
			l.mayHaveCounted++
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// isRefusal reports whether a write is known to have had no effect: it never reached the proxy, or got an error that does
// not say otherwise.
func isRefusal(err error) bool {
	if codeOf(err) == 0 {
		return strings.Contains(err.Error(), "connection refused")
	}
	return !strings.Contains(err.Error(), "unknown")
}

func audit(t *testing.T, db *sql.DB, ledgers []ledger) {
	stored := map[int64]int64{}
	for _, table := range []string{"orders", "parts"} {
		rows, err := db.QueryContext(t.Context(), "SELECT token, id FROM "+table)
		must(t, err)
		for rows.Next() {
			var token, id int64
			must(t, rows.Scan(&token, &id))
			l := &ledgers[token%writers]
			if stored[token] != 0 || l.ids[token] == 0 && !l.unsure[token] {
				t.Errorf("order %d is there twice, or was refused", token)
			}
			stored[token] = id
		}
		must(t, rows.Err())
		rows.Close()
	}
	var acknowledged, refused, unsure int
	for writer, l := range ledgers {
		for token, id := range l.ids {
			if stored[token] != id {
				t.Errorf("order %d was acknowledged with the id %d, and has %d", token, id, stored[token])
			}
		}
		var n int
		must(t, db.QueryRowContext(t.Context(), "SELECT n FROM stock WHERE id = ?", writer).Scan(&n))
		if n < l.counted || n > l.counted+l.mayHaveCounted {
			t.Errorf("writer %d counted to %d, and perhaps %d more, but its row has %d", writer, l.counted, l.mayHaveCounted, n)
		}
		acknowledged += len(l.ids) + l.counted
		refused += l.refused
		unsure += len(l.unsure) + l.mayHaveCounted
	}
	t.Logf("through %d kills, %d writes were acknowledged, %d inserts were refused, and %d writes had no known outcome", *kills, acknowledged, refused, unsure)
}
