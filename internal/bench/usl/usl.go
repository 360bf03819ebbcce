// Package usl fits Gunther's Universal Scalability Law, X(N) = λN / (1 + σ(N−1) + κN(N−1)), by least squares. For given
// σ and κ the best λ has a closed form. So the fit searches for κ, and for each candidate searches for the best σ.
package usl

import (
	"errors"
	"math"
	"slices"
)

// A Point is the throughput at one number of clients.
type Point struct{ Clients, PerSecond float64 }

// A Model is the law with its coefficients, and how well it fits its points.
type Model struct {
	Single     float64 `json:"single_client"` // λ
	Contention float64 `json:"contention"`    // σ
	Coherency  float64 `json:"coherency"`     // κ
	// Peak is nil if throughput never falls.
	Peak     *Estimate `json:"peak"`
	RSquared float64   `json:"r_squared"`
	// Counts is how many numbers of clients were measured, from Least to Most.
	Counts int     `json:"client_counts"`
	Least  float64 `json:"least_clients"`
	Most   float64 `json:"most_clients"`
}

// An Estimate is a point of the model.
type Estimate struct {
	Clients      float64 `json:"clients"`
	PerSecond    float64 `json:"per_second"`
	Extrapolated bool    `json:"extrapolated"`
}

// Coefficients is how many the law has, and so the fewest numbers of clients that a fit needs.
const Coefficients = 3

// Fit minimises the squared error in throughput, with no coefficient negative. Each point has at least one client.
func Fit(points []Point) (Model, error) {
	var counts []float64
	var mean, total float64
	for _, p := range points {
		counts = append(counts, p.Clients)
		mean += p.PerSecond / float64(len(points))
	}
	slices.Sort(counts)
	counts = slices.Compact(counts)
	if len(counts) < Coefficients {
		return Model{}, errors.New("a fit needs at least 3 different numbers of clients")
	} else if mean <= 0 {
		return Model{}, errors.New("its throughput is zero")
	}
	m := Model{Counts: len(counts), Least: counts[0], Most: counts[len(counts)-1]}
	tie := 1e-12 * mean * mean
	bestContention := func(coherency float64) (at, least float64) {
		return minimise(tie, func(contention float64) float64 {
			_, squaredError := fitSingle(points, contention, coherency)
			return squaredError
		})
	}
	m.Coherency, _ = minimise(tie, func(coherency float64) float64 { _, squaredError := bestContention(coherency); return squaredError })
	m.Contention, _ = bestContention(m.Coherency)
	var squaredError float64
	m.Single, squaredError = fitSingle(points, m.Contention, m.Coherency)
	for _, p := range points {
		total += (p.PerSecond - mean) * (p.PerSecond - mean)
	}
	m.RSquared = 1
	if total > tie {
		m.RSquared = 1 - squaredError/total
	}
	if m.Coherency > 0 {
		m.Peak = new(m.At(math.Sqrt(max((1-m.Contention)/m.Coherency, 1))))
	}
	return m, nil
}

func (m Model) At(clients float64) Estimate {
	return Estimate{clients, m.Single * speedup(clients, m.Contention, m.Coherency), clients < m.Least || clients > m.Most}
}

func speedup(n, contention, coherency float64) float64 {
	return n / (1 + contention*(n-1) + coherency*n*(n-1))
}

// fitSingle returns the best λ for the other two coefficients, and the squared error that remains.
func fitSingle(points []Point, contention, coherency float64) (single, squaredError float64) {
	var product, square float64
	for _, p := range points {
		s := speedup(p.Clients, contention, coherency)
		product += s * p.PerSecond
		square += s * s
	}
	single = product / square
	for _, p := range points {
		off := p.PerSecond - single*speedup(p.Clients, contention, coherency)
		squaredError += off * off
	}
	return single, squaredError
}

// minimise finds the x at which f is least. It scans every order of magnitude, so it needs no first guess, and then
// narrows the best interval by ternary search. It prefers zero if f(0) is within tie of the minimum.
func minimise(tie float64, f func(float64) float64) (at, least float64) {
	const smallest, largest, step, narrowings = 1e-13, 10, 1.6, 50
	least = math.Inf(1)
	for x := smallest; x < largest; x *= step {
		if y := f(x); y < least {
			at, least = x, y
		}
	}
	low, high := at/step, at*step
	for range narrowings {
		if third := (high - low) / 3; f(low+third) < f(high-third) {
			high -= third
		} else {
			low += third
		}
	}
	at = (low + high) / 2
	least = f(at)
	if f(0) <= least+tie {
		return 0, f(0)
	}
	return at, least
}
