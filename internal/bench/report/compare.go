package report

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
)

const (
	// alpha is the significance level. It is strict because a report makes many comparisons, but five rounds a side can reach it.
	alpha = 0.01
	// confidence is the level of the medians' intervals, and the highest that five rounds can give.
	confidence = 0.9
	// leastChange keeps a tiny change in a steady figure, such as throughput at a set rate, from counting as a difference.
	leastChange     = 0.02
	toleratedErrors = 0.001
)

type metric struct {
	name        string
	of          func(Round) float64
	lowerIsBest bool
}

var metrics = []metric{
	{"requests/s", perSecond, false},
	{"p99 ms", func(r Round) float64 { return r.P99 }, true},
	{"CPU µs", func(r Round) float64 { return r.TargetCPU().Total() }, true},
}

// headline returns the metric that matters most: throughput, or p99 if the rate was fixed.
func headline(r *Result) metric {
	if r.Rate > 0 {
		return metrics[1]
	}
	return metrics[0]
}

type difference struct {
	before, after benchmath.Summary
	test          benchmath.Comparison
	// worse is the change as a fraction of before. It is negative for an improvement.
	worse           float64
	tooFew, differs bool
}

func compareMetric(m metric, before, after *Point) (d difference) {
	limits := &benchmath.Thresholds{CompareAlpha: alpha}
	a := benchmath.NewSample(before.values(m.of), limits)
	b := benchmath.NewSample(after.values(m.of), limits)
	d.before = benchmath.AssumeNothing.Summary(a, confidence)
	d.after = benchmath.AssumeNothing.Summary(b, confidence)
	d.test = benchmath.AssumeNothing.Compare(a, b)
	d.worse = (d.after.Center - d.before.Center) / max(d.before.Center, 1e-9)
	if !m.lowerIsBest {
		d.worse = -d.worse
	}
	// The U test's smallest p is 2 in the number of ways to interleave the samples.
	orderings := 1.0
	for i := range len(a.Values) {
		orderings *= float64(len(b.Values)+i+1) / float64(i+1)
	}
	d.tooFew = 2/orderings >= alpha
	d.differs = d.test.P < alpha && math.Abs(d.worse) >= leastChange
	return d
}

func (d difference) verdict() string {
	change := percent(d.before.Center, d.after.Center)
	switch {
	case d.tooFew:
		return change + ", but too few rounds to tell"
	case !d.differs:
		return fmt.Sprintf("no difference (p=%.3f)", d.test.P)
	case d.worse > 0:
		return fmt.Sprintf("%s, worse (p=%.3f)", change, d.test.P)
	}
	return fmt.Sprintf("%s, better (p=%.3f)", change, d.test.P)
}

func interval(s benchmath.Summary) string {
	if math.IsInf(s.Lo, 0) || math.IsInf(s.Hi, 0) {
		return "?"
	}
	return Number(s.Lo) + " to " + Number(s.Hi)
}

// A Comparison says how one result differs from another.
type Comparison struct {
	Tables   []Table
	Warnings []string
	// Failures are the figures that are worse by more than the threshold, or were not measured well enough to tell.
	Failures []string

	threshold float64
	gate      metric
}

// Compare matches targets by name, unless each result has only one. With no second result,
// it compares the first target with each other. The threshold is a percentage.
func Compare(before, after *Result, threshold float64) (*Comparison, error) {
	c := &Comparison{threshold: threshold, gate: headline(before)}
	switch {
	case after == nil && len(before.Targets) < 2:
		return nil, errors.New("it has one target, so give a second file")
	case after == nil:
		for _, t := range before.Targets[1:] {
			c.add(before.Targets[0], t)
		}
	case before.Kind != after.Kind:
		return nil, fmt.Errorf("one is of bench %s, and the other of bench %s", before.Kind, after.Kind)
	default:
		c.addAll(before, after)
	}
	if !slices.ContainsFunc(c.Tables, func(t Table) bool { return t.Rows != nil }) {
		return nil, errors.New("no target has the same name and number of clients in both")
	}
	return c, nil
}

func (c *Comparison) addAll(before, after *Result) {
	if before.Workload != after.Workload {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the workloads differ: %s, and then %s", before.Workload, after.Workload))
	}
	if before.Machine != after.Machine {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the machines differ: %s, and then %s", before.Machine, after.Machine))
	}
	for _, old := range before.Targets {
		i := slices.IndexFunc(after.Targets, func(t *Target) bool { return t.Name == old.Name || len(before.Targets)+len(after.Targets) == 2 })
		if i < 0 {
			c.missing(old.Name)
		} else {
			c.add(old, after.Targets[i])
		}
	}
}

func (c *Comparison) missing(what string) {
	text := what + " was not measured again"
	c.Warnings = append(c.Warnings, text)
	c.Failures = append(c.Failures, text)
}

func (c *Comparison) add(before, after *Target) {
	table := Table{Title: after.Name + " against " + before.Name, Headings: []string{" clients", "measure", " before", " 90% interval", " after", " 90% interval", "change"}}
	if before.Name == after.Name {
		table.Title = after.Name
		before = &Target{Name: "the old run", Points: before.Points, Profile: before.Profile}
	}
	for _, old := range before.Points {
		now := after.Point(old.Clients)
		where := after.Name + " with " + Clients(old.Clients)
		if now == nil {
			c.missing(where)
			continue
		}
		for _, m := range metrics {
			d := compareMetric(m, old, now)
			gates := m.name == c.gate.name || !m.lowerIsBest
			if !gates && (d.before.Center == 0 || d.after.Center == 0) {
				continue
			}
			table.add(fmt.Sprint(old.Clients), m.name, Number(d.before.Center), interval(d.before), Number(d.after.Center), interval(d.after), d.verdict())
			if gates && (d.tooFew || d.differs && 100*d.worse > c.threshold) {
				c.Failures = append(c.Failures, fmt.Sprintf("%s: %s %s", where, m.name, d.verdict()))
			}
		}
		was, is := old.errorShare(), now.errorShare()
		if is > 2*was {
			text := fmt.Sprintf("%s: errors rose from %.3g%% to %.3g%%", where, 100*was, 100*is)
			c.Warnings = append(c.Warnings, text)
			if is > toleratedErrors {
				c.Failures = append(c.Failures, text)
			}
		}
	}
	c.Tables = append(c.Tables, table)
	if before.Profile != nil && after.Profile != nil {
		c.Tables = append(c.Tables, profileTables(before, after)...)
	}
}
