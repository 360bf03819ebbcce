package command

import (
	"bytes"
	"maps"
	"testing"
)

// replyLink hears the reply of a command that ran for longer than maxLoopWait.
type replyLink struct {
	idleLink
	replied chan struct{}
}

func (l replyLink) Resume([]byte, uint64) { l.replied <- struct{}{} }

func TestAScriptsEffectsAreOneRecord(t *testing.T) {
	const writes = "redis.call('set', 'a', math.random()) redis.call('select', 2) redis.call('rpush', 'l', redis.call('time')[2]) "
	for source, records := range map[string]int{
		writes: 1, writes + "error('late')": 1, writes + "string.rep('x', 2^30)": 1,
		"redis.set_repl(redis.REPL_NONE) " + writes: 1, "redis.call('get', 'a')": 0,
	} {
		log, live, replayed, link := &recordList{}, NewServer(), NewServer(), replyLink{replied: make(chan struct{})}
		live.Storage = log
		c := live.NewCall()
		c.Tick()
		if c.Execute(live.NewClient(link), [][]byte{[]byte("EVAL"), []byte(source), []byte("0")}) == Pending {
			<-link.replied
		}
		if c.Close(); len(log.records) != records {
			t.Fatalf("%s: %d records", source, len(log.records))
		}
		for _, record := range log.records {
			if err := replayed.NewCall().replayRecord(record); err != nil || bytes.Contains(record, []byte("EVAL")) {
				t.Errorf("%q: %v", record, err)
			}
		}
		if got, want := contents(replayed, 1), contents(live, 1); !maps.Equal(got, want) || len(got) != 2*records {
			t.Errorf("%s: got %v, want %v", source, got, want)
		}
	}
}
