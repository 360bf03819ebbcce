package faults

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// An attempt is a transfer and what its client was told.
type attempt struct {
	transfer
	answer answer
	err    error
}

// books are what the bank holds.
type books struct {
	balances  map[int]int      // by account
	transfers map[int]transfer // by id
	memos     map[int][]int    // by transfer, the accounts that mention it
}

// readBooks asks the primaries, so that it takes no proxy's word.
func readBooks(t *testing.T, c *cluster) books {
	number := func(text string) int {
		n, err := strconv.Atoi(text)
		must(t, err)
		return n
	}
	b := books{map[int]int{}, map[int]transfer{}, map[int][]int{}}
	for _, n := range c.nodes {
		primary := n.primary(t)
		for _, row := range n.rows(t, primary, "accounts") {
			b.balances[number(row[0])] = number(row[1])
			for id := range strings.FieldsSeq(row[2]) {
				b.memos[number(id)] = append(b.memos[number(id)], number(row[0]))
			}
		}
		for _, row := range n.rows(t, primary, "transfers") {
			b.transfers[number(row[0])] = transfer{id: number(row[0]), payer: number(row[1]), payee: number(row[2]), amount: number(row[3])}
		}
	}
	return b
}

func (b books) has(id int) bool {
	_, listed := b.transfers[id]
	return listed || b.memos[id] != nil
}

// audit fails unless every attempt is whole or absent, as its answer said, and nothing else has happened.
func (b books) audit(accounts int, attempts []*attempt) error {
	var faults []error
	fault := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	moved, present := make([]int, accounts), 0
	for _, a := range attempts {
		if !b.has(a.id) {
			if a.answer == acknowledged {
				fault("%+v was acknowledged and is absent", a.transfer)
			}
			continue
		}
		switch memos := b.memos[a.id]; {
		case a.answer == rolledBack || a.answer == abandoned:
			fault("%+v was %s (%v) and is present", a.transfer, a.answer, a.err)
		case a.single && (len(memos) != 2 || !slices.Contains(memos, a.payer) || !slices.Contains(memos, a.payee)):
			fault("%+v (%s) is in the memos of %v", a.transfer, a.answer, memos)
		case !a.single && b.transfers[a.id] != a.transfer:
			fault("%+v is stored as %+v", a.transfer, b.transfers[a.id])
		}
		present++
		moved[a.payer] -= a.amount
		moved[a.payee] += a.amount
	}
	if stored := len(b.transfers) + len(b.memos); stored != present {
		fault("%d transfers are stored, of which clients made %d", stored, present)
	}
	total := 0
	for id := range accounts {
		if total += b.balances[id]; b.balances[id] != openingBalance+moved[id] {
			fault("account %d has %d, and its transfers imply %d", id, b.balances[id], openingBalance+moved[id])
		}
	}
	if total != accounts*openingBalance {
		fault("the total is %d, want %d", total, accounts*openingBalance)
	}
	return errors.Join(faults...)
}

func TestAudit(t *testing.T) {
	plain, single := transfer{id: 1, payee: 1, amount: 5}, transfer{id: 2, payee: 1, amount: 7, single: true}
	audit := func(spoil func(*books, []*attempt)) error {
		b := books{map[int]int{0: openingBalance - 12, 1: openingBalance + 12}, map[int]transfer{1: plain}, map[int][]int{2: {0, 1}}}
		attempts := []*attempt{{plain, acknowledged, nil}, {single, unknown, nil}, {transfer{id: 3, payee: 1, amount: 1}, unknown, nil}}
		spoil(&b, attempts)
		return b.audit(2, attempts)
	}
	must(t, audit(func(*books, []*attempt) {}))
	for name, spoil := range map[string]func(*books, []*attempt){
		"half a transfer":         func(b *books, _ []*attempt) { b.balances[1] -= 5 },
		"money without its row":   func(b *books, _ []*attempt) { b.balances[0]--; b.balances[1]++ },
		"half a memo":             func(b *books, _ []*attempt) { b.memos[2] = []int{0} },
		"a row that nobody made":  func(b *books, _ []*attempt) { b.transfers[9] = transfer{id: 9} },
		"acknowledged but absent": func(_ *books, a []*attempt) { a[2].answer = acknowledged },
		"rolled back but present": func(_ *books, a []*attempt) { a[0].answer = rolledBack },
		"abandoned but present":   func(_ *books, a []*attempt) { a[0].answer = abandoned },
	} {
		if audit(spoil) == nil {
			t.Errorf("%s passed", name)
		}
	}
}
