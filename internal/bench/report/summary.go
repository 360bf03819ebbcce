package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/carpooldb/carpool/internal/bench/usl"
)

const (
	topFunctions = 12
	topCounters  = 14
)

// Tables returns everything that a result shows, apart from its warnings.
func (r *Result) Tables() []Table {
	var fits []Fit
	for _, t := range r.Targets {
		if t.Fit != nil {
			fits = append(fits, Fit{Name: t.Name, Model: *t.Fit})
		}
	}
	tables := []Table{r.throughputTable(), r.cpuTable(), FitTable(fits), r.statusTable()}
	tables = append(tables, r.replayTables()...)
	var first *Target
	for _, t := range r.Targets {
		if t.Profile != nil {
			tables = append(tables, profileTables(first, t)...)
			first = cmp.Or(first, t)
		}
	}
	return slices.DeleteFunc(tables, func(t Table) bool { return t.Rows == nil })
}

func (r *Result) clientCounts() (counts []int) {
	for _, t := range r.Targets {
		for _, p := range t.Points {
			counts = append(counts, p.Clients)
		}
	}
	slices.Sort(counts)
	return slices.Compact(counts)
}

func (r *Result) eachPoint(visit func(*Target, *Point)) {
	for _, clients := range r.clientCounts() {
		for _, t := range r.Targets {
			if p := t.Point(clients); p != nil {
				visit(t, p)
			}
		}
	}
}

func (r *Result) throughputTable() Table {
	table := Table{Title: "Throughput, and latency in ms", Headings: []string{" clients", "target", " requests/s", " spread", " p50", " p99", " p99.9", " max", " errors", " connections"}}
	if len(r.Targets) > 1 {
		table.Headings = append(table.Headings, headline(r).name+" against "+r.Targets[0].Name)
	}
	r.eachPoint(func(t *Target, p *Point) {
		rates, median := p.values(perSecond), p.median(perSecond)
		row := []string{
			fmt.Sprint(p.Clients), t.Name, Number(median), fmt.Sprintf("%.0f%%", 100*(rates[len(rates)-1]-rates[0])/max(median, 1)),
			Number(p.millis(50)), Number(p.millis(99)), Number(p.millis(99.9)), Number(p.millis(100)),
			Number(p.sum(func(r Round) int64 { return r.Errors })), Number(math.Round(p.median(func(r Round) float64 { return float64(r.Connections) }))),
		}
		if base := r.Targets[0].Point(p.Clients); base != nil && base != p {
			row = append(row, compareMetric(headline(r), base, p).verdict())
		} else if len(r.Targets) > 1 {
			row = append(row, "")
		}
		table.add(row...)
	})
	return table
}

func (r *Result) cpuTable() Table {
	table := Table{Title: "CPU for a request, in µs", Headings: []string{" clients", "target", "process", " user", " system", " total"}}
	r.eachPoint(func(t *Target, p *Point) {
		for i, process := range append(slices.Clip(p.Rounds[0].Processes), CPU{Name: "(generator)"}) {
			c := p.medianCPU(func(r Round) CPU {
				if i < len(r.Processes) {
					return r.Processes[i]
				}
				return r.Generator
			})
			table.add(fmt.Sprint(p.Clients), t.Name, process.Name, Number(c.User), Number(c.System), Number(c.Total()))
		}
	})
	return table
}

// largest returns the keys with the largest values in any of the maps.
func largest(n int, all ...map[string]float64) []string {
	most := map[string]float64{}
	for _, one := range all {
		for name, value := range one {
			most[name] = max(most[name], value)
		}
	}
	names := slices.SortedFunc(maps.Keys(most), func(a, b string) int { return cmp.Or(cmp.Compare(most[b], most[a]), cmp.Compare(a, b)) })
	return names[:min(n, len(names))]
}

func (r *Result) statusTable() Table {
	counts := r.clientCounts()
	if counts == nil {
		return Table{}
	}
	clients := counts[len(counts)-1]
	table := Table{Title: fmt.Sprintf("The server's counters for a request, with %d clients", clients), Headings: []string{"counter"}}
	var columns []map[string]float64
	for _, t := range r.Targets {
		if p := t.Point(clients); p != nil && p.Status != nil {
			column := map[string]float64{}
			for name, change := range p.Status {
				if each := float64(change) / max(p.sum(func(r Round) int64 { return r.Requests }), 1); each >= 0.001 {
					column[name] = each
				}
			}
			table.Headings = append(table.Headings, " "+t.Name)
			columns = append(columns, column)
		}
	}
	for _, name := range largest(topCounters, columns...) {
		row := []string{name}
		for _, column := range columns {
			row = append(row, Number(column[name]))
		}
		table.add(row...)
	}
	return table
}

// profileTables returns t's costs by function, beside those of base unless that is nil.
func profileTables(base, t *Target) (tables []Table) {
	for i, title := range []string{"CPU of %s by function, in µs for a request", "Allocations of %s by function, in bytes for a request"} {
		costs := func(t *Target) map[string]float64 { return []map[string]float64{t.Profile.CPU, t.Profile.Bytes}[i] }
		table := Table{Title: fmt.Sprintf(title+", with %d clients", t.Name, t.Profile.Clients), Headings: []string{"function", " cost", " share"}}
		var before map[string]float64
		if base != nil {
			before = costs(base)
			table.Headings = append(table.Headings, " in "+base.Name, " change")
		}
		total := 0.0
		for _, cost := range costs(t) {
			total += cost
		}
		for _, name := range largest(topFunctions, costs(t), before) {
			cost := costs(t)[name]
			row := []string{name, Number(cost), fmt.Sprintf("%.1f%%", 100*cost/cmp.Or(total, 1))}
			if base != nil {
				row = append(row, Number(before[name]), percent(before[name], cost))
			}
			table.add(row...)
		}
		tables = append(tables, table)
	}
	return tables
}

// A Fit is the Universal Scalability Law fitted to one series.
type Fit struct {
	Name string `json:"name"`
	usl.Model
	Predictions []usl.Estimate `json:"predictions,omitempty"`
}

func estimate(e usl.Estimate) string {
	text := fmt.Sprintf("%s/s at %s clients", Number(e.PerSecond), Number(math.Round(e.Clients)))
	if e.Extrapolated {
		text += " (extrapolation)"
	}
	return text
}

// FitTable shows fits, which must all have the same number of predictions.
func FitTable(fits []Fit) Table {
	const poor = 0.9
	table := Table{Title: "Universal Scalability Law", Headings: []string{"series", " one client", " contention", " coherency", " R²", "peak"}}
	for i, f := range fits {
		row := []string{f.Name, Number(f.Single) + "/s", Number(f.Contention), Number(f.Coherency), fmt.Sprintf("%.4f", f.RSquared), "none"}
		if f.Peak != nil {
			row[len(row)-1] = estimate(*f.Peak)
		}
		for _, p := range f.Predictions {
			row = append(row, estimate(p))
			if i == 0 {
				table.Headings = append(table.Headings, "prediction")
			}
		}
		table.add(row...)
		if f.Counts <= usl.Coefficients {
			table.Notes = append(table.Notes, f.Name+" has as many points as the law has coefficients, so R² says little. Measure six or more.")
		} else if f.Contention > 1 {
			table.Notes = append(table.Notes, f.Name+" falls from its first point, so check that its numbers were read as you meant them.")
		} else if f.RSquared < poor {
			table.Notes = append(table.Notes, f.Name+" does not follow the law well, so do not trust its coefficients.")
		}
	}
	return table
}
