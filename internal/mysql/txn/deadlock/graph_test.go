package deadlock

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEachCycleHasOneVictim(t *testing.T) {
	// In a case, "a1>a2" is a wait and "b2~a1" a link from an idle thread to a waiting one.
	for edges, want := range map[string]string{
		"a1>a2 a2~b3 b3>b4 b4~a1":                         "b3",
		"a1>a2 a2~b3 b3>b4":                               "",
		"a1>a9 a9>a2 a2~b3 b3>b4 b4~a1":                   "b3", // a9 is a transaction on one node, which no proxy watches.
		"a7>a2 a2~b3 b3>b4 b4~c5 c5>c6 c6~a7":             "a7",
		"a1>a2 a2~b3 b3>b4 b4~a1 a8>a2 b9~a8":             "b3", // a8 waits for the cycle, and is not in it.
		"a1>a2 a2~b3 b3>b4 b4~a1 a5>a6 a6~b7 b7>b8 b8~a5": "b3 b7",
		"a1>a2 a2>a1":                                     "", // The server ends this one.
	} {
		thread := func(name string) Thread { return Thread{name[:1], uint64(name[1] - '0')} }
		g := newGraph()
		var victims []string
		for edge := range strings.FieldsSeq(edges) {
			if edge[2] == '>' {
				g.addWait(thread(edge), thread(edge[3:]))
			} else {
				g.addLink(thread(edge), thread(edge[3:]))
			}
		}
		for waiter := range g.waitsFor {
			if g.isVictim(waiter) {
				victims = append(victims, fmt.Sprint(waiter.Server, waiter.ID))
			}
		}
		slices.Sort(victims)
		if got := strings.Join(victims, " "); got != want {
			t.Errorf("%s: got %q, want %q", edges, got, want)
		}
	}
}
