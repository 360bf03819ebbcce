package command

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/kv/store"
	"github.com/carpooldb/carpool/internal/kv/value"
)

// streamContents leaves out when consumers were seen, which is not always logged.
func streamContents(s *Server, key string) (entries []value.StreamEntry, state []any) {
	tx := store.Tx{Store: &s.store}
	tx.Lock(store.AllStripes)
	defer tx.Unlock()
	item, _ := tx.Get([]byte(key))
	stream := item.Object.(*value.Stream)
	state = []any{stream.LastID, stream.MaxDeletedID, stream.EntriesAdded}
	for _, g := range stream.Groups() {
		state = append(state, g.Name, g.LastID, g.EntriesRead)
		for p := range g.Pending.From(value.StreamID{}) {
			state = append(state, p.ID, p.Consumer.Name, p.DeliveredAt, p.Deliveries)
		}
		for _, consumer := range g.Consumers() {
			state = append(state, consumer.Name, consumer.ActiveAt)
		}
	}
	return slices.Collect(stream.All()), state
}

func TestStreamEffectsReplay(t *testing.T) {
	forms := []string{
		"XADD s * f v", "XADD s * f v", "XADD s MAXLEN ~ 20 * f v g w", "XADD s NOW-* f v", "XTRIM s MINID ~ ID", "XDEL s ID ID",
		"XREADGROUP GROUP g WHO COUNT 2 STREAMS s >", "XREADGROUP GROUP g WHO COUNT 1 NOACK STREAMS s >", "XREADGROUP GROUP g WHO STREAMS s ID",
		"XACK s g ID ID", "XCLAIM s g WHO 5 ID ID", "XCLAIM s g WHO 0 ID FORCE IDLE 7 LASTID ID", "XAUTOCLAIM s g WHO 9 ID COUNT 2",
		"XGROUP CREATE s g $", "XGROUP SETID s g ID", "XGROUP CREATECONSUMER s g WHO", "XGROUP DELCONSUMER s g WHO", "XSETID s NOW-9",
	}
	r, log, live, replayed := rand.New(rand.NewPCG(3, 3)), &recordList{}, NewServer(), NewServer()
	live.Storage = log
	c, client, replay := live.NewCall(), live.NewClient(nil), replayed.NewCall()
	c.tx.Now = 1000
	for step := range 3000 {
		c.tx.Now += r.Int64N(2)
		line := forms[r.IntN(min(step+1, len(forms)))]
		line = strings.NewReplacer("NOW", fmt.Sprint(c.tx.Now), "WHO", fmt.Sprint(r.IntN(4))).Replace(line)
		for strings.Contains(line, " ID ") || strings.HasSuffix(line, " ID") {
			line = strings.TrimSpace(strings.Replace(line+" ", " ID ", fmt.Sprintf(" %d ", c.tx.Now-r.Int64N(40)), 1))
		}
		c.B, log.records = c.B[:0], nil
		c.Execute(client, bytes.Fields([]byte(line)))
		for _, record := range log.records {
			if err := replay.replayRecord(record); err != nil {
				t.Fatalf("%s: %v", line, err)
			}
		}
		wantEntries, want := streamContents(live, "s")
		if entries, got := streamContents(replayed, "s"); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(entries, wantEntries) {
			t.Fatalf("after %s\n got %+v\nwant %+v", line, got, want)
		}
	}
}

func TestStreamCommandsDoNotAllocate(t *testing.T) {
	s := NewServer()
	c, client := s.NewCall(), s.NewClient(nil)
	c.Tick()
	for _, line := range []string{"XADD s * f v", "XRANGE s - + COUNT 5", "XREVRANGE s + - COUNT 5", "XREAD COUNT 5 STREAMS s 0", "PFADD h a"} {
		args := bytes.Fields([]byte(line))
		if n := testing.AllocsPerRun(1000, func() { c.B = c.B[:0]; c.Execute(client, args) }); n > 0 {
			t.Errorf("%s allocates %v times", line, n)
		}
	}
}

func FuzzStreamID(f *testing.F) {
	for _, seed := range []string{"1-2", "007", "18446744073709551615-18446744073709551615", "1-*", "-", "1--1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if id, _, err := parseNewStreamID(text); err == nil {
			if again, err := parseStreamID(id.AppendTo(nil), 1); err != nil || again != id {
				t.Fatalf("%v reads back as %v, %v", id, again, err)
			}
		}
	})
}
