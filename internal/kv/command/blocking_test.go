package command

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
)

// A caller is a client with a Call of its own, as if each had a core.
type caller struct {
	idleLink
	*Call
	own     *Client
	replies chan string
}

func newCaller(t *testing.T, s *Server) *caller {
	c := &caller{Call: s.NewCall(), replies: make(chan string, 1)}
	c.own = s.NewClient(c)
	c.Tick()
	t.Cleanup(c.Close)
	return c
}

func (c *caller) Resume(reply []byte, _ uint64) { c.replies <- string(reply) }
func (c *caller) NotifyMessages()               {}

func (c *caller) start(args [][]byte) (outcome Outcome) {
	for outcome = Stalled; outcome == Stalled; {
		c.B = c.B[:0]
		outcome = c.Execute(c.own, args)
	}
	return outcome
}

func (c *caller) await() string {
	defer c.own.Resumed()
	return <-c.replies
}

func (c *caller) run(args [][]byte) string {
	if c.start(args) == Pending {
		return c.await()
	}
	return string(c.B)
}

// do takes commands with semicolons between them, and returns the last reply.
func (c *caller) do(lines string) (reply string) {
	for line := range strings.SplitSeq(lines, ";") {
		reply = c.run(words(line))
	}
	return reply
}

func (c *caller) park(t *testing.T, line string) {
	t.Helper()
	if c.start(words(line)) != Pending {
		t.Fatalf("%s did not block: %q", line, c.B)
	}
}

func TestNoCommandComesBetweenAWriteAndItsWaiters(t *testing.T) {
	for _, test := range []struct{ waits, wakes, steals string }{
		{"BLPOP a 0", "RPUSH a x", "LPOP a"},
		{"BLPOP b c a 0", "MULTI;RPUSH a x;EXEC", "LPOP a"},
		{"BZPOPMIN b a 0", "EVAL redis.call('zadd','a',1,'x') 0", "ZMPOP 1 a MIN"},
		{"BLMOVE a b LEFT LEFT 0;BLMOVE b c LEFT LEFT 0;BLPOP d c 0", "RPUSH a x", "LMPOP 3 a b c LEFT"},
	} {
		s := NewServer()
		writer, thief, waits := newCaller(t, s), newCaller(t, s), strings.Split(test.waits, ";")
		var waiters []*caller
		for range waits {
			waiters = append(waiters, newCaller(t, s))
		}
		var stop atomic.Bool
		stolen := make(chan bool)
		go func() {
			found := false
			for !stop.Load() && !found {
				found = strings.Contains(thief.do(test.steals), "x")
			}
			stop.Store(true)
			stolen <- found
		}()
		for round := 0; round < 2000 && !stop.Load(); round++ {
			for i, w := range waiters {
				w.park(t, waits[i])
			}
			writer.do(test.wakes)
			for _, w := range waiters {
				w.Unblock(w.own, nil)
				w.await()
			}
		}
		if stop.Store(true); <-stolen {
			t.Errorf("%s took what %s waited for", test.steals, test.waits)
		}
	}
}

func TestAConsumerHearsThatItsStreamExpired(t *testing.T) {
	s := NewServer()
	c, consumer, keys := newCaller(t, s), newCaller(t, s), "a b c d e"
	for key := range strings.FieldsSeq(keys) {
		c.do("XGROUP CREATE " + key + " g $ MKSTREAM")
	}
	c.do("EXPIRE a 1000")
	consumer.park(t, "XREADGROUP GROUP g me BLOCK 0 STREAMS "+keys+" > > > > >")
	c.tx.Now += 2000_000
	c.do("EXISTS a")
	c.Upkeep()
	if consumer.Unblock(consumer.own, nil); !strings.HasPrefix(consumer.await(), "-NOGROUP") {
		t.Error("it was still waiting")
	}
}

func TestAWritesWorkDoesNotGrowWithThoseItDoesNotWake(t *testing.T) {
	cost := func(clients int) float64 {
		s := NewServer()
		c := newCaller(t, s)
		c.do("XGROUP CREATE x g $ MKSTREAM")
		for i := range clients {
			newCaller(t, s).park(t, fmt.Sprintf("XREADGROUP GROUP g c%d BLOCK 0 STREAMS x >", i))
		}
		return testing.AllocsPerRun(10, func() { c.do("XADD x * f v") })
	}
	if few, many := cost(20), cost(200); many > few+2 {
		t.Errorf("XADD allocates %v times with 20 consumers, and %v with 200", few, many)
	}
}

func TestNoWaiterIsMissedAndWhatTheyDoReplays(t *testing.T) {
	r, log, live, replayed := rand.New(rand.NewPCG(1, 1)), &recordList{}, NewServer(), NewServer()
	live.Storage = log
	replay, callers, away := replayed.NewCall(), make([]*caller, 12), map[*caller]bool{}
	for i := range callers {
		callers[i] = newCaller(t, live)
	}
	lines := []string{
		"BLPOP ? ? 0", "BLMOVE ? ? LEFT RIGHT 0", "BLMOVE ? ? RIGHT LEFT 0", "BLMPOP 0 2 ? ? LEFT COUNT 2", "BZPOPMIN ? ? 0", "RPUSH ? x y", "ZADD ? 1 x",
		"XGROUP CREATE ? g 0 MKSTREAM", "XADD ? * f v", "XREADGROUP GROUP g me BLOCK 0 STREAMS ? ? > >", "XREAD BLOCK 0 STREAMS ? $",
		"DEL ? ?", "RENAME ? ?", "COPY ? ? REPLACE", "MOVE ? 1", "SWAPDB 0 1", "MULTI;LPUSH ? z;LMOVE ? ? LEFT LEFT;EXEC",
	}
	for range 5000 {
		c, line := callers[r.IntN(len(callers))], lines[r.IntN(len(lines))]
		if away[c] {
			c.Unblock(c.own, nil)
			c.await()
		}
		for strings.Contains(line, "?") {
			line = strings.Replace(line, "?", string(rune('a'+r.IntN(6))), 1)
		}
		for part := range strings.SplitSeq(line, ";") {
			away[c] = c.start(words(part)) == Pending
		}
		c.Tick()
		logged := len(log.records)
		missed := live.missedWaiters.Swap(true)
		if c.serveMissedWaiters(); missed || len(log.records) > logged {
			t.Fatalf("%s left a waiter that could be served", line)
		}
		for _, record := range log.records {
			if err := replay.replayRecord(record); err != nil {
				t.Fatalf("%s: %v", line, err)
			}
		}
		if log.records = nil; !maps.Equal(contents(live, 1), contents(replayed, 1)) {
			t.Fatalf("%s replays differently", line)
		}
	}
}
