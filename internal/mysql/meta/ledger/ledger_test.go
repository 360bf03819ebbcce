package ledger

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
	"github.com/carpooldb/carpool/internal/status"
)

// newRule is of a table whose three shards are on the nodes b and c.
func newRule() *shard.Rule {
	layout := shard.NewLayout(&config.MySQL{
		DefaultNode: "a",
		Nodes:       []config.Node{{Name: "a"}, {Name: "b"}, {Name: "c"}},
		Tables:      []config.Table{{Database: "d", Name: "t", Key: "id", By: config.ByHash, Nodes: []string{"b", "c"}, Shards: []int{2, 1}}},
	})
	return layout.Rules[0]
}

func TestASeriesMatchesTheServers(t *testing.T) {
	for _, test := range []struct {
		series     Series
		from, want uint64
	}{
		{Series{1, 1}, 0, 1},
		{Series{1, 1}, 7, 7},
		{Series{10, 3}, 1, 3},
		{Series{10, 3}, 13, 13},
		{Series{10, 3}, 14, 23},
		{Series{10, 10}, 11, 20},
		{Series{5, 9}, 2, 6}, // an offset above the step is ignored
	} {
		if got := test.series.from(test.from); got != test.want {
			t.Errorf("%+v from %d: got %d, want %d", test.series, test.from, got, test.want)
		}
	}
}

func TestABlockGivesNoIDTwiceOrPastItsEnd(t *testing.T) {
	c := counter{next: 10, end: 30}
	for _, step := range []struct {
		n      uint64
		series Series
		want   uint64
	}{
		{3, Series{1, 1}, 10},
		{2, Series{5, 1}, 16},
		{9, Series{1, 1}, 0},
		{8, Series{1, 1}, 22},
		{1, Series{1, 1}, 0},
	} {
		if got := c.take(step.n, step.series); got != step.want {
			t.Fatalf("%d ids of %+v: got %d, want %d", step.n, step.series, got, step.want)
		}
	}
}

func TestGeneratedIDsFollowExplicitOnes(t *testing.T) {
	l, rule := New(nil, NewMemory(new(atomic.Uint64))), newRule()
	l.withCounter(rule, func(c *counter) { c.next, c.end = 10, 100 })
	table := IDTable{Rule: rule}
	for _, step := range []struct {
		explicit, doubtful []uint64
		generated          uint64
	}{
		{[]uint64{9, 10, 50}, []uint64{9}, 51},
		{[]uint64{20}, []uint64{20}, 52},
		{[]uint64{53, maxObserved + 1}, []uint64{maxObserved + 1}, 54},
	} {
		claim := &Claim{}
		if got, err := l.Observe(nil, table, step.explicit, claim); !slices.Equal(got, step.doubtful) || err != nil {
			t.Errorf("observing %d: got %d, %v; want %d", step.explicit, got, err, step.doubtful)
		}
		if got, err := l.Generate(nil, table, 1, Series{1, 1}, claim); got != step.generated || err != nil {
			t.Errorf("after %d: generated %d, %v; want %d", step.explicit, got, err, step.generated)
		}
		for _, id := range append(step.explicit, step.generated) {
			if claim.has(id) == slices.Contains(step.doubtful, id) {
				t.Errorf("after %d: it is %t that the claim has %d", step.explicit, claim.has(id), id)
			}
		}
	}
}

func TestSizesAreMatchedToANodesShards(t *testing.T) {
	rule := newRule()
	sizes := backend.Rows{Values: [][][]byte{{[]byte("t_0001"), []byte("5"), []byte("16384")}, {[]byte("t_0002"), nil, nil}}}
	want := []status.Shard{{Physical: "t_0000", State: "missing"}, {Physical: "t_0001", State: "ok", Rows: 5, Bytes: 16384}}
	if got := sized(status.Shard{State: "missing"}, rule.Shards, 1, sizes); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
