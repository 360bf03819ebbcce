package value

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

type modelScore struct {
	member string
	score  float64
}

func checkSortedSet(t *testing.T, z *SortedSet, scores map[string]float64, random *rand.Rand) []modelScore {
	t.Helper()
	var want []modelScore
	for member, score := range scores {
		want = append(want, modelScore{member, score})
	}
	slices.SortFunc(want, func(a, b modelScore) int {
		return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.member, b.member))
	})
	if z.Len() != len(want) {
		t.Fatalf("it has %d members, want %d", z.Len(), len(want))
	}
	for rank, w := range want {
		member, score := z.At(rank)
		if got, found := z.Rank([]byte(w.member)); !found || got != rank || w != (modelScore{string(member), score}) {
			t.Fatalf("%v has rank %d, want %d, where %s is", w, got, rank, member)
		}
		if rank > 0 && want[rank-1].score < score && (z.CountBelow(score, false) != rank || z.CountBelow(want[rank-1].score, true) != rank) {
			t.Fatalf("the members below %v are miscounted", score)
		}
	}
	to := random.IntN(len(want) + 1)
	from := random.IntN(to + 1)
	for _, reversed := range []bool{false, true} {
		var got []modelScore
		for member, score := range z.Clone().(*SortedSet).Range(from, to, reversed) {
			got = append(got, modelScore{string(member), score})
		}
		if reversed {
			slices.Reverse(got)
		}
		if !slices.Equal(got, want[from:to]) {
			t.Fatalf("ranks %d to %d are wrong (reversed: %v)", from, to, reversed)
		}
	}
	return want
}

func TestSortedSetAgreesWithAModel(t *testing.T) {
	for _, names := range []int{10, 128, 300, 8000} {
		random, z, scores := rand.New(rand.NewPCG(1, uint64(names))), NewSortedSet(), map[string]float64{}
		for round := range 16 {
			for range names {
				member := strconv.Itoa(random.IntN(names))
				want, had := scores[member]
				if got, has := z.Score([]byte(member)); got != want || has != had {
					t.Fatalf("%s has score %v, want %v", member, got, want)
				}
				var existed bool
				if shrinking := round%8 >= 4; shrinking != (random.IntN(20) == 0) {
					existed = z.Remove([]byte(member))
					delete(scores, member)
				} else {
					scores[member] = float64(random.IntN(names/2)) - 3.5
					existed = !z.Set([]byte(member), scores[member])
				}
				if existed != had {
					t.Fatalf("%s existed: %v, want %v", member, existed, had)
				}
			}
			order := checkSortedSet(t, z, scores, random)
			from := random.IntN(len(order) + 1)
			to := min(from+names/10, len(order))
			z.RemoveRange(from, to)
			for _, gone := range order[from:to] {
				delete(scores, gone.member)
			}
		}
	}
}

func TestSortedSetCountsByName(t *testing.T) {
	for _, size := range []int{100, 5000} {
		z := NewSortedSet()
		for i := range size {
			z.Set(fmt.Appendf(nil, "%04d", i), 0)
		}
		for i := range size {
			if name := fmt.Appendf(nil, "%04d", i); z.CountBefore(name, false) != i || z.CountBefore(name, true) != i+1 {
				t.Fatalf("the members before %s are miscounted", name)
			}
		}
	}
}

func TestSortedSetScanVisitsOnceWhileTheSizeChanges(t *testing.T) {
	const staying = 500
	z, visits := NewSortedSet(), map[string]int{}
	for i := range staying {
		z.Set(fmt.Appendf(nil, "stays %d", i), 1)
	}
	for cursor, step := uint64(0), 0; step == 0 || cursor != 0; step++ {
		cursor = z.Scan(cursor, 20, func(member []byte, score float64) {
			if score == 1 {
				visits[string(member)]++
			}
		})
		for i := range 3000 {
			if member := strconv.AppendInt(nil, int64(i), 10); step%2 == 0 {
				z.Set(member, 2)
			} else {
				z.Remove(member)
			}
		}
	}
	for i := range staying {
		if n := visits[fmt.Sprint("stays ", i)]; n != 1 {
			t.Fatalf("member %d was visited %d times", i, n)
		}
	}
}

func TestSortedSetChangesAScoreWithoutAllocating(t *testing.T) {
	for _, size := range []int{50, 5000} {
		z, member, score := NewSortedSet(), []byte("7"), 0.0
		for i := range size {
			z.Set(strconv.AppendInt(nil, int64(i), 10), float64(i))
		}
		if n := testing.AllocsPerRun(100, func() {
			score += 0.25
			z.Set(member, score)
			rank, _ := z.Rank(member)
			z.At(rank)
		}); n != 0 {
			t.Errorf("%v allocations with %d members", n, size)
		}
	}
}
