package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"math"
)

//go:embed page.html
var pageText string

// HTML returns a page that needs no other file and has no script.
func (r *Result) HTML() ([]byte, error) {
	page, err := template.New("").Funcs(template.FuncMap{"colour": func(i int) int { return i % colours }}).Parse(pageText)
	if err != nil {
		return nil, err
	}
	var charts []chart
	if counts := r.clientCounts(); counts != nil {
		charts = []chart{r.throughputChart(counts), r.latencyChart(counts), r.percentileChart(counts[len(counts)-1]), r.cpuChart(counts)}
	}
	var out bytes.Buffer
	err = page.Execute(&out, struct {
		*Result
		Charts []chart
	}{r, charts})
	return out.Bytes(), err
}

func (r *Result) throughputChart(counts []int) chart {
	c := chart{Title: "Requests a second", Note: "Dots are medians, and bars span the rounds."}
	most := 0.0
	r.eachPoint(func(t *Target, p *Point) {
		most = max(most, p.values(perSecond)[len(p.Rounds)-1])
		if t.Fit != nil && t.Fit.Peak != nil && !t.Fit.Peak.Extrapolated {
			most = max(most, t.Fit.Peak.PerSecond)
		}
	})
	x, y := c.clientsX(counts), c.linearY(most)
	for i, t := range r.Targets {
		curve := line{Colour: i, Dashed: t.Fit != nil}
		for _, p := range t.Points {
			rates, median := p.values(perSecond), p.median(perSecond)
			at := x.at(float64(p.Clients))
			c.Dots = append(c.Dots, dot{i, at, y.at(median), y.at(rates[0]), y.at(rates[len(rates)-1]), fmt.Sprintf("%s, %d clients: %s a second", t.Name, p.Clients, Number(median))})
			if t.Fit == nil {
				curve.to(at, y.at(median))
			}
		}
		const steps = 60
		for step := 0.0; t.Fit != nil && step <= steps; step++ {
			n := t.Fit.Least * math.Pow(t.Fit.Most/t.Fit.Least, step/steps)
			curve.to(x.at(n), y.at(min(t.Fit.At(n).PerSecond, y.high)))
			c.Note = "Dots are medians, bars span the rounds, and dashes are the Universal Scalability Law."
		}
		c.Lines = append(c.Lines, curve)
	}
	return c
}

func (c *chart) mark(l *line, x, y float64, label string) {
	l.to(x, y)
	c.Dots = append(c.Dots, dot{l.Colour, x, y, y, y, label})
}

func (r *Result) latencyChart(counts []int) chart {
	c := chart{Title: "Latency in ms", Note: "Lines are the median, and dashes the 99th percentile."}
	least, most := math.Inf(1), 0.0
	r.eachPoint(func(_ *Target, p *Point) { least, most = min(least, p.millis(50)), max(most, p.millis(99)) })
	x, y := c.clientsX(counts), c.logY(least, most)
	for i, t := range r.Targets {
		for _, percentile := range []float64{50, 99} {
			l := line{Colour: i, Dashed: percentile == 99}
			for _, p := range t.Points {
				ms := p.millis(percentile)
				c.mark(&l, x.at(float64(p.Clients)), y.at(ms), fmt.Sprintf("%s, %d clients: p%g is %s ms", t.Name, p.Clients, percentile, Number(ms)))
			}
			c.Lines = append(c.Lines, l)
		}
	}
	return c
}

// percentileChart spaces 90, 99, 99.9 and so on evenly.
func (r *Result) percentileChart(clients int) chart {
	c := chart{Title: fmt.Sprintf("Latency in ms, with %d clients", clients), XLabel: "percentile", Note: "Over every request of every round."}
	least, most := math.Inf(1), 0.0
	r.eachPoint(func(_ *Target, p *Point) {
		if p.Clients == clients {
			least, most = min(least, p.millis(50)), max(most, p.millis(100))
		}
	})
	nines := axis{0.1, 5.2, plotLeft, plotRight, false}
	y := c.logY(least, most)
	x := func(percentile float64) float64 { return nines.at(min(-math.Log10(1-percentile/100), 5)) }
	c.XTicks = []tick{{x(50), "50"}, {x(90), "90"}, {x(99), "99"}, {x(99.9), "99.9"}, {x(99.99), "99.99"}, {x(100), "max"}}
	for i, t := range r.Targets {
		if p := t.Point(clients); p != nil {
			l := line{Colour: i}
			for _, v := range p.Latency {
				c.mark(&l, x(v.Percentile), y.at(v.Millis), fmt.Sprintf("%s: p%g is %s ms", t.Name, v.Percentile, Number(v.Millis)))
			}
			c.Lines = append(c.Lines, l)
		}
	}
	return c
}

// cpuChart shows the targets' CPU time, or the generator's if no target's processes could be seen.
func (r *Result) cpuChart(counts []int) chart {
	c := chart{Title: "CPU of the generator for a request, in µs", XLabel: "clients", Note: "User time is solid, and system time pale."}
	of := func(r Round) CPU { return r.Generator }
	r.eachPoint(func(_ *Target, p *Point) {
		if p.Rounds[0].Processes != nil {
			c.Title = "CPU of the target for a request, in µs"
			of = Round.TargetCPU
		}
	})
	most := 0.0
	r.eachPoint(func(_ *Target, p *Point) { most = max(most, p.medianCPU(of).Total()) })
	y := c.linearY(most)
	group := (plotRight - plotLeft) / float64(len(counts))
	width := min(group*0.7/float64(len(r.Targets)), 44)
	for g, clients := range counts {
		middle := plotLeft + (float64(g)+0.5)*group
		c.XTicks = append(c.XTicks, tick{middle, fmt.Sprint(clients)})
		for i, t := range r.Targets {
			if p := t.Point(clients); p != nil {
				cpu := p.medianCPU(of)
				x := middle + (float64(i)-float64(len(r.Targets))/2)*width
				label := fmt.Sprintf("%s, %d clients: %s µs user, %s µs system", t.Name, clients, Number(cpu.User), Number(cpu.System))
				user, top := y.at(cpu.User), y.at(cpu.Total())
				c.Bars = append(c.Bars, bar{i, false, x, user, width * 0.9, plotBottom - user, label}, bar{i, true, x, top, width * 0.9, user - top, label})
			}
		}
	}
	return c
}
