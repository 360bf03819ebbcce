// Package deadlock finds the deadlocks across nodes, which no server can see, and picks one transaction of each to fail.
//
// A server knows which of its threads wait for which. It does not know that a thread which sits idle with a lock is part
// of a transaction that waits on another server. So when a statement of such a transaction has run for a moment, its
// proxy has each of its idle threads take a named lock that names the waiting one (link.go). Any proxy can then put
// the whole graph together, with no other shared state (detector.go).
//
// Every proxy picks the same victim from a cycle, and only the victim's own proxy acts. The servers are not read at one
// instant, so it acts only on a verdict that it has reached twice in a row.
package deadlock

import (
	"cmp"
	"slices"

	"github.com/carpooldb/carpool/internal/mysql/backend"
)

// A Thread is one connection, as its server numbers it.
type Thread struct {
	Server string // a backend.Identity
	ID     uint64
}

// ThreadOf returns c's.
func ThreadOf(c *backend.Conn) Thread { return Thread{c.Identity.Value(), uint64(c.ID)} }

func (a Thread) after(b Thread) bool {
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Server, b.Server)) > 0
}

// A graph says which threads cannot go on before others have.
type graph struct {
	waitsFor map[Thread][]Thread
	// linked are the waiting threads whose transactions have a thread on another server too.
	linked map[Thread]bool
	// blockLockTables are the threads that wait for a table on a server with the LockingFlag.
	blockLockTables map[Thread]bool
}

func newGraph() *graph {
	return &graph{waitsFor: map[Thread][]Thread{}, linked: map[Thread]bool{}, blockLockTables: map[Thread]bool{}}
}

func (g *graph) addWait(waiter, holder Thread) {
	g.waitsFor[waiter] = append(g.waitsFor[waiter], holder)
}

// addLink says that two threads have the same transaction, so the idle one keeps its locks for as long as the other waits.
func (g *graph) addLink(idle, waiter Thread) {
	g.addWait(idle, waiter)
	g.linked[waiter] = true
}

// isVictim reports whether a thread is in a cycle, and is the last of that cycle's linked threads in a fixed order.
func (g *graph) isVictim(thread Thread) bool {
	visited := map[Thread]bool{}
	for next := slices.Clone(g.waitsFor[thread]); len(next) > 0; next = next[1:] {
		other := next[0]
		if other == thread {
			return g.linked[thread]
		}
		if wouldBeVictim := g.linked[other] && other.after(thread); !visited[other] && !wouldBeVictim {
			visited[other] = true
			next = append(next, g.waitsFor[other]...)
		}
	}
	return false
}
