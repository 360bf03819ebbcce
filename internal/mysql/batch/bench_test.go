package batch

import (
	"cmp"
	"strconv"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
)

// hotPaths returns, by name, the steps that each batch of 32 lookups takes.
func hotPaths(t testing.TB) map[string]func() {
	paths := map[string]func(){}
	for kind, condition := range map[string]string{"integers": "id = %d", "strings": "code = 'k%d'"} {
		requests := lookups(t, numbered(condition, 32)...)
		s, keys := newSplitter(requests, false, signedColumn)
		var rows [][]byte
		for id, key := range keys {
			rows = append(rows, mergedRow(s, keys, id, cmp.Or(string(key.Text()), strconv.Itoa(id))))
		}
		var query plan.MergedQuery
		paths["merge "+kind] = func() { query.MergeKeys(requests[0].Member, nil, keys) }
		paths["split "+kind] = func() {
			s.reset(requests, false)
			for _, row := range rows {
				if err := s.add(row); err != nil {
					t.Error(err)
				}
			}
			for member := range requests {
				_ = s.writeTo(nil, member, reply.Discard)
			}
		}
	}
	return paths
}

func TestMergingAndSplittingAllocateNothing(t *testing.T) {
	for name, step := range hotPaths(t) {
		expect(t, name, testing.AllocsPerRun(20, step), 0.0)
	}
}

func BenchmarkBatch(b *testing.B) {
	for name, step := range hotPaths(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}
