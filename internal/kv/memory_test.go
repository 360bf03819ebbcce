package kv_test

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/kv"
	"github.com/carpooldb/carpool/internal/netloop"
)

// smallProcess leaves 14 MiB for large requests and replies.
var smallProcess = netloop.Options{MemoryLimit: 48 << 20}

func TestRepliesShareTheProcesssMemory(t *testing.T) {
	d := start(t, "", smallProcess)
	c := dial(t, d.addr)
	c.expect("SETRANGE big 1999999 x", "2000000")
	transaction := func(c *client, gets int) {
		c.expect("MULTI", "+OK")
		for range gets {
			c.expect("GET big", "+QUEUED")
		}
		c.expect("INCR ran", "+QUEUED")
		c.send("EXEC")
	}
	transaction(c, 400)
	expectStart(t, c.read().String(), "-ERR the transaction ran, but its reply does not fit")
	c.expect("EXISTS ran", "1")
	expectStart(t, c.do("MGET"+strings.Repeat(" big", 400)), "-OOM")

	// One client's unread reply leaves no room for another's, until it has been read.
	slow := dial(t, d.addr)
	transaction(slow, 7)
	eventually(t, "a refusal", func() bool { return strings.HasPrefix(c.do("MGET big big"), "-OOM") })
	c.expect("STRLEN big", "2000000")
	if got := slow.read().String(); len(got) < 7*2000000 {
		t.Errorf("the slow client got %.80s", got)
	}
	eventually(t, "room", func() bool { return !strings.HasPrefix(c.do("MGET big big"), "-OOM") })
}

func TestRequestsShareTheProcesssMemory(t *testing.T) {
	d := start(t, "", smallProcess)
	c := dial(t, d.addr)
	c.expect("MULTI", "+OK")
	set, queued := "SET k "+strings.Repeat("x", 60_000), 0
	for ; c.do(set) == "+QUEUED"; queued++ {
		if queued > 1000 {
			t.Fatal("the queue has no limit")
		}
	}
	expectStart(t, c.do("EXEC"), "-EXECABORT")
	c.expect("EXISTS k", "0")

	// The rest of the value is never sent, so the refusal comes before it has all been read.
	go fmt.Fprintf(c.conn, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$400000000\r\n%s", make([]byte, 16<<20))
	expectStart(t, c.read().String(), "-OOM")
	dial(t, d.addr).expect("PING", "+PONG")
}

func TestManyUnfinishedRequestsShareTheProcesssMemory(t *testing.T) {
	const clients, size, mostThatFit = 40, 900 << 10, 18
	d := start(t, "", smallProcess)
	other := dial(t, d.addr)
	for range clients {
		// This fails if the client is refused before it has sent everything.
		_, _ = fmt.Fprintf(dial(t, d.addr).conn, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n%s", size+1, make([]byte, size))
	}
	eventually(t, "refusals", func() bool { return strings.Count(other.do("CLIENT LIST"), "laddr=") <= 1+mostThatFit })
	other.expect("SET k v", "+OK")
	if left := strings.Count(other.do("CLIENT LIST"), "laddr="); left < mostThatFit/2 {
		t.Errorf("only %d clients are left", left)
	}
}

func TestUnreadMessagesShareTheProcesssMemory(t *testing.T) {
	d := start(t, "", smallProcess)
	dial(t, d.addr).do("SUBSCRIBE news")
	c := dial(t, d.addr)
	// These 30 MB are within a subscriber's own limit.
	publish := "PUBLISH news " + strings.Repeat("x", 60_000)
	for range 500 {
		c.do(publish)
	}
	eventually(t, "the subscriber's end", func() bool { return c.do("PUBLISH news x") == "0" })
}

func TestAScriptGetsAPartOfTheProcesssMemory(t *testing.T) {
	c := dial(t, start(t, "", netloop.Options{MemoryLimit: 128 << 20}).addr)
	expectStart(t, c.do(`EVAL "return #string.rep('x', 2^27)" 0`), "-ERR Script exceeded its memory limit of 32 MiB")
}

func TestAReplicaStopsAtATransactionThatItCannotHold(t *testing.T) {
	source := startStored(t, t.TempDir())
	source.do("SET n 1")
	source.do("SAVE")
	snapshot, err := os.ReadFile(source.dumpPath())
	must(t, err)
	d := startWith(t, "", smallProcess, func(group *netloop.Group, cfg *config.KV, _ *slog.Logger) (*kv.Door, error) {
		return kv.Start(group, cfg, slog.New(slog.DiscardHandler)) // The stop is logged as an error.
	})
	c := dial(t, d.addr)
	set := fmt.Sprintf("*3\r\n$3\r\nSET\r\n$1\r\nn\r\n$1048576\r\n%s\r\n", make([]byte, 1<<20))
	c.expect(replicaOf(fakePrimary(t, snapshot, "MULTI\r\n"+strings.Repeat(set, 24)+"EXEC\r\n")), "+OK")
	eventually(t, "the stop", func() bool { return strings.Contains(d.Status(false).Failure, "over 16 MiB (memory_limit)") })
	c.expect("REPLICAOF NO ONE", "+OK")
	c.expect("GET n", `"1"`)
}

func TestTrackedKeysGetAPartOfTheProcesssMemory(t *testing.T) {
	c := dial(t, start(t, "", smallProcess).addr)
	c.do("HELLO 3")
	c.do("CLIENT TRACKING ON")
	key := strings.Repeat("k", 100_000)
	c.expect("*2\r\n$6\r\nEXISTS\r\n$100000\r\n"+key, "0")
	if got := c.read(); len(got.items) != 2 || got.items[1].items[0].text != key {
		t.Errorf("got %.100s", got)
	}
}

func TestAClientWithUnreadMessagesCanStillSend(t *testing.T) {
	d := start(t, "", netloop.Options{})
	subscriber, c := dial(t, d.addr), dial(t, d.addr)
	subscriber.do("HELLO 3")
	subscriber.do("SUBSCRIBE news")
	// Each direction has more than the sockets' buffers hold.
	const messages = 400
	publish := "PUBLISH news " + strings.Repeat("x", 60_000)
	for range messages {
		c.expect(publish, "1")
	}
	subscriber.send("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$16777216\r\n" + strings.Repeat("x", 16<<20))
	for range messages + 1 {
		subscriber.read()
	}
	c.expect("STRLEN k", "16777216")
}
