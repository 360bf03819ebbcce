package usl

import (
	"math"
	"math/rand/v2"
	"testing"
)

func curve(m Model, counts ...float64) (points []Point) {
	for _, n := range counts {
		points = append(points, Point{n, m.At(n).PerSecond})
	}
	return points
}

func near(got, want float64) bool { return math.Abs(got-want) <= 1e-3*want }

func TestCoefficientsAreRecovered(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		want := Model{Single: math.Pow(10, 6*random.Float64()), Contention: math.Pow(10, -0.3-2*random.Float64()), Coherency: math.Pow(10, -2-4*random.Float64())}
		got, err := Fit(curve(want, 2, 4, 16, 64, 256, 1024))
		if err != nil || !near(got.Single, want.Single) || !near(got.Contention, want.Contention) || !near(got.Coherency, want.Coherency) || got.RSquared < 0.9999 {
			t.Fatalf("got %+v (%v), want %+v", got, err, want)
		}
		if peak := got.Peak; got.At(peak.Clients*1.1).PerSecond > peak.PerSecond || got.At(peak.Clients*0.9).PerSecond > peak.PerSecond {
			t.Errorf("%+v is no peak", peak)
		}
	}
}

func TestNoCoefficientIsNegative(t *testing.T) {
	for name, points := range map[string][]Point{"linear": {{1, 10}, {2, 20}, {4, 40}, {8, 80}}, "superlinear": {{1, 10}, {2, 25}, {4, 60}, {8, 150}}} {
		if m, err := Fit(points); err != nil || m.Contention != 0 || m.Coherency != 0 || m.Peak != nil {
			t.Errorf("%s: %+v (%v)", name, m, err)
		}
	}
	m, _ := Fit(curve(Model{Single: 100, Contention: 0.1}, 1, 2, 8, 32))
	if !near(m.Contention, 0.1) || m.Peak != nil || m.At(32).Extrapolated || !m.At(33).Extrapolated {
		t.Errorf("Amdahl's law gave %+v", m)
	}
}

func TestWhatCannotBeFitted(t *testing.T) {
	for _, points := range [][]Point{nil, {{1, 1}, {2, 2}, {2, 3}}, {{1, 0}, {2, 0}, {3, 0}}} {
		if m, err := Fit(points); err == nil {
			t.Errorf("%v gave %+v", points, m)
		}
	}
}
