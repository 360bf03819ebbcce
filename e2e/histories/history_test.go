// Package histories runs random transactions from several clients at once, and checks that one server could have
// given the answers, apart from the differences that a cluster is allowed.
//
// The method is that of Elle's list-append test. Each row holds a list, and each write appends a number that no other
// write uses. So the final list of a row gives the order of its writes, and a read shows exactly which writes it saw.
package histories

import (
	"fmt"
	"math/bits"
	"strings"
	"time"
)

// A nodeSet has one bit for each node.
type nodeSet uint8

const (
	node1 nodeSet = 1 << iota
	node2
)

func (s nodeSet) isOne() bool { return bits.OnesCount8(uint8(s)) == 1 }

// A key names one row.
type key struct {
	table string
	id    int
	nodes nodeSet // the nodes that store the row
}

func (k key) String() string { return fmt.Sprintf("%s[%d]", k.table, k.id) }

// A mode is a way to begin a transaction.
type mode string

const (
	autocommit         mode = "autocommit"
	readCommitted      mode = "READ COMMITTED"
	repeatableRead     mode = "REPEATABLE READ"
	consistentSnapshot mode = "WITH CONSISTENT SNAPSHOT"
)

var modes = []mode{autocommit, readCommitted, repeatableRead, consistentSnapshot}

func (m mode) hasSnapshot() bool { return m == repeatableRead || m == consistentSnapshot }

type action string

const (
	appendTo    action = "append"
	plainRead   action = "read"
	lockingRead action = "locking read"
)

// A span is when a client sent a statement and when it had the answer, both counted from the start of the history.
type span struct {
	sent, answered time.Duration
}

// An observation is the list that a read found in one row.
type observation struct {
	key  key
	list []int
}

// A statement appends one element to each of its keys, or reads them.
type statement struct {
	action  action
	keys    []key
	element int
	sql     string

	span
	observed []observation // A join may return one key several times.
}

// A transaction is what a client did and what it was told.
type transaction struct {
	id         int
	mode       mode
	statements []*statement // only those that succeeded, and an append that failed
	// In autocommit mode, begin and commit are both the span of the only statement.
	begin, commit span
	committed     bool
}

// writtenNodes returns the nodes that the transaction appended on.
func (tx *transaction) writtenNodes() (nodes nodeSet) {
	for _, s := range tx.statements {
		if s.action != appendTo {
			continue
		}
		for _, k := range s.keys {
			nodes |= k.nodes
		}
	}
	return nodes
}

func (tx *transaction) String() string { return fmt.Sprint("T", tx.id) }

// describe lists the transaction's statements with their times and results.
func (tx *transaction) describe() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s, %s, began %v\n", tx, tx.mode, tx.begin)
	for _, s := range tx.statements {
		fmt.Fprintf(&text, "    %v %s\n", s.span, s.sql)
		for _, o := range s.observed {
			fmt.Fprintf(&text, "        %s = %v\n", o.key, o.list)
		}
	}
	if tx.committed {
		fmt.Fprintf(&text, "    %v committed\n", tx.commit)
	} else {
		text.WriteString("    rolled back\n")
	}
	return text.String()
}

func (s span) String() string {
	return fmt.Sprintf("%.2f-%.2f ms", s.sent.Seconds()*1000, s.answered.Seconds()*1000)
}

// A history is transactions on rows that were empty at first, and what the rows held after the last had ended.
type history struct {
	transactions []*transaction
	final        map[key][]int
}
