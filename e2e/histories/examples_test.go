package histories

import (
	"slices"
	"testing"
	"time"
)

// These are the rows of the examples. A and B are on one node, and X and Y on the other.
var (
	rowA    = key{shardedTable, 0, node1}
	rowB    = key{shardedTable, 1, node1}
	rowX    = key{shardedTable, 2, node2}
	rowY    = key{shardedTable, 3, node2}
	rowCopy = key{copiedTable, 4, node1 | node2}
)

type lists = map[key][]int

func add(element int, keys ...key) *statement {
	return &statement{action: appendTo, element: element, keys: keys}
}

func get(found lists) *statement {
	s := &statement{action: plainRead}
	for k, list := range found {
		s.observed = append(s.observed, observation{k, list})
	}
	return s
}

func lock(found lists) *statement {
	s := get(found)
	s.action = lockingRead
	return s
}

// commit returns a committed transaction. It overlaps with every other one, unless during gives it a time.
func commit(m mode, statements ...*statement) *transaction {
	tx := &transaction{mode: m, statements: statements, committed: true}
	return tx.during(0, 100)
}

func auto(s *statement) *transaction { return commit(autocommit, s) }

func rollBack(statements ...*statement) *transaction {
	tx := commit(repeatableRead, statements...)
	tx.committed = false
	return tx
}

func (tx *transaction) during(sent, answered time.Duration) *transaction {
	tx.begin = span{sent, answered}
	tx.commit = tx.begin
	for _, s := range tx.statements {
		s.span = tx.begin
	}
	return tx
}

func (tx *transaction) begunBy(answered time.Duration) *transaction {
	tx.begin.answered = answered
	return tx
}

func endingAs(final lists, transactions ...*transaction) history {
	for i, tx := range transactions {
		tx.id = i + 1
	}
	return history{transactions, final}
}

func TestBadHistoriesAreRejected(t *testing.T) {
	for name, example := range map[string]struct {
		want anomalyKind
		history
	}{
		"a commit is lost on one node": {lostAppend, endingAs(lists{rowA: {1}},
			auto(add(1, rowA, rowX)))},
		"an append is applied twice": {duplicateAppend, endingAs(lists{rowA: {1, 1}},
			auto(add(1, rowA)))},
		"an append reaches the wrong row": {foreignElement, endingAs(lists{rowA: {1}, rowB: {1}},
			auto(add(1, rowA)))},
		"a rolled back append stays": {abortedRead, endingAs(lists{rowA: {1}},
			rollBack(add(1, rowA)))},
		"a rolled back append is read": {abortedRead, endingAs(lists{},
			rollBack(add(1, rowA)),
			auto(get(lists{rowA: {1}})))},
		"only the first of two appends is read": {intermediateRead, endingAs(lists{rowA: {1, 2}},
			commit(repeatableRead, add(1, rowA), add(2, rowA)),
			auto(get(lists{rowA: {1}})))},
		"copies apply appends in different orders": {incompatibleOrder, endingAs(lists{rowCopy: {1, 2}},
			auto(add(1, rowCopy)),
			auto(add(2, rowCopy)),
			auto(get(lists{rowCopy: {2, 1}})))},
		"a transaction's appends are swapped": {incompatibleOrder, endingAs(lists{rowA: {2, 1}},
			commit(repeatableRead, add(1, rowA), add(2, rowA)))},
		"a transaction misses its own append": {ownAppendMissed, endingAs(lists{rowA: {1}},
			commit(repeatableRead, add(1, rowA), get(lists{rowA: {}})))},
		"nodes order two writers differently": {dependencyCycle, endingAs(lists{rowA: {1, 2}, rowX: {2, 1}},
			auto(add(1, rowA, rowX)),
			auto(add(2, rowA, rowX)))},
		"two writers read each other": {dependencyCycle, endingAs(lists{rowA: {1}, rowX: {2}},
			commit(readCommitted, add(1, rowA), get(lists{rowX: {2}})),
			commit(readCommitted, add(2, rowX), get(lists{rowA: {1}})))},
		"a locked row is changed by another": {dependencyCycle, endingAs(lists{rowA: {1, 2}},
			auto(add(1, rowA)),
			commit(repeatableRead, lock(lists{rowA: {}}), add(2, rowA)))},
		"a statement sees half": {fracturedRead, endingAs(lists{rowA: {1}, rowX: {1}},
			auto(add(1, rowA, rowX)),
			auto(get(lists{rowA: {1}, rowX: {}})))},
		"a READ COMMITTED statement sees half": {fracturedRead, endingAs(lists{rowA: {1, 2}, rowX: {1}},
			auto(add(1, rowA, rowX)),
			commit(readCommitted, add(2, rowA), get(lists{rowA: {1, 2}, rowX: {}})))},
		"a snapshot sees half, and is then rolled back": {fracturedRead, endingAs(lists{rowA: {1}, rowX: {1}},
			auto(add(1, rowA, rowX)),
			rollBack(get(lists{rowA: {}}), get(lists{rowX: {1}})))},
		"a snapshot changes": {nonRepeatableRead, endingAs(lists{rowA: {1}},
			auto(add(1, rowA)),
			commit(repeatableRead, get(lists{rowA: {}}), get(lists{rowA: {1}})))},
		"an acknowledged append is missed": {staleRead, endingAs(lists{rowA: {1}},
			auto(add(1, rowA)).during(1, 2),
			auto(get(lists{rowA: {}})).during(3, 4))},
		"a consistent snapshot is taken late": {futureRead, endingAs(lists{rowA: {1}},
			auto(add(1, rowA)).during(2, 3),
			commit(consistentSnapshot, get(lists{rowA: {1}})).begunBy(1))},
		"a later append comes first": {commitOrder, endingAs(lists{rowA: {2, 1}},
			auto(add(1, rowA)).during(1, 2),
			auto(add(2, rowA)).during(3, 4))},
		"one node's commits are seen out of order": {commitOrder, endingAs(lists{rowA: {1}, rowB: {2}},
			auto(add(1, rowA)).during(1, 2),
			auto(add(2, rowB)).during(3, 4),
			auto(get(lists{rowA: {}, rowB: {2}})))},
		"a commit is seen without one across nodes that it follows": {commitOrder, endingAs(lists{rowA: {1, 2}, rowB: {2}, rowX: {1}},
			auto(add(1, rowA, rowX)),
			auto(add(2, rowA, rowB)),
			auto(get(lists{rowB: {2}, rowX: {}})))},
		"two readers disagree on the order": {longFork, endingAs(lists{rowA: {1}, rowX: {1}, rowY: {2}},
			auto(add(1, rowA, rowX)),
			auto(add(2, rowY)),
			auto(get(lists{rowA: {1}, rowY: {}})),
			auto(get(lists{rowA: {}, rowY: {2}})))},
	} {
		found := check(example.history)
		if !slices.ContainsFunc(found, func(got anomaly) bool { return got.kind == example.want }) {
			t.Errorf("%s: want %q, got %v", name, example.want, found)
		}
	}
}

