package engine_test

import (
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/meta/ledger"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

func TestAStatementIsRepeatedOnlyIfARowHasMoved(t *testing.T) {
	c := newClient(t)
	expect := func(sql string, readings, runs int) {
		t.Helper()
		sent := strings.Join(c.run(sql).succeeds().sent, "\n")
		if strings.Count(sent, "read moves") != readings || strings.Count(sent, "items_0000") != runs {
			t.Errorf("%s: want %d readings and %d runs, got\n%s", sql, readings, runs, sent)
		}
	}
	const byID = "DELETE FROM items WHERE id = 7"
	expect(byID, 0, 1) // Gap locks keep rows from moving past it.

	c.set("transaction_isolation", "'READ-COMMITTED'")
	expect("DELETE FROM items WHERE order_id = 4", 0, 1)
	expect(byID, 2, 1)
	expect(byID, 1, 1)

	moved := ledger.Moves{Digest: 5, Whole: true}
	c.ledger.moves = []ledger.Moves{moved, {Digest: 5}, moved, moved}
	expect(byID, 4, 2) // A reading that shows half of a commit is taken again.

	c.on("items_0002", answer{ok: wire.OK{AffectedRows: 1}})
	c.ledger.moves = []ledger.Moves{{Digest: 6, Whole: true}}
	expect(byID, 0, 1)
}
