package batch

import "slices"

// So many writes of one row may run alone at once. The server makes all but one of them wait.
const maxAlonePerRow = 4

// busyRows makes the writes of one row take turns, in the order of their arrival. A batch needs the row to itself, since
// it cannot wait on the server. Rows go by plan.RowID.Hash, and a write whose row is not known waits for none.
type busyRows map[uint64]*rowState

type rowState struct {
	inBatch bool
	alone   int // writes that are running alone
	waiting []*Write
}

func (r *rowState) isFree() bool { return !r.inBatch && r.alone == 0 }

// waitIfBusy reports whether a write has to wait for its row, and if so makes it.
func (rows busyRows) waitIfBusy(w *Write) bool {
	row := rows[w.RowID.Hash]
	if row == nil || w.mayJoinBatch() && row.isFree() {
		return false
	}
	if !w.mayJoinBatch() && !row.inBatch && row.alone < maxAlonePerRow && len(row.waiting) == 0 {
		return false
	}
	w.stage = awaitingRow
	row.waiting = append(row.waiting, w)
	return true
}

// occupy records that a write is about to run.
func (rows busyRows) occupy(w *Write, inBatch bool) {
	if w.RowID.Hash == 0 {
		return
	}
	if rows[w.RowID.Hash] == nil {
		rows[w.RowID.Hash] = &rowState{}
	}
	if inBatch {
		rows[w.RowID.Hash].inBatch = true
	} else {
		rows[w.RowID.Hash].alone++
	}
}

// vacate undoes occupy.
func (rows busyRows) vacate(w *Write, inBatch bool) {
	if row := rows[w.RowID.Hash]; row != nil && inBatch {
		row.inBatch = false
	} else if row != nil {
		row.alone--
	}
}

// putFirst makes a write the next for its row, which it has occupied. It reports false if the row is not known.
func (rows busyRows) putFirst(w *Write) bool {
	row := rows[w.RowID.Hash]
	if row != nil {
		w.stage = awaitingRow
		row.waiting = slices.Insert(row.waiting, 0, w)
	}
	return row != nil
}

// remove takes out a write that has stopped waiting.
func (rows busyRows) remove(w *Write) {
	if row := rows[w.RowID.Hash]; row != nil {
		row.waiting = slices.DeleteFunc(row.waiting, func(other *Write) bool { return other == w })
	}
}

// takeNext returns the writes whose turn at a row has come: some that can share a batch, or some that run alone.
func (rows busyRows) takeNext(hash uint64) []*Write {
	row := rows[hash]
	if row == nil || row.inBatch {
		return nil
	}
	n := 0
	if len(row.waiting) > 0 && row.waiting[0].mayJoinBatch() {
		for row.isFree() && n < min(len(row.waiting), maxBatchWrites) && row.waiting[n].mayJoinBatch() {
			n++
		}
	} else {
		for row.alone+n < maxAlonePerRow && n < len(row.waiting) && !row.waiting[n].mayJoinBatch() {
			n++
		}
	}
	next := row.waiting[:n:n]
	row.waiting = row.waiting[n:]
	if row.isFree() && len(row.waiting) == 0 {
		delete(rows, hash)
	}
	return next
}
