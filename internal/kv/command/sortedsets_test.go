package command

import (
	"math"
	"testing"

	"github.com/carpooldb/carpool/internal/kv/value"
)

func FuzzSortedSpan(f *testing.F) {
	f.Add("(1", "+inf")
	f.Add("-9223372036854775808", "9223372036854775807")
	f.Add("[a", "+")
	f.Add("", " nan")
	z := value.NewSortedSet()
	for i, member := range []string{"", "a", "b"} {
		z.Set([]byte(member), float64(i))
	}
	f.Fuzz(func(t *testing.T, low, high string) {
		for _, by := range []sortedAxis{byRank, byScore, byLex} {
			span, err := by.span([]byte(low), []byte(high))
			if err != nil {
				continue
			}
			if from, to := span.ranks(z); from < 0 || from > to || to > z.Len() || math.IsNaN(span.min.score) || math.IsNaN(span.max.score) {
				t.Fatalf("%+v has ranks %d to %d", span, from, to)
			}
		}
	})
}
