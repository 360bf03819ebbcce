package sink

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strings"
	"time"

	"github.com/carpooldb/carpool/frame"
	"github.com/carpooldb/carpool/internal/sqlclient"
)

const (
	purgeInterval = 10 * time.Second
	purgeRows     = 10000
)

type eventKey struct {
	client string
	id     frame.ID
}

// markResends marks the rows that are already in the table as Stored, and returns the others. A row is among
// repeats if an earlier row of this batch has the same client and id.
func (t *Table) markResends(ctx context.Context, l *layout, rows []row) (fresh, repeats []row, err error) {
	ids := map[string][]string{}
	for _, r := range rows {
		ids[r.Client] = append(ids[r.Client], string(appendBytes(nil, r.ID[:])))
	}
	var conditions []string
	for client, list := range ids {
		conditions = append(conditions, fmt.Sprintf("client=%s AND id IN (%s)", appendBytes(nil, []byte(client)), strings.Join(list, ",")))
	}
	table := t.receipts
	if l.keyed {
		table = t.name
	}
	_, found, err := sqlclient.Query(ctx, t.db, "SELECT /*master*/ client, id FROM "+table+" WHERE "+strings.Join(conditions, " OR "))
	stored, seen := map[eventKey]bool{}, map[eventKey]bool{}
	for _, f := range found {
		key := eventKey{client: f[0]}
		copy(key.id[:], f[1])
		stored[key] = true
	}
	for _, r := range rows {
		switch key := (eventKey{r.Client, r.ID}); {
		case stored[key]:
			r.Result = frame.Stored
		case seen[key]:
			repeats = append(repeats, r)
		default:
			fresh = append(fresh, r)
			seen[key] = true
		}
	}
	return fresh, repeats, err
}

// commitWithReceipts is for a table whose own keys would not refuse a resent event. It records each event in the table
// of receipts in the same transaction. It avoids sql.Tx, whose Commit ignores the context's deadline.
func (t *Table) commitWithReceipts(ctx context.Context, l *layout, rows []row) error {
	conn, err := t.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	receipts := make([]row, len(rows))
	for i, r := range rows {
		for _, c := range receiptColumns {
			receipts[i].cells = append(receipts[i].cells, c.appendValue(nil, r.Event, nil))
		}
	}
	for _, statement := range []string{"BEGIN", insert(t.receipts, receiptColumns, receipts), insert(t.name, l.columns, rows), "COMMIT"} {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			if _, stuck := conn.ExecContext(ctx, "ROLLBACK"); stuck != nil {
				_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // makes database/sql close the connection
			}
			return err
		}
	}
	return nil
}

// purge deletes up to purgeRows expired receipts. It runs once in purgeInterval, or after every batch while more are left.
func (t *Table) purge(ctx context.Context) {
	if !t.purging.TryLock() {
		return
	}
	defer t.purging.Unlock()
	now := time.Now()
	if now.Before(t.purgeDue) {
		return
	}
	t.purgeDue = now.Add(purgeInterval)
	result, err := t.db.ExecContext(ctx, fmt.Sprintf("DELETE FROM %s WHERE received_at < %s ORDER BY received_at LIMIT %d",
		t.receipts, appendTime(nil, now.Add(-t.topic.ResendWindow)), purgeRows))
	if err != nil {
		return // the next purge takes them
	}
	if deleted, _ := result.RowsAffected(); deleted == purgeRows {
		t.purgeDue = now
	}
}
