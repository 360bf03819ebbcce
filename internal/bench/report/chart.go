package report

import (
	"fmt"
	"math"
	"strings"
)

// The plot's edges, in a picture of 640 by 340.
const plotLeft, plotRight, plotTop, plotBottom = 70.0, 620.0, 14.0, 290.0

// colours is the number of series colours in the page's style sheet.
const colours = 6

// A chart is shapes in the picture's own coordinates.
type chart struct {
	Title, XLabel, Note string
	XTicks, YTicks      []tick
	Lines               []line
	Dots                []dot
	Bars                []bar
}

type (
	tick struct {
		At    float64
		Label string
	}
	line struct {
		Colour int
		Dashed bool
		Points string
	}
	// A dot may have a range, from Low to High.
	dot struct {
		Colour          int
		X, Y, Low, High float64
		Label           string
	}
	bar struct {
		Colour              int
		Pale                bool
		X, Y, Width, Height float64
		Label               string
	}
)

// An axis maps values to the picture.
type axis struct {
	low, high, from, to float64
	log                 bool
}

func (a axis) at(value float64) float64 {
	part := (value - a.low) / (a.high - a.low)
	if a.log {
		part = math.Log(max(value, a.low)/a.low) / math.Log(a.high/a.low)
	}
	return math.Round(10*(a.from+part*(a.to-a.from))) / 10
}

// linearY adds a y axis that starts at zero and ends at a round number.
func (c *chart) linearY(most float64) axis {
	most = max(most, 1e-3)
	step := math.Pow(10, math.Floor(math.Log10(most/5)))
	for _, factor := range []float64{2, 2.5, 2} {
		if most/step > 6 {
			step *= factor
		}
	}
	steps := math.Ceil(most / step)
	a := axis{0, steps * step, plotBottom, plotTop, false}
	for i := range int(steps) + 1 {
		c.YTicks = append(c.YTicks, tick{a.at(float64(i) * step), roundNumber(float64(i) * step)})
	}
	return a
}

func (c *chart) logY(least, most float64) axis {
	low := math.Floor(math.Log10(max(least, 1e-4)))
	high := max(math.Ceil(math.Log10(max(most, 1e-4))), low+1)
	a := axis{math.Pow(10, low), math.Pow(10, high), plotBottom, plotTop, true}
	for power := low; power <= high; power++ {
		c.YTicks = append(c.YTicks, tick{a.at(math.Pow(10, power)), roundNumber(math.Pow(10, power))})
	}
	return a
}

func roundNumber(n float64) string {
	text := Number(n)
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// clientsX adds a logarithmic x axis. It omits a label that would touch the one before.
func (c *chart) clientsX(counts []int) axis {
	const margin, room = 1.25, 28
	a := axis{float64(counts[0]) / margin, float64(counts[len(counts)-1]) * margin, plotLeft, plotRight, true}
	for _, n := range counts {
		if at := a.at(float64(n)); c.XTicks == nil || at-c.XTicks[len(c.XTicks)-1].At > room {
			c.XTicks = append(c.XTicks, tick{at, fmt.Sprint(n)})
		}
	}
	c.XLabel = "clients"
	return a
}

func (l *line) to(x, y float64) { l.Points += fmt.Sprint(x, ",", y, " ") }
