package mysql_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	randomStatements = flag.Int("statements", 3000, "how many statements TestRandomStatements runs, over all shard counts and flavors")
	randomSeed       = flag.Uint64("seed", 1, "the seed of TestRandomStatements")
)

func TestRandomStatements(t *testing.T) {
	counts := []int{1, 2, 7}
	runs := len(counts) * len(clusters)
	for _, shards := range counts {
		t.Run(fmt.Sprint(shards, " shards"), func(t *testing.T) {
			eachFlavor(t, func(t *testing.T, c *cluster) {
				compareRandom(t, c, shardedTwin(t, c, shards), uint64(shards), (*randomStatements+runs-1)/runs)
			})
		})
	}
}

func compareRandom(t *testing.T, c *cluster, w twin, stream uint64, statements int) {
	const maxFailures, tablesEvery = 5, 100
	g := &generator{Rand: rand.New(rand.NewPCG(*randomSeed, stream)), plain: w.plain, mariaDB: c.mariaDB()}
	refusals := map[string][]trial{}
	var done, wrong, refused, invalid int
	defer func() {
		t.Logf("seed %d: %d statements, %d wrong, %d refused, %d errors on the plain server", *randomSeed, done, wrong, refused, invalid)
		logRefusals(t, refusals)
	}()
	// A server cuts a longer text at a place that depends on its plan.
	w.say("SET group_concat_max_len = 1000000", false)

	for done < statements && wrong < maxFailures {
		if done%tablesEvery == 0 && !g.counted {
			compareTables(t, w)
		}
		q := g.next()
		done++
		got := q.on(w.proxied)
		if got.isRefusal() { // it must have changed nothing, so the plain server skips it too
			refused++
			g.counted = false
			refusals[got.err.Message] = append(refusals[got.err.Message], q)
			continue
		}
		want := q.on(w.plain)
		if want.err != nil {
			invalid++
			g.counted = false
		}
		if d := q.mismatch(got, want); d != "" {
			wrong++
			if t.Errorf("statement %d: %v\n%s", done, q, d); g.writing {
				compareTables(t, w)
			}
		}
	}
	w.say("COMMIT", false)
	compareTables(t, w)
	if refused > 0 && refused*50 >= done {
		t.Errorf("%d of %d statements were refused, which is 2%% or more", refused, done)
	}
	if done >= 500 && invalid*20 >= done {
		t.Errorf("%d of %d statements were errors on the plain server, which is 5%% or more", invalid, done)
	}
}

// compareTables ends the test if the data differs, since every later answer would be in doubt.
// It also renews the connections' deadlines, which a soak would outlast.
func compareTables(t *testing.T, w twin) {
	t.Helper()
	for _, c := range []*client{w.proxied, w.plain} {
		must(t, c.conn.SetDeadline(time.Now().Add(5*stallLimit)))
	}
	for _, table := range fixtureTables {
		q := trial{sql: "SELECT * FROM " + table.name}
		got := q.on(w.proxied)
		if got.isRefusal() { // an open transaction cannot read a shard newer than itself
			w.say("COMMIT", false)
			got = q.on(w.proxied)
		}
		if d := q.mismatch(got, q.on(w.plain)); d != "" {
			t.Fatalf("the table %s differs: %s", table.name, d)
		}
	}
}

// logRefusals shows the commonest messages, each with its shortest statement.
func logRefusals(t *testing.T, refusals map[string][]trial) {
	messages := slices.Sorted(maps.Keys(refusals))
	slices.SortStableFunc(messages, func(a, b string) int { return cmp.Compare(len(refusals[b]), len(refusals[a])) })
	for _, message := range messages[:min(len(messages), 8)] {
		shortest := slices.MinFunc(refusals[message], func(a, b trial) int { return cmp.Compare(len(a.sql), len(b.sql)) })
		t.Logf("%d times %s\n%v", len(refusals[message]), message, shortest)
	}
}
