package value

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func dictContents(t *testing.T, d *dict) map[string]string {
	t.Helper()
	all := map[string]string{}
	for key, value := range d.each {
		all[string(key)] = string(value)
	}
	if len(all) != d.Len() {
		t.Fatalf("%d entries, but Len is %d", len(all), d.Len())
	}
	return all
}

func TestHashAgreesWithAMap(t *testing.T) {
	for seed, size := range []struct{ fields, length int }{{3, 3}, {300, maxPackedLength}, {5, 200}, {3 * dictPageSlots, 8}} {
		random, h, model := rand.New(rand.NewPCG(uint64(seed), 0)), NewHash(), map[string]string{}
		for step := range 60000 {
			field := strings.TrimPrefix(strconv.Itoa(random.IntN(size.fields)), "0")
			want, had := model[field]
			if got, found := h.Get([]byte(field)); found != had || string(got) != want {
				t.Fatalf("seed %d, step %d: got %q, want %q", seed, step, got, want)
			}
			var existed bool
			if growing := step/15000%2 == 0; growing == (random.IntN(10) > 0) {
				model[field] = strings.Repeat(strconv.Itoa(step%10), random.IntN(size.length+1))
				existed = !h.Set([]byte(field), []byte(model[field]))
			} else {
				delete(model, field)
				existed = h.Remove([]byte(field))
			}
			if existed != had || h.Len() != len(model) {
				t.Fatalf("seed %d, step %d: existed is %v, and Len %d", seed, step, existed, h.Len())
			}
		}
		clone := h.Clone().(*Hash)
		for field, text := range model {
			h.Set([]byte(field), make([]byte, len(text)))
			h.Remove([]byte(field))
		}
		if !maps.Equal(dictContents(t, &clone.dict), model) || h.Bytes() > 200 {
			t.Errorf("seed %d: the clone differs, or the emptied hash keeps its %d bytes", seed, h.Bytes())
		}
	}
}

func TestSetAgreesWithAMap(t *testing.T) {
	for seed, form := range []struct {
		members  int
		word     string
		encoding string
	}{{400, "7", "intset"}, {100, "07", "listpack"}, {400, "x", "hashtable"}, {2000, "7", "hashtable"}} {
		random, s, model := rand.New(rand.NewPCG(uint64(seed), 0)), NewSet(), map[string]string{}
		for step := range 6000 {
			n := int64(random.IntN(form.members) - form.members/2)
			if step > 500 {
				n <<= n & 3 * 16
			}
			member := strconv.FormatInt(n, 10)
			if step == 3000 {
				member = form.word
			}
			_, had := model[member]
			has := s.Has([]byte(member))
			var existed bool
			if step == 3000 || step > 500 && random.IntN(2) == 0 || step < 50 {
				model[member], existed = "", !s.Add([]byte(member))
			} else {
				delete(model, member)
				existed = s.Remove([]byte(member))
			}
			if has != had || existed != had {
				t.Fatalf("seed %d, step %d: wrong about %s", seed, step, member)
			}
		}
		if !maps.Equal(dictContents(t, &s.Clone().(*Set).dict), model) || s.Encoding() != form.encoding {
			t.Errorf("seed %d: the members differ, or the encoding %s", seed, s.Encoding())
		}
	}
}

func setOfNumbers(prefix string, count int) *Set {
	s := NewSet()
	for i := range count {
		s.Add([]byte(prefix + strconv.Itoa(i)))
	}
	return s
}

func TestSetScanMissesNothingThatStays(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 0)), setOfNumbers("", 5000)
	unseen := dictContents(t, &s.dict)
	for cursor, calls := uint64(0), 0; calls == 0 || cursor != 0; calls++ {
		cursor = s.Scan(cursor, 20, func(member, _ []byte) { delete(unseen, string(member)) })
		for range 50 {
			if member := strconv.Itoa(random.IntN(8000)); calls/50%2 == 1 {
				s.Add([]byte(member))
			} else if s.Remove([]byte(member)) {
				delete(unseen, member)
			}
		}
	}
	if len(unseen) > 0 {
		t.Errorf("missed %d members", len(unseen))
	}
}

func TestSetPicksReachEveryMember(t *testing.T) {
	for _, s := range []*Set{setOfNumbers("", 20), setOfNumbers("m", 20), setOfNumbers("m", 200)} {
		want := dictContents(t, &s.dict)
		for _, count := range []int{3, s.Len() / 2, s.Len() + 1} {
			sampled, drawn := map[string]string{}, map[string]string{}
			for range 50 * s.Len() / count {
				var sample []string
				for member := range s.Sample(count) {
					sample, sampled[string(member)] = append(sample, string(member)), ""
				}
				if slices.Sort(sample); len(sample) != min(count, s.Len()) || len(slices.Compact(sample)) != len(sample) {
					t.Fatalf("a sample of %d is %v", count, sample)
				}
				for member := range s.SampleWithRepeats(count) {
					drawn[string(member)] = ""
				}
			}
			if !maps.Equal(sampled, want) || !maps.Equal(drawn, want) {
				t.Errorf("%s, %d at a time: sampled %d and drew %d of %d", s.Encoding(), count, len(sampled), len(drawn), len(want))
			}
		}
	}
}
