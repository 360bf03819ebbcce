package command

import (
	"bytes"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/kv/store"
	"github.com/carpooldb/carpool/internal/kv/value"
)

// refuses wants an error, and little memory taken on the way to it.
func (c *caller) refuses(t *testing.T, args [][]byte, want string) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := c.run(args)
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; !strings.Contains(got, want) || taken > 16<<20 {
		t.Errorf("%.40q gave %.80q, and took %d bytes", args[:2], got, taken)
	}
}

func words(line string) [][]byte { return bytes.Fields([]byte(line)) }

func TestRepeatsAreRefusedBeforeTheyAreMade(t *testing.T) {
	c, large := newCaller(t, NewServer()), strings.Repeat("x", 600_000)
	c.do(strings.ReplaceAll("SET k ?;HSET h f ?;SADD s ?;ZADD z 1 ?;RPUSH l ?;XADD x 1 f ?;XGROUP CREATE x g 0", "?", large))
	many := func(text string) string { return strings.Repeat(" "+text, 2000) }
	for _, line := range []string{
		"MGET" + many("k"), "HMGET h" + many("f"), "SRANDMEMBER s -2000", "HRANDFIELD h -2000 WITHVALUES", "ZRANDMEMBER z -2000",
		"SORT l ALPHA" + many("GET #"), "XREAD STREAMS" + many("x") + many("0"), "XCLAIM x g me 0" + many("1") + " FORCE",
	} {
		c.refuses(t, words(line), string(errRepeatedBytes))
	}
	for _, line := range []string{"MGET k k k", "HMGET h f f f", "SRANDMEMBER s -3", "ZRANDMEMBER z -3", "SORT l ALPHA GET # GET # GET #", "XREAD STREAMS x x x 0 0 0"} {
		if got := strings.Count(c.do(line), "x\r\n"); got < 3 {
			t.Errorf("%s has %d of its strings", line, got)
		}
	}
	c.refuses(t, words("ZRANDMEMBER z -16777217"), string(errTooManyDraws))
	c.refuses(t, words("COMMAND INFO"+strings.Repeat(" get", 4097)), "takes 4096 names")
}

func TestNamesAreBounded(t *testing.T) {
	c, name := newCaller(t, NewServer()), make([]byte, 1<<20)
	for _, command := range []string{"WATCH", "SUBSCRIBE"} {
		c.refuses(t, append(words(command), slices.Repeat([][]byte{name}, maxNameBytes>>20+1)...), "bytes in all")
	}
	c.refuses(t, append(words("BLPOP"), make([][]byte, maxNames)...), "may block takes")
	if c.do("SUBSCRIBE a a bc;UNSUBSCRIBE a d;RESET;WATCH a a;UNWATCH"); c.own.subscribedBytes != 0 || c.own.watchedBytes != 0 {
		t.Error("names that are gone still count")
	}
}

func TestLittleInputCannotDwarfTheMemoryLimit(t *testing.T) {
	log, live, replayed := &recordList{}, NewServer(), NewServer()
	live.Storage = log
	c := newCaller(t, live)
	live.MaxMemory.Store(4 << 20)
	for _, line := range []string{"SETRANGE k 500000000 x", "SETBIT k 4000000000 1", "BITFIELD k SET u8 4000000000 1"} {
		c.refuses(t, words(line), "OOM")
	}
	if got := c.do("MULTI;SETRANGE a 3000000 x;COPY a b;COPY a c;EXEC"); !strings.HasPrefix(got, "*3\r\n:3000001\r\n:1\r\n-OOM") {
		t.Errorf("%q", got)
	}
	replayed.MaxMemory.Store(1)
	if err := replayed.NewCall().replayRecord(log.records[0]); err != nil {
		t.Error(err)
	}
}

// A stream's memory differs once it is loaded, so a verdict that rests on it could refuse the log.
func TestAClaimIsJudgedByItsReply(t *testing.T) {
	s := NewServer()
	c := newCaller(t, s)
	c.do("XADD x 1" + strings.Repeat(" f 0123456789012345678901234567890123456789", 20_000))
	c.lock(store.AllStripes)
	defer c.unlock()
	stream, _ := object[*value.Stream](c.Call, []byte("x"))
	ids := slices.Repeat([]value.StreamID{stream.LastID}, maxRepeatedBytes/stream.Bytes())
	if size := 20_000 * (41 + 2*framing); size*(len(ids)-1) <= maxRepeatedBytes {
		t.Fatalf("the stream takes %d bytes, and its entry only %d in a reply", stream.Bytes(), size)
	}
	if new(streamClaim).admit(c.Call, stream, ids) == nil {
		t.Error("it was admitted")
	}
}