func TestAllowedHistoriesPass(t *testing.T) {
	for name, h := range map[string]history{
		"an updated row is newer than the snapshot": endingAs(lists{rowA: {1, 2}, rowX: {1}},
			auto(add(1, rowA, rowX)),
			commit(repeatableRead, get(lists{rowA: {}}), add(2, rowA), get(lists{rowA: {1, 2}, rowX: {}}))),
		"a locking read is newer than the snapshot": endingAs(lists{rowA: {1}},
			auto(add(1, rowA)),
			commit(repeatableRead, get(lists{rowA: {}}), lock(lists{rowA: {1}}), get(lists{rowA: {}}))),
		"write skew": endingAs(lists{rowA: {1}, rowB: {2}},
			commit(repeatableRead, get(lists{rowB: {}}), add(1, rowA)),
			commit(repeatableRead, get(lists{rowA: {}}), add(2, rowB))),
		"a transaction reads its append and rolls back": endingAs(lists{},
			rollBack(add(1, rowA), get(lists{rowA: {1}}))),
		"commits on different nodes are seen out of order": endingAs(lists{rowA: {1}, rowX: {2}},
			auto(add(1, rowA)).during(1, 2),
			auto(add(2, rowX)).during(3, 4),
			auto(get(lists{rowA: {}, rowX: {2}})),
			auto(get(lists{rowA: {1}, rowX: {}}))),
		"an unacknowledged commit is seen on one node and then missed on the other": endingAs(lists{rowA: {1}, rowX: {1}},
			auto(add(1, rowA, rowX)),
			auto(get(lists{rowA: {1}})).during(1, 2),
			auto(get(lists{rowX: {}})).during(3, 4),
			commit(readCommitted, get(lists{rowA: {1}}), get(lists{rowX: {}}))),
		"unrelated commits reach two nodes in different orders": endingAs(lists{rowA: {1}, rowX: {1}, rowB: {2}, rowY: {2}},
			auto(add(1, rowA, rowX)),
			auto(add(2, rowB, rowY)),
			auto(get(lists{rowA: {1}, rowB: {}})),
			auto(get(lists{rowX: {}, rowY: {2}}))),
	} {
		for _, got := range check(h) {
			t.Errorf("%s: %s: %s", name, got.kind, got.detail)
		}
	}
}
