// Package report holds the results of a benchmark. It stores them as JSON, which later releases must be able to read,
// compares two of them, and shows them as text tables or as a page with charts.
package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/bench/usl"
)

// Version is the version of the JSON form. Fields may be added without raising it.
const Version = 1

// Limits of a run, and so of a file of results.
const (
	MaxTargets = 16
	MaxPoints  = 1000
	MaxBytes   = 16 << 20
	// maxValues is checked before decoding, since an empty round takes forty times more memory than its text.
	maxValues = 500_000
)

// A Result is one run of carpool bench.
type Result struct {
	Version     int       `json:"version"`
	Kind        string    `json:"kind"`
	Workload    string    `json:"workload"`
	Started     time.Time `json:"started"`
	Machine     string    `json:"machine"`
	Seconds     float64   `json:"seconds_per_round"`
	Rate        float64   `json:"rate,omitempty"`
	Interrupted bool      `json:"interrupted,omitempty"`
	Targets     []*Target `json:"targets"`
	Replay      *Replay   `json:"replay,omitempty"`
	Warnings    []string  `json:"warnings,omitempty"`
}

// A Target is the results of one server. It never holds credentials.
type Target struct {
	Name    string     `json:"name"`
	Address string     `json:"address"`
	Points  []*Point   `json:"points"`
	Fit     *usl.Model `json:"fit,omitempty"`
	Profile *Profile   `json:"profile,omitempty"`
}

// A Point is all the rounds at one number of clients.
type Point struct {
	Clients int     `json:"clients"`
	Rounds  []Round `json:"rounds"`
	// Latency is over every request of those rounds, and Histogram is its source in HdrHistogram's own encoding.
	Latency   []Percentile `json:"latency"`
	Histogram string       `json:"histogram"`
	// Status is the change in a MySQL server's counters.
	Status map[string]int64 `json:"status,omitempty"`
	// Merging is what a Carpool proxy merged during the rounds of a replay.
	Merging *Merging `json:"merging,omitempty"`
}

// A Percentile is a latency, and the percentage of requests that took no longer.
type Percentile struct {
	Percentile float64 `json:"percentile"`
	Millis     float64 `json:"ms"`
}

// A Round is one measurement.
type Round struct {
	Seconds     float64 `json:"seconds"`
	Requests    int64   `json:"requests"`
	PerSecond   float64 `json:"per_second"`
	Errors      int64   `json:"errors"`
	Misses      int64   `json:"misses,omitempty"`
	Unsent      int64   `json:"unsent,omitempty"`
	Connections int64   `json:"connections"`
	P50         float64 `json:"p50_ms"`
	P99         float64 `json:"p99_ms"`
	Generator   CPU     `json:"generator"`
	Processes   []CPU   `json:"processes,omitempty"`
}

// CPU is a process's time for each request, in microseconds.
type CPU struct {
	Name   string  `json:"name,omitempty"`
	User   float64 `json:"user_us"`
	System float64 `json:"system_us"`
}

func (c CPU) Total() float64 { return c.User + c.System }

func (r Round) TargetCPU() (sum CPU) {
	for _, p := range r.Processes {
		sum.User, sum.System = sum.User+p.User, sum.System+p.System
	}
	return sum
}

// A Profile has the cost of a request by function: microseconds of CPU, and bytes allocated.
type Profile struct {
	Clients int                `json:"clients"`
	CPU     map[string]float64 `json:"cpu_us"`
	Bytes   map[string]float64 `json:"allocated_bytes"`
}

// Parse reads the UTF-8 that Result.JSON wrote, in this version or an earlier one.
func Parse(data []byte) (*Result, error) {
	var head struct{ Version int }
	r := &Result{}
	if err := json.Unmarshal(data, &head); err != nil || head.Version < 1 {
		return nil, errors.New("it is not a file from carpool bench --out")
	} else if head.Version > Version {
		return nil, fmt.Errorf("it has version %d, and this carpool reads up to %d", head.Version, Version)
	} else if bytes.Count(data, []byte(",")) >= maxValues {
		return nil, fmt.Errorf("it has more than %d values", maxValues)
	} else if err := json.Unmarshal(data, r); err != nil {
		return nil, err
	} else if len(r.Targets) > MaxTargets {
		return nil, fmt.Errorf("it has more than %d targets", MaxTargets)
	}
	for _, t := range r.Targets {
		if t == nil || slices.ContainsFunc(t.Points, func(p *Point) bool { return p == nil || p.Clients < 1 || len(p.Rounds) == 0 }) {
			return nil, errors.New("a target or one of its points is empty")
		} else if len(t.Points) > MaxPoints {
			return nil, fmt.Errorf("a target has more than %d numbers of clients", MaxPoints)
		}
	}
	return r, nil
}

func (r *Result) JSON() ([]byte, error) {
	data, err := json.MarshalIndent(r, "", "  ")
	return append(data, '\n'), err
}

// Warn adds a warning, once.
func (r *Result) Warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, text) {
		r.Warnings = append(r.Warnings, text)
	}
}

// Point returns the rounds at a number of clients, or nil if there are none.
func (t *Target) Point(clients int) *Point {
	if i := slices.IndexFunc(t.Points, func(p *Point) bool { return p.Clients == clients }); i >= 0 {
		return t.Points[i]
	}
	return nil
}

// Throughput returns the median throughput at each number of clients.
func (t *Target) Throughput() (points []usl.Point) {
	for _, p := range t.Points {
		points = append(points, usl.Point{Clients: float64(p.Clients), PerSecond: p.median(perSecond)})
	}
	return points
}

func perSecond(r Round) float64 { return r.PerSecond }

func (p *Point) values(of func(Round) float64) (values []float64) {
	for _, r := range p.Rounds {
		values = append(values, of(r))
	}
	slices.Sort(values)
	return values
}

func (p *Point) median(of func(Round) float64) float64 {
	values := p.values(of)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

func (p *Point) medianCPU(of func(Round) CPU) CPU {
	return CPU{User: p.median(func(r Round) float64 { return of(r).User }), System: p.median(func(r Round) float64 { return of(r).System })}
}

func (p *Point) sum(of func(Round) int64) (total float64) {
	for _, r := range p.Rounds {
		total += float64(of(r))
	}
	return total
}

func (p *Point) millis(percentile float64) float64 {
	if i := slices.IndexFunc(p.Latency, func(l Percentile) bool { return l.Percentile == percentile }); i >= 0 {
		return p.Latency[i].Millis
	}
	return 0
}

func (p *Point) errorShare() float64 {
	return p.sum(func(r Round) int64 { return r.Errors }) / max(p.sum(func(r Round) int64 { return r.Errors + r.Requests }), 1)
}
