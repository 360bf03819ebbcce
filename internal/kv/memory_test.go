package kv_test

import (
	"fmt"
	"strings"
	"testing"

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
