package store

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
)

type modelled struct {
	text      string
	expiresAt int64
}

// A trial makes the same random changes to a store and to a map.
type trial struct {
	*testing.T
	*rand.Rand
	tx    *Tx
	model map[string]modelled
	keys  int
}

func newTrial(t *testing.T, seed uint64, keys int) *trial {
	r := &trial{t, rand.New(rand.NewPCG(seed, 0)), &Tx{Store: new(Store), Now: 1, Writing: true}, map[string]modelled{}, keys}
	r.tx.Expired = func(_ int, key []byte) {
		if m := r.model[string(key)]; m.expiresAt == 0 || m.expiresAt >= r.tx.Now {
			t.Fatalf("%s expired early", key)
		}
		delete(r.model, string(key))
	}
	r.tx.Lock(AllStripes)
	t.Cleanup(func() {
		r.tx.Flush(0)
		if r.tx.Unlock(); r.tx.Used() != 0 {
			t.Errorf("an empty store uses %d bytes", r.tx.Used())
		}
	})
	return r
}

func (r *trial) step() {
	n := r.IntN(r.keys)
	key := []byte(fmt.Sprint(strings.Repeat("long", n%97/96*70), n))
	item, found := r.tx.Get(key)
	if m, ok := r.model[string(key)]; found != ok || m != (modelled{string(item.String), item.ExpiresAt}) {
		r.Fatalf("%s is %v, not %v", key, item, m)
	}
	length, expiresAt := r.IntN([]int{8, 8, 8, 60, 60, 1500}[r.IntN(6)]), int64(r.IntN(2))*(r.tx.Now+r.Int64N(100))
	switch choice := r.IntN(10); {
	case choice < 6:
		text := bytes.Repeat([]byte{byte(r.Uint32())}, length)
		r.tx.Put(key, Item{String: text, ExpiresAt: expiresAt})
		r.model[string(key)] = modelled{string(text), expiresAt}
	case choice == 6 && found:
		r.model[string(key)] = modelled{string(item.String), expiresAt}
		r.tx.SetExpiry(key, expiresAt)
	case choice == 7:
		want := append(bytes.Clone(item.String), make([]byte, max(length+1-len(item.String), 0))...)
		text, _ := r.tx.Grow(key, length+1)
		text[length], want[length] = 1, 1
		r.model[string(key)] = modelled{string(want), item.ExpiresAt}
	default:
		r.tx.Delete(key)
		delete(r.model, string(key))
	}
	if r.tx.EndCommand(); r.IntN(5000) == 0 {
		r.tx.Now++
		r.tx.Sweep(r.IntN(Stripes))
	}
}

func TestTheStoreAgreesWithAMap(t *testing.T) {
	for seed, keys := range []int{50, 5000, 400000} {
		r := newTrial(t, uint64(seed), keys)
		for range 50000 + keys {
			r.step()
		}
		if size, _ := r.tx.Size(0); size != len(r.model) {
			t.Errorf("it has %d keys, not %d", size, len(r.model))
		}
	}
}

func TestAScanVisitsOnceEachKeyThatStays(t *testing.T) {
	r := newTrial(t, 1, 400000)
	const staying = 5000
	for i := range staying {
		r.tx.Put(fmt.Append(nil, "stays", i), Item{})
	}
	visits := map[string]int{}
	for cursor, first := uint64(0), true; first || cursor != 0; first = false {
		cursor = r.tx.Scan(cursor, 500, func(key []byte, _ Item) { visits[string(key)]++ })
		for range 1500 {
			r.step()
		}
	}
	for i := range staying {
		if n := visits[fmt.Sprint("stays", i)]; n != 1 {
			t.Fatalf("key %d was visited %d times", i, n)
		}
	}
}

func TestASnapshotIgnoresLaterChanges(t *testing.T) {
	for _, flushes := range []bool{false, true} {
		r := newTrial(t, 2, 20000)
		for range 30000 {
			r.step()
		}
		want, got := maps.Clone(r.model), map[string]modelled{}
		snapshot := r.tx.Snapshot(func(dst []byte, _ int, keys iter.Seq2[[]byte, Item]) []byte {
			for key, item := range keys {
				got[string(key)] = modelled{string(item.String), item.ExpiresAt}
			}
			return dst
		})
		for range 50 {
			r.step()
		}
		if flushes {
			r.tx.Flush(0)
		}
		r.tx.Unlock()
		if _, err := snapshot.WriteTo(new(bytes.Buffer)); err != nil || !maps.Equal(got, want) {
			t.Errorf("it has %d keys and should have %d, or one differs (%v)", len(got), len(want), err)
		}
		r.tx.Lock(AllStripes)
	}
}
