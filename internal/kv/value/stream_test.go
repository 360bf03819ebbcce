package value_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/carpooldb/carpool/internal/kv/value"
)

func randomStreamFields(r *rand.Rand) (fields [][]byte) {
	for range 1 + r.IntN(2) {
		fields = append(fields, []byte{'a' + byte(r.IntN(2))}, bytes.Repeat([]byte{byte(r.Int())}, r.IntN(1+r.IntN(200))))
	}
	return fields
}

func TestStreamAgainstSlice(t *testing.T) {
	r, s := rand.New(rand.NewPCG(1, 1)), value.NewStream()
	var model []value.StreamEntry
	someID := func() value.StreamID {
		return value.StreamID{Millis: s.LastID.Millis + 1 - min(r.Uint64N(1+r.Uint64N(300)), s.LastID.Millis), Sequence: r.Uint64N(2)}
	}
	for step := range 6000 {
		switch op, id, before := r.IntN(200), someID(), len(model); {
		case op < 130:
			next, _ := s.NextID(int64(s.LastID.Millis) + r.Int64N(2))
			model = append(model, value.StreamEntry{ID: next, Fields: randomStreamFields(r)})
			s.Append(model[before])
		case op < 170:
			model = slices.DeleteFunc(model, func(e value.StreamEntry) bool { return e.ID == id })
			if s.Delete(id) != (len(model) < before) {
				t.Fatalf("step %d: Delete is wrong about %v", step, id)
			}
		case op < 175:
			s.Delete(s.LastEntryID())
			model = model[:max(before-1, 0)]
			s.SetLastID(s.LastEntryID())
		case op == 175:
			s.Trim(value.StreamTrim{MaxLen: math.MaxInt, MinID: id})
			model = slices.DeleteFunc(model, func(e value.StreamEntry) bool { return e.ID.Before(id) })
		case op == 176:
			keep := r.IntN(300)
			s.Trim(value.StreamTrim{MaxLen: keep})
			model = model[max(before-keep, 0):]
		case op == 177:
			s = s.Clone().(*value.Stream)
		default:
			to := someID()
			var want, forward, backward []value.StreamID
			for _, e := range model {
				if !e.ID.Before(id) && !to.Before(e.ID) {
					want = append(want, e.ID)
				}
			}
			for v := range s.Range(id, to) {
				forward = append(forward, v.ID)
			}
			for v := range s.Backward(id, to) {
				backward = append(backward, v.ID)
			}
			if slices.Reverse(backward); !slices.Equal(forward, want) || !slices.Equal(backward, want) {
				t.Fatalf("step %d: got %v and %v, want %v", step, forward, backward, want)
			}
		}
		if s.Len() != len(model) || s.Len() > 0 && (s.FirstID() != model[0].ID || step%50 == 0 && !reflect.DeepEqual(slices.Collect(s.All()), model)) {
			t.Fatalf("step %d: the entries differ", step)
		}
	}
	if s.Trim(value.StreamTrim{}); s.Bytes() != value.NewStream().Bytes() {
		t.Errorf("an emptied stream has %d bytes", s.Bytes())
	}
}

func TestStreamTrimsRoughlyByBlocks(t *testing.T) {
	s := value.NewStream()
	for i := range uint64(1000) {
		s.Append(value.StreamEntry{ID: value.StreamID{Millis: i + 1}, Fields: [][]byte{{'f'}, {'v'}}})
	}
	for _, c := range []struct {
		trim value.StreamTrim
		want int
	}{
		{value.StreamTrim{MaxLen: 901, Approximate: true}, 0},
		{value.StreamTrim{MaxLen: 750, Approximate: true}, 200},
		{value.StreamTrim{Approximate: true, Limit: 199}, 100},
		{value.StreamTrim{MaxLen: math.MaxInt, MinID: value.StreamID{Millis: 500}, Approximate: true}, 100},
	} {
		if got := s.Trim(c.trim); got != c.want {
			t.Errorf("%+v removed %d, want %d", c.trim, got, c.want)
		}
	}
}

func TestPendingAgainstMap(t *testing.T) {
	r, s := rand.New(rand.NewPCG(2, 2)), value.NewStream()
	g := s.AddGroup("g", value.StreamID{}, 0)
	consumers := []*value.Consumer{g.AddConsumer("a", 0, 0), g.AddConsumer("b", 0, 0)}
	owners := map[value.StreamID]*value.Consumer{}
	for step := range 30000 {
		id := value.StreamID{Millis: r.Uint64N(2000)}
		if growing := step/15000 == 0; growing == (r.IntN(50) > 0) {
			owners[id] = consumers[r.IntN(2)]
			g.Assign(id, owners[id])
		} else if g.Acknowledge(id) != (owners[id] != nil) {
			t.Fatalf("step %d: Acknowledge is wrong about %v", step, id)
		} else {
			delete(owners, id)
		}
		if step%500 != 0 {
			continue
		}
		all := slices.Collect(g.Pending.From(value.StreamID{}))
		if len(all) != len(owners) || consumers[0].Pending.Len()+consumers[1].Pending.Len() != len(all) {
			t.Fatalf("step %d: %d are pending, want %d", step, len(all), len(owners))
		}
		for i, p := range all {
			if p.Consumer != owners[p.ID] || p.Consumer.Pending.Get(p.ID) != p || i > 0 && !all[i-1].ID.Before(p.ID) {
				t.Fatalf("step %d: %v is out of place", step, p.ID)
			}
		}
	}
	g.RemoveConsumer(consumers[0])
	if s.RemoveGroup(g); s.Bytes() != value.NewStream().Bytes() {
		t.Errorf("an emptied stream has %d bytes", s.Bytes())
	}
}
