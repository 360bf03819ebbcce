package geohash

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAScoreKeepsItsPlaceWithinHalfAMeter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 10000 {
		p := Point{random.Float64()*360 - 180, random.Float64()*170 - 85}
		if back := FromScore(p.Score()); Distance(p, back) > 0.5 || back.Score() != p.Score() {
			t.Fatalf("%v came back as %v", p, back)
		}
	}
}

func TestSpansCoverTheirArea(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 20000 {
		size := float64(int(1)<<random.IntN(19)) * (1 + random.Float64())
		a := Area{Point{random.Float64()*360 - 180, random.Float64()*140 - 70}, random.IntN(2) == 0, size, 2 * size, size}
		degrees := func() float64 { return (random.Float64() - 0.5) * size / 40000 }
		p := Point{a.Center.Longitude + degrees(), a.Center.Latitude + degrees()}
		if !p.Valid() {
			continue
		}
		covers := func(s Span) bool { return s.From <= p.Score() && p.Score() < s.To }
		if _, inside := a.Contains(FromScore(p.Score())); inside && !slices.ContainsFunc(a.Spans(), covers) {
			t.Fatalf("the spans of %+v miss %v", a, p)
		}
	}
}
